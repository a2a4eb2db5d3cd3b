//! Checks a GPU's kernels against the CPU, the first time that a binary meets the GPU and its driver.
//!
//! Only a pass is kept on disk. A failure may come from a passing cause, such as another process
//! that fills the GPU, so the next run checks again.

use std::collections::BTreeMap;
use std::ffi::CStr;
use std::fs::File;
use std::io;
use std::path::PathBuf;
use std::sync::Mutex;

use anyhow::{Result, anyhow, bail, ensure};
use flate2::CrcWriter;
use vrgnn_store::{cache, digest, files};

use super::CountingAllocator;
use crate::backend::Precision;
use crate::backend::cuda::{Cuda, Gpu};
use crate::check::{Extent, GpuCheck, OPERATIONS};
use crate::config::{Bytes, spelling};

const SKIP_VARIABLE: &str = "VRGNN_SKIP_GPU_CHECK";
/// More than the short cases take.
const GPU_ROOM: Bytes = Bytes(8 << 20);

/// What this process has found, by the GPU's ordinal. A study or a program that uses the library
/// chooses its device many times, and must not check each time if the cache cannot be written.
static FINDINGS: Mutex<BTreeMap<usize, Result<(), String>>> = Mutex::new(BTreeMap::new());

/// Fails if a kernel is wrong on this GPU. Gives a sentence for the user if a check has just run.
pub fn ensure_trusted(ordinal: usize) -> Result<Option<String>> {
    if std::env::var_os(SKIP_VARIABLE).is_some_and(|value| !value.is_empty() && value != "0") {
        return Ok(None);
    }
    if let Some(finding) = FINDINGS.lock().unwrap().get(&ordinal) {
        return finding.clone().map(|()| None).map_err(|failure| anyhow!(failure));
    }
    // The lock is not held meanwhile, because a waiting thread of the pool may take up other work
    // that comes here too.
    let outcome = CountingAllocator::apart_from_peak(|| check_unless_known(ordinal));
    let finding = outcome.as_ref().map(drop).map_err(|error| format!("{error:#}"));
    FINDINGS.lock().unwrap().insert(ordinal, finding);
    outcome
}

fn check_unless_known(ordinal: usize) -> Result<Option<String>> {
    let gpu = Cuda::open(ordinal, Precision::F32)?;
    let identity = format!("{}\n{}", binary_identity(), gpu.identity()?);
    let record =
        cache::folder("checked-gpus").map(|folder| folder.join(digest(identity.as_bytes())));
    if record.as_ref().is_ok_and(|record| record.is_file()) {
        return Ok(None);
    }
    // Otherwise a failed allocation would be blamed on a kernel.
    ensure!(
        gpu.free_memory()? >= GPU_ROOM.0,
        "{} has under {GPU_ROOM} of memory free, too little to check its kernels: see in `nvidia-smi` what else uses it",
        gpu.name()
    );
    check(gpu.device())?;
    let passed = "this GPU is new to this vrgnn, so its kernels were checked against the CPU";
    Ok(Some(match record.and_then(|record| files::replace(&record, identity)) {
        Ok(()) => passed.to_owned(),
        Err(error) => format!("{passed}; each run will repeat that: {error:#}"),
    }))
}

fn check(device: &Gpu) -> Result<()> {
    let gpu_name = &device.name;
    for &precision in device.precisions() {
        let mut check = GpuCheck::open(device.ordinal, precision)?;
        for operation in OPERATIONS {
            if let Some(failure) = check.run(operation, Extent::Short).failure {
                let kernel = operation.name;
                bail!(
                    "the kernel {kernel} fails its check in {} on {gpu_name}: {failure:#}; report \
                     the output of `vrgnn doctor`, or set {SKIP_VARIABLE}=1 to trust the GPU anyway",
                    spelling(precision)
                );
            }
        }
    }
    Ok(())
}

/// The launchers are in the program, so its content counts as well as the kernels'. It is the
/// content and not the time, so that copies on a cluster's machines share one check.
fn binary_identity() -> String {
    let checksum = || {
        let mut sum = CrcWriter::new(io::sink());
        io::copy(
            &mut File::open(own_library().map_or_else(std::env::current_exe, Ok)?)?,
            &mut sum,
        )?;
        io::Result::Ok(format!("{:08x}", sum.crc().sum()))
    };
    // A program may be one that can be run and not read.
    let checksum = checksum().unwrap_or_else(|_| "unknown".to_owned());
    format!("vrgnn {}, in a program of checksum {checksum}", env!("CARGO_PKG_VERSION"))
}

/// The shared library that holds this code, as in Python, whose program is the interpreter.
fn own_library() -> Option<PathBuf> {
    // SAFETY: zeros are a valid `Dl_info`, and a name that the call gives lives as long as this code.
    let name = unsafe {
        let mut found: libc::Dl_info = std::mem::zeroed();
        let is_found = libc::dladdr(own_library as *const libc::c_void, &mut found) != 0;
        (is_found && !found.dli_fname.is_null()).then(|| CStr::from_ptr(found.dli_fname))?
    };
    Some(PathBuf::from(name.to_str().ok()?)).filter(|path| path.extension() == Some("so".as_ref()))
}
