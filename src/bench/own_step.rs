//! The layers of a step on the user's own graph, with the blocks that its sampler drew.
//!
//! Cases name their edges for as long as the program runs, so these lists are never freed.

use std::collections::{BTreeSet, HashMap};

use anyhow::Result;

use super::layers::Given;
use super::{CUSTOM, Layer, Place, Recipe};
use crate::backend::{OwnRow, WeightRows};
use crate::check::Lists;
use crate::config::{Config, EstimatorKind};
use crate::data::{Dataset, Graph};
use crate::job::new_task;
use crate::machine::Machine;
use crate::model::{DenseStep, InputKind, LayerPlan, Mixing, Order};
use crate::train::{Engine, Task, start};

/// Which of a layer's shapes a kernel is timed on.
#[derive(Clone, Copy, PartialEq)]
enum Shape {
    Edges,
    DenseProduct,
    /// That of a first step, which is not of dense aggregates.
    FirstProduct,
    FirstBias,
    Norm,
}

fn shape_of(kernel: &str) -> Shape {
    match kernel {
        "bias_gradient" => Shape::FirstBias,
        _ if kernel.starts_with("gemm") => Shape::DenseProduct,
        _ if kernel.contains("sparse") || kernel.contains("gemm") || kernel == "rearrange" => {
            Shape::FirstProduct
        }
        _ if kernel.contains("norm") => Shape::Norm,
        _ => Shape::Edges,
    }
}

/// Takes a run's first step. A layer of the model gives several, because its kernels differ in shape.
pub fn layers_of_step(dataset: &Dataset, config: &Config, machine: &Machine) -> Result<Vec<Layer>> {
    let task = &new_task(dataset, &machine.settle(config))?;
    let mut engine = start(task, machine)?;
    engine.set_weights(&task.architecture().initial_weights(task.config.seed))?;
    engine.set_order(&task.order(0))?;
    let timings = engine.profile_step()?;
    let ran_in = |hop: Option<usize>| {
        let timed = timings.iter().filter(|timed| timed.hop == hop);
        BTreeSet::from_iter(timed.map(|timed| timed.operation))
    };
    let graph = plain_graph(task);
    let given = Given {
        graph: Lists(Box::leak(Box::new(graph.clone()))),
        block: None,
        own_row: OwnRow::Added,
        dropout: 0.0,
        fused_activation: None,
        heads: task.config.heads,
        row_values: 1,
    };
    let mut layers = Vec::new();
    for (index, plan) in task.shape.model.layers.iter().enumerate() {
        let hop = task.shape.hop_of(index);
        let (rows, sources) = drawn_block(task, engine.as_mut(), hop)?;
        let ran = ran_in(Some(hop));
        let whole = Layer {
            name: format!("data.{}", index + 1).leak(),
            nodes: graph.nodes(),
            graph_degree: graph.neighbors.len().div_ceil(graph.nodes()),
            rows: rows.len(),
            sources,
            degree: 1,
            parameters: 1,
            given: Some(given),
            ..CUSTOM
        };
        let of_edges = ran.iter().copied().filter(|kernel| shape_of(kernel) == Shape::Edges);
        let place = if index == 0 { Place::First } else { Place::Hidden };
        let fanout = task.shape.hops.get(hop).and_then(|hop| hop.rule.fanout()).unwrap_or(u32::MAX);
        let mixing = mixing_part(
            Layer { place, fanout, ..whole },
            given,
            plan,
            &rows,
            task.shape.estimator(&task.config, index),
        );
        layers.push(running(mixing, of_edges));
        layers.extend(dense_parts(whole, given, plan, &ran, index == 0));
    }
    let last = *layers.last().expect("a model has a layer");
    let lazy_values = task.lazy_rows().map_or(0, WeightRows::values);
    let closing = Layer { parameters: task.architecture().flat_len() - lazy_values, ..last };
    let mut unattributed = ran_in(None);
    if let Some(rows) = task.lazy_rows().filter(|_| unattributed.remove("lazy_adam")) {
        let weight = Layer { width: rows.rows * rows.parts, outputs: rows.part_len, ..last };
        layers.push(running(Layer { name: "data.1", ..weight }, ["lazy_adam"].into_iter()));
    }
    if let Some(plan) = task.link_plan() {
        // These two sum the slots' gradients, over a block that no case is given.
        unattributed
            .retain(|&kernel| !["transpose", "aggregate_products_backward"].contains(&kernel));
        let of_links =
            ["select_links", "link_loss"].into_iter().filter(|it| unattributed.remove(it));
        let outputs = task.architecture().classes;
        let batch = Layer { rows: plan.bounds.links, sources: last.rows, outputs, ..last };
        layers.push(running(batch, of_links));
    }
    layers.push(running(closing, unattributed.into_iter()));
    Ok(layers)
}

/// The cases have one list of neighbours for each node.
fn plain_graph(task: &Task) -> &Graph {
    let wiring = task.training_wiring();
    if wiring.pairs.is_some() { &task.dataset.graph } else { &wiring.lists }
}

fn running<'a>(layer: Layer, kernels: impl Iterator<Item = &'a str>) -> Layer {
    Layer { kernels: Some(Vec::from_iter(kernels).join(" ").leak()), ..layer }
}

