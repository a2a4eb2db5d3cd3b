//! The CUDA back end. Each operation's file checks shapes and launches its kernels in `kernels/`.

mod device;
mod driver;
mod kernels;
mod launch;
mod memory;
mod nccl;
mod pinned;
mod recording;
mod scratch;
mod settings;
mod stream;

mod adam;
mod aggregate;
mod aggregate_products;
mod attention;
mod batch_norm;
mod bias_gradient;
mod clock;
mod collect_sparse;
mod count_answers;
mod dropout;
mod frontier;
mod gather;
mod gather_rows;
mod gemm;
mod graph;
mod hide_links;
mod layer_norm;
mod link_loss;
mod list_pairs;
mod loss;
mod moving_average;
mod prefix;
mod probe;
mod propagate;
mod rank_links;
mod rearrange;
mod relation_gemm;
mod root_scales;
mod sample_layer;
mod sample_neighbor;
mod scatter;
mod score_tiles;
mod select_batch;
mod select_links;
mod sort_entries;
mod sparse_product;
mod sparse_weight_gradient;
mod strips;
mod sum_partials;
mod thin_edges;
mod top_k;
mod transpose;
mod weigh_edges;

use std::collections::HashMap;
use std::num::NonZeroU32;
use std::sync::Arc;

use anyhow::Result;

use self::device::Connection;
pub use self::device::{Gpu, architectures, devices};
use self::driver::Checked;
#[doc(hidden)]
pub use self::driver::load_driver;
use self::launch::Function;
pub use self::memory::Buffer;
pub use self::recording::Recording;
use super::flops::{FlopCount, counted};
use super::*;
use crate::cluster::World;

/// A real multiprocessor holds enough blocks to take a small case in one pass. Two still run at once.
const CAPPED_BLOCKS_PER_MULTIPROCESSOR: usize = 2;

/// A block that lives as long as its kernel keeps the sampler's blocks out of its multiprocessor.
const WAVES_BESIDE_BRANCH: usize = 8;

pub struct Cuda {
    precision: Precision,
    /// How many the launches count on: the device's, unless there is a cap.
    multiprocessors: u32,
    /// In the order of [`kernels::ENTRIES`], and `None` for those that the device cannot run.
    functions: Vec<Option<Function>>,
    scratch: HashMap<(&'static str, bool), Arc<Buffer<u8>>>,
    /// `Some` while recording: the scratch that the recording names so far.
    recorded_scratch: Option<Vec<Arc<Buffer<u8>>>>,
    /// What `write_with` fills. The device reads it only while the host waits.
    outbox: Option<Buffer<u8>>,
    uses_graphs: bool,
    /// Whether the side of an overlap is being queued.
    on_branch: bool,
    /// How many times what the device holds at once a grid may be, here and beside a branch.
    waves: usize,
    waves_beside_branch: usize,
    defers_sums: bool,
    waiting_sums: Vec<kernels::PartialSums>,
    /// `Some` while a profile is being taken.
    spans: Option<Vec<stream::Span>>,
    /// `Some` while counting.
    flops: Option<FlopCount>,
    hop: Option<usize>,
    /// The first failure of queued work.
    failure: Option<String>,
    connection: Arc<Connection>,
}

// Training runs on a thread of a pool.
const _: fn(Cuda, Recording, Buffer<f32>) -> Box<dyn Send> = |a, b, c| Box::new((a, b, c));

impl Cuda {
    pub fn open(ordinal: usize, precision: Precision) -> Result<Self> {
        Self::open_capped(ordinal, precision, settings::multiprocessor_cap()?)
    }

    /// Under a cap, kernels are launched as on a small device with that many multiprocessors, so
    /// that small work takes the paths that large work takes on this one. No bit changes.
    pub fn open_capped(
        ordinal: usize,
        precision: Precision,
        cap: Option<NonZeroU32>,
    ) -> Result<Self> {
        let connection = Arc::new(Connection::open(ordinal)?);
        connection.device.ensure_has(precision)?;
        let all = connection.device.multiprocessors;
        let multiprocessors = cap.map_or(all, |cap| all.min(cap.get()));
        let most_blocks = match cap {
            Some(_) => multiprocessors as usize * CAPPED_BLOCKS_PER_MULTIPROCESSOR,
            None => usize::MAX,
        };
        Ok(Cuda {
            precision,
            multiprocessors,
            functions: Function::load_all(&connection, precision, most_blocks)?,
            scratch: HashMap::new(),
            recorded_scratch: None,
            outbox: None,
            uses_graphs: settings::uses_graphs(),
            on_branch: false,
            waves: 1,
            waves_beside_branch: if settings::favors_branch() && cap.is_none() {
                WAVES_BESIDE_BRANCH
            } else {
                1
            },
            defers_sums: false,
            waiting_sums: Vec::new(),
            spans: None,
            flops: None,
            hop: None,
            failure: None,
            connection,
        })
    }

    pub fn name(&self) -> &str {
        &self.connection.device.name
    }

    pub fn device(&self) -> &Gpu {
        &self.connection.device
    }

    /// Lines that change with the kernels' code, the device and the driver.
    pub fn identity(&self) -> Result<String> {
        self.connection.identity()
    }

    /// In bytes.
    pub fn free_memory(&self) -> Result<u64> {
        self.connection.enter()?;
        Ok(cust::memory::mem_get_info().checked()?.0 as u64)
    }
}

/// Every entry point, so that a test can tell whether a check leaves one out.
pub fn kernel_names() -> impl Iterator<Item = &'static str> {
    kernels::ENTRIES.iter().map(|entry| entry.name)
}

