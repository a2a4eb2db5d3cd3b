//! Launches `kernels/moving_average.cu`, and converts to `kernels/common/blend.cuh`.

use super::Cuda;
use super::kernels::{
    self, MOVING_AVERAGE, MOVING_AVERAGE_DECAY, MOVING_AVERAGE_INVALIDATE, MOVING_AVERAGE_LOOKUP,
    MovingAverageArgs,
};
use super::launch::{Kernel, Work};
use crate::backend::{Beta, Blend, BlendPass, MovingAverageStep, Precision, Slots};

pub fn moving_average_lookup(cuda: &mut Cuda, op: &mut MovingAverageStep<Cuda>) {
    launch(cuda, MOVING_AVERAGE_LOOKUP, op);
}

pub fn moving_average_decay(cuda: &mut Cuda, op: &mut MovingAverageStep<Cuda>) {
    launch(cuda, MOVING_AVERAGE_DECAY, op);
}

pub fn moving_average_invalidate(cuda: &mut Cuda, op: &mut MovingAverageStep<Cuda>) {
    launch(cuda, MOVING_AVERAGE_INVALIDATE, op);
}

pub fn moving_average(cuda: &mut Cuda, op: &mut MovingAverageStep<Cuda>) {
    launch(cuda, MOVING_AVERAGE, op);
}

fn launch(cuda: &mut Cuda, kernel: Kernel<MovingAverageArgs>, op: &mut MovingAverageStep<Cuda>) {
    let (state, rows) = (&mut *op.state, op.rows.capacity);
    let (chunk_rows, ring_slots) = match state.slots {
        Slots::Ring { chunk_rows } => {
            assert!(rows <= chunk_rows);
            (chunk_rows, (state.lifetime as usize + 1) * chunk_rows)
        }
        Slots::PerNode => (0, 0),
    };
    let slots = state.mean.rows.max(ring_slots);
    let arguments = MovingAverageArgs {
        rows: op.rows.into(),
        beta: op.beta.into(),
        step: op.clock.step.range(0, 1),
        chunk_rows: chunk_rows as u32,
        lifetime: state.lifetime,
        slot_of: state.slot_of.ptr_mut(),
        owner: state.owner.range_mut(0, ring_slots),
        stamp: state.stamp.range_mut(0, slots),
        mass: state.mass.range_mut(0, slots),
        found: state.found.range_mut(0, rows),
        previous_mass: state.previous_mass.range_mut(0, rows),
    };
    cuda.launch(kernel, Work::Threads(rows), arguments);
}

impl From<Beta> for kernels::Beta {
    fn from(Beta { initial, halve_at }: Beta) -> Self {
        kernels::Beta { initial, halve_at }
    }
}

impl kernels::Blend {
    /// For up to `rows` rows of `stride` columns.
    pub fn new(blend: Blend<Cuda>, precision: Precision, rows: usize, stride: usize) -> Self {
        let state = blend.state;
        assert_eq!(state.mean.stride(), stride);
        let mut converted = kernels::Blend {
            pass: kernels::BlendPass::Average,
            debias: blend.debias,
            beta: blend.beta.into(),
            step: blend.clock.step.range(0, 1),
            found: state.found.range(0, rows),
            previous_mass: state.previous_mass.range(0, rows),
            slot_of: state.slot_of.ptr(),
            mean: state.mean.output(precision, state.stamp.len()),
            ..Default::default()
        };
        match blend.pass {
            BlendPass::Average => {}
            BlendPass::Recall(recalled) => {
                assert_eq!(recalled.stride(), stride);
                converted.pass = kernels::BlendPass::Recall;
                converted.recalled = recalled.output(Precision::F32, rows);
            }
            BlendPass::Correct(old) => {
                assert_eq!(old.stride(), stride);
                converted.pass = kernels::BlendPass::Correct;
                converted.old = old.input(Precision::F32, rows);
            }
        }
        converted
    }
}
