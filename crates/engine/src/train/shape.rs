//! The shape of a training step: each layer's way of working, and the hops that feed them.

use anyhow::{Result, ensure};
use vrgnn_store::random::{Key, Purpose};

use super::Task;
use crate::backend::{Home, OwnRow, SparseBounds};
use crate::config::{Config, EstimatorKind, ModelKind, SamplerKind};
use crate::model::{
    DropoutPlan, InputKind, LayerCapacity, LayerPlan, LayerSize, Mixing, ModelPlan, Order,
    term_counts,
};
use crate::sampler::{HopCapacity, HopPlan, MOST_SCORED_ROWS, Rule};

/// Where the first layer's aggregate comes from.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum FirstLayer {
    Sampled,
    /// Summed over every edge in each step, or not needed at all.
    Exact,
    Preaggregated,
}

#[derive(Clone)]
pub struct StepShape {
    pub model: ModelPlan,
    pub first_layer: FirstLayer,
    /// From the batch outward: hop h feeds the layer h before the last. An exact first layer has a
    /// hop only if it needs its sources listed.
    pub hops: Vec<HopPlan>,
    /// By layer.
    pub capacities: Vec<LayerCapacity>,
    /// Of the table of a sparse first layer's aggregates, if it has one.
    pub preaggregated_bounds: Option<SparseBounds>,
}

/// The model's plan with each step's dropout.
fn with_dropout(mut model: ModelPlan, config: &Config) -> ModelPlan {
    for (index, step) in model.steps_mut().enumerate() {
        let rate = if index == 0 { config.first_dropout() } else { config.dropout } as f32;
        let key = Key::new(config.seed, Purpose::Dropout, index);
        step.dropout = (rate > 0.0).then_some(DropoutPlan { key, rate });
    }
    for layer in &mut model.layers {
        layer.drops_first = config.drops_first();
    }
    model
}

fn first_layer(config: &Config) -> FirstLayer {
    // A control variate's history of the features is the features, which leaves nothing to estimate.
    let is_exact = (config.estimator.is_control_variate() && !config.drops_features())
        || (config.sampler, config.estimator) == (SamplerKind::Full, EstimatorKind::Plain);
    match (config.model.reads_edges(), config.preaggregate, is_exact) {
        (true, true, _) => FirstLayer::Preaggregated,
        (true, false, false) => FirstLayer::Sampled,
        _ => FirstLayer::Exact,
    }
}

impl StepShape {
    /// With no hop planned yet.
    pub(super) fn bare(model: ModelPlan) -> Self {
        let first_layer = FirstLayer::Exact;
        StepShape {
            model,
            first_layer,
            hops: Vec::new(),
            capacities: Vec::new(),
            preaggregated_bounds: None,
        }
    }

    /// Of a task whose own shape is not set yet. Its placement changes no layer's way of working.
    pub(super) fn of(task: &Task) -> Result<Self> {
        task.config.check()?;
        let first_layer = first_layer(&task.config);
        let mut model = with_dropout(task.architecture().plan(), &task.config);
        model.layers[0].is_preaggregated = first_layer == FirstLayer::Preaggregated;
        let hops = every_hop(task, model.layers.len(), first_layer)?;
        let mut shape = StepShape { hops, first_layer, ..StepShape::bare(model) };
        for index in 0..shape.model.layers.len() {
            shape.settle_layer(task, index);
        }
        shape.settle_first_hop(task);
        Ok(shape)
    }

    /// The estimator of the layer with this index.
    pub fn estimator(&self, config: &Config, layer: usize) -> EstimatorKind {
        let is_estimated = layer > 0 || self.first_layer == FirstLayer::Sampled;
        if is_estimated { config.estimator } else { EstimatorKind::Plain }
    }

    /// The hop that feeds the layer with this index.
    pub fn hop_of(&self, layer: usize) -> usize {
        self.model.layers.len() - 1 - layer
    }

    pub fn has_companion(&self, config: &Config) -> bool {
        self.estimator(config, self.model.layers.len() - 1).has_companion()
    }

    /// Chooses how a layer works, and bounds what it is given.
    fn settle_layer(&mut self, task: &Task, index: usize) {
        let HopPlan { capacity: bounds, whole, .. } = self.hops[self.hop_of(index)];
        let size = LayerSize { rows: bounds.rows, sources: bounds.sources, edges: bounds.edges };
        // An estimator's state is of dense aggregates, so it stands between them and the product.
        let is_stateless = self.estimator(&task.config, index) == EstimatorKind::Plain;
        let layer = &mut self.model.layers[index];
        let commutes =
            is_stateless && layer.own_row().is_some() && layer.aggregate_dropout().is_none();
        let order = if commutes { Order::ProductFirst } else { layer.order };

        let sparse = (index == 0 && is_stateless)
            .then(|| SparseInput::of(task, layer, order, bounds))
            .flatten();
        let sparse_way =
            sparse.map(|sparse| (order, InputKind::Sparse { row_values: sparse.row_values }));
        layer.choose([(order, InputKind::Dense)].into_iter().chain(sparse_way), size);

        let sparse = sparse.filter(|_| layer.is_sparse());
        let needs_rows = layer.order == Order::ProductFirst || layer.source_dropout().is_some();
        if layer.is_preaggregated {
            self.preaggregated_bounds = sparse.map(|sparse| sparse.table);
        }
        self.capacities.push(LayerCapacity {
            rows: size.rows,
            sources: size.sources,
            copies_features: index == 0 && needs_rows && !layer.is_sparse(),
            sparse: sparse.map(|sparse| sparse.collected),
            whole_sources: whole.map(|whole| whole.sources),
        });
    }