/// Implements each operation by the function of its name in the module given.
macro_rules! delegate {
    ($($module:ident::$operation:ident($operands:ty);)*) => {$(
        fn $operation(&mut self, op: $operands) {
            self.flops = counted(self.flops.take(), &op, self);
            self.timed(stringify!($operation), |cuda| $module::$operation(cuda, op));
        }
    )*};
}

impl Device for Cuda {
    const QUEUES_WORK: bool = true;

    type Recording = Recording;

    fn record(&mut self, work: impl FnOnce(&mut Self)) -> Result<Option<Recording>> {
        self.uses_graphs.then(|| recording::record(self, work)).transpose()
    }

    unsafe fn replay(&mut self, recording: &Recording) {
        // SAFETY: the caller's promise is the one that this needs.
        unsafe { recording::replay(self, recording) }
    }

    fn synchronize(&mut self) -> Result<()> {
        self.finish()
    }

    fn overlap(&mut self, side: impl FnOnce(&mut Self) + Send, main: impl FnOnce(&mut Self)) {
        stream::overlap(self, side, main);
    }

    fn defer_sums(&mut self, work: impl FnOnce(&mut Self)) {
        sum_partials::defer_sums(self, work);
    }

    fn profile(&mut self, work: impl FnOnce(&mut Self)) -> Result<Timings> {
        stream::profile(self, work)
    }

    fn count_flops(&mut self, work: impl FnOnce(&mut Self)) -> Result<Flops> {
        self.flops = Some(Ok(Flops::default()));
        // A profile runs the operations one after another.
        let profiled = self.profile(work);
        let count = self.flops.take().expect("the count has been kept");
        profiled.and(count)
    }

    fn attribute_to(&mut self, hop: Option<usize>) {
        self.hop = hop;
    }

    fn join_ranks(&mut self, world: World) -> Result<String> {
        nccl::join_ranks(self, world)
    }

    fn sum_over_ranks(&mut self, world: World, values: &mut Buffer<f32>, len: usize) -> Result<()> {
        nccl::sum_over_ranks(self, world, values, len)
    }
}

impl Backend for Cuda {
    delegate! {
        clock::advance_clock(&mut Clock<Self>);
        select_batch::select_batch(SelectBatch<Self>);
        list_pairs::list_pairs(ListPairs<Self>);
        sample_neighbor::sample_neighbor(SampleNeighbor<Self>);
        sample_neighbor::sample_labor(SampleLabor<Self>);
        sample_layer::sample_layer(SampleLayer<Self>);
        transpose::transpose(Transpose<Self>);
        weigh_edges::weigh_edges(WeighEdges<Self>);
        root_scales::root_scales(RootScales<Self>);
        aggregate::aggregate(Aggregate<Self>);
        aggregate::aggregate_backward(AggregateBackward<Self>);
        aggregate_products::aggregate_products(AggregateProducts<Self>);
        aggregate_products::aggregate_products_backward(AggregateProductsBackward<Self>);
        attention::attention_scores(AttentionScores<Self>);
        attention::attention(Attention<Self>);
        attention::attention_backward(AttentionBackward<Self>);
        aggregate::sum_history(SumHistory<Self>);
        scatter::scatter(Scatter<Self>);
        gather::gather(Gather<Self>);
        moving_average::moving_average_lookup(&mut MovingAverageStep<Self>);
        moving_average::moving_average_decay(&mut MovingAverageStep<Self>);
        moving_average::moving_average_invalidate(&mut MovingAverageStep<Self>);
        moving_average::moving_average(&mut MovingAverageStep<Self>);
        dropout::dropout(Dropout<Self>);
        gemm::gemm(Gemm<Self>);
        gemm::gemm_input_gradient(GemmInputGradient<Self>);
        gemm::gemm_weight_gradient(GemmWeightGradient<Self>);
        bias_gradient::bias_gradient(BiasGradient<Self>);
        relation_gemm::relation_gemm(RelationGemm<Self>);
        relation_gemm::relation_gemm_input_gradient(RelationGemmInputGradient<Self>);
        relation_gemm::relation_gemm_weight_gradient(RelationGemmWeightGradient<Self>);
        rearrange::rearrange(Rearrange<Self>);
        collect_sparse::collect_sparse(CollectSparse<Self>);
        sparse_product::sparse_product(SparseProduct<Self>);
        sparse_weight_gradient::sparse_weight_gradient(SparseWeightGradient<Self>);
        batch_norm::batch_norm(BatchNorm<Self>);
        batch_norm::batch_norm_backward(BatchNormBackward<Self>);
        layer_norm::layer_norm(LayerNorm<Self>);
        layer_norm::layer_norm_backward(LayerNormBackward<Self>);
        loss::loss(Loss<Self>);
        adam::adam(Adam<Self>);
        adam::lazy_adam(LazyAdam<Self>);
        thin_edges::thin_edges(ThinEdges<Self>);
        count_answers::count_answers(CountAnswers<Self>);
        count_answers::count_not_finite(CountNotFinite<Self>);
        select_links::select_links(SelectLinks<Self>);
        hide_links::hide_links(HideLinks<Self>);
        propagate::propagate(Propagate<Self>);
        propagate::propagate_backward(PropagateBackward<Self>);
        link_loss::link_loss(LinkLoss<Self>);
        top_k::top_k(TopK<Self>);
        rank_links::rank_links(RankLinks<Self>);
    }
}
