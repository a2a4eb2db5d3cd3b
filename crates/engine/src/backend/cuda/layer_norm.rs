//! Launches `kernels/layer_norm.cu`.

use vrgnn_store::padded;

use super::Cuda;
use super::kernels::{
    LAYER_NORM, LAYER_NORM_BACKWARD, LAYER_NORM_SPLIT_ROWS, LAYER_NORM_UNITS, LayerNormArgs,
    LayerNormBackwardArgs, Norm,
};
use super::launch::Work;
use super::sum_partials::{Partials, Splits};
use crate::backend::{
    Activation, Affine, LAYER_NORM_EPSILON, LayerNorm, LayerNormBackward, Matrix, Rows, Weights,
};

/// One wave on an H100, whose 132 multiprocessors hold three blocks each.
const MOST_SPLITS: usize = 396;

fn splits(rows: usize) -> Splits {
    Splits::new(rows, LAYER_NORM_SPLIT_ROWS, MOST_SPLITS)
}

/// For `layer_norm_backward`.
pub fn backward_scratch_bytes(rows: usize, width: usize) -> usize {
    Partials::bytes([padded(width); 2], splits(rows))
}

pub fn layer_norm(cuda: &mut Cuda, op: LayerNorm<Cuda>) {
    assert_eq!(op.output.stride(), op.input.stride());
    let rows = op.rows.capacity;
    let norm = norm(cuda, op.rows, op.input, op.weights, op.affine, op.activation);
    let arguments = LayerNormArgs {
        norm,
        epsilon: LAYER_NORM_EPSILON,
        mask: op.mask.into(),
        statistics: op.statistics.range_mut(0, rows).cast(),
        output: op.output.output(cuda.precision, rows),
    };
    cuda.launch(LAYER_NORM, Work::Threads(rows * norm.lanes as usize), arguments);
}

pub fn layer_norm_backward(cuda: &mut Cuda, op: LayerNormBackward<Cuda>) {
    let (rows, stride) = (op.rows.capacity, op.input.stride());
    assert_eq!(op.gradient.stride(), stride);
    let partials = Partials::new(cuda, [stride; 2], splits(rows));
    let arguments = LayerNormBackwardArgs {
        norm: norm(cuda, op.rows, op.input, op.weights, op.affine, op.activation),
        statistics: op.statistics.range(0, rows).cast(),
        gradient: op.gradient.output(cuda.precision, rows),
        splits: partials.splits.count as u32,
        partials: partials.values,
    };
    cuda.launch(LAYER_NORM_BACKWARD, Work::Blocks(partials.splits.count), arguments);
    partials.sum(cuda, op.gradients, [op.affine.weight, op.affine.bias]);
}

fn norm(
    cuda: &Cuda,
    rows: Rows<Cuda>,
    input: &Matrix<Cuda>,
    weights: &Weights<Cuda>,
    affine: Affine,
    activation: Activation,
) -> Norm {
    let stride = input.stride();
    Norm {
        rows: rows.into(),
        input: input.input(cuda.precision, rows.capacity),
        weight: weights.vector(affine.weight, stride),
        bias: weights.vector(affine.bias, stride),
        activation: Some(activation).into(),
        lanes: (stride as u32).div_ceil(8 * LAYER_NORM_UNITS).next_power_of_two().min(32),
    }
}
