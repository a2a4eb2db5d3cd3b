//! `cargo bench`: the cases of `vrgnn bench`, and then our products beside the `gemm` crate's.

use std::process::Command;

use anyhow::{Result, ensure};
use clap::Parser;

/// Time the kernels on the CPU; `vrgnn bench` has more flags
#[derive(Parser)]
struct Options {
    /// Time only these kernels
    #[arg(value_name = "KERNEL")]
    kernels: Vec<String>,
    /// 0 is every core
    #[arg(long, default_value_t = 1)]
    threads: usize,
    /// Print one JSON object a line
    #[arg(long)]
    json: bool,
}

fn main() -> Result<()> {
    // `cargo bench` passes this flag, and `cargo test --all-targets` does not.
    let (flags, arguments): (Vec<_>, Vec<_>) =
        std::env::args_os().partition(|word| word == "--bench");
    if flags.is_empty() {
        return Ok(());
    }
    let options = Options::parse_from(arguments);
    let mut command = Command::new(env!("CARGO_BIN_EXE_vrgnn"));
    command.args(["bench", "--device", "cpu", "--threads", &options.threads.to_string()]);
    let status = command.args(&options.kernels).args(options.json.then_some("--json")).status()?;
    ensure!(status.success(), "vrgnn bench failed");
    #[cfg(feature = "gemm-crate")]
    gemm_crate::compare(&options)?;
    #[cfg(not(feature = "gemm-crate"))]
    eprintln!("add `--features gemm-crate` to time the `gemm` crate beside our products");
    Ok(())
}

/// Float32 only, because the crate has no bf16. Both sides get the same operands in the same kind
/// of memory, the same threads and warm caches. Neither applies an activation or dropout, but ours
/// still adds the bias, or sums its gradient.
#[cfg(feature = "gemm-crate")]
mod gemm_crate {
    use std::time::Instant;

    use gemm::Parallelism;
    use serde_json::json;
    use vrgnn::backend::cpu::Cpu;
    use vrgnn::backend::{Memory, Precision};
    use vrgnn::bench::{LAYERS, Layer, Samples};
    use vrgnn::check::gemm::{Case, Product, Shape};
    use vrgnn::check::{self, Output, Random, Size};

    use super::*;

    const PAIRS: usize = 21;
    const PRODUCTS: [(&str, Product); 3] = [
        ("gemm", Product::Forward),
        ("gemm_input_gradient", Product::InputGradient),
        ("gemm_weight_gradient", Product::WeightGradient),
    ];

    pub fn compare(options: &Options) -> Result<()> {
        let pool = rayon::ThreadPoolBuilder::new().num_threads(options.threads);
        pool.use_current_thread().build_global()?;
        let mut totals = [0.0; 2];
        for (kernel, product) in PRODUCTS {
            if !options.kernels.is_empty() && options.kernels.iter().all(|name| name != kernel) {
                continue;
            }
            for layer in LAYERS.iter().filter(|layer| layer.runs(kernel)) {
                let seconds = time_both(product, layer)?;
                totals = [totals[0] + seconds[0], totals[1] + seconds[1]];
                report(options, kernel, layer.name, seconds);
            }
        }
        if totals[0] > 0.0 {
            report(options, "total", "all", totals);
        }
        Ok(())
    }

    fn report(options: &Options, kernel: &str, layer: &str, [ours, theirs]: [f64; 2]) {
        let speedup = theirs / ours;
        if options.json {
            let record = json!({
                "event": "gemm_crate", "kernel": kernel, "layer": layer,
                "seconds": ours, "crate_seconds": theirs, "speedup": speedup,
            });
            println!("{record}");
        } else {
            let (ours, theirs) = (1e3 * ours, 1e3 * theirs);
            println!(
                "{kernel:26}{layer:8}{ours:>9.2} ms, gemm crate {theirs:>9.2} ms: {speedup:.2}× as fast"
            );
        }
    }

    /// Our median and the crate's, from launches that take turns.
    fn time_both(product: Product, layer: &Layer) -> Result<[f64; 2]> {
        let (rows, inputs, outputs) = (layer.rows, layer.inputs(), layer.outputs);
        let shape = Shape {
            product,
            rows: Size::full(rows),
            inputs,
            outputs,
            activation: None,
            dropout: 0.0,
        };
        let mut case = Case::new(shape, &mut Random::new(0, Precision::F32));
        // So that the two results can be compared.
        case.parameters.bias.values.fill(0.0);

        let mut cpu = Cpu::new(Precision::F32);
        let input = cpu.upload(&case.input.values)?;
        let gradient = cpu.upload(&case.gradient.values)?;
        let weight = cpu.upload(&case.parameters.weight.values)?;
        let input = Operand::new(&input, rows, inputs);
        let gradient = Operand::new(&gradient, rows, outputs);
        let weight = Operand::new(&weight, outputs, inputs);
        let (left, right) = match product {
            Product::Forward | Product::Logits => (input, weight.transposed()),
            Product::InputGradient => (gradient, weight),
            Product::WeightGradient => (gradient.transposed(), input),
        };
        let mut result = cpu.filled::<f32>(left.sizes[0] * right.sizes[1], 0)?;

        let case = check::Case::from(case);
        let mut loaded = case.load(&mut cpu)?;
        loaded.launch(&mut cpu);
        multiply(left, right, &mut result);
        let ours = loaded.read(&mut cpu)?.swap_remove(0);
        let values = result.iter().map(|&value| value.into()).collect();
        ours.check_against_peer(&Output { name: String::new(), values, ..ours })?;

        let mut seconds = [vec![], vec![]];
        for turn in 0..2 * PAIRS {
            let start = Instant::now();
            match turn % 2 {
                0 => loaded.launch(&mut cpu),
                _ => multiply(left, right, &mut result),
            }
            seconds[turn % 2].push(start.elapsed().as_secs_f64());
        }
        Ok(seconds.map(|seconds| Samples::new(seconds).median()))
    }

    #[derive(Clone, Copy)]
    struct Operand<'a> {
        values: &'a [f32],
        /// Rows and columns.
        sizes: [usize; 2],
        /// From one row to the next, and from one column to the next.
        steps: [isize; 2],
    }

    impl<'a> Operand<'a> {
        fn new(values: &'a [f32], rows: usize, width: usize) -> Self {
            let stride = vrgnn::data::padded(width);
            assert!(rows * stride <= values.len());
            Operand { values, sizes: [rows, width], steps: [stride as isize, 1] }
        }

        fn transposed(mut self) -> Self {
            self.sizes.reverse();
            self.steps.reverse();
            self
        }
    }

    /// Overwrites `result`, which is row-major.
    fn multiply(left: Operand, right: Operand, result: &mut [f32]) {
        let ([rows, depth], columns) = (left.sizes, right.sizes[1]);
        assert!(right.sizes[0] == depth && result.len() == rows * columns);
        let parallelism = match rayon::current_num_threads() {
            1 => Parallelism::None,
            threads => Parallelism::Rayon(threads),
        };
        let (reads_result, conjugate) = (false, false);
        // SAFETY: `Operand::new` and the assertion above keep every element in bounds.
        unsafe {
            gemm::gemm(
                rows,
                columns,
                depth,
                result.as_mut_ptr(),
                1,
                columns as isize,
                reads_result,
                left.values.as_ptr(),
                left.steps[1],
                left.steps[0],
                right.values.as_ptr(),
                right.steps[1],
                right.steps[0],
                0.0,
                1.0,
                conjugate,
                conjugate,
                conjugate,
                parallelism,
            );
        }
    }
}
