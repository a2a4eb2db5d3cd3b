//! The one description of a model's work. Training, inference, FLOPs and memory all read it.

use vrgnn_store::padded;
use vrgnn_store::random::Key;

use crate::backend::{Activation, Affine, AttentionVectors, Heads, Linear, OwnRow};

/// A multiply-add on a row that is fetched for it takes about as long as this many in a dense
/// product, on a CPU.
pub const FETCHED_VALUE: f64 = 5.0;

#[derive(Clone, Debug)]
pub struct ModelPlan {
    /// From the features to the logits.
    pub layers: Vec<LayerPlan>,
    /// The length of the flat vector, padding included.
    pub flat_len: usize,
}

/// One look at the neighbours, and the dense steps up to the next.
#[derive(Clone, Debug)]
pub struct LayerPlan {
    pub mixing: Mixing,
    pub order: Order,
    pub input: InputKind,
    /// Whether the layer is given its aggregates, and so reads no edge.
    pub is_preaggregated: bool,
    /// Whether the first step's dropout falls on the sources, and not on their aggregate.
    pub drops_first: bool,
    /// Whether its input comes from a ReLU, and so is about half zeros.
    pub follows_relu: bool,
    /// Whether inference keeps the rows that it is given, as the embeddings.
    pub keeps_inputs: bool,
    /// At least one.
    pub steps: Vec<DenseStep>,
}

