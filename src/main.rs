use vrgnn::machine::CountingAllocator;

#[global_allocator]
static ALLOCATOR: CountingAllocator = CountingAllocator;

fn main() -> std::process::ExitCode {
    vrgnn::cli::main(std::env::args_os().collect()).into()
}
