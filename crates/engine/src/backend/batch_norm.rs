//! Operands of batch norm, which is PyTorch's `BatchNorm1d` with its defaults.

use super::{Activation, Affine, Mask, Matrix, Memory, Rows, Weights};

pub const BATCH_NORM_EPSILON: f32 = 1e-5;
/// The weight of a step's own figures in the running ones.
pub const BATCH_NORM_MOMENTUM: f32 = 0.1;

/// Where each column's mean and variance come from.
pub enum Moments<'a, M: Memory> {
    /// The running figures, which start at these elements of the weights.
    Stored { mean: usize, variance: usize },
    /// The live rows' mean and biased variance. Each buffer is two vectors as long as the stride.
    OfRows {
        /// Receives the means, and then the inverse deviations.
        statistics: &'a mut M::Buffer<f32>,
        /// The running means, and then the running variances. With more than one live row they move
        /// towards the rows' mean and unbiased variance.
        running: Option<&'a mut M::Buffer<f32>>,
    },
}

/// `output = mask(activation((input − mean) · inverse deviation · weight + bias))`, by column.
/// With [`Moments::OfRows`], and only then, a row's result depends on the other rows.
pub struct BatchNorm<'a, M: Memory> {
    pub rows: Rows<'a, M>,
    pub input: &'a Matrix<M>,
    pub weights: &'a Weights<M>,
    pub affine: Affine,
    pub activation: Activation,
    pub mask: Option<Mask<'a, M>>,
    pub moments: Moments<'a, M>,
    pub output: &'a mut Matrix<M>,
}

/// The backward pass of [`Moments::OfRows`]. It turns the gradient of the activation's output into
/// that of the norm's input, in place, and overwrites the gradients of the affine parameters. With
/// n the normalised input and g the gradient times the activation's slope, the result is
/// `weight · inverse deviation · (g − mean(g) − n · mean(g n))`. The mask is not its business.
pub struct BatchNormBackward<'a, M: Memory> {
    pub rows: Rows<'a, M>,
    pub input: &'a Matrix<M>,
    pub statistics: &'a M::Buffer<f32>,
    pub weights: &'a Weights<M>,
    pub affine: Affine,
    pub activation: Activation,
    pub gradient: &'a mut Matrix<M>,
    pub gradients: &'a mut M::Buffer<f32>,
}
