//! The layers that kernels are timed on: those of two training steps, or the user's.

use crate::backend::{Activation, OwnRow};
use crate::check::{Degrees, Lists};
use crate::data::padded;

/// The sizes of one layer's work in one step.
#[derive(Clone, Copy, Debug)]
pub struct Layer {
    /// A group, such as `w1`, and for a step's layers a dot and the place from the input.
    pub name: &'static str,
    /// The kernels that run on it, apart by spaces; `None` is all.
    pub kernels: Option<&'static str>,
    pub recipe: Recipe,
    pub place: Place,
    /// Of the graph; at least `sources`.
    pub nodes: usize,
    pub graph_degree: usize,
    pub rows: usize,
    /// At least `rows`.
    pub sources: usize,
    /// The mean number of edges that a row keeps.
    pub degree: usize,
    pub fanout: u32,
    /// The lengths of a few long rows, wherever no fan-out bounds them.
    pub hubs: &'static [usize],
    pub width: usize,
    pub outputs: usize,
    pub parameters: usize,
    pub given: Option<Given>,
}

/// What a layer of the user's own step has in place of its recipe's choices and of random edges.
#[derive(Clone, Copy, Debug)]
pub struct Given {
    pub graph: Lists,
    /// By row and by source. A dense step has none.
    pub block: Option<[Lists; 2]>,
    pub own_row: OwnRow,
    pub dropout: f32,
    pub fused_activation: Option<Activation>,
    pub heads: usize,
    /// The mean number of values in a row of sparse features.
    pub row_values: usize,
}

/// What the operations fuse, and which sampler made the block.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Recipe {
    /// GraphSAGE with ReLU, on sampled neighbours.
    OgbSage,
    /// GCN with layer norm, ELU and SpSC's blend, on LADIES' blocks.
    Spsc,
    /// GCN with a control variate.
    VrGcn,
    /// GCN with no estimator and no epilogue.
    Plain,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Place {
    /// Reads the features by node.
    First,
    Hidden,
    /// Writes logits.
    Last,
}

impl Layer {
    pub fn runs(&self, kernel: &str) -> bool {
        self.kernels.is_none_or(|kernels| kernels.split_whitespace().any(|known| known == kernel))
    }

