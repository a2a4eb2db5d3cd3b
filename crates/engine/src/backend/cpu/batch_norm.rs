//! Batch norm with its activation, and their backward pass. Each takes two passes over the rows.

use super::Cpu;
use super::column_sums::column_sums;
use super::dropout::StepMask;
use super::elementwise::{activate, combine, elu_gradient, relu_gradient, update};
use super::view::{View, ViewMut};
use super::workers::TASK_ROWS;
use crate::backend::{
    Activation, BATCH_NORM_EPSILON, BATCH_NORM_MOMENTUM, BatchNorm, BatchNormBackward, Moments,
};

fn inverse_deviation(variance: f32) -> f32 {
    1.0 / (variance + BATCH_NORM_EPSILON).sqrt()
}

/// Fills in the live rows' statistics, and moves the running figures.
fn measure(
    cpu: &mut Cpu,
    input: View,
    rows: usize,
    statistics: &mut [f32],
    running: Option<&mut [f32]>,
) {
    let stride = input.stride;
    let (means, inverse_deviations) = statistics.split_at_mut(stride);
    // Measuring from the mean of a few rows keeps a large mean from cancelling the variance.
    const FEW_ROWS: usize = 16;
    input.load(0, 0, means);
    for row in 1..rows.min(FEW_ROWS) {
        update(means, input.row(row, inverse_deviations), |mean, x| {
            mean + (x - mean) / (row + 1) as f32
        });
    }
    let origin = &*means;
    let totals = column_sums(
        cpu,
        rows,
        2 * stride,
        stride,
        #[inline(always)]
        |row, sums, scratch| {
            let (firsts, seconds) = sums.split_at_mut(stride);
            combine(
                [firsts, seconds],
                [input.row(row, scratch), origin],
                |[first, second], [x, origin]| {
                    [first + (x - origin), second + (x - origin) * (x - origin)]
                },
            );
        },
    );
    let count = rows as f32;
    let mut running = running.filter(|_| rows > 1);
    for column in 0..stride {
        let shift = totals[column] / count;
        let variance = totals[stride + column] / count - shift * shift;
        // This form lets NaN through.
        let variance = if variance < 0.0 { 0.0 } else { variance };
        means[column] += shift;
        inverse_deviations[column] = inverse_deviation(variance);
        if let Some(running) = &mut running {
            let unbiased = variance * count / (count - 1.0);
            for (at, newest) in [(column, means[column]), (stride + column, unbiased)] {
                running[at] += BATCH_NORM_MOMENTUM * (newest - running[at]);
            }
        }
    }
}

pub fn batch_norm(cpu: &mut Cpu, op: BatchNorm<Cpu>) {
    let nodes = op.rows.live();
    let mask = op.mask.map(StepMask::new);
    let input = View::new(op.input);
    let output = ViewMut::new(op.output);
    let stride = input.stride;
    let vector = |start: usize| &op.weights.master[start..][..stride];
    let (means, second_figures, is_stored) = match op.moments {
        Moments::Stored { mean, variance } => (vector(mean), vector(variance), true),
        Moments::OfRows { statistics, running } => {
            measure(cpu, input, nodes.len(), statistics, running.map(|running| &mut **running));
            (&statistics[..stride], &statistics[stride..], false)
        }
    };
    let scales = cpu.scratch.take(stride);
    for ((scale, &figure), weight) in
        scales.iter_mut().zip(second_figures).zip(vector(op.affine.weight))
    {
        *scale = weight * if is_stored { inverse_deviation(figure) } else { figure };
    }

    let scales = &*scales;
    let rows_ahead = 2 * output.layout().rows_ahead();
    let bias = vector(op.affine.bias);
    cpu.workers.run(
        nodes.len(),
        TASK_ROWS,
        2 * stride,
        #[inline(always)]
        |rows, scratch| {
            let (widened, scratch) = scratch.split_at_mut(stride);
            for row in rows {
                // SAFETY: each row belongs to one task.
                let values = unsafe { output.begin(row, 0, scratch) };
                output.prefetch(row + rows_ahead);
                combine(
                    [values],
                    [input.row(row, widened), means, scales, bias],
                    |_, [x, mean, scale, bias]| [(x - mean) * scale + bias],
                );
                activate(op.activation, values);
                if let Some(mask) = mask {
                    mask.apply(nodes[row], 0, values);
                }
                // SAFETY: as above.
                unsafe { output.finish(row, 0, values) };
            }
        },
    );
}

pub fn batch_norm_backward(cpu: &mut Cpu, op: BatchNormBackward<Cpu>) {
    match op.activation {
        Activation::Relu => unwind(cpu, op, relu_gradient),
        Activation::Elu => unwind(cpu, op, elu_gradient),
    }
}

/// `gated` multiplies a gradient by the activation's slope at an input.
fn unwind(cpu: &mut Cpu, op: BatchNormBackward<Cpu>, gated: impl Fn(f32, f32) -> f32 + Sync) {
    let rows = op.rows.live().len();
    let input = View::new(op.input);
    let stride = input.stride;
    let (means, inverse_deviations) = op.statistics[..2 * stride].split_at(stride);
    let weight = &op.weights.master[op.affine.weight..][..stride];
    let bias = &op.weights.master[op.affine.bias..][..stride];

    let outer = View::new(op.gradient);
    let rows_ahead = 2 * input.layout().rows_ahead();
    let totals = column_sums(
        cpu,
        rows,
        2 * stride,
        2 * stride,
        #[inline(always)]
        |row, sums, scratch| {
            let (weight_sums, bias_sums) = sums.split_at_mut(stride);
            let (inputs, gradients) = scratch.split_at_mut(stride);
            input.prefetch(row + rows_ahead, 0);
            outer.prefetch(row + rows_ahead, 0);
            combine(
                [weight_sums, bias_sums],
                [
                    input.row(row, inputs),
                    outer.row(row, gradients),
                    means,
                    inverse_deviations,
                    weight,
                    bias,
                ],
                #[inline(always)]
                |[weight_sum, bias_sum], [x, g, mean, inverse, weight, bias]| {
                    let g = gated((x - mean) * (weight * inverse) + bias, g);
                    [weight_sum + g * ((x - mean) * inverse), bias_sum + g]
                },
            );
        },
    );
    op.gradients[op.affine.weight..][..stride].copy_from_slice(&totals[..stride]);
    op.gradients[op.affine.bias..][..stride].copy_from_slice(&totals[stride..]);

    let weight_sums = &op.gradients[op.affine.weight..][..stride];
    let bias_sums = &op.gradients[op.affine.bias..][..stride];
    let share = 1.0 / rows as f32;
    let gradient = ViewMut::new(op.gradient);
    cpu.workers.run(
        rows,
        TASK_ROWS,
        2 * stride,
        #[inline(always)]
        |rows, scratch| {
            let (widened, scratch) = scratch.split_at_mut(stride);
            for row in rows {
                // SAFETY: each row belongs to one task.
                let values = unsafe { gradient.reopen(row, scratch) };
                combine(
                    [values],
                    [
                        input.row(row, widened),
                        weight_sums,
                        bias_sums,
                        means,
                        inverse_deviations,
                        weight,
                        bias,
                    ],
                    #[inline(always)]
                    |[g], [x, weight_sum, bias_sum, mean, inverse, weight, bias]| {
                        let scale = weight * inverse;
                        let common = share * (bias_sum + (x - mean) * inverse * weight_sum);
                        [scale * (gated((x - mean) * scale + bias, g) - common)]
                    },
                );
                // SAFETY: as above.
                unsafe { gradient.finish(row, 0, values) };
            }
        },
    );
}