/// How a layer combines a node's row with its neighbours'.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Mixing {
    None,
    /// With weights that follow from the degrees.
    Fixed(OwnRow),
    /// With weights that follow from the products, which therefore come first.
    Attention,
    /// With a sum and a weight for each relation, beside the own row.
    Relations,
    /// With no weights at all: one of the light model's layers, on rows of this width.
    Propagation {
        width: usize,
        layers: usize,
    },
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Order {
    AggregateFirst,
    ProductFirst,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum InputKind {
    Dense,
    /// With this many values in a mean row.
    Sparse {
        row_values: f64,
    },
}

/// The key and rate of a dropout mask.
#[derive(Clone, Copy, Debug)]
pub struct DropoutPlan {
    pub key: Key,
    pub rate: f32,
}

/// Dropout, a product, and on all but a projection and the last step the norm and the activation.
#[derive(Clone, Debug)]
pub struct DenseStep {
    /// The prefix of its tensors' names.
    pub name: String,
    /// The prefix of the weight of the first part, if files hold that apart.
    pub residual_name: Option<String>,
    /// The input is this many parts of `part_width` columns, each padded.
    pub parts: usize,
    pub part_width: usize,
    pub outputs: usize,
    pub linear: Linear,
    /// Without one the step has no parameters, and only holds the output of its layer's mixing.
    pub has_weight: bool,
    /// Without one, its place in the flat vector stays zero.
    pub has_bias: bool,
    /// Whether it gives the logits.
    pub is_last: bool,
    /// Only an attending layer's first step has it. Its weight then has a row for each product.
    pub attention: Option<AttentionPlan>,
    pub norm: Option<StepNorm>,
    pub activation: Option<Activation>,
    pub dropout: Option<DropoutPlan>,
}

#[derive(Clone, Debug)]
pub struct AttentionPlan {
    /// The prefix of its vectors' names.
    pub name: String,
    pub heads: Heads,
    pub vectors: AttentionVectors,
}

#[derive(Clone, Copy, Debug)]
pub enum StepNorm {
    Layer(Affine),
    /// The running means start at `running`, and the variances follow them.
    Batch {
        affine: Affine,
        running: usize,
    },
}

/// How much of a graph a layer works on.
#[derive(Clone, Copy, Debug)]
pub struct LayerSize {
    pub rows: usize,
    pub sources: usize,
    pub edges: usize,
}

/// The multiply-adds of one forward pass, up to the first step's product.
#[derive(Clone, Copy, Debug)]
pub struct Arithmetic {
    pub aggregation: f64,
    pub product: f64,
}

impl Mixing {
    /// Whether the first step reads a node's own row beside the aggregate.
    pub fn has_two_parts(self) -> bool {
        matches!(self, Mixing::Fixed(own_row) if own_row.is_beside())
    }

    /// Whether its sums of the features never change, and fit a table with a row for each node.
    pub fn can_be_preaggregated(self) -> bool {
        matches!(self, Mixing::Fixed(_))
    }

    /// Whether under a control variate it reads the history itself, over every edge of its rows.
    pub fn recalls_history(self) -> bool {
        self == Mixing::Attention
    }

    /// `None` if there is nothing to mix.
    pub fn own_row(self) -> Option<OwnRow> {
        match self {
            Mixing::None => None,
            Mixing::Fixed(own_row) => Some(own_row),
            // The samplers treat it as they treat GraphSAGE.
            Mixing::Attention => Some(OwnRow::Beside),
            // The own row is a list of its own.
            Mixing::Relations => Some(OwnRow::Omitted),
            Mixing::Propagation { .. } => Some(OwnRow::Added),
        }
    }
}

impl DenseStep {
    /// The width of the matrix that it reads.
    pub fn input_width(&self) -> usize {
        self.side_by_side(self.part_width)
    }

    /// The width of a source's products with each part of the weight.
    pub fn products_width(&self) -> usize {
        self.heads().map_or(self.side_by_side(self.outputs), Heads::products_width)
    }

    pub fn heads(&self) -> Option<Heads> {
        self.attention.as_ref().map(|attention| attention.heads)
    }

    fn side_by_side(&self, width: usize) -> usize {
        if self.parts == 1 { width } else { self.parts * padded(width) }
    }

    pub fn inputs(&self) -> usize {
        self.parts * self.part_width
    }
}

impl LayerPlan {
    pub fn new(mixing: Mixing, first_step: DenseStep) -> Self {
        LayerPlan {
            mixing,
            order: if mixing == Mixing::Attention {
                Order::ProductFirst
            } else {
                Order::AggregateFirst
            },
            input: InputKind::Dense,
            is_preaggregated: false,
            drops_first: false,
            follows_relu: false,
            keeps_inputs: false,
            steps: vec![first_step],
        }
    }

    pub fn is_sparse(&self) -> bool {
        self.input != InputKind::Dense
    }

    /// `None` if the layer reads no edge.
    pub fn own_row(&self) -> Option<OwnRow> {
        self.mixing.own_row().filter(|_| !self.is_preaggregated)
    }

    /// The width of the rows that it is given.
    pub fn source_width(&self) -> usize {
        self.steps[0].part_width
    }

    /// The width of the rows that it sums over the edges.
    pub fn mixed_width(&self) -> usize {
        match (self.order, self.steps[0].heads()) {
            (_, Some(heads)) => heads.scored_width(),
            (Order::AggregateFirst, _) => self.source_width(),
            (Order::ProductFirst, _) => self.steps[0].products_width(),
        }
    }

    /// The width of the rows that its first product reads.
    pub fn multiplied_width(&self) -> usize {
        let reads_parts_apart =
            self.order == Order::ProductFirst || self.mixing == Mixing::Relations;
        if reads_parts_apart { self.source_width() } else { self.steps[0].input_width() }
    }

    pub fn source_dropout(&self) -> Option<DropoutPlan> {
        self.steps[0].dropout.filter(|_| self.drops_first)
    }

    pub fn aggregate_dropout(&self) -> Option<DropoutPlan> {
        self.steps[0].dropout.filter(|_| !self.drops_first)
    }

    /// How many rows its sums have in all.
    pub(super) fn terms(&self, size: LayerSize) -> f64 {
        match self.own_row() {
            Some(own_row) if own_row.is_added() => size.edges as f64 + size.rows as f64,
            Some(_) => size.edges as f64,
            None => 0.0,
        }
    }

    /// The values in a mean row of its input.
    pub fn row_values(&self) -> f64 {
        match self.input {
            InputKind::Dense => self.source_width() as f64,
            InputKind::Sparse { row_values } => row_values,
        }
    }

    /// In dense multiply-adds.
    pub fn cost(&self, size: LayerSize) -> f64 {
        /// A product that skips ReLU's zeros takes this share of the time.
        const HALF_ZEROS: f64 = 0.6;
        /// Products that outgrow the caches cost memory, which that gain is not worth.
        const CACHED_PRODUCTS: usize = 4 << 20;
        let Arithmetic { aggregation, product } = self.arithmetic(size);
        let skips_zeros = self.follows_relu
            && self.order == Order::ProductFirst
            && size.sources.saturating_mul(self.mixed_width()) <= CACHED_PRODUCTS;
        let product_cost = match (self.is_sparse(), skips_zeros) {
            (true, _) => FETCHED_VALUE,
            (_, true) => HALF_ZEROS,
            _ => 1.0,
        };
        FETCHED_VALUE * aggregation + product_cost * product
    }

    /// Takes the cheapest of these ways, if it clearly beats dense rows that are aggregated first.
    /// Only sizes decide, so that no timing, thread count or memory limit changes a bit.
    pub fn choose(&mut self, ways: impl IntoIterator<Item = (Order, InputKind)>, size: LayerSize) {
        /// The other ways take more passes over memory, which the count leaves out.
        const CLEARLY: f64 = 0.85;
        if matches!(self.mixing, Mixing::Relations | Mixing::Propagation { .. }) {
            return;
        }
        let mut least = CLEARLY * self.cost(size);
        for (order, input) in ways {
            let candidate = LayerPlan { order, input, ..self.clone() };
            if candidate.cost(size) < least {
                least = candidate.cost(size);
                *self = candidate;
            }
        }
    }
}

impl ModelPlan {
    /// Those that have weights, as all below.
    pub fn steps(&self) -> impl Iterator<Item = &DenseStep> {
        self.layers.iter().flat_map(|layer| &layer.steps).filter(|step| step.has_weight)
    }

    pub fn steps_mut(&mut self) -> impl Iterator<Item = &mut DenseStep> {
        self.layers.iter_mut().flat_map(|layer| &mut layer.steps).filter(|step| step.has_weight)
    }

    /// The steps that multiply dense rows.
    pub fn dense_steps(&self) -> impl Iterator<Item = &DenseStep> {
        self.steps().skip(self.layers[0].is_sparse().into())
    }

    pub fn last_layer(&self) -> &LayerPlan {
        self.layers.last().expect("a model has a layer")
    }

    /// That of the rows which the last step reads. Where those are by relation, it is that of the own row.
    pub fn embedding_width(&self) -> usize {
        let step = self.last_step();
        if self.last_layer().mixing == Mixing::Relations { step.part_width } else { step.inputs() }
    }

    pub fn last_step(&self) -> &DenseStep {
        self.steps().last().expect("a model has a step")
    }

    /// How far from a node its result looks.
    pub fn hops(&self) -> usize {
        self.layers.iter().filter(|layer| layer.mixing != Mixing::None).count()
    }
}
