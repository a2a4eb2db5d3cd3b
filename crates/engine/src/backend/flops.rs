//! Each operation's arithmetic, from the live sizes of its operands. A multiply-add is two
//! operations, and a row counts with its padding.

use anyhow::Result;
use vrgnn_store::padded;

use super::*;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Flops {
    /// In sums over edges, and in products of sparse features.
    pub sparse: f64,
    /// In dense matrix products.
    pub dense: f64,
}

impl std::ops::Add for Flops {
    type Output = Flops;

    fn add(self, other: Flops) -> Flops {
        Flops { sparse: self.sparse + other.sparse, dense: self.dense + other.dense }
    }
}

pub trait Counted<M: Memory> {
    /// It reads the live sizes back, after all queued work.
    fn flops(&self, _memory: &mut M) -> Result<Flops> {
        Ok(Flops::default())
    }
}

/// The count so far, or the first failure to read a size.
pub(super) type FlopCount = Result<Flops>;

/// Adds an operation to a count, if one is being kept.
pub(super) fn counted<M: Memory>(
    count: Option<FlopCount>,
    op: &impl Counted<M>,
    memory: &mut M,
) -> Option<FlopCount> {
    count.map(|count| Ok(count? + op.flops(memory)?))
}

fn live<M: Memory>(memory: &mut M, rows: Rows<M>) -> Result<usize> {
    Ok(memory.inspect(rows.counts, rows.level + 1)?[rows.level] as usize)
}

fn entries<M: Memory>(memory: &mut M, rows: Rows<M>, offsets: &M::Buffer<u64>) -> Result<usize> {
    let rows = live(memory, rows)?;
    let offsets = memory.inspect(offsets, rows + 1)?;
    Ok((offsets[rows] - offsets[0]) as usize)
}

fn edges<M: Memory>(
    memory: &mut M,
    graph: &Propagation<M>,
    rows: Rows<M>,
    neighbors: Neighbors<M>,
) -> Result<usize> {
    if let Neighbors::Sampled { edges, .. } = neighbors {
        return entries(memory, rows, &edges.offsets);
    }
    let count = live(memory, rows)?;
    let lists = memory.inspect(rows.nodes, count)?;
    let offsets = memory.inspect(&graph.edges.offsets, graph.lists + 1)?;
    Ok(lists.iter().map(|&list| offsets[list as usize + 1] - offsets[list as usize]).sum::<u64>()
        as usize)
}

fn own_terms<M: Memory>(memory: &mut M, rows: Rows<M>, own_row: OwnRow) -> Result<usize> {
    Ok(live(memory, rows)? * usize::from(own_row.is_added()))
}

fn sums(terms: usize, width: usize) -> Flops {
    Flops { sparse: 2.0 * terms as f64 * width as f64, dense: 0.0 }
}

fn product<M: Memory>(memory: &mut M, rows: Rows<M>, sides: [&Matrix<M>; 2]) -> Result<Flops> {
    let weights = (sides[0].stride() * sides[1].stride()) as f64;
    Ok(Flops { sparse: 0.0, dense: 2.0 * live(memory, rows)? as f64 * weights })
}

fn scores<M: Memory>(rows: usize, columns: usize, embeddings: &Matrix<M>) -> Flops {
    Flops { sparse: 0.0, dense: 2.0 * rows as f64 * columns as f64 * embeddings.stride() as f64 }
}

macro_rules! flops {
    ($($operands:ident: |$op:ident, $memory:ident| $flops:expr;)*) => {$(
        impl<M: Memory> Counted<M> for $operands<'_, M> {
            fn flops(&self, $memory: &mut M) -> Result<Flops> {
                let $op = self;
                Ok($flops)
            }
        }
    )*};
}

macro_rules! no_flops {
    ($($operands:ty),*) => {$(
        impl<M: Memory> Counted<M> for $operands {}
    )*};
}

