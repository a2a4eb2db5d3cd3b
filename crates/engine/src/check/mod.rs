//! Cases for every operation of [`Backend`], for `doctor`, the tests and the benchmarks.
//!
//! A case is host data made from a seed and a shape. It loads onto any back end, launches any
//! number of times, and reads back named outputs. Whatever an operation must not read is NaN or an
//! invalid index, and reading back fails if it wrote past its live rows or left padding unset.

pub mod adam;
pub mod aggregate;
pub mod aggregate_backward;
pub mod aggregate_products;
pub mod attention;
pub mod attention_scores;
pub mod batch_norm;
pub mod bias_gradient;
pub mod clock;
pub mod collect_sparse;
pub mod count_answers;
pub mod count_not_finite;
pub mod dropout;
mod elements;
mod epilogue;
pub mod gather;
pub mod gemm;
#[cfg(feature = "cuda")]
mod gpu;
pub mod hide_links;
mod hubs;
pub mod layer_norm;
pub mod lazy_adam;
pub mod link_loss;
pub mod list_pairs;
pub mod loss;
pub mod moving_average;
mod neighborhood;
mod operands;
mod output;
pub mod propagate;
pub mod rearrange;
pub mod relation_gemm;
pub mod retrieval;
pub mod root_scales;
pub mod sample;
pub mod scatter;
pub mod select_links;
mod sparse;
pub mod sparse_product;
mod sparse_rows;
pub mod thin_edges;
pub mod transpose;
pub mod weigh_edges;

pub use epilogue::*;
#[cfg(feature = "cuda")]
pub use gpu::{GpuCheck, Verdict};
pub use neighborhood::*;
pub use operands::*;
pub use output::*;
pub use sparse::*;
pub use sparse_rows::*;

use anyhow::Result;

use self::elements::Elements;
use self::hubs::ensure_hubs_are_listed;
use vrgnn_store::padded;

use crate::backend::{Backend, OwnRow, Precision};

/// An operation's name, and its cases on the shapes most likely to break it.
#[derive(Clone, Copy)]
pub struct Operation {
    pub name: &'static str,
    cases: fn(Random, Extent) -> Box<dyn Iterator<Item = Case>>,
}

/// Which of an operation's cases to take.
#[derive(Clone, Copy)]
pub enum Extent {
    /// Those that take little time and memory. They still launch every kernel.
    Short,
    Full,
}

impl Extent {
    fn includes(self, shape: &impl Elements) -> bool {
        const MOST_SHORT_ELEMENTS: usize = 100_000;
        matches!(self, Extent::Full) || shape.elements() <= MOST_SHORT_ELEMENTS
    }
}

macro_rules! operations {
    ($($name:ident: $family:ident($shapes:expr)),* $(,)?) => {
        pub const OPERATIONS: &[Operation] = &[$(Operation {
            name: stringify!($name),
            cases: |mut random, extent| {
                let shapes = $shapes.into_iter().filter(move |shape| extent.includes(shape));
                Box::new(shapes.map(move |shape| $family::Case::new(shape, &mut random).into()))
            },
        }),*];
    };
}

