//! The fused operations that a device provides, and the buffers that they fill.
//!
//! Rules for every operation:
//! - It touches live rows only. Rows past the live count hold garbage, NaN included.
//! - It writes zeros to the padding columns of its outputs, and may rely on them in its inputs.
//! - It sums in float32, in an order that the data's shape alone fixes. A row's result does not
//!   depend on which other rows are in the call.
//! - It may only be queued. A failure surfaces in the next `read` or `synchronize`.
//! - Scratch memory is the back end's own, and grows on first use; a replay allocates nothing.

mod attention;
mod batch_norm;
pub mod cpu;
#[cfg(feature = "cuda")]
pub mod cuda;
mod dense;
mod memory;
mod moving_average;
mod product_first;
mod sampling;
mod sparse;
mod sparse_features;

pub use attention::*;
pub use batch_norm::*;
pub use dense::*;
pub use memory::*;
pub use moving_average::*;
pub use product_first::*;
pub use sampling::*;
pub use sparse::*;
pub use sparse_features::*;

use anyhow::Result;

use crate::cluster::World;

/// One operation that ran.
#[derive(Clone, Copy, Debug)]
pub struct Timed {
    pub operation: &'static str,
    /// As [`Backend::attribute_to`] last gave it.
    pub hop: Option<usize>,
    pub seconds: f64,
}

pub type Timings = Vec<Timed>;

pub trait Backend: Memory {
    /// Whether the device's memory is the host's.
    const IS_HOST: bool;

    /// A sequence of operations that can run again without the host.
    type Recording;

    /// Records what `work` queues without running it. Gives `None`, and does not call `work`, if
    /// this back end runs operations directly.
    fn record(&mut self, work: impl FnOnce(&mut Self)) -> Result<Option<Self::Recording>>;

    /// # Safety
    /// Every buffer that the recorded operations named must still be alive.
    unsafe fn replay(&mut self, recording: &Self::Recording);

    /// Waits for all queued work.
    fn synchronize(&mut self) -> Result<()>;

    /// Runs `side` beside `main`, where the device can. Neither may write what the other uses.
    fn overlap(&mut self, side: impl FnOnce(&mut Self) + Send, main: impl FnOnce(&mut Self)) {
        side(self);
        main(self);
    }

    /// Runs `work`, and may put off the last additions to the parameters' gradients until its end, to
    /// make them all at once. Until then only `rearrange` may read such a gradient, and none may be
    /// written twice without that.
    fn defer_sums(&mut self, work: impl FnOnce(&mut Self)) {
        work(self);
    }

    /// Runs `work` one operation after another, and times each.
    fn profile(&mut self, work: impl FnOnce(&mut Self)) -> Result<Timings>;

    /// A profile charges the next operations to the layer at this distance from the output, or to none.
    fn attribute_to(&mut self, hop: Option<usize>);

    /// Readies [`Backend::sum_over_ranks`] on every rank, and says what will carry the sums.
    fn join_ranks(&mut self, _world: World) -> Result<String> {
        Ok("MPI".to_owned())
    }

    /// Replaces the first `len` values by their sums over the ranks. Never recorded.
    fn sum_over_ranks(
        &mut self,
        world: World,
        values: &mut Self::Buffer<f32>,
        len: usize,
    ) -> Result<()> {
        let mut on_host = self.read(values, len)?;
        world.sum(&mut on_host);
        self.write(values, 0, &on_host)
    }

    /// Adds one to the step number.
    fn advance_clock(&mut self, clock: &mut Clock<Self>);

    fn select_batch(&mut self, op: SelectBatch<Self>);
    fn sample_neighbor(&mut self, op: SampleNeighbor<Self>);
    fn sample_labor(&mut self, op: SampleLabor<Self>);
    fn sample_layer(&mut self, op: SampleLayer<Self>);
    fn transpose(&mut self, op: Transpose<Self>);
    fn weigh_edges(&mut self, op: WeighEdges<Self>);
    fn root_scales(&mut self, op: RootScales<Self>);

    fn aggregate(&mut self, op: Aggregate<Self>);
    fn aggregate_backward(&mut self, op: AggregateBackward<Self>);
    fn aggregate_products(&mut self, op: AggregateProducts<Self>);
    fn aggregate_products_backward(&mut self, op: AggregateProductsBackward<Self>);
    fn attention_scores(&mut self, op: AttentionScores<Self>);
    fn attention(&mut self, op: Attention<Self>);
    fn attention_backward(&mut self, op: AttentionBackward<Self>);
    fn sum_history(&mut self, op: SumHistory<Self>);
    fn scatter(&mut self, op: Scatter<Self>);
    fn gather(&mut self, op: Gather<Self>);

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

    fn dropout(&mut self, op: Dropout<Self>);
    fn gemm(&mut self, op: Gemm<Self>);
    fn gemm_input_gradient(&mut self, op: GemmInputGradient<Self>);
    fn gemm_weight_gradient(&mut self, op: GemmWeightGradient<Self>);
    fn bias_gradient(&mut self, op: BiasGradient<Self>);
    fn rearrange(&mut self, op: Rearrange<Self>);
    fn collect_sparse(&mut self, op: CollectSparse<Self>);
    fn sparse_product(&mut self, op: SparseProduct<Self>);
    fn sparse_weight_gradient(&mut self, op: SparseWeightGradient<Self>);
    fn batch_norm(&mut self, op: BatchNorm<Self>);
    fn batch_norm_backward(&mut self, op: BatchNormBackward<Self>);
    fn layer_norm(&mut self, op: LayerNorm<Self>);
    fn layer_norm_backward(&mut self, op: LayerNormBackward<Self>);
    fn loss(&mut self, op: Loss<Self>);
    fn adam(&mut self, op: Adam<Self>);
}
