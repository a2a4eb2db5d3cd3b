//! Operands of a layer that multiplies its sources first, and aggregates the products.

use super::{
    Activation, Edges, Mask, Matrix, Memory, Neighbors, OwnRow, Propagation, Rows, Scales, Source,
    Weights,
};

/// What becomes of a product on its way to the output: `mask(activation(product + bias))`.
pub struct Epilogue<'a, M: Memory> {
    pub weights: &'a Weights<M>,
    /// Where the bias starts in the weights. It is as long as the output's stride.
    pub bias: usize,
    pub activation: Option<Activation>,
    pub mask: Option<Mask<'a, M>>,
}

/// For each row r: `row_scale[r] · Σ column_scale[c] · g[c]` over its edges, plus `P_uu g[r]` if the
/// own row is added, plus `o[r]` if it stands beside, and then the epilogue. A source row is
/// `[o, g]` if the own row stands beside, each half as long as the output's stride, and otherwise g.
/// The output may be float32 in bf16, for logits.
pub struct AggregateProducts<'a, M: Memory> {
    pub graph: &'a Propagation<M>,
    pub rows: Rows<'a, M>,
    pub neighbors: Neighbors<'a, M>,
    pub source: Source<'a, M>,
    pub own_row: OwnRow,
    pub epilogue: Epilogue<'a, M>,
    pub output: &'a mut Matrix<M>,
}

/// Overwrites the gradient of each source row of [`AggregateProducts`]. That of `g[c]` is
/// `column_scale[c] · Σ row_scale[r] · gradient[r]` over its transposed edges, plus
/// `P_uu gradient[c]` if c is a destination whose own row is added. That of `o[c]` is
/// `gradient[c]` for a destination, and zeros for any other source.
pub struct AggregateProductsBackward<'a, M: Memory> {
    pub graph: &'a Propagation<M>,
    pub destinations: Rows<'a, M>,
    pub sources: Rows<'a, M>,
    pub transposed: &'a Edges<M>,
    /// The forward block's: `row` is over destinations.
    pub scales: &'a Scales<M>,
    pub own_row: OwnRow,
    pub gradient: &'a Matrix<M>,
    pub output: &'a mut Matrix<M>,
}

/// Overwrites the bias's gradient, which starts at `bias`, with the column sums of `gradient`.
pub struct BiasGradient<'a, M: Memory> {
    pub rows: Rows<'a, M>,
    pub gradient: &'a Matrix<M>,
    pub bias: usize,
    pub gradients: &'a mut M::Buffer<f32>,
}

/// Where a weight lies in a vector: element `(output, part, input)` is at
/// `start + output · steps[0] + part · steps[1] + input · steps[2]`. All but a step of 1 are
/// multiples of eight, and either the first step or the last is 1.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Arrangement {
    pub start: usize,
    pub steps: [usize; 3],
}

/// Copies a weight, or its gradient, into another arrangement. Other elements stay as they are.
pub struct Rearrange<'a, M: Memory> {
    /// The outputs, the parts and the inputs of a part. The first and the last are multiples of eight.
    pub shape: [usize; 3],
    pub from: &'a M::Buffer<f32>,
    pub from_arrangement: Arrangement,
    pub to: &'a mut M::Buffer<f32>,
    /// Gets the same elements as `to`, rounded.
    pub shadow: Option<&'a mut M::Buffer<half::bf16>>,
    pub to_arrangement: Arrangement,
    /// Whether the elements are added to those of `to`, which then has no shadow.
    pub adds: bool,
}