    pub fn group(&self) -> &'static str {
        self.name.split_once('.').map_or(self.name, |(group, _)| group)
    }

    /// The width that the product reads.
    pub fn inputs(&self) -> usize {
        if self.own_row().is_beside() { 2 * padded(self.width) } else { self.width }
    }

    /// A generous estimate of the host memory that its largest case takes, with the check.
    pub fn host_bytes(&self) -> f64 {
        let (width, outputs) = (padded(self.width) as f64, padded(self.outputs) as f64);
        let (nodes, rows) = (self.nodes as f64, self.rows as f64);
        let reads_by_node = self.place == Place::First || self.runs("scatter");
        let table_rows = match (
            ["aggregate", "aggregate_products", "attention", "propagate", "top_k"]
                .iter()
                .any(|kernel| self.runs(kernel)),
            reads_by_node,
        ) {
            (false, false) => 0.0,
            (true, false) => self.sources as f64,
            (_, true) => nodes,
        };
        let edges = nodes * self.graph_degree.min(self.nodes) as f64;
        let matrices = [
            table_rows * width,
            if self.runs("gemm") { rows * width } else { 0.0 },
            if self.runs("relation_gemm") { 4.0 * rows * width.max(outputs) } else { 0.0 },
            if self.runs("link_loss") { 3.0 } else { 1.0 } * rows * outputs,
            width * outputs,
        ];
        let largest = matrices.into_iter().fold(2.0 * self.parameters as f64, f64::max);
        // An element is in the case, in two back ends, and in both their float64 outputs.
        48.0 * largest + 16.0 * edges + 256.0 * nodes
    }

    pub(super) fn own_row(&self) -> OwnRow {
        let of_recipe = if self.recipe == Recipe::OgbSage { OwnRow::Beside } else { OwnRow::Added };
        self.given.map_or(of_recipe, |given| given.own_row)
    }

    pub(super) fn dropout(&self) -> f32 {
        let of_recipe = match (self.recipe, self.place) {
            (Recipe::Plain, _) | (Recipe::OgbSage, Place::First) => 0.0,
            (Recipe::OgbSage | Recipe::VrGcn, _) => 0.5,
            (Recipe::Spsc, _) => 0.1,
        };
        self.given.map_or(of_recipe, |given| given.dropout)
    }

    /// The activation that a product applies, and so gates the layer above; none under a norm.
    pub(super) fn fused_activation(&self) -> Option<Activation> {
        let of_recipe =
            matches!(self.recipe, Recipe::OgbSage | Recipe::VrGcn).then_some(Activation::Relu);
        self.given.map_or(of_recipe, |given| given.fused_activation)
    }

    /// Row lengths with this mean, and the hubs.
    fn degrees(&self, mean: f64, given: Option<Lists>) -> Degrees {
        // A fifth of a case's rows are empty.
        let drawn = Degrees::typical((1.25 * mean).round().max(1.0) as usize).with_hubs(self.hubs);
        Degrees { given, ..drawn }
    }

    pub(super) fn graph_degrees(&self) -> Degrees {
        self.degrees(self.graph_degree as f64, self.given.map(|given| given.graph))
    }

    pub(super) fn block_degrees(&self) -> Degrees {
        let degrees =
            self.degrees(self.degree as f64, self.given.and_then(|given| Some(given.block?[0])));
        if self.recipe == Recipe::Spsc { degrees } else { degrees.with_hubs(&[]) }
    }

    pub(super) fn transposed_degrees(&self) -> Degrees {
        let mean = self.degree as f64 * self.rows as f64 / self.sources as f64;
        self.degrees(mean, self.given.and_then(|given| Some(given.block?[1])))
    }
}

/// What the user's flags start from.
pub const CUSTOM: Layer = Layer {
    name: "custom",
    kernels: None,
    recipe: Recipe::Plain,
    place: Place::Hidden,
    nodes: 32_768,
    graph_degree: 10,
    rows: 8192,
    sources: 16_384,
    degree: 10,
    fanout: 10,
    hubs: &[],
    width: 256,
    outputs: 256,
    parameters: 65_536,
    given: None,
};

const ARXIV: Layer =
    Layer { nodes: 169_343, graph_degree: 14, hubs: &[2000, 1000, 500, 250], ..CUSTOM };
const W1: Layer = Layer { recipe: Recipe::OgbSage, ..ARXIV };
const W2: Layer = Layer { recipe: Recipe::Spsc, degree: 5, width: 512, outputs: 512, ..ARXIV };

/// A full batch on a graph of 22,470 pages, which have 4,714 words for features.
const FULL: Layer = Layer {
    nodes: 22_470,
    rows: 22_470,
    sources: 22_470,
    degree: 15,
    graph_degree: 15,
    width: 64,
    outputs: 64,
    ..CUSTOM
};

