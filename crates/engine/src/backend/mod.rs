//! The fused operations that a device provides, and the buffers that they fill.
//!
//! Rules for every operation:
//! - It touches live rows only. Rows past the live count hold garbage, NaN included.
//! - It writes zeros to the padding columns of its outputs, and may rely on them in its inputs.
//! - It sums in float32, in an order that the data's shape alone fixes. A row's result does not
//!   depend on which other rows are in the call.
//! - It may only be queued. A failure surfaces in the next `read` or `synchronize`.
//! - Scratch memory is the back end's own, and grows on first use; a replay allocates nothing.

mod answers;
mod attention;
mod batch_norm;
pub mod cpu;
#[cfg(feature = "cuda")]
pub mod cuda;
mod dense;
mod device;
mod flops;
mod links;
mod memory;
mod moving_average;
mod pairs;
mod product_first;
mod propagation;
mod relations;
mod retrieval;
mod sampling;
mod sparse;
mod sparse_features;
mod thinning;

pub use answers::*;
pub use attention::*;
pub use batch_norm::*;
pub use dense::*;
pub use device::*;
pub use flops::*;
pub use links::*;
pub use memory::*;
pub use moving_average::*;
pub use pairs::*;
pub use product_first::*;
pub use propagation::*;
pub use relations::*;
pub use retrieval::*;
pub use sampling::*;
pub use sparse::*;
pub use sparse_features::*;
pub use thinning::*;

/// Gives a macro each operation that takes one struct of operands, with that struct.
macro_rules! with_operations {
    ($receiver:ident) => {
        $receiver! {
            select_batch(SelectBatch);
            list_pairs(ListPairs);
            sample_neighbor(SampleNeighbor);
            sample_labor(SampleLabor);
            sample_layer(SampleLayer);
            transpose(Transpose);
            weigh_edges(WeighEdges);
            root_scales(RootScales);
            aggregate(Aggregate);
            aggregate_backward(AggregateBackward);
            aggregate_products(AggregateProducts);
            aggregate_products_backward(AggregateProductsBackward);
            attention_scores(AttentionScores);
            attention(Attention);
            attention_backward(AttentionBackward);
            sum_history(SumHistory);
            scatter(Scatter);
            gather(Gather);
            dropout(Dropout);
            gemm(Gemm);
            gemm_input_gradient(GemmInputGradient);
            gemm_weight_gradient(GemmWeightGradient);
            relation_gemm(RelationGemm);
            relation_gemm_input_gradient(RelationGemmInputGradient);
            relation_gemm_weight_gradient(RelationGemmWeightGradient);
            bias_gradient(BiasGradient);
            rearrange(Rearrange);
            collect_sparse(CollectSparse);
            sparse_product(SparseProduct);
            sparse_weight_gradient(SparseWeightGradient);
            batch_norm(BatchNorm);
            batch_norm_backward(BatchNormBackward);
            layer_norm(LayerNorm);
            layer_norm_backward(LayerNormBackward);
            loss(Loss);
            adam(Adam);
            lazy_adam(LazyAdam);
            thin_edges(ThinEdges);
            count_answers(CountAnswers);
            count_not_finite(CountNotFinite);
            select_links(SelectLinks);
            hide_links(HideLinks);
            propagate(Propagate);
            propagate_backward(PropagateBackward);
            link_loss(LinkLoss);
            top_k(TopK);
            rank_links(RankLinks);
        }
    };
}
pub(crate) use with_operations;

macro_rules! declare {
    ($($name:ident($operands:ident);)*) => {$(
        fn $name(&mut self, op: $operands<Self>);
    )*};
}

/// What a struct of operands knows of its own operation.
pub trait Operation<M: Memory>: Counted<M> + Scratch {}

impl<M: Memory, T: Counted<M> + Scratch> Operation<M> for T {}

pub trait Scratch {
    /// A bound on what the operation's CUDA launcher allocates for itself.
    fn gpu_scratch_bytes(&self) -> usize {
        0
    }
}

#[cfg(not(feature = "cuda"))]
impl<T> Scratch for T {}

pub trait Backend: Device + 'static {
    with_operations!(declare);

    /// A back end may fuse the two, to the same bits.
    fn aggregate_gemm(&mut self, op: AggregateGemm<Self>) {
        op.run_apart(self);
    }

    /// Adds one to the step number.
    fn advance_clock(&mut self, clock: &mut Clock<Self>);

    /// Sets `found[r]` to the slot of row r's node, or to [`NONE`] if it has no live entry.
    fn moving_average_lookup(&mut self, op: &mut MovingAverageStep<Self>);
    /// Sets `previous_mass[r]` to the found slot's mass times [`Beta::decay`], or to 0 on a miss.
    fn moving_average_decay(&mut self, op: &mut MovingAverageStep<Self>);
    /// Gives each row its slot for this step, which retires the node's old slot and the slot's old
    /// node: writes `slot_of`, `owner`, `stamp`, and `mass = (1 − β) previous_mass + β`.
    fn moving_average_invalidate(&mut self, op: &mut MovingAverageStep<Self>);
    /// All that must precede a blend. A back end may fuse it.
    fn moving_average(&mut self, op: &mut MovingAverageStep<Self>) {
        self.moving_average_lookup(op);
        self.moving_average_decay(op);
        self.moving_average_invalidate(op);
    }
}
