//! An epoch's arithmetic, as its operations count it.

use anyhow::Result;

use super::stepper::Stepper;
use crate::backend::Flops;
use crate::machine::Machine;
use crate::train::Task;

/// A longer epoch is scaled up from this many steps.
const COUNTED_STEPS: u32 = 16;

/// Takes steps of its own, because reading a step's sizes would stall a timed one.
pub fn flops_of_epoch(task: &Task, machine: &Machine) -> Result<Flops> {
    let weights = task.architecture().initial_weights(task.config.seed);
    let mut stepper = Stepper::new(task, machine, &weights, 0)?;
    let mut flops = Flops::default();
    let mut batched = 0;
    for _ in 0..task.steps_per_epoch.min(COUNTED_STEPS) {
        batched += stepper.begin_step()?;
        flops = flops + stepper.engine.count_step()?;
    }
    let scale = task.examples() as f64 / batched as f64;
    Ok(Flops { sparse: (flops.sparse * scale).round(), dense: (flops.dense * scale).round() })
}
