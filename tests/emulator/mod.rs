//! The stand-in CUDA driver, for tests that include this file as a module.

// Each suite uses its own part of this.
#![allow(dead_code)]

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

/// The library to name in `VRGNN_CUDA_DRIVER`, built first if it is stale.
pub fn path() -> &'static Path {
    static PATH: LazyLock<PathBuf> = LazyLock::new(|| {
        let output = Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/scripts/emulate"))
            .args(["printenv", "VRGNN_CUDA_DRIVER"])
            .output()
            .unwrap();
        let errors = String::from_utf8_lossy(&output.stderr);
        assert!(output.status.success(), "cannot build the emulator:\n{errors}");
        String::from_utf8(output.stdout).unwrap().trim_end().into()
    });
    &PATH
}

/// The CUDA back end on the emulator, in this process.
#[cfg(feature = "cuda")]
pub fn open(precision: vrgnn::backend::Precision) -> vrgnn::backend::cuda::Cuda {
    vrgnn::backend::cuda::load_driver(path()).unwrap();
    vrgnn::backend::cuda::Cuda::open(0, precision).unwrap()
}
