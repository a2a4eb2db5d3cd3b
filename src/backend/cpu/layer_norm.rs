//! Layer norm with its activation, and their backward pass.

use super::Cpu;
use super::dropout::StepMask;
use super::elementwise::{activate, multiply_by_slope, sum_of, update};
use super::lookahead::Layout;
use super::view::{View, ViewMut};
use super::workers::{Disjoint, TASK_ROWS, scratch_rows};
use crate::backend::{Affine, LAYER_NORM_EPSILON, LayerNorm, LayerNormBackward, Weights};

/// The rows whose parameter gradients make one partial sum.
const PARTIAL_ROWS: usize = 256;

/// The weight and the bias. Their padding is zero, as is that of the gradient.
fn parameters(weights: &Weights<Cpu>, affine: Affine, stride: usize) -> [&[f32]; 2] {
    [affine.weight, affine.bias].map(|start| &weights.master[start..][..stride])
}

/// Asks for the next row of each matrix over this many calls, between the passes over this one.
#[inline(always)]
fn next_rows(matrices: [Layout; 2], row: usize, calls: usize) -> impl FnMut() {
    let mut rows = matrices.map(|matrix| matrix.lookahead(row + 1..row + 2, calls));
    #[inline(always)]
    move || rows.iter_mut().for_each(|row| row.deal().prefetch())
}

pub fn layer_norm(cpu: &mut Cpu, op: LayerNorm<Cpu>) {
    let (nodes, width, mask) = (op.rows.live(), op.input.width, op.mask.map(StepMask::new));
    let (input, output) = (View::new(op.input), ViewMut::new(op.output));
    let ([weight, bias], statistics) =
        (parameters(op.weights, op.affine, input.stride), Disjoint::new(op.statistics));
    cpu.workers.run(
        nodes.len(),
        TASK_ROWS,
        input.stride,
        #[inline(always)]
        |rows, scratch| {
            for row in rows {
                let mut ask = next_rows([input.layout(), output.layout()], row, 4);
                // SAFETY: each row belongs to one task.
                let values = unsafe { output.begin(row, 0, scratch) };
                input.load(row, 0, values);
                ask();
                let live = &mut values[..width];
                let mean = sum_of(live, live, |x, _| x) / width as f32;
                ask();
                let variance = sum_of(live, live, |x, _| (x - mean) * (x - mean)) / width as f32;
                let inverse_deviation = 1.0 / (variance + LAYER_NORM_EPSILON).sqrt();
                ask();
                for ((x, weight), bias) in live.iter_mut().zip(weight).zip(bias) {
                    *x = (*x - mean) * inverse_deviation * weight + bias;
                }
                ask();
                activate(op.activation, values);
                if let Some(mask) = mask {
                    mask.apply(nodes[row], 0, values);
                }
                // SAFETY: as above.
                unsafe {
                    statistics.part(row, 1)[0] = [mean, inverse_deviation];
                    output.finish(row, 0, values);
                }
            }
        },
    );
}

pub fn layer_norm_backward(cpu: &mut Cpu, op: LayerNormBackward<Cpu>) {
    let (live_rows, width, stride) = (op.rows.live().len(), op.input.width, op.input.stride());
    let (input, gradient) = (View::new(op.input), ViewMut::new(op.gradient));
    let [weight, bias] = parameters(op.weights, op.affine, stride);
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
                let mut ask = next_rows([input.layout(), gradient.layout()], row, 4);
                input.load(row, 0, normalized);
                ask();
                let parameters = weight.iter().zip(bias);
                for ((x, y), (weight, bias)) in
                    normalized.iter_mut().zip(&mut *outputs).zip(parameters)
                {
                    *x = (*x - mean) * inverse_deviation;
                    *y = *x * weight + bias;
                }
                ask();
                activate(op.activation, outputs);
                // SAFETY: each row belongs to one task.
                unsafe { gradient.load(row, values) };
                ask();
                multiply_by_slope(op.activation, outputs, 1.0, values);

                let sums = weight_sums.iter_mut().zip(&mut *bias_sums);
                for (((g, x), weight), (weight_sum, bias_sum)) in
                    values.iter_mut().zip(&*normalized).zip(weight).zip(sums)
                {
                    *weight_sum += *g * x;
                    *bias_sum += *g;
                    *g *= weight;
                }
                ask();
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
