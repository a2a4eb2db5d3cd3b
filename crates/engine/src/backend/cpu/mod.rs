//! The CPU back end: the threads of the current `rayon` pool, and vector instructions chosen at run
//! time. Threads only ever split work whose results are independent, so their number changes no bit.

mod adam;
mod aggregate;
mod aggregate_gemm;
mod aggregate_products;
#[cfg(all(target_arch = "x86_64", target_os = "linux"))]
mod amx;
mod attention;
mod attention_backward;
mod attention_scores;
mod attention_terms;
mod batch_norm;
mod buffer;
mod collect_sparse;
mod column_sums;
mod count_answers;
mod dense_tile;
mod dropout;
mod edge_sums;
mod elementwise;
mod epilogue;
mod frontier;
mod gather;
mod gemm;
mod gemm_weight_gradient;
mod hide_links;
mod history;
mod instructions;
mod layer_norm;
mod link_loss;
mod list_pairs;
mod lookahead;
mod loss;
mod micro_kernel;
mod moving_average;
mod packing;
mod panels;
mod propagate;
mod rank_links;
mod read_ahead;
mod rearrange;
mod relation_gemm;
mod sample_labor;
mod sample_layer;
mod sample_neighbor;
mod score_tiles;
mod scratch;
mod select_links;
mod sliced_sum;
mod sparse_product;
mod sparse_tile;
mod thin_edges;
mod top_k;
mod transpose;
mod vector;
mod view;
mod weigh_edges;
mod workers;

use std::borrow::Cow;
use std::convert::Infallible;
use std::ops::Range;
use std::time::Instant;

use anyhow::Result;

#[cfg(all(target_arch = "x86_64", target_os = "linux"))]
pub use amx::multiply_adds as tile_multiply_adds;
#[cfg(all(target_arch = "x86_64", target_os = "linux"))]
#[doc(hidden)]
pub use amx::{Product as TileProduct, set_stand_in as set_tile_stand_in};
pub use buffer::{Buffer, spill_folder};
pub use instructions::Instructions;
pub use link_loss::scratch_bytes as link_loss_scratch_bytes;
pub use rearrange::copy_rearranged;
pub use scratch::scratch_bytes;

use vrgnn_store::Array;

use super::flops::{FlopCount, counted};
use super::*;
use crate::cluster::World;
use buffer::{CACHE_LINE, Scratch};
use workers::Workers;

pub struct Cpu {
    precision: Precision,
    workers: Workers,
    /// Packed weights or partial sums, for the length of one operation.
    scratch: Scratch,
    /// The back end that the side of an overlap runs on.
    side: Option<Box<Cpu>>,
    /// `Some` while profiling.
    timings: Option<Timings>,
    /// `Some` while counting.
    flops: Option<FlopCount>,
    hop: Option<usize>,
}

impl Cpu {
    pub fn new(precision: Precision) -> Self {
        Self::with_instructions(precision, Instructions::best())
    }

    /// The CPU that a GPU is compared with. It never uses AMX, so that a fault of the tile unit
    /// cannot be blamed on the GPU.
    pub fn reference(precision: Precision) -> Self {
        Self::untried(precision, Instructions::best_without_amx())
    }

    /// # Panics
    /// If the instructions are not among [`Instructions::available`].
    pub fn with_instructions(precision: Precision, instructions: Instructions) -> Self {
        assert!(Instructions::available().contains(&instructions), "no {instructions} here");
        Self::untried(precision, instructions)
    }

    /// It neither starts the tile unit's trial nor waits for it, so the trial itself can use it.
    fn untried(precision: Precision, instructions: Instructions) -> Self {
        Cpu {
            precision,
            workers: Workers::new(instructions),
            scratch: Scratch::default(),
            side: None,
            timings: None,
            flops: None,
            hop: None,
        }
    }
}

impl Memory for Cpu {
    const IS_HOST: bool = true;

    type Buffer<T: Element> = Buffer<T>;

    fn precision(&self) -> Precision {
        self.precision
    }

    fn allocate<T: Element>(&mut self, len: usize) -> Result<Buffer<T>> {
        Buffer::zeroed(len, CACHE_LINE)
    }

    fn allocate_overflow<T: Element>(&mut self, len: usize) -> Result<Buffer<T>> {
        self.spill(len)
    }

    fn fill_bytes<T: Element>(&mut self, buffer: &mut Buffer<T>, byte: u8) {
        bytemuck::cast_slice_mut::<T, u8>(buffer).fill(byte);
    }

    fn copy<T: Element>(&mut self, from: &Buffer<T>, to: &mut Buffer<T>) {
        to.copy_from_slice(from);
    }

    fn copy_part<T: Element>(
        &mut self,
        (from, part): (&Buffer<T>, Range<usize>),
        to: &mut Buffer<T>,
        start: usize,
    ) {
        to[start..][..part.len()].copy_from_slice(&from[part]);
    }

    fn write<T: Element>(
        &mut self,
        buffer: &mut Buffer<T>,
        start: usize,
        values: &[T],
    ) -> Result<()> {
        buffer[start..][..values.len()].copy_from_slice(values);
        Ok(())
    }

    fn write_with<T: Element>(
        &mut self,
        buffer: &mut Buffer<T>,
        range: Range<usize>,
        fill: impl FnOnce(&mut [T]),
    ) -> Result<()> {
        fill(&mut buffer[range]);
        Ok(())
    }

