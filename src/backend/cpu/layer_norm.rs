//! Layer norm with its activation, and their backward pass.

use super::Cpu;
use super::dropout::StepMask;
use super::elementwise::{activate, map, multiply_by_slope, sum_of, update};
use super::view::{View, ViewMut};
use super::workers::{Disjoint, TASK_ROWS, scratch_rows};
use crate::backend::{Affine, LAYER_NORM_EPSILON, LayerNorm, LayerNormBackward, Weights};

/// The rows whose parameter gradients make one partial sum.
const PARTIAL_ROWS: usize = 256;

/// The weight and the bias, whose zero padding keeps the output's zero.
fn parameters(weights: &Weights<Cpu>, affine: Affine, stride: usize) -> [&[f32]; 2] {
    [affine.weight, affine.bias].map(|start| &weights.master[start..][..stride])
}

#[inline(always)]
fn scale_and_shift(values: &mut [f32], [weight, bias]: [&[f32]; 2]) {
    for ((value, weight), bias) in values.iter_mut().zip(weight).zip(bias) {
        *value = *value * weight + bias;
    }
}

pub fn layer_norm(cpu: &mut Cpu, op: LayerNorm<Cpu>) {
    let (nodes, width, mask) = (op.rows.live(), op.input.width, op.mask.map(StepMask::new));
    let (input, output) = (View::new(op.input), ViewMut::new(op.output));
    let (parameters, statistics) =
        (parameters(op.weights, op.affine, input.stride), Disjoint::new(op.statistics));
    cpu.workers.run(
        nodes.len(),
        TASK_ROWS,
        input.stride,
        #[inline(always)]
        |rows, values| {
            for row in rows {
                input.load(row, 0, values);
                input.prefetch_part(row + 1, 0, input.stride);
                let live = &mut values[..width];
                let mean = sum_of(live, live, |x, _| x) / width as f32;
                let variance = sum_of(live, live, |x, _| (x - mean) * (x - mean)) / width as f32;
                let inverse_deviation = 1.0 / (variance + LAYER_NORM_EPSILON).sqrt();
                map(live, |x| (x - mean) * inverse_deviation);
                scale_and_shift(values, parameters);
                output.prefetch(row);
                activate(op.activation, values);
                if let Some(mask) = mask {
                    mask.apply(nodes[row], 0, values);
                }
                // SAFETY: each row belongs to one task.
                unsafe {
                    statistics.part(row, 1)[0] = [mean, inverse_deviation];
                    output.store(row, 0, values);
                }
            }
        },
    );
}

pub fn layer_norm_backward(cpu: &mut Cpu, op: LayerNormBackward<Cpu>) {
    let (live_rows, width, stride) = (op.rows.live().len(), op.input.width, op.input.stride());
    let (input, gradient) = (View::new(op.input), ViewMut::new(op.gradient));
    let parameters = parameters(op.weights, op.affine, stride);
    let partials = cpu.scratch.take(live_rows.div_ceil(PARTIAL_ROWS) * 2 * stride);
    let shared_partials = Disjoint::new(partials);
    cpu.workers.run(
        live_rows,
        PARTIAL_ROWS,
        3 * stride,
        #[inline(always)]
        |rows, scratch| {
            let [normalized, outputs, values] = scratch_rows(scratch, stride);
            // SAFETY: each task has its own partial sums.
            let partial =
                unsafe { shared_partials.part(rows.start / PARTIAL_ROWS * 2 * stride, 2 * stride) };
            partial.fill(0.0);
            let (weight_sums, bias_sums) = partial.split_at_mut(stride);
            for row in rows {
                let [mean, inverse_deviation] = op.statistics[row];
                input.load(row, 0, normalized);
                input.prefetch_part(row + 1, 0, stride);
                map(&mut normalized[..width], |x| (x - mean) * inverse_deviation);
                outputs.copy_from_slice(normalized);
                scale_and_shift(outputs, parameters);
                activate(op.activation, outputs);
                // SAFETY: each row belongs to one task.
                unsafe { gradient.load(row, values) };
                gradient.prefetch(row + 1);
                multiply_by_slope(op.activation, outputs, 1.0, values);

                update(bias_sums, values, |sum, g| sum + g);
                for ((sum, g), x) in weight_sums.iter_mut().zip(&*values).zip(&*normalized) {
                    *sum += g * x;
                }
                update(values, parameters[0], |g, weight| g * weight);
                let shift = sum_of(values, values, |g, _| g) / width as f32;
                let tilt = sum_of(values, normalized, |g, x| g * x) / width as f32;
                update(&mut values[..width], normalized, |g, x| {
                    inverse_deviation * (g - shift - x * tilt)
                });
                // SAFETY: as above.
                unsafe { gradient.store(row, 0, values) };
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
