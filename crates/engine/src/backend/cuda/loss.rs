//! Launches `kernels/loss.cu`.

use super::Cuda;
use super::kernels::{LOSS, LOSS_LANES, LOSS_WEIGHT, LossArgs};
use super::launch::Work;
use super::memory::{Ptr, PtrMut};
use super::prefix::ARRIVALS_BYTES;
use crate::backend::{Loss, Precision, Targets};

/// For `loss`: a term for each row, and the total weight.
pub fn scratch_bytes(rows: usize) -> usize {
    rows * size_of::<f32>() + size_of::<f32>() + ARRIVALS_BYTES
}

pub fn loss(cuda: &mut Cuda, op: Loss<Cuda>) {
    assert_eq!(op.gradient.stride(), op.logits.stride());
    let (rows, width) = (op.rows.capacity, op.logits.width);
    let is_single = matches!(op.targets, Targets::Single(_));
    let weights = if is_single { width } else { 2 * width };
    let weighs = op.total_weights.is_none() && (op.class_weights.is_some() || !is_single);
    let mut arguments = LossArgs {
        rows: op.rows.into(),
        logits: op.logits.input(Precision::F32, rows),
        class_weights: op.class_weights.map_or(Ptr::default(), |all| all.range(0, weights)),
        given_weights: op
            .total_weights
            .map_or(Ptr::default(), |all| all.range(0, op.steps_per_epoch as usize)),
        total_weight: if weighs {
            cuda.scratch::<f32>("loss weight", 1)
        } else {
            PtrMut::default()
        },
        row_terms: cuda.scratch::<f32>("loss terms", rows),
        arrivals: cuda.zeroed_scratch("loss arrivals", 1),
        step: op.clock.step.range(0, 1),
        steps_per_epoch: op.steps_per_epoch,
        losses: op.losses.range_mut(0, op.steps_per_epoch as usize),
        gradient: op.gradient.output(cuda.precision, rows),
        ..Default::default()
    };
    match op.targets {
        Targets::Single(classes) => arguments.classes = classes.ptr(),
        Targets::Multi(flags) => arguments.flags = flags.ptr(),
        Targets::Quantities(quantities) => arguments.quantities = quantities.ptr(),
    }
    let work = Work::Threads(rows * LOSS_LANES as usize);
    if weighs {
        cuda.launch(LOSS_WEIGHT, work, arguments);
    }
    cuda.launch(LOSS, work, arguments);
}
