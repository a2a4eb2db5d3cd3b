//! Launches `kernels/adam.cu`.

use std::ops::Range;

use super::kernels::{ADAM, AdamArgs, AdamState, LAZY_ADAM, LazyAdamArgs};
use super::launch::Work;
use super::memory::PtrMut;
use super::prefix::arrivals;
use super::{Buffer, Cuda};
use crate::backend::{ADAM_BETAS, ADAM_EPSILON, Adam, LazyAdam, Precision};

/// For these parameters. The buffers are the weights and their two moments.
fn state(
    parameters: Range<usize>,
    [learning_rate, weight_decay]: [f32; 2],
    gradients: &Buffer<f32>,
    buffers: [&mut Buffer<f32>; 3],
) -> AdamState {
    let start = parameters.start;
    let len = parameters.len();
    assert!(start.is_multiple_of(8) && len.is_multiple_of(8));
    let [master, first_moments, second_moments] = buffers.map(|it| it.range_mut(start, len));
    AdamState {
        learning_rate,
        weight_decay,
        epsilon: ADAM_EPSILON,
        rates: ADAM_BETAS.map(|beta| (1.0 - beta) as f32),
        log_betas: ADAM_BETAS.map(|beta| beta.ln() as f32),
        gradients: gradients.range(start, len),
        first_moments,
        second_moments,
        master,
    }
}

pub fn adam(cuda: &mut Cuda, op: Adam<Cuda>) {
    let len = op.weights.len - op.start;
    let arguments = AdamArgs {
        state: state(
            op.start..op.weights.len,
            [op.learning_rate, op.weight_decay],
            op.gradients,
            [&mut op.weights.master, op.first_moments, op.second_moments],
        ),
        len: len as u64,
        step: op.clock.step.range_mut(0, 1),
        arrivals: arrivals(cuda),
        shadow: match cuda.precision {
            Precision::F32 => PtrMut::default(),
            Precision::Bf16 => op.weights.shadow.range_mut(op.start, len),
        },
    };
    cuda.launch(ADAM, Work::Threads(len / 4), arguments);
}

pub fn lazy_adam(cuda: &mut Cuda, op: LazyAdam<Cuda>) {
    let shape = op.shape;
    assert!(shape.rows * shape.parts <= i32::MAX as usize);
    let arguments = LazyAdamArgs {
        state: state(
            0..shape.values(),
            [op.learning_rate, op.weight_decay],
            op.gradients,
            [op.weights, op.first_moments, op.second_moments],
        ),
        step: op.clock.step.range(0, 1),
        rows: shape.rows as u32,
        parts: shape.parts as u32,
        part_len: shape.part_len as u32,
        listed: op.listed.map(|list| list.columns.range(0, list.capacity)).unwrap_or_default(),
        count: op.listed.map(|list| list.count.range(0, 1)).unwrap_or_default(),
    };
    let rows = op.listed.map_or(shape.rows, |list| list.capacity);
    cuda.launch(LAZY_ADAM, Work::Warps(rows * shape.parts), arguments);
}