operations! {
    advance_clock: clock(clock::shapes()),
    select_batch: sample(sample::batch_shapes()),
    list_pairs: list_pairs(list_pairs::shapes()),
    sample_neighbor: sample(sample::neighbor_shapes(false)),
    sample_labor: sample(sample::neighbor_shapes(true)),
    sample_layer: sample(sample::layer_shapes()),
    transpose: transpose(transpose::shapes()),
    weigh_edges: weigh_edges(weigh_edges::shapes()),
    root_scales: root_scales(root_scales::shapes()),
    aggregate: aggregate(aggregate::shapes()),
    aggregate_backward: aggregate_backward(aggregate_backward::shapes()),
    aggregate_products: aggregate_products(aggregate_products::shapes()),
    aggregate_products_backward: aggregate_backward(aggregate_backward::products_shapes()),
    attention_scores: attention_scores(attention_scores::shapes()),
    attention: attention(attention::forward_shapes()),
    attention_backward: attention(attention::backward_shapes()),
    sum_history: aggregate(aggregate::history_shapes()),
    scatter: scatter(scatter::shapes()),
    gather: gather(gather::shapes()),
    moving_average_lookup: moving_average(moving_average::shapes(moving_average::Stage::Lookup)),
    moving_average_decay: moving_average(moving_average::shapes(moving_average::Stage::Decay)),
    moving_average_invalidate:
        moving_average(moving_average::shapes(moving_average::Stage::Invalidate)),
    moving_average: moving_average(moving_average::shapes(moving_average::Stage::Fused)),
    dropout: dropout(dropout::shapes()),
    gemm: gemm(gemm::forward_shapes()),
    gemm_input_gradient: gemm(gemm::input_gradient_shapes()),
    gemm_weight_gradient: gemm(gemm::weight_gradient_shapes()),
    relation_gemm: relation_gemm(relation_gemm::shapes(gemm::Product::Forward)),
    relation_gemm_input_gradient: relation_gemm(relation_gemm::shapes(gemm::Product::InputGradient)),
    relation_gemm_weight_gradient:
        relation_gemm(relation_gemm::shapes(gemm::Product::WeightGradient)),
    bias_gradient: bias_gradient(bias_gradient::shapes()),
    rearrange: rearrange(rearrange::shapes()),
    collect_sparse: collect_sparse(collect_sparse::shapes()),
    sparse_product: sparse_product(sparse_product::forward_shapes()),
    sparse_weight_gradient: sparse_product(sparse_product::weight_gradient_shapes()),
    batch_norm: batch_norm(batch_norm::forward_shapes()),
    batch_norm_backward: batch_norm(batch_norm::backward_shapes()),
    layer_norm: layer_norm(layer_norm::forward_shapes()),
    layer_norm_backward: layer_norm(layer_norm::backward_shapes()),
    loss: loss(loss::shapes()),
    adam: adam(adam::shapes()),
    lazy_adam: lazy_adam(lazy_adam::shapes()),
    thin_edges: thin_edges(thin_edges::shapes()),
    count_answers: count_answers(count_answers::shapes()),
    count_not_finite: count_not_finite(count_not_finite::shapes()),
    select_links: select_links(select_links::shapes()),
    hide_links: hide_links(hide_links::shapes()),
    propagate: propagate(propagate::shapes()),
    propagate_backward: aggregate_backward(aggregate_backward::propagate_shapes()),
    link_loss: link_loss(link_loss::shapes()),
    top_k: retrieval(retrieval::shapes(false)),
    rank_links: retrieval(retrieval::shapes(true)),
}

impl Operation {
    pub fn cases(&self, seed: u64, precision: Precision) -> Vec<Case> {
        self.each_case(seed, precision, Extent::Full).collect()
    }

    /// Makes each case only when it is asked for, so that one at a time takes memory.
    pub fn each_case(
        &self,
        seed: u64,
        precision: Precision,
        extent: Extent,
    ) -> impl Iterator<Item = Case> {
        (self.cases)(Random::new(seed, precision), extent)
    }
}

