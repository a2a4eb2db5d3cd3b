//! Operands of aggregation and of its backward pass.

use super::memory::copy_for_any_memory;
use super::{
    Backend, Blend, Edges, Epilogue, Gate, Gemm, Linear, Mask, Matrix, Memory, Propagation, Rows,
    Scales, Source,
};

/// What a layer does with a node's own row.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OwnRow {
    /// GCN: the aggregate includes `P_uu h_u`.
    Added,
    /// GraphSAGE: the output is `[h_u, z_u]`, each half padded, so its width is twice the source's stride.
    Beside,
    /// A residual GCN: the output is `[h_u, z_u]`, and `z_u` includes `P_uu h_u`.
    AddedAndBeside,
    /// The neighbours' sum alone.
    Omitted,
}

impl OwnRow {
    #[inline(always)]
    pub fn is_added(self) -> bool {
        matches!(self, OwnRow::Added | OwnRow::AddedAndBeside)
    }

    #[inline(always)]
    pub fn is_beside(self) -> bool {
        matches!(self, OwnRow::Beside | OwnRow::AddedAndBeside)
    }
}

/// The edges to sum over.
pub enum Neighbors<'a, M: Memory> {
    /// Every edge of each row's node, with the graph's scales. The source is `by_node`.
    All,
    /// A block's, whose columns are the rows of `sources`. If `by_node`, as in
    /// [`super::Block::by_node`], they are nodes instead, and the source is by node too.
    Sampled { edges: &'a Edges<M>, scales: &'a Scales<M>, sources: Rows<'a, M>, by_node: bool },
}

copy_for_any_memory!(Neighbors);

/// For each row r: `sum = row_scale[r] · Σ column_scale[c] · h[c]` over its edges, then
/// `z = sum + P_uu h[r]` if the own row is added, then the estimator, then dropout on the whole
/// output row.
pub struct Aggregate<'a, M: Memory> {
    pub graph: &'a Propagation<M>,
    pub rows: Rows<'a, M>,
    pub neighbors: Neighbors<'a, M>,
    pub source: Source<'a, M>,
    pub own_row: OwnRow,
    pub estimate: Estimate<'a, M>,
    pub mask: Option<Mask<'a, M>>,
    pub output: &'a mut Matrix<M>,
}

impl<'a, M: Memory> Aggregate<'a, M> {
    /// Over every edge, with no estimator and no dropout.
    pub fn exact(
        graph: &'a Propagation<M>,
        rows: Rows<'a, M>,
        source: Source<'a, M>,
        own_row: OwnRow,
        output: &'a mut Matrix<M>,
    ) -> Self {
        Aggregate {
            graph,
            rows,
            neighbors: Neighbors::All,
            source,
            own_row,
            estimate: Estimate::Plain,
            mask: None,
            output,
        }
    }
}

pub enum Estimate<'a, M: Memory> {
    Plain,
    /// A control variate: `sum = offset[r] + row_scale[r] · Σ column_scale[c] · (h[c] − baseline[c])`.
    /// Only with sampled neighbours, and a source that is not `by_node`.
    Control {
        baseline: Source<'a, M>,
        /// Float32 in every precision.
        offset: &'a mut Matrix<M>,
        /// Whether `sum` replaces `offset[r]`, for CVD's second pass.
        accumulate: bool,
    },
    /// Only with sampled neighbours.
    MovingAverage(Blend<'a, M>),
}

/// For each source c: `column_scale[c] · Σ row_scale[r] · g[r]` over its transposed edges, where g
/// is the aggregate's part of `gradient`. If c is a destination, adds its own row's gradient:
/// `P_uu g[c]`, the first half of `gradient[c]`, or both. Then the mask of the source's node and the
/// gate, as in [`super::GemmInputGradient`]. It overwrites the output.
pub struct AggregateBackward<'a, M: Memory> {
    pub graph: &'a Propagation<M>,
    pub destinations: Rows<'a, M>,
    pub sources: Rows<'a, M>,
    pub transposed: &'a Edges<M>,
    /// The forward block's: `row` is over destinations.
    pub scales: &'a Scales<M>,
    pub own_row: OwnRow,
    pub gradient: &'a Matrix<M>,
    pub mask: Option<Mask<'a, M>>,
    pub gate: Option<Gate<'a, M>>,
    pub output: &'a mut Matrix<M>,
}

/// The exact neighbour sum of a history that has a row for every node: an [`Aggregate`] over
/// [`Neighbors::All`] with the own row omitted, whose output is float32 in every precision.
pub struct SumHistory<'a, M: Memory> {
    pub graph: &'a Propagation<M>,
    pub rows: Rows<'a, M>,
    pub history: &'a Matrix<M>,
    pub output: &'a mut Matrix<M>,
}

impl<'a, M: Memory> From<SumHistory<'a, M>> for Aggregate<'a, M> {
    fn from(SumHistory { graph, rows, history, output }: SumHistory<'a, M>) -> Self {
        let source = Source { matrix: history, by_node: true };
        Aggregate::exact(graph, rows, source, OwnRow::Omitted, output)
    }
}

/// `table[nodes[r]] = source[r]`.
pub struct Scatter<'a, M: Memory> {
    pub rows: Rows<'a, M>,
    pub source: &'a Matrix<M>,
    pub table: &'a mut Matrix<M>,
}

/// Copies of some rows of a table, in faster memory.
pub struct Cache<M: Memory> {
    /// By node: its row of `rows`, or `NONE`.
    pub slot_of: M::Buffer<u32>,
    pub rows: Matrix<M>,
}

/// `output[r] = table[nodes[r]]`, read from the cache if it has that node.
pub struct Gather<'a, M: Memory> {
    pub rows: Rows<'a, M>,
    pub table: &'a Matrix<M>,
    pub cache: &'a Cache<M>,
    pub output: &'a mut Matrix<M>,
}

/// An [`Aggregate`] with no estimator, and then a [`super::Gemm`] of its output.
pub struct AggregateGemm<'a, M: Memory> {
    pub graph: &'a Propagation<M>,
    pub rows: Rows<'a, M>,
    pub neighbors: Neighbors<'a, M>,
    pub source: Source<'a, M>,
    pub own_row: OwnRow,
    /// That of the aggregates.
    pub mask: Option<Mask<'a, M>>,
    pub aggregates: &'a mut Matrix<M>,
    /// Where the product's weight starts, in the epilogue's weights.
    pub weight: usize,
    pub epilogue: Epilogue<'a, M>,
    pub output: &'a mut Matrix<M>,
}

impl<B: Backend> AggregateGemm<'_, B> {
    /// As two operations.
    pub fn run_apart(self, backend: &mut B) {
        let exact =
            Aggregate::exact(self.graph, self.rows, self.source, self.own_row, self.aggregates);
        backend.aggregate(Aggregate { neighbors: self.neighbors, mask: self.mask, ..exact });
        let Epilogue { weights, bias, activation, mask } = self.epilogue;
        backend.gemm(Gemm {
            rows: self.rows,
            input: self.aggregates,
            weights,
            linear: Linear { weight: self.weight, bias },
            activation,
            mask,
            output: self.output,
        });
    }
}
