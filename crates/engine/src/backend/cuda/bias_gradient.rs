//! Launches `kernels/bias_gradient.cu`.

use vrgnn_store::padded;

use super::Cuda;
use super::kernels::{BIAS_GRADIENT, BiasGradientArgs, Strips};
use super::strips::strip_splits;
use super::sum_partials::Partials;
use crate::backend::BiasGradient;

/// For `bias_gradient`.
pub fn scratch_bytes(rows: usize, width: usize) -> usize {
    let stride = padded(width);
    Partials::bytes([0, stride], strip_splits(rows, stride))
}

pub fn bias_gradient(cuda: &mut Cuda, op: BiasGradient<Cuda>) {
    let rows = op.rows.capacity;
    let stride = op.gradient.stride();
    // These are the partial sums of a weight with no elements, and of its bias.
    let partials = Partials::new(cuda, [0, stride], strip_splits(rows, stride));
    let arguments = BiasGradientArgs {
        strips: Strips::new(op.rows, stride),
        gradient: op.gradient.input(cuda.precision, rows),
        partials: partials.values,
    };
    cuda.launch(BIAS_GRADIENT, arguments.strips.work(), arguments);
    partials.sum(cuda, op.gradients, [op.bias; 2]);
}
