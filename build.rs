//! Compiles `kernels/*.cu` into one image, and mirrors their declarations in Rust.
//!
//! Without `nvcc` the image holds no code: the binary trains on the CPU, and on the emulator.

#[path = "build/mirror.rs"]
mod mirror;

use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

/// What `nvcc` is to make: code for each target, from the PTX of one architecture.
struct Code {
    from: u32,
    targets: Vec<String>,
}

/// Unless the variable lists chips, this makes machine code for the A100 and the H100 from one
/// translation, and PTX for the driver to compile on a T4 and on later chips.
fn wanted_code() -> Vec<Code> {
    let code = |from, targets: &[&str]| Code {
        from,
        targets: targets.iter().map(|&it| it.into()).collect(),
    };
    let Some(listed) = variable("VRGNN_BUILD_ARCHITECTURES").filter(|it| !it.trim().is_empty())
    else {
        return vec![code(75, &["compute_75"]), code(80, &["sm_80", "sm_90", "compute_80"])];
    };
    let number = |word: &str| {
        word.parse().expect("VRGNN_BUILD_ARCHITECTURES takes numbers, such as `75 90`")
    };
    let mut codes: Vec<Code> = listed
        .split_whitespace()
        .map(number)
        .map(|from| code(from, &[&format!("sm_{from}")]))
        .collect();
    let newest = codes.iter_mut().max_by_key(|code| code.from).unwrap();
    newest.targets.push(format!("compute_{}", newest.from));
    codes
}

fn main() {
    // This is the script of `crates/engine`, and all its paths count from the top.
    env::set_current_dir("../..").unwrap();
    println!("cargo::rerun-if-changed=../../build");
    if env::var_os("CARGO_FEATURE_CUDA").is_none() {
        return;
    }
    println!("cargo::rerun-if-changed=../../kernels");
    let out = PathBuf::from(env::var_os("OUT_DIR").unwrap());
    let sources =
        [files("kernels/common", "cuh"), files("kernels", "cuh"), files("kernels", "cu")].concat();
    let mut mirror = mirror::Mirror::default();
    sources.iter().for_each(|path| mirror.read(path));
    fs::write(out.join("kernels.rs"), mirror.rust()).unwrap();

    let includes = sources.iter().map(|path| format!("#include \"{}\"\n", path.display()));
    let unit = out.join("kernels.cu");
    fs::write(&unit, includes.collect::<String>() + &mirror.assertions()).unwrap();

    let image = out.join("kernels.fatbin");
    let strict = variable("VRGNN_REQUIRE_NVCC").is_some_and(|value| value == "1");
    let architectures = match find_nvcc() {
        Ok(nvcc) => {
            let codes = wanted_code();
            let mut command = compile_command(&nvcc, &codes, strict);
            let cached = cache_entry(&out, &command, &sources, &unit);
            if !cached.exists() {
                compile(command.arg("-o").arg(&image).arg(&unit));
                // The rename keeps another build from reading half an image.
                fs::rename(&image, &cached).unwrap();
            }
            fs::copy(&cached, &image).unwrap();
            codes.into_iter().flat_map(|code| code.targets).collect()
        }
        Err(reason) => {
            // Only a build without kernels has anything to gain from another PATH.
            variable("PATH");
            assert!(!strict, "VRGNN_REQUIRE_NVCC is set, but {reason}");
            println!("cargo::warning={reason}, so this build trains on the CPU only");
            // Long enough for a driver to read a header from, and to refuse.
            fs::write(&image, [0; 64]).unwrap();
            Vec::new()
        }
    };
    println!("cargo::rustc-env=VRGNN_CUDA_ARCHITECTURES={}", architectures.join(" "));
}

fn variable(name: &str) -> Option<String> {
    println!("cargo::rerun-if-env-changed={name}");
    env::var(name).ok()
}

fn files(folder: &str, extension: &str) -> Vec<PathBuf> {
    let mut paths: Vec<_> = fs::read_dir(folder).unwrap().map(|e| e.unwrap().path()).collect();
    paths.retain(|path| path.extension().is_some_and(|found| found == extension));
    paths.sort();
    paths
}

fn find_nvcc() -> Result<PathBuf, String> {
    let toolkit = variable("CUDA_HOME").unwrap_or("/usr/local/cuda".into());
    let search_path = env::var_os("PATH").unwrap_or_default();
    for folder in env::split_paths(&search_path).chain([Path::new(&toolkit).join("bin")]) {
        let nvcc = folder.join("nvcc");
        let Ok(output) = Command::new(&nvcc).arg("--list-gpu-arch").output() else { continue };
        println!("cargo::rerun-if-changed={}", nvcc.display());
        return match String::from_utf8_lossy(&output.stdout)
            .lines()
            .any(|line| line == "compute_90")
        {
            true => Ok(nvcc),
            false => Err(format!("{} is older than CUDA 11.8", nvcc.display())),
        };
    }
    Err(format!("nvcc is neither on PATH nor in {toolkit}/bin"))
}

/// Where the image of exactly these inputs is kept. Cargo gives each set of features, and clippy, an
/// `OUT_DIR` of its own, so the cache lies above them all, in the profile's folder.
fn cache_entry(out: &Path, command: &Command, sources: &[PathBuf], unit: &Path) -> PathBuf {
    let mut hasher = DefaultHasher::new();
    Command::new(command.get_program()).arg("--version").output().unwrap().stdout.hash(&mut hasher);
    command.get_args().for_each(|argument| argument.hash(&mut hasher));
    for path in sources.iter().map(PathBuf::as_path).chain([unit]) {
        fs::read(path).unwrap().hash(&mut hasher);
    }
    let folder = out.ancestors().nth(3).unwrap_or(out).join("kernels");
    fs::create_dir_all(&folder).unwrap();
    folder.join(format!("{:016x}.fatbin", hasher.finish()))
}

fn compile_command(nvcc: &Path, codes: &[Code], strict: bool) -> Command {
    let mut command = Command::new(nvcc);
    // No fast math: the samplers must divide and round as the CPU does.
    command.args(["--fatbin", "-std=c++17", "-O3", "--threads=0", "-I."]);
    for Code { from, targets } in codes {
        command.arg(format!("-gencode=arch=compute_{from},code=[{}]", targets.join(",")));
    }
    if strict {
        command.arg("-Werror=all-warnings");
    }
    command
}

fn compile(command: &mut Command) {
    assert!(
        command.status().unwrap().success(),
        "nvcc failed on the kernels. They need CUDA 11.8 or later; \
         `--no-default-features` builds for the CPU alone"
    );
}
