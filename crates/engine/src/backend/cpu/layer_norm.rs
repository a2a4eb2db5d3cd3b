//! Layer norm with its activation, and their backward pass.
//!
//! A row's sums end in a long chain of dependent operations. So each pass goes over a few rows
//! before the next pass starts, and the processor overlaps their chains.

use super::Cpu;
use super::dropout::StepMask;
use super::elementwise::{activate, combine, elu_gradient, relu_gradient, sum_of, update};
use super::view::{View, ViewMut};
use super::workers::{Disjoint, TASK_ROWS, scratch_rows};
use crate::backend::{
    Activation, Affine, LAYER_NORM_EPSILON, LayerNorm, LayerNormBackward, Weights,
};

/// The rows whose parameter gradients make one partial sum.
const PARTIAL_ROWS: usize = 256;
const GROUP_ROWS: usize = 4;

/// The weight and the bias. Their padding is zero, as is that of the gradient.
fn parameters(weights: &Weights<Cpu>, affine: Affine, stride: usize) -> [&[f32]; 2] {
    [affine.weight, affine.bias].map(|start| &weights.master[start..][..stride])
}

pub fn layer_norm(cpu: &mut Cpu, op: LayerNorm<Cpu>) {
    let nodes = op.rows.live();
    let width = op.input.width;
    let mask = op.mask.map(StepMask::new);
    let input = View::new(op.input);
    let output = ViewMut::new(op.output);
    let stride = input.stride;
    let [weight, bias] = parameters(op.weights, op.affine, stride);
    let statistics = Disjoint::new(op.statistics);
    cpu.workers.run(
        nodes.len(),
        TASK_ROWS,
        (GROUP_ROWS + 1) * stride,
        #[inline(always)]
        |rows, scratch| {
            let (values, widened) = scratch.split_at_mut(stride);
            for first in rows.clone().step_by(GROUP_ROWS) {
                let count = GROUP_ROWS.min(rows.end - first);
                let inputs = input.row(first, &mut widened[..count * stride]);
                let row_of = |index: usize| &inputs[index * stride..][..stride];
                // SAFETY: each row belongs to one task.
                let statistics = unsafe { statistics.part(first, count) };
                for (index, [mean, _]) in statistics.iter_mut().enumerate() {
                    output.prefetch(first + index);
                    *mean = sum_of(row_of(index), row_of(index), |x, _| x) / width as f32;
                }
                for (index, &mut [mean, ref mut inverse_deviation]) in
                    statistics.iter_mut().enumerate()
                {
                    let live = &row_of(index)[..width];
                    let variance =
                        sum_of(live, live, |x, _| (x - mean) * (x - mean)) / width as f32;
                    *inverse_deviation = 1.0 / (variance + LAYER_NORM_EPSILON).sqrt();
                }
                for (index, &[mean, inverse_deviation]) in statistics.iter().enumerate() {
                    let row = first + index;
                    input.prefetch(row + GROUP_ROWS, 0);
                    // SAFETY: as above.
                    let values = unsafe { output.begin(row, 0, values) };
                    combine([values], [row_of(index), weight, bias], |_, [x, weight, bias]| {
                        [(x - mean) * inverse_deviation * weight + bias]
                    });
                    activate(op.activation, values);
                    if let Some(mask) = mask {
                        mask.apply(nodes[row], 0, values);
                    }
                    // SAFETY: as above.
                    unsafe { output.finish(row, 0, values) };
                }
            }
        },
    );
}

pub fn layer_norm_backward(cpu: &mut Cpu, op: LayerNormBackward<Cpu>) {
    match op.activation {
        Activation::Relu => unwind(cpu, op, relu_gradient),
        Activation::Elu => unwind(cpu, op, elu_gradient),
    }
}

/// `gated` multiplies a gradient by the activation's slope at an input.
fn unwind(cpu: &mut Cpu, op: LayerNormBackward<Cpu>, gated: impl Fn(f32, f32) -> f32 + Sync) {
    let live_rows = op.rows.live().len();
    let width = op.input.width;
    let input = View::new(op.input);
    let gradient = ViewMut::new(op.gradient);
    let stride = input.stride;
    let [weight, bias] = parameters(op.weights, op.affine, stride);
    let partials = cpu.scratch.take(live_rows.div_ceil(PARTIAL_ROWS) * 2 * stride);
    let shared_partials = Disjoint::new(partials);
    cpu.workers.run(
        live_rows,
        PARTIAL_ROWS,
        3 * GROUP_ROWS * stride,
        #[inline(always)]
        |rows, scratch| {
            let [normalized, weighted, scratch] = scratch_rows(scratch, GROUP_ROWS * stride);
            let [widened, values] = scratch_rows(scratch, stride);
            // SAFETY: each task has its own partial sums.
            let partial =
                unsafe { shared_partials.part(rows.start / PARTIAL_ROWS * 2 * stride, 2 * stride) };
            partial.fill(0.0);
            let (weight_sums, bias_sums) = partial.split_at_mut(stride);
            for first in rows.clone().step_by(GROUP_ROWS) {
                let group = first..rows.end.min(first + GROUP_ROWS);
                let mut means = [[0.0; 2]; GROUP_ROWS];
                for (index, row) in group.clone().enumerate() {
                    let [mean, inverse_deviation] = op.statistics[row];
                    let normalized = &mut normalized[index * stride..][..stride];
                    let weighted = &mut weighted[index * stride..][..stride];
                    input.prefetch(row + GROUP_ROWS, 0);
                    // SAFETY: each row belongs to one task.
                    let outer = unsafe { gradient.reopen(row, values) };
                    combine(
                        [normalized, weighted, weight_sums, bias_sums],
                        [input.row(row, widened), outer, weight, bias],
                        #[inline(always)]
                        |[_, _, weight_sum, bias_sum], [x, g, weight, bias]| {
                            let x = (x - mean) * inverse_deviation;
                            let g = gated(x * weight + bias, g);
                            [x, g * weight, weight_sum + g * x, bias_sum + g]
                        },
                    );
                    gradient.prefetch(row + GROUP_ROWS);
                    let shift = sum_of(weighted, weighted, |g, _| g);
                    let tilt = sum_of(weighted, normalized, |g, x| g * x);
                    means[index] = [shift / width as f32, tilt / width as f32];
                }
                for (index, row) in group.enumerate() {
                    let [_, inverse_deviation] = op.statistics[row];
                    let [shift, tilt] = means[index];
                    // SAFETY: as above.
                    let values = unsafe { gradient.begin(row, 0, values) };
                    combine(
                        [values],
                        [&weighted[index * stride..], &normalized[index * stride..]],
                        |_, [g, x]| [inverse_deviation * (g - shift - x * tilt)],
                    );
                    if width < stride {
                        values[width..].fill(0.0);
                    }
                    // SAFETY: as above.
                    unsafe { gradient.finish(row, 0, values) };
                }
            }
        },
    );
    for (half, start) in [op.affine.weight, op.affine.bias].into_iter().enumerate() {
        let total = &mut op.gradients[start..][..stride];
        total.fill(0.0);
        for partial in partials.chunks(2 * stride) {
            update(total, &partial[half * stride..], |total, partial| total + partial);
        }
    }
}
