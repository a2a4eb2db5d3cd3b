//! The warning of a GPU that is there and goes unused.
//!
//! The commands print their choice of device. A program shows its user only the warnings.

use super::Observer;
use crate::config::{Config, DeviceChoice};
use crate::machine::Machine;

/// A machine that has no GPU, or hides it on purpose, gives one of these causes.
const ABSENCES: [&str; 4] =
    ["no CUDA driver:", "no CUDA device:", "(CUDA error 100)", "built without CUDA:"];

/// The driver's answer in a process that was forked after its parent had started CUDA.
const NOT_INITIALIZED: &str = "(CUDA error 3)";

pub(super) fn warn_of_unused_gpu(config: &Config, machine: &Machine, observer: &mut dyn Observer) {
    if config.device != DeviceChoice::Auto || machine.gpu().is_some() {
        return;
    }
    // Asking for the GPU gives the whole cause. A failed check is remembered, and does not run again.
    let insisting = Config { device: DeviceChoice::Cuda(None), ..config.clone() };
    let Err(error) = Machine::choose(&insisting) else { return };
    let cause = format!("{error:#}");
    if ABSENCES.iter().any(|absence| cause.contains(absence)) {
        return;
    }
    let mut warning = format!("warning: running on the CPU, because the GPU is unusable: {cause}");
    if cause.contains(NOT_INITIALIZED) {
        warning += "; a process that is forked after CUDA has started cannot use it, so start workers with `spawn`";
    }
    observer.remark(&warning);
}