macro_rules! families {
    ($($variant:ident($family:ident)),* $(,)?) => {
        pub enum Case {
            $($variant(Box<$family::Case>)),*
        }

        $(impl From<$family::Case> for Case {
            fn from(case: $family::Case) -> Self {
                Case::$variant(Box::new(case))
            }
        })*

        impl Case {
            /// The back end must have the precision that the case was made for.
            pub fn load<'a, B: Backend + 'a>(&'a self, backend: &mut B) -> Result<Loaded<'a, B>> {
                match self {
                    $(Case::$variant(case) => case.load(backend)),*
                }
            }

            pub fn shape(&self) -> &dyn std::fmt::Debug {
                match self {
                    $(Case::$variant(case) => &case.shape),*
                }
            }
        }
    };
}

families! {
    Adam(adam),
    Aggregate(aggregate),
    AggregateBackward(aggregate_backward),
    AggregateProducts(aggregate_products),
    Attention(attention),
    AttentionScores(attention_scores),
    BatchNorm(batch_norm),
    BiasGradient(bias_gradient),
    Clock(clock),
    CollectSparse(collect_sparse),
    CountAnswers(count_answers),
    CountNotFinite(count_not_finite),
    Dropout(dropout),
    Gather(gather),
    Gemm(gemm),
    HideLinks(hide_links),
    LayerNorm(layer_norm),
    LazyAdam(lazy_adam),
    LinkLoss(link_loss),
    ListPairs(list_pairs),
    Loss(loss),
    MovingAverage(moving_average),
    Propagate(propagate),
    Rearrange(rearrange),
    RelationGemm(relation_gemm),
    Retrieval(retrieval),
    RootScales(root_scales),
    Sample(sample),
    Scatter(scatter),
    SelectLinks(select_links),
    SparseProduct(sparse_product),
    ThinEdges(thin_edges),
    Transpose(transpose),
    WeighEdges(weigh_edges),
}

impl Case {
    /// Loads, launches once, and reads back.
    pub fn run<B: Backend>(&self, backend: &mut B) -> Result<Vec<Output>> {
        let mut loaded = self.load(backend)?;
        loaded.launch(backend);
        loaded.read(backend)
    }
}

/// A case with its operands on a device.
pub type Loaded<'a, B> = Box<dyn Launch<B> + 'a>;

pub trait Launch<B> {
    /// Queues the operation. Every launch does the same work, but one that updates its operands in
    /// place gives the expected outputs only the first time.
    fn launch(&mut self, backend: &mut B);
    fn read(&self, backend: &mut B) -> Result<Vec<Output>>;
}

/// `written` holds the buffers that `launch` fills and `read` reads; `launch` owns the others.
fn loaded<'a, B, W: 'a>(
    written: W,
    launch: impl FnMut(&mut B, &mut W) + 'a,
    read: impl Fn(&mut B, &W) -> Result<Vec<Output>> + 'a,
) -> Result<Loaded<'a, B>> {
    Ok(Box::new(Parts { written, launch, read }))
}

struct Parts<W, L, R> {
    written: W,
    launch: L,
    read: R,
}

impl<B, W, L, R> Launch<B> for Parts<W, L, R>
where
    L: FnMut(&mut B, &mut W),
    R: Fn(&mut B, &W) -> Result<Vec<Output>>,
{
    fn launch(&mut self, backend: &mut B) {
        (self.launch)(backend, &mut self.written);
    }

    fn read(&self, backend: &mut B) -> Result<Vec<Output>> {
        (self.read)(backend, &self.written)
    }
}

/// Rows and widths for an operation that works row by row: widths on either side of every vector
/// and warp size, one live row, full and part-filled buffers, and more rows than one pass of a grid.
const ROW_SHAPES: [(Size, usize); 12] = [
    (Size::new(1, 1), 1),
    (Size::new(1, 40), 41),
    (Size::new(37, 37), 3),
    (Size::new(70, 200), 47),
    (Size::new(129, 130), 100),
    (Size::new(64, 64), 128),
    (Size::new(19, 33), 256),
    (Size::new(17, 17), 512),
    (Size::new(21, 32), 602),
    (Size::new(9, 11), 1433),
    (Size::new(5, 6), 2100),
    (Size::new(1100, 1500), 16),
];

/// Element `index` of `options` repeated without end, to spread variants over shapes.
fn cycle<T: Copy>(options: &[T], index: usize) -> T {
    options[index % options.len()]
}

const OWN_ROWS: [OwnRow; 4] =
    [OwnRow::Added, OwnRow::Beside, OwnRow::Omitted, OwnRow::AddedAndBeside];

/// The width of a row that may have the own row's part beside it.
fn side_by_side_width(own_row: OwnRow, width: usize) -> usize {
    if own_row.is_beside() { 2 * padded(width) } else { width }
}