    fn read<T: Element>(&mut self, buffer: &Buffer<T>, len: usize) -> Result<Vec<T>> {
        Ok(buffer[..len].to_vec())
    }

    fn inspect<'a, T: Element>(
        &mut self,
        buffer: &'a Buffer<T>,
        len: usize,
    ) -> Result<Cow<'a, [T]>> {
        Ok(Cow::Borrowed(&buffer[..len]))
    }

    fn share<T: Element>(&mut self, values: &Array<T>) -> Result<Buffer<T>> {
        Ok(Buffer::shared(values))
    }
}

/// Forwards each operation to the function of its name in the module given.
macro_rules! operations {
    ($($module:ident::$name:ident($operands:ty);)*) => {$(
        fn $name(&mut self, op: $operands) {
            self.flops = counted(self.flops.take(), &op, self);
            let start = self.timings.is_some().then(Instant::now);
            $module::$name(self, op);
            if let Some((timings, start)) = self.timings.as_mut().zip(start) {
                timings.push(Timed { operation: stringify!($name), hop: self.hop, seconds: start.elapsed().as_secs_f64() });
            }
        }
    )*};
}

impl Device for Cpu {
    const QUEUES_WORK: bool = false;

    type Recording = Infallible;

    fn record(&mut self, _work: impl FnOnce(&mut Self)) -> Result<Option<Infallible>> {
        Ok(None)
    }

    unsafe fn replay(&mut self, recording: &Infallible) {
        match *recording {}
    }

    fn synchronize(&mut self) -> Result<()> {
        Ok(())
    }

    fn overlap(&mut self, side: impl FnOnce(&mut Self) + Send, main: impl FnOnce(&mut Self)) {
        if self.timings.is_some() {
            side(self);
            return main(self);
        }
        let new = || Box::new(Cpu::with_instructions(self.precision, self.workers.instructions()));
        let mut other = self.side.take().unwrap_or_else(new);
        rayon::in_place_scope(|scope| {
            scope.spawn(|_| side(&mut other));
            main(self);
        });
        self.side = Some(other);
    }

    fn profile(&mut self, work: impl FnOnce(&mut Self)) -> Result<Timings> {
        self.timings = Some(Vec::new());
        work(self);
        Ok(self.timings.take().unwrap_or_default())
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

    fn sum_over_ranks(&mut self, world: World, values: &mut Buffer<f32>, len: usize) -> Result<()> {
        world.sum(&mut values[..len]);
        Ok(())
    }
}

impl Backend for Cpu {
    fn advance_clock(&mut self, clock: &mut Clock<Self>) {
        clock.step[0] += 1;
    }

    fn aggregate_gemm(&mut self, op: AggregateGemm<Self>) {
        // A profile times each operation alone, and the tile unit has loops of its own.
        match self.timings.is_some() || self.uses_tile_unit() {
            true => op.run_apart(self),
            false => aggregate_gemm::aggregate_gemm(self, op),
        }
    }

    operations! {
        frontier::select_batch(SelectBatch<Self>);
        list_pairs::list_pairs(ListPairs<Self>);
        frontier::root_scales(RootScales<Self>);
        sample_neighbor::sample_neighbor(SampleNeighbor<Self>);
        sample_labor::sample_labor(SampleLabor<Self>);
        sample_layer::sample_layer(SampleLayer<Self>);
        transpose::transpose(Transpose<Self>);
        weigh_edges::weigh_edges(WeighEdges<Self>);
        aggregate::aggregate(Aggregate<Self>);
        aggregate::aggregate_backward(AggregateBackward<Self>);
        aggregate_products::aggregate_products(AggregateProducts<Self>);
        aggregate_products::aggregate_products_backward(AggregateProductsBackward<Self>);
        attention_scores::attention_scores(AttentionScores<Self>);
        attention::attention(Attention<Self>);
        attention_backward::attention_backward(AttentionBackward<Self>);
        history::sum_history(SumHistory<Self>);
        history::scatter(Scatter<Self>);
        gather::gather(Gather<Self>);
        moving_average::moving_average_lookup(&mut MovingAverageStep<Self>);
        moving_average::moving_average_decay(&mut MovingAverageStep<Self>);
        moving_average::moving_average_invalidate(&mut MovingAverageStep<Self>);
        dropout::dropout(Dropout<Self>);
        gemm::gemm(Gemm<Self>);
        gemm::gemm_input_gradient(GemmInputGradient<Self>);
        gemm_weight_gradient::gemm_weight_gradient(GemmWeightGradient<Self>);
        column_sums::bias_gradient(BiasGradient<Self>);
        relation_gemm::relation_gemm(RelationGemm<Self>);
        relation_gemm::relation_gemm_input_gradient(RelationGemmInputGradient<Self>);
        relation_gemm::relation_gemm_weight_gradient(RelationGemmWeightGradient<Self>);
        rearrange::rearrange(Rearrange<Self>);
        collect_sparse::collect_sparse(CollectSparse<Self>);
        sparse_product::sparse_product(SparseProduct<Self>);
        sparse_product::sparse_weight_gradient(SparseWeightGradient<Self>);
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

impl<'a> Rows<'a, Cpu> {
    /// The node of each live row.
    fn live(self) -> &'a [u32] {
        &self.nodes[..self.counts[self.level] as usize]
    }
}

impl Edges<Cpu> {
    #[inline(always)]
    fn of_row(&self, row: usize) -> &[u32] {
        &self.columns[self.offsets[row] as usize..self.offsets[row + 1] as usize]
    }
}
