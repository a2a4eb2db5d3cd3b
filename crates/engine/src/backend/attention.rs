//! Operands of graph attention, which is PyG's `GATConv`.
//!
//! A source's *products* are `[o | g]`: its residual term if there is one, and then each head's
//! values, all padded. Its *scored row* adds, for each head, its score as a source and its score as
//! a target. A score takes two columns, the second being what rounding left of it, because eight
//! significant bits would not do inside an exponential.

use vrgnn_store::padded;

use super::{
    Edges, Epilogue, Matrix, Memory, Neighbors, Propagation, Rows, Scales, Source, Weights,
};

/// The slope of the leaky ReLU below zero.
pub const ATTENTION_SLOPE: f32 = 0.2;
/// The columns that one head's two scores take.
pub const SCORE_COLUMNS: usize = 4;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Heads {
    pub count: usize,
    /// Of one head.
    pub width: usize,
    pub has_residual: bool,
    /// Whether the output is the heads' mean, and not the heads side by side without padding.
    pub is_averaged: bool,
}

impl Heads {
    pub fn outputs(self) -> usize {
        if self.is_averaged { self.width } else { self.count * self.width }
    }

    pub fn head_stride(self) -> usize {
        padded(self.width)
    }

    /// The column at which g starts.
    pub fn first_value(self) -> usize {
        if self.has_residual { padded(self.outputs()) } else { 0 }
    }

    /// The columns of g.
    pub fn values_stride(self) -> usize {
        self.count * self.head_stride()
    }

    pub fn products_width(self) -> usize {
        self.first_value() + self.values_stride()
    }

    pub fn scored_width(self) -> usize {
        self.products_width() + SCORE_COLUMNS * self.count
    }

    /// Of [`Attention::saved`]: two sums as wide as g, and two figures for every eight columns.
    pub fn saved_width(self) -> usize {
        2 * self.values_stride() + self.values_stride() / 4
    }
}

/// Where the attention vectors start, in the weights and in their gradients. Each lies as g does.
#[derive(Clone, Copy, Debug)]
pub struct AttentionVectors {
    pub source: usize,
    pub target: usize,
}

/// Scored rows in another order than the step's.
pub struct Baseline<'a, M: Memory> {
    pub scored: &'a Matrix<M>,
    /// By node: its row of `scored`. Every live row's node has one.
    pub position: &'a M::Buffer<u32>,
}

/// Makes each row's scored row from its products: a head's scores are the dot products of its part
/// of g with the two vectors. With a baseline, g is less the baseline's g, and the scores are the
/// baseline's.
pub struct AttentionScores<'a, M: Memory> {
    pub rows: Rows<'a, M>,
    pub heads: Heads,
    pub products: &'a Matrix<M>,
    pub weights: &'a Weights<M>,
    pub vectors: AttentionVectors,
    pub baseline: Option<Baseline<'a, M>>,
    pub output: &'a mut Matrix<M>,
}

/// Edges, and the scored rows that they point at.
pub struct Attended<'a, M: Memory> {
    pub neighbors: Neighbors<'a, M>,
    pub scored: Source<'a, M>,
}

/// For each row r and head: `Σ p_c g[c] / Σ p_c` over its edges and itself, where
/// `p_c = w_c · exp(LeakyReLU(target score[r] + source score[c]))`. The row's own w is 1, and an
/// edge's is its weight over the graph's scale of the row, which leaves the sampler's factor. The
/// heads are then joined, `o[r]` is added, and the epilogue follows.
pub struct Attention<'a, M: Memory> {
    pub graph: &'a Propagation<M>,
    pub rows: Rows<'a, M>,
    pub heads: Heads,
    pub main: Attended<'a, M>,
    /// A control variate's. Its terms are some of the main ones, with the same scores. They add to
    /// the numerator alone, and its rows give `o[r]`. Neither source is then by node.
    pub correction: Option<Attended<'a, M>>,
    pub epilogue: Epilogue<'a, M>,
    /// Float32. What it holds for the backward pass is the back end's own business.
    pub saved: &'a mut Matrix<M>,
    pub output: &'a mut Matrix<M>,
}

/// An [`Attended`] block from its sources' side, and the place for their products' gradient.
pub struct AttendedBackward<'a, M: Memory> {
    pub sources: Rows<'a, M>,
    pub transposed: &'a Edges<M>,
    /// The forward block's: `row` is over destinations.
    pub scales: &'a Scales<M>,
    pub scored: &'a Matrix<M>,
    pub output: &'a mut Matrix<M>,
}

/// The backward pass of [`Attention`], from before its epilogue, and of [`AttentionScores`]. It
/// overwrites the gradients of the products and of the two vectors, and uses up `saved`.
pub struct AttentionBackward<'a, M: Memory> {
    pub graph: &'a Propagation<M>,
    pub destinations: Rows<'a, M>,
    pub heads: Heads,
    pub main: AttendedBackward<'a, M>,
    /// With each node's place among its sources, which is past the live ones if it has none. The
    /// main rows were its baseline, so each of its sources is among them.
    pub correction: Option<(AttendedBackward<'a, M>, &'a M::Buffer<u32>)>,
    pub gradient: &'a Matrix<M>,
    pub saved: &'a mut Matrix<M>,
    pub weights: &'a Weights<M>,
    pub vectors: AttentionVectors,
    pub gradients: &'a mut M::Buffer<f32>,
}
