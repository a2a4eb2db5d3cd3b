//! The shape of a training step: each layer's way of working, and the hops that feed them.

use anyhow::{Result, ensure};
use vrgnn_store::random::{Key, Purpose};

use super::Task;
use crate::backend::{Home, OwnRow, SparseBounds};
use crate::config::{Config, EstimatorKind, SamplerKind};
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
    /// This many layers, from the features on, sample nothing and keep no state.
    exact_layers: usize,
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
        layer.drops_first = config.drops_first() && layer.mixing != Mixing::None;
    }
    model
}

/// Says how the first layer works, and how many layers are exact.
fn first_layers(model: &ModelPlan, config: &Config) -> (FirstLayer, usize) {
    let Some(first_mixing) = model.layers.iter().position(|layer| layer.mixing != Mixing::None)
    else {
        return (FirstLayer::Exact, model.layers.len());
    };
    let reads_features = first_mixing == 0;
    // A control variate's history of the features is the features, which leaves nothing to estimate.
    let is_exact = config.preaggregate
        || (reads_features && config.estimator.is_control_variate() && !config.drops_features())
        || (config.sampler, config.estimator) == (SamplerKind::Full, EstimatorKind::Plain);
    let first_layer = match () {
        _ if config.preaggregate && model.layers[0].mixing.can_be_preaggregated() => {
            FirstLayer::Preaggregated
        }
        _ if is_exact || !reads_features => FirstLayer::Exact,
        _ => FirstLayer::Sampled,
    };
    (first_layer, first_mixing + usize::from(is_exact))
}

impl StepShape {
    /// With no hop planned yet.
    pub(super) fn bare(model: ModelPlan) -> Self {
        let first_layer = FirstLayer::Exact;
        StepShape {
            model,
            first_layer,
            exact_layers: 1,
            hops: Vec::new(),
            capacities: Vec::new(),
            preaggregated_bounds: None,
        }
    }

    /// It does not read the task's own shape, which is not set yet. The placement changes no layer's way of working.
    pub(super) fn of(task: &Task) -> Result<Self> {
        task.config.check()?;
        task.config.check_task(task.dataset.links.is_some())?;
        let mut model = with_dropout(task.architecture().plan(), &task.config);
        let (first_layer, exact_layers) = first_layers(&model, &task.config);
        model.layers[0].is_preaggregated = first_layer == FirstLayer::Preaggregated;
        let hops = every_hop(task, &model, exact_layers)?;
        let mut shape = StepShape { hops, first_layer, exact_layers, ..StepShape::bare(model) };
        for index in 0..shape.model.layers.len() {
            shape.settle_layer(task, index);
        }
        shape.settle_first_hop(task);
        Ok(shape)
    }

    /// The estimator of the layer with this index.
    pub fn estimator(&self, config: &Config, layer: usize) -> EstimatorKind {
        if layer < self.exact_layers { EstimatorKind::Plain } else { config.estimator }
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
            lists: bounds.lists,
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
        let mut hop = self.hops.pop().expect("a model has a layer");
        let is_needed = layer.own_row().is_some()
            && (self.first_layer == FirstLayer::Sampled
                || lists_sources
                || hop.parts.is_some()
                || task.hides_links());
        hop.by_node = !lists_sources && hop.rule.fanout().is_some();
        hop.transposed = multiplies_first;
        self.hops.extend(is_needed.then_some(hop));
    }
}

/// A hop for each layer, whether or not the first needs its own.
fn every_hop(task: &Task, model: &ModelPlan, exact_layers: usize) -> Result<Vec<HopPlan>> {
    let wiring = task.training_wiring();
    let config = &task.config;
    let unseen = task.dataset.predicted_nodes() - task.split().train.len();
    let nodes = task.dataset.graph.nodes() - if config.inductive { unseen } else { 0 };
    let mut rows = task.largest_share();
    let mut ring_nodes = rows;
    let mut hops = Vec::new();
    for (hop, (index, layer)) in model.layers.iter().enumerate().rev().enumerate() {
        let is_exact = index < exact_layers;
        let sampler = if is_exact { SamplerKind::Full } else { config.sampler };
        let rule = match sampler {
            SamplerKind::Full => Rule::EVERY_EDGE,
            SamplerKind::Labor => Rule::Labor { fanout: config.fanout.at(hop) },
            SamplerKind::Neighbor => Rule::Neighbor { fanout: config.fanout.at(hop) },
            SamplerKind::Ladies | SamplerKind::Fastgcn => Rule::Layer { size: config.layer_size },
        };
        let row_degrees = if hop == 0 { &task.batch_degrees } else { &task.degrees };
        let capacity = HopCapacity::new(row_degrees, nodes, rows, rule);
        ensure!(
            sampler != SamplerKind::Ladies || capacity.lists <= MOST_SCORED_ROWS,
            "a layer could have {} rows, and ladies takes at most {MOST_SCORED_ROWS}; lower --batch-size or --layer-size",
            capacity.lists
        );
        let ring = HopCapacity::new(&task.degrees, nodes, ring_nodes, rule);
        let attends_to_history =
            layer.mixing.recalls_history() && config.estimator == EstimatorKind::Cv && !is_exact;
        let whole = attends_to_history
            .then(|| HopCapacity::new(row_degrees, nodes, rows, Rule::EVERY_EDGE));
        hops.push(HopPlan {
            rule,
            capacity,
            ring_rows: ring.lists,
            by_node: false,
            transposed: true,
            is_weighted: wiring.lists.weights.is_some(),
            parts: wiring.parts(),
            whole,
        });
        rows = capacity.sources;
        ring_nodes = ring.sources;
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
        let terms = |own_row: OwnRow| term_counts(&task.training_wiring().lists, features, own_row);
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