flops! {
    Aggregate: |op, memory| {
        let terms = edges(memory, op.graph, op.rows, op.neighbors)?;
        sums(terms + own_terms(memory, op.rows, op.own_row)?, op.source.matrix.stride())
    };
    AggregateBackward: |op, memory| {
        let terms = entries(memory, op.sources, &op.transposed.offsets)?;
        sums(terms + own_terms(memory, op.destinations, op.own_row)?, op.output.stride())
    };
    AggregateProducts: |op, memory| {
        let terms = edges(memory, op.graph, op.rows, op.neighbors)?;
        sums(terms + own_terms(memory, op.rows, op.own_row)?, op.output.stride())
    };
    AggregateProductsBackward: |op, memory| {
        let terms = entries(memory, op.sources, &op.transposed.offsets)?;
        sums(terms + own_terms(memory, op.destinations, op.own_row)?, op.gradient.stride())
    };
    Propagate: |op, memory| {
        let terms = edges(memory, op.graph, op.rows, op.neighbors)? + live(memory, op.rows)?;
        sums(terms, padded(op.width))
    };
    PropagateBackward: |op, memory| {
        let terms = entries(memory, op.sources, &op.transposed.offsets)?;
        sums(terms + live(memory, op.destinations)?, padded(op.width))
    };
    LinkLoss: |op, memory| {
        let links = live(memory, Rows { level: LinkBatch::<M>::LINKS, ..op.batch.slot_rows() })?;
        scores(3 * links, op.batch.bounds.negatives, op.embeddings)
    };
    TopK: |op, _memory| scores(op.queries.count, op.queries.candidates.len(), op.queries.rows);
    RankLinks: |op, _memory| scores(op.queries.count, op.queries.candidates.len(), op.queries.rows);
    SumHistory: |op, memory| sums(edges(memory, op.graph, op.rows, Neighbors::All)?, op.history.stride());
    Attention: |op, memory| {
        let mut terms = 0;
        for side in [&op.main].into_iter().chain(&op.correction) {
            terms += edges(memory, op.graph, op.rows, side.neighbors)? + live(memory, op.rows)?;
        }
        sums(terms, op.heads.values_stride())
    };
    AttentionBackward: |op, memory| {
        let mut terms = 0;
        for side in [&op.main].into_iter().chain(op.correction.as_ref().map(|(side, _)| side)) {
            terms += entries(memory, side.sources, &side.transposed.offsets)? + live(memory, op.destinations)?;
        }
        sums(terms, op.heads.values_stride())
    };
    Gemm: |op, memory| product(memory, op.rows, [op.input, op.output])?;
    GemmInputGradient: |op, memory| product(memory, op.rows, [op.gradient, op.output])?;
    GemmWeightGradient: |op, memory| product(memory, op.rows, [op.gradient, op.input])?;
    RelationGemm: |op, memory| product(memory, op.pairs.rows(), [op.input, op.output])?;
    RelationGemmInputGradient: |op, memory| product(memory, op.pairs.rows(), [op.gradient, op.output])?;
    RelationGemmWeightGradient: |op, memory| product(memory, op.pairs.rows(), [op.gradient, op.input])?;
    SparseProduct: |op, memory| sums(entries(memory, op.rows, &op.input.offsets)?, op.output.stride());
    SparseWeightGradient: |op, memory| sums(entries(memory, op.rows, &op.input.offsets)?, op.gradient.stride());
}

// Each of these takes a few operations for each value that it reads, which no paper counts.
no_flops!(
    &mut Clock<M>,
    SelectBatch<'_, M>,
    SelectLinks<'_, M>,
    HideLinks<'_, M>,
    ListPairs<'_, M>,
    SampleNeighbor<'_, M>,
    SampleLabor<'_, M>,
    SampleLayer<'_, M>,
    Transpose<'_, M>,
    WeighEdges<'_, M>,
    RootScales<'_, M>,
    AttentionScores<'_, M>,
    Scatter<'_, M>,
    Gather<'_, M>,
    &mut MovingAverageStep<'_, M>,
    Dropout<'_, M>,
    BiasGradient<'_, M>,
    Rearrange<'_, M>,
    CollectSparse<'_, M>,
    BatchNorm<'_, M>,
    BatchNormBackward<'_, M>,
    LayerNorm<'_, M>,
    LayerNormBackward<'_, M>,
    Loss<'_, M>,
    Adam<'_, M>,
    LazyAdam<'_, M>,
    ThinEdges<'_, M>,
    CountAnswers<'_, M>,
    CountNotFinite<'_, M>
);