pub const LAYERS: &[Layer] = &[
    Layer {
        name: "w1.1",
        kernels: Some("sample_neighbor gather aggregate gemm gemm_weight_gradient"),
        place: Place::First,
        rows: 56_000,
        sources: 130_000,
        degree: 4,
        fanout: 5,
        width: 128,
        ..W1
    },
    Layer {
        name: "w1.2",
        kernels: Some(
            "sample_neighbor sample_labor transpose aggregate aggregate_backward \
             gemm gemm_input_gradient gemm_weight_gradient",
        ),
        rows: 9000,
        sources: 56_000,
        degree: 8,
        ..W1
    },
    Layer {
        name: "w1.3",
        kernels: Some(
            "advance_clock select_batch sample_neighbor transpose aggregate aggregate_backward \
             gemm gemm_input_gradient gemm_weight_gradient loss adam",
        ),
        place: Place::Last,
        rows: 1024,
        sources: 9000,
        degree: 9,
        fanout: 15,
        outputs: 40,
        parameters: 217_640,
        ..W1
    },
    Layer {
        name: "w2.1",
        kernels: Some(
            "sample_layer aggregate moving_average_lookup moving_average_decay \
             moving_average_invalidate moving_average gemm gemm_weight_gradient \
             layer_norm layer_norm_backward",
        ),
        place: Place::First,
        rows: 20_480,
        sources: 28_672,
        width: 128,
        ..W2
    },
    Layer {
        name: "w2.2",
        kernels: Some(
            "sample_layer transpose aggregate aggregate_backward moving_average \
             gemm gemm_input_gradient gemm_weight_gradient layer_norm layer_norm_backward",
        ),
        rows: 12_288,
        sources: 20_480,
        ..W2
    },
    Layer {
        name: "w2.3",
        kernels: Some(
            "select_batch sample_layer transpose aggregate aggregate_backward moving_average \
             gemm gemm_input_gradient gemm_weight_gradient layer_norm layer_norm_backward",
        ),
        rows: 4096,
        sources: 12_288,
        ..W2
    },
    Layer {
        name: "w2.head",
        kernels: Some("gemm gemm_input_gradient gemm_weight_gradient loss adam"),
        place: Place::Last,
        rows: 4096,
        sources: 4096,
        outputs: 40,
        parameters: 614_952,
        ..W2
    },
    Layer {
        name: "cv",
        kernels: Some("weigh_edges root_scales aggregate sum_history scatter dropout"),
        recipe: Recipe::VrGcn,
        rows: 4096,
        sources: 8192,
        degree: 1,
        width: 128,
        ..ARXIV
    },
    Layer {
        name: "full.1",
        kernels: Some("rearrange collect_sparse sparse_product sparse_weight_gradient lazy_adam"),
        width: 4714,
        ..FULL
    },
    Layer {
        name: "full.2",
        kernels: Some(
            "aggregate_products aggregate_products_backward bias_gradient batch_norm batch_norm_backward",
        ),
        ..FULL
    },
    // A full batch on a graph of 13,752 products, which are often bought together.
    Layer {
        name: "gat",
        kernels: Some("attention_scores attention attention_backward"),
        nodes: 13_752,
        rows: 13_752,
        sources: 13_752,
        degree: 36,
        graph_degree: 36,
        ..FULL
    },
    Layer {
        name: "relations",
        kernels: Some(
            "list_pairs relation_gemm relation_gemm_input_gradient relation_gemm_weight_gradient",
        ),
        ..FULL
    },
    Layer {
        name: "evaluation",
        kernels: Some("thin_edges count_answers count_not_finite"),
        rows: 32_768,
        sources: 32_768,
        outputs: 40,
        parameters: 217_640,
        ..W1
    },
    // A twelfth of the links among 70,839 users and places, over every edge.
    Layer {
        name: "links.1",
        kernels: Some("select_links hide_links propagate propagate_backward link_loss"),
        nodes: 70_839,
        rows: 66_000,
        sources: 70_839,
        degree: 22,
        width: 128,
        outputs: 128,
        ..CUSTOM
    },
    Layer {
        name: "links.2",
        kernels: Some("top_k rank_links"),
        nodes: 40_981,
        rows: 8192,
        sources: 40_981,
        degree: 27,
        outputs: 128,
        ..CUSTOM
    },
    // Each of these moves at least 128 MiB in bf16; an H100's L2 holds 50 MB.
    Layer {
        name: "large",
        kernels: Some("aggregate aggregate_backward layer_norm layer_norm_backward adam"),
        nodes: 196_608,
        rows: 131_072,
        sources: 196_608,
        degree: 4,
        parameters: 6 << 20,
        ..CUSTOM
    },
];
