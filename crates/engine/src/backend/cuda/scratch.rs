//! Bounds, in bytes, on what each operation allocates for itself. Each formula stands beside its
//! launcher, and here it gets its sizes from the operands.
//!
//! A run takes no more than the sum over its operations. Most of them share their scratch, but a
//! recording keeps alive what a later operation outgrows. The side of an overlap has scratch of its
//! own, so an operation that runs both there and outside counts twice.

use crate::backend::*;

macro_rules! scratch {
    ($($operands:ident: |$op:ident| $bytes:expr;)*) => {$(
        impl<M: Memory> Scratch for $operands<'_, M> {
            fn gpu_scratch_bytes(&self) -> usize {
                let $op = self;
                $bytes
            }
        }
    )*};
}

macro_rules! no_scratch {
    ($($operands:ident),*) => {$(
        impl<M: Memory> Scratch for $operands<'_, M> {}
    )*};
}

scratch! {
    ListPairs: |op| cuda::list_pairs::scratch_bytes(op.rows.capacity, op.output.parts);
    SampleNeighbor: |op| cuda::sample_neighbor::scratch_bytes(op.hop.rows(), op.hop.graph.nodes);
    SampleLabor: |op| cuda::sample_neighbor::scratch_bytes(op.hop.rows(), op.hop.graph.nodes);
    SampleLayer: |op| {
        let Propagation { nodes, edges, .. } = op.hop.graph;
        cuda::sample_layer::scratch_bytes(op.hop.rows(), *nodes, edges.capacity, edges.longest_row)
    };
    Transpose: |op| cuda::transpose::scratch_bytes(op.sources.capacity, op.edges.capacity);
    Aggregate: |op| cuda::aggregate::scratch_bytes(op.rows.capacity);
    AggregateBackward: |op| cuda::aggregate::scratch_bytes(op.sources.capacity);
    AggregateProducts: |op| cuda::aggregate::scratch_bytes(op.rows.capacity);
    AggregateProductsBackward: |op| cuda::aggregate::scratch_bytes(op.sources.capacity);
    SumHistory: |op| cuda::aggregate::scratch_bytes(op.rows.capacity);
    Attention: |op| cuda::aggregate::scratch_bytes(op.rows.capacity);
    AttentionBackward: |op| {
        let corrected = op.correction.as_ref().map_or(0, |(side, _)| side.sources.capacity);
        let sides = [op.main.sources.capacity, corrected];
        cuda::attention::backward_scratch_bytes(op.destinations.capacity, sides, op.heads)
    };
    GemmWeightGradient: |op| {
        cuda::gemm::weight_gradient_scratch_bytes(op.rows.capacity, op.input.width, op.gradient.width)
    };
    RelationGemmWeightGradient: |op| {
        cuda::relation_gemm::weight_gradient_scratch_bytes(op.pairs, op.input.stride(), op.gradient.stride())
    };
    BiasGradient: |op| cuda::bias_gradient::scratch_bytes(op.rows.capacity, op.gradient.width);
    CollectSparse: |op| {
        let edges = op.mixing.as_ref().map(|mixing| match mixing.neighbors {
            Neighbors::All => &mixing.graph.edges,
            Neighbors::Sampled { edges, .. } => edges,
        });
        let rows = op.rows.capacity;
        let most = |edges: &Edges<M>| edges.capacity.min(rows.saturating_mul(edges.longest_row));
        cuda::collect_sparse::scratch_bytes(rows, edges.map_or(0, most))
    };
    SparseProduct: |op| cuda::sparse_product::scratch_bytes(op.rows.capacity);
    SparseWeightGradient: |op| cuda::sparse_weight_gradient::scratch_bytes(op);
    BatchNormBackward: |op| cuda::batch_norm::scratch_bytes(op.rows.capacity, op.input.width);
    LayerNormBackward: |op| cuda::layer_norm::backward_scratch_bytes(op.rows.capacity, op.input.width);
    ThinEdges: |op| cuda::thin_edges::scratch_bytes(op.rows.capacity);
    SelectLinks: |op| cuda::select_links::scratch_bytes(op.output.bounds);
    HideLinks: |op| cuda::hide_links::scratch_bytes(op.edges.capacity);
    Propagate: |op| cuda::aggregate::scratch_bytes(op.rows.capacity);
    PropagateBackward: |op| cuda::aggregate::scratch_bytes(op.sources.capacity);
    LinkLoss: |op| cuda::link_loss::scratch_bytes(op.batch.bounds, op.embeddings.stride());
    RankLinks: |op| cuda::rank_links::scratch_bytes(op.queries.count);
    Loss: |op| cuda::loss::scratch_bytes(op.rows.capacity);
}

// Batch norm's backward pass counts the forward pass's scratch too, and stored moments take none.
no_scratch!(
    SelectBatch,
    TopK,
    WeighEdges,
    RootScales,
    AttentionScores,
    Scatter,
    Gather,
    Dropout,
    Gemm,
    GemmInputGradient,
    RelationGemm,
    RelationGemmInputGradient,
    Rearrange,
    BatchNorm,
    LayerNorm,
    Adam,
    LazyAdam,
    CountAnswers,
    CountNotFinite
);