/// Each row's sources, and how many there are. The rows are the first sources.
fn drawn_block(task: &Task, engine: &mut dyn Engine, hop: usize) -> Result<(Vec<Vec<u32>>, usize)> {
    let (nodes, sizes) = engine.sample()?;
    let own = &nodes[..sizes[hop] as usize];
    let mut rows = match task.shape.hops.get(hop) {
        Some(plan) if !plan.by_node => {
            return Ok((engine.kept_sources(hop)?, sizes[hop + 1] as usize));
        }
        Some(_) => engine.kept_sources(hop)?,
        None => own.iter().map(|&node| plain_graph(task).neighbors_of(node).to_vec()).collect(),
    };
    let mut places: HashMap<u32, u32> = own.iter().copied().zip(0..).collect();
    for node in rows.iter_mut().flatten() {
        let next = places.len() as u32;
        *node = *places.entry(*node).or_insert(next);
    }
    Ok((rows, places.len()))
}

fn leaked(rows: &[Vec<u32>]) -> Lists {
    let ends = rows.iter().scan(0, |end, row| {
        *end += row.len() as u64;
        Some(*end)
    });
    let offsets = Vec::from_iter(std::iter::once(0).chain(ends));
    Lists(Box::leak(Box::new(Graph {
        offsets: offsets.into(),
        neighbors: rows.concat().into(),
        weights: None,
    })))
}

/// For the kernels that sample a block or sum over it.
fn mixing_part(
    whole: Layer,
    given: Given,
    plan: &LayerPlan,
    rows: &[Vec<u32>],
    estimator: EstimatorKind,
) -> Layer {
    let mut transposed = vec![Vec::new(); whole.sources];
    for (row, sources) in (0..).zip(rows) {
        sources.iter().for_each(|&source| transposed[source as usize].push(row));
    }
    let first = &plan.steps[0];
    let given = Given {
        block: Some([leaked(rows), leaked(&transposed)]),
        own_row: plan.own_row().unwrap_or(OwnRow::Added),
        dropout: plan.aggregate_dropout().map_or(0.0, |dropout| dropout.rate),
        fused_activation: first.activation.filter(|_| first.norm.is_none()),
        ..given
    };
    let recipe = match estimator {
        EstimatorKind::Plain => Recipe::Plain,
        EstimatorKind::Cv | EstimatorKind::Cvd => Recipe::VrGcn,
        EstimatorKind::Sco | EstimatorKind::Spsc | EstimatorKind::Scsc => Recipe::Spsc,
    };
    let width = match (first.heads(), plan.order) {
        (Some(heads), _) => heads.count * heads.width,
        (None, Order::ProductFirst) => first.outputs,
        (None, Order::AggregateFirst) => plan.source_width(),
    };
    let width = if let Mixing::Propagation { width, .. } = plan.mixing { width } else { width };
    Layer { recipe, width, outputs: 1, given: Some(given), ..whole }
}

/// For each dense step: its product, and what follows that.
fn dense_parts(
    whole: Layer,
    given: Given,
    plan: &LayerPlan,
    ran: &BTreeSet<&str>,
    reads_features: bool,
) -> Vec<Layer> {
    let mut parts = Vec::new();
    for (index, step) in plan.steps.iter().enumerate() {
        let DenseStep { outputs, activation, .. } = *step;
        let row_values = match plan.input {
            InputKind::Sparse { row_values } if index == 0 => Some(row_values.ceil() as usize),
            _ => None,
        };
        let given = Given {
            dropout: step.dropout.map_or(0.0, |dropout| dropout.rate),
            fused_activation: activation.filter(|_| step.norm.is_none()),
            row_values: row_values.unwrap_or(1),
            ..given
        };
        let name =
            if index == 0 { whole.name } else { format!("{}.{}", whole.name, index + 1).leak() };
        let place = if step.is_last { Place::Last } else { Place::Hidden };
        let after =
            Layer { name, place, width: step.input_width(), outputs, given: Some(given), ..whole };
        let width = plan.multiplied_width();
        let product = match (index, plan.order) {
            (0, Order::ProductFirst) => {
                Layer { rows: whole.sources, width, outputs: step.products_width(), ..after }
            }
            (0, Order::AggregateFirst) => Layer { width, ..after },
            _ => after,
        };
        let is_other_product =
            |kernel: &&str| shape_of(kernel) == Shape::FirstProduct && *kernel != "rearrange";
        let is_dense = index > 0 || !ran.iter().any(is_other_product);
        let has_input_gradient = index > 0 || !reads_features;
        let multiplies = |kernel: &&str| match shape_of(kernel) {
            Shape::FirstProduct => index == 0,
            Shape::DenseProduct => {
                is_dense && (has_input_gradient || *kernel != "gemm_input_gradient")
            }
            _ => false,
        };
        parts.push(running(product, ran.iter().copied().filter(multiplies)));
        let follows = |kernel: &&str| match shape_of(kernel) {
            Shape::FirstBias => index == 0,
            Shape::Norm => step.norm.is_some(),
            _ => false,
        };
        parts.push(running(after, ran.iter().copied().filter(follows)));
    }
    parts
}
