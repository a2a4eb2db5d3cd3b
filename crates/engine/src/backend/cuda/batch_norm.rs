//! Launches `kernels/batch_norm.cu`.

use vrgnn_store::padded;

use super::Cuda;
use super::kernels::{
    BATCH_NORM, BATCH_NORM_BACKWARD, BATCH_NORM_BACKWARD_SUMS, BATCH_NORM_SUMS, BatchNormArgs,
    BatchNormBackwardArgs, ColumnNorm, Strips,
};
use super::strips::strip_splits;
use super::sum_partials::{Partials, finish_sums};
use crate::backend::{
    Activation, Affine, BATCH_NORM_EPSILON, BATCH_NORM_MOMENTUM, BatchNorm, BatchNormBackward,
    Matrix, Moments, Rows, Weights,
};

/// For `batch_norm` and its backward pass together. Stored moments take none.
pub fn scratch_bytes(rows: usize, width: usize) -> usize {
    let stride = padded(width);
    let totals = 2 * stride * size_of::<f32>();
    Partials::bytes([stride; 2], strip_splits(rows, stride)) + totals
}

pub fn batch_norm(cuda: &mut Cuda, op: BatchNorm<Cuda>) {
    let rows = op.rows.capacity;
    let stride = op.input.stride();
    assert_eq!(op.output.stride(), stride);
    let mut arguments = BatchNormArgs {
        norm: column_norm(cuda, op.rows, op.input, op.weights, op.affine, op.activation),
        epsilon: BATCH_NORM_EPSILON,
        momentum: BATCH_NORM_MOMENTUM,
        mask: op.mask.into(),
        output: op.output.output(cuda.precision, rows),
        ..Default::default()
    };
    let each_strip = arguments.norm.strips.work();
    match op.moments {
        Moments::Stored { mean, variance } => {
            arguments.stored_mean = op.weights.vector(mean, stride);
            arguments.stored_variance = op.weights.vector(variance, stride);
        }
        Moments::OfRows { statistics, running } => {
            let partials = Partials::new(cuda, [stride; 2], strip_splits(rows, stride));
            let totals = cuda.scratch::<f32>("column totals", 2 * stride);
            arguments.norm.partials = partials.values;
            arguments.totals = totals.into();
            arguments.statistics = statistics.range_mut(0, 2 * stride);
            arguments.running = running.map(|it| it.range_mut(0, 2 * stride)).unwrap_or_default();
            cuda.launch(BATCH_NORM_SUMS, each_strip, arguments);
            partials.sum_into(cuda, [totals, totals.after(stride)]);
        }
    }
    cuda.launch(BATCH_NORM, each_strip, arguments);
}

pub fn batch_norm_backward(cuda: &mut Cuda, op: BatchNormBackward<Cuda>) {
    let rows = op.rows.capacity;
    let stride = op.input.stride();
    assert_eq!(op.gradient.stride(), stride);
    let partials = Partials::new(cuda, [stride; 2], strip_splits(rows, stride));
    let norm = column_norm(cuda, op.rows, op.input, op.weights, op.affine, op.activation);
    let arguments = BatchNormBackwardArgs {
        norm: ColumnNorm { partials: partials.values, ..norm },
        statistics: op.statistics.range(0, 2 * stride),
        weight_gradient: op.gradients.range(op.affine.weight, stride),
        bias_gradient: op.gradients.range(op.affine.bias, stride),
        gradient: op.gradient.output(cuda.precision, rows),
    };
    cuda.launch(BATCH_NORM_BACKWARD_SUMS, norm.strips.work(), arguments);
    partials.sum(cuda, op.gradients, [op.affine.weight, op.affine.bias]);
    finish_sums(cuda);
    cuda.launch(BATCH_NORM_BACKWARD, norm.strips.work(), arguments);
}

fn column_norm(
    cuda: &Cuda,
    rows: Rows<Cuda>,
    input: &Matrix<Cuda>,
    weights: &Weights<Cuda>,
    affine: Affine,
    activation: Activation,
) -> ColumnNorm {
    let stride = input.stride();
    ColumnNorm {
        strips: Strips::new(rows, stride),
        input: input.input(cuda.precision, rows.capacity),
        weight: weights.vector(affine.weight, stride),
        bias: weights.vector(affine.bias, stride),
        activation: Some(activation).into(),
        ..Default::default()
    }
}