    /// The first layer reads the features by node where it can, and then lists no sources.
    fn settle_first_hop(&mut self, task: &Task) {
        let layer = &self.model.layers[0];
        let placement = task.placement;
        let is_fetched = placement.features == Home::Staged || placement.cached_rows.is_some();
        let multiplies_first = layer.order == Order::ProductFirst;
        let lists_sources = multiplies_first
            || self.capacities[0].copies_features
            || (is_fetched && !layer.is_sparse());
        let is_needed =
            layer.own_row().is_some() && (self.first_layer == FirstLayer::Sampled || lists_sources);
        let mut hop = self.hops.pop().expect("a model has a layer");
        hop.by_node = !lists_sources && hop.rule.fanout().is_some();
        hop.transposed = multiplies_first;
        self.hops.extend(is_needed.then_some(hop));
    }
}

/// A hop for each of these layers, whether or not the first needs its own.
fn every_hop(task: &Task, layers: usize, first_layer: FirstLayer) -> Result<Vec<HopPlan>> {
    let config = &task.config;
    let unseen = task.dataset.predicted_nodes() - task.split().train.len();
    let nodes = task.dataset.graph.nodes() - if config.inductive { unseen } else { 0 };
    let mut rows = task.largest_share();
    let mut ring_rows = rows;
    let mut hops = Vec::new();
    for hop in 0..layers {
        let is_exact = hop + 1 == layers && first_layer != FirstLayer::Sampled;
        let sampler = if is_exact { SamplerKind::Full } else { config.sampler };
        let rule = match sampler {
            SamplerKind::Full => Rule::EVERY_EDGE,
            SamplerKind::Labor => Rule::Labor { fanout: config.fanout.at(hop) },
            SamplerKind::Neighbor => Rule::Neighbor { fanout: config.fanout.at(hop) },
            SamplerKind::Ladies | SamplerKind::Fastgcn => Rule::Layer { size: config.layer_size },
        };
        ensure!(
            sampler != SamplerKind::Ladies || rows <= MOST_SCORED_ROWS,
            "a layer could have {rows} nodes, and ladies takes at most {MOST_SCORED_ROWS}; lower --batch-size or --layer-size"
        );
        let row_degrees = if hop == 0 { &task.batch_degrees } else { &task.degrees };
        let capacity = HopCapacity::new(row_degrees, nodes, rows, rule);
        let attends_to_history =
            (config.model, config.estimator) == (ModelKind::Gat, EstimatorKind::Cv) && !is_exact;
        let whole = attends_to_history
            .then(|| HopCapacity::new(row_degrees, nodes, rows, Rule::EVERY_EDGE));
        hops.push(HopPlan {
            rule,
            capacity,
            ring_rows,
            by_node: false,
            transposed: true,
            is_weighted: task.dataset.graph.weights.is_some(),
            whole,
        });
        rows = capacity.sources;
        ring_rows = HopCapacity::new(&task.degrees, nodes, ring_rows, rule).sources;
    }
    Ok(hops)
}

/// What a first layer would read and collect if it kept its input sparse.
#[derive(Clone, Copy)]
struct SparseInput {
    table: SparseBounds,
    row_values: f64,
    collected: SparseBounds,
}

impl SparseInput {
    /// `None` if the features are dense, or a step's terms could be more than kernels count.
    fn of(task: &Task, layer: &LayerPlan, order: Order, hop: HopCapacity) -> Option<Self> {
        let features = task.subject().sparse_features()?;
        let terms = |own_row: OwnRow| term_counts(task.training_graph(), features, own_row);
        let table = match layer.mixing {
            Mixing::Fixed(own_row) if layer.is_preaggregated => SparseBounds::of(
                terms(own_row).map(|[own, summed]| own + summed.min(layer.source_width())),
            ),
            _ => task.subject().sparse_bounds()?,
        };
        let collected = match (order, layer.own_row()) {
            (Order::ProductFirst, _) => table.of_some(hop.sources),
            (_, None) => table.of_some(hop.rows),
            (_, Some(own_row)) => {
                let of_all_edges =
                    SparseBounds::of(terms(own_row).map(|[own, summed]| own + summed));
                let of_rows = |count: usize| count.saturating_mul(table.longest_row);
                SparseBounds {
                    entries: of_all_edges
                        .of_some(hop.rows)
                        .entries
                        .min(of_rows(hop.edges + 2 * hop.rows)),
                    longest_row: of_all_edges.longest_row.min(of_rows(hop.longest_row + 2)),
                }
            }
        };
        let row_values = table.entries as f64 / task.dataset.graph.nodes() as f64;
        (collected.entries < i32::MAX as usize).then_some(SparseInput {
            table,
            row_values,
            collected,
        })
    }
}
