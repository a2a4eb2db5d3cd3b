//! Operands of the light model's layers, which have no weights.
//!
//! They work out `e + P(e + P(e + …))`, so a layer's rows have two padded parts of one width:
//! `[e, z]`, with the product e and the sum z so far. The first layer is given e alone, which then
//! stands for both, and the last gives z alone.

use vrgnn_store::padded;

use super::{Edges, Matrix, Memory, Neighbors, Propagation, Rows, Scales, Source};

/// For each row r: `z' = factor · (e[r] + row_scale[r] · Σ column_scale[c] · z[c] + P_uu z[r])` over
/// its edges, and e as it is. The output may be float32 in bf16, for logits.
pub struct Propagate<'a, M: Memory> {
    pub graph: &'a Propagation<M>,
    pub rows: Rows<'a, M>,
    pub neighbors: Neighbors<'a, M>,
    pub source: Source<'a, M>,
    /// Of one part.
    pub width: usize,
    pub factor: f32,
    pub output: &'a mut Matrix<M>,
}

/// Overwrites the gradient of each source row of [`Propagate`].
pub struct PropagateBackward<'a, M: Memory> {
    pub graph: &'a Propagation<M>,
    pub destinations: Rows<'a, M>,
    pub sources: Rows<'a, M>,
    pub transposed: &'a Edges<M>,
    /// The forward block's: `row` is over destinations.
    pub scales: &'a Scales<M>,
    pub width: usize,
    pub factor: f32,
    pub gradient: &'a Matrix<M>,
    pub output: &'a mut Matrix<M>,
}

impl<M: Memory> Matrix<M> {
    /// Where z starts in its rows, if a part has this width.
    pub fn first_sum_column(&self, width: usize) -> usize {
        let first = self.stride() - padded(width);
        assert!(first == 0 || first == padded(width), "a row has one part or two");
        first
    }
}
