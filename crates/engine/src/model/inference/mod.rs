//! Inference: all neighbours unless they are thinned, and no dropout, layer by layer, a chunk of nodes at a time.

pub(super) mod chunk;
pub(super) mod embed;
pub(super) mod evaluation;
pub(super) mod excerpt;
mod itinerary;
pub(super) mod kept_inputs;
pub(super) mod node_set;
pub(super) mod predict;
pub(super) mod reach;

use anyhow::{Result, ensure};
use vrgnn_store::padded;

use crate::backend::*;
use crate::model::inference::kept_inputs::KeptInputs;
use crate::model::inputs::table::staging;
use crate::model::{
    Architecture, Chunk, Input, InputKind, Inputs, Layer, LayerCapacity, LayerPlan, LayerSize,
    Layout, Mixing, ModelPlan, Neighborhood, Order, Pass, Products, Reach, Sources, Subject,
    Summands, Table, layers,
};

/// The results for some of the targets, which come in order. Rows are unpadded.
pub struct Outputs<'a> {
    pub nodes: &'a [u32],
    pub logits: &'a [f32],
    /// As [`Description::embedding_width`](super::Description::embedding_width) says. Empty unless asked for.
    pub embeddings: &'a [f32],
}

impl Outputs<'_> {
    /// Each node with its logits.
    pub fn rows(&self) -> impl Iterator<Item = (u32, &[f32])> {
        self.nodes.iter().copied().zip(self.logits.chunks(self.logits.len() / self.nodes.len()))
    }
}

/// Is told how many rows are done, and of how many. An error stops the inference.
pub type Progress<'a> = &'a mut dyn FnMut(usize, usize) -> Result<()>;

pub struct Query<'a> {
    /// The flat vector.
    pub weights: &'a [f32],
    pub reach: &'a Reach,
    pub embeddings: bool,
    pub progress: Progress<'a>,
    pub receive: &'a mut dyn FnMut(Outputs) -> Result<()>,
}

/// The weights or the features are so large that a logit overflowed.
#[derive(Debug)]
pub struct NotFinite;

impl std::fmt::Display for NotFinite {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        formatter.write_str("the model's output is NaN or infinite; are the features on the scale that it was trained on?")
    }
}

/// Which layer, if any, must form its dense aggregates whatever that costs.
#[derive(Clone, Copy, PartialEq)]
pub enum DenseAggregates {
    Nowhere,
    /// Training has them at hand.
    InFirstLayer,
    /// They may be the embeddings.
    InLastLayer,
}

/// Each layer takes the way that is cheapest for the whole graph, so that a node's result does not
/// depend on which others are asked for.
pub fn inference_plan(
    architecture: &Architecture,
    subject: Subject,
    wanted: DenseAggregates,
) -> ModelPlan {
    let graph = &subject.dataset.graph;
    let size =
        LayerSize { rows: graph.nodes(), sources: graph.nodes(), edges: graph.neighbors.len() };
    let row_values = subject.sparse_features().map(|sparse| sparse.mean_len());
    let mut model = architecture.plan();
    let last = model.layers.len() - 1;
    for (index, layer) in model.layers.iter_mut().enumerate() {
        let is_fixed = match wanted {
            DenseAggregates::Nowhere => false,
            DenseAggregates::InFirstLayer => index == 0,
            DenseAggregates::InLastLayer => index == last && layer.steps.len() == 1,
        };
        layer.keeps_inputs = is_fixed && layer.mixing == Mixing::Attention;
        let order =
            if layer.mixing == Mixing::None { Order::AggregateFirst } else { Order::ProductFirst };
        let sparse =
            row_values.filter(|_| index == 0).map(|row_values| InputKind::Sparse { row_values });
        let inputs = [InputKind::Dense].into_iter().chain(sparse).filter(|_| !is_fixed);
        layer.choose(inputs.map(|input| (order, input)), size);
    }
    model
}

impl ModelPlan {
    /// The sets of nodes that inference computes, from the targets outward.
    pub fn inference_levels(&self) -> usize {
        self.layers.len() + usize::from(self.layers[0].order == Order::ProductFirst)
    }

    fn inference_capacity(&self, index: usize, subject: Subject) -> LayerCapacity {
        let layer = &self.layers[index];
        let rows = subject.chunk_rows();
        let reads_by_node =
            index == 0 && !layer.is_sparse() && subject.placement.features != Home::Staged;
        let sparse = layer.is_sparse().then(|| subject.sparse_bounds()).flatten();
        LayerCapacity {
            rows,
            lists: subject.chunk_lists(),
            sources: rows,
            copies_features: reads_by_node && layer.order == Order::ProductFirst,
            sparse: sparse.map(|bounds| bounds.of_some(rows)),
            whole_sources: None,
        }
    }

    /// The index and the width of each layer that sums rows of a table, and not the features.
    pub fn table_widths(&self) -> impl Iterator<Item = (usize, usize)> {
        let layers = self.layers.iter().enumerate();
        let tabled =
            layers.filter(|(index, layer)| *index > 0 || layer.order == Order::ProductFirst);
        tabled.map(|(index, layer)| (index, layer.mixed_width()))
    }
}

pub struct Inference<M: Backend> {
    chunk: Chunk<M>,
    weights: Weights<M>,
    layout: Layout,
    layers: Vec<Layer<M>>,
    products: Products<M>,
    /// Layer l sums rows of table `l mod 2`, and writes the other.
    tables: [Table<M>; 2],
    /// A chunk's own features, where they are staged and read without their neighbours'.
    staged_features: Option<Matrix<M>>,
    kept_inputs: Option<KeptInputs<M>>,
}

impl<M: Backend> Inference<M> {
    /// A node's result does not depend on the subject's placement.
    pub fn new(memory: &mut M, model: &ModelPlan, subject: Subject) -> Result<Self> {
        memory.account_to(Part::Evaluation);
        let placement = subject.placement;
        let rows = subject.chunk_rows();
        let widest = |parity| {
            let widths = model.table_widths().filter(|(index, _)| index % 2 == parity);
            widths.map(|(_, width)| width).max()
        };
        let [even, odd] = [0, 1].map(|parity| match widest(parity) {
            Some(width) => Table::new(memory, placement.tables, subject.nodes(), width),
            None => Table::new(memory, Home::Device, 0, 1),
        });

        let first = &model.layers[0];
        let sums_features = first.own_row().is_some() && first.order == Order::AggregateFirst;
        let stages_features = placement.features == Home::Staged && !first.is_sparse();
        let staged_width = Option::max(
            widest(0).max(widest(1)).filter(|_| placement.tables == Home::Staged),
            (stages_features && sums_features).then(|| first.source_width()),
        );
        let staged_features = (stages_features && !sums_features)
            .then(|| staging(memory, rows, first.source_width()));

        let capacity = |index| model.inference_capacity(index, subject);
        let keeper = model.layers.last().filter(|layer| layer.keeps_inputs);
        let kept_inputs =
            keeper.map(|layer| KeptInputs::new(memory, subject, layer.source_width()));
        Ok(Inference {
            kept_inputs: kept_inputs.transpose()?,
            tables: [even?, odd?],
            staged_features: staged_features.transpose()?,
            chunk: Chunk::new(memory, subject, subject.wiring, staged_width)?,
            weights: Weights::new(memory, model.flat_len)?,
            layout: model.layout(),
            layers: layers(memory, model, capacity, Pass::Inference)?,
            products: Products::new(memory, model, capacity)?,
        })
    }
}

/// One pass over the nodes. It ends one layer and prepares the sources of the next, which has this
/// index. So the first sweep may end no layer, and the last prepares nothing.
#[derive(Clone, Copy, PartialEq)]
struct Sweep(usize);

impl<B: Backend> Inference<B> {
    /// `preaggregated` is the first layer's aggregate in this graph, by node, if that is at hand.
    pub fn run(
        &mut self,
        backend: &mut B,
        inputs: &Inputs<B>,
        preaggregated: Option<Source<B>>,
        query: Query,
    ) -> Result<()> {
        self.write_weights(backend, query.weights)?;
        self.load_weights(backend);
        let Query { reach, embeddings, progress, receive, .. } = query;
        self.sweep_from_host(
            backend,
            inputs,
            preaggregated,
            reach,
            progress,
            &mut |inference, backend, _| inference.deliver(backend, embeddings, receive),
        )
    }

    fn write_weights(&mut self, backend: &mut B, flat: &[f32]) -> Result<()> {
        self.layout.write(backend, flat, &mut self.weights)
    }

    /// Must follow each change of the weights.
    fn load_weights(&mut self, backend: &mut B) {
        self.layers.iter_mut().for_each(|layer| layer.load_weights(backend, &self.weights));
    }

    /// The host chooses each chunk, and stages what that needs. `finish` follows each chunk of
    /// targets, and is told which list they are from.
    fn sweep_from_host(
        &mut self,
        backend: &mut B,
        inputs: &Inputs<B>,
        preaggregated: Option<Source<B>>,
        reach: &Reach,
        progress: Progress,
        finish: &mut dyn FnMut(&mut Self, &mut B, usize) -> Result<()>,
    ) -> Result<()> {
        let mut done = 0;
        let total = reach.rows();
        for (place, sweep) in self.sweeps().enumerate() {
            let layers_left = self.layers.len() - sweep.0;
            for (list, nodes) in reach.lists(layers_left).into_iter().enumerate() {
                let mut nodes = nodes.peekable();
                while self.chunk.advance(
                    backend,
                    &mut nodes,
                    summed_table(&self.layers, &self.tables, inputs, sweep),
                )? {
                    if let Some(rows) = self.staged_features.as_mut().filter(|_| place == 0) {
                        inputs.features.read_ahead(self.chunk.nodes());
                        inputs.features.stage(backend, self.chunk.nodes(), rows)?;
                    }
                    self.compute(backend, inputs, preaggregated, sweep);
                    match layers_left {
                        0 => finish(self, backend, list)?,
                        _ => self.store(backend, inputs, sweep)?,
                    }
                    done += self.chunk.asked().len();
                    progress(done, total)?;
                }
            }
        }
        Ok(())
    }

    /// The latest chunk's, after the last sweep.
    fn logits(&self) -> &Matrix<B> {
        self.layers.last().expect("a model has a layer").output()
    }

    /// Gives a planner the operations of one chunk in each sweep.
    pub fn rehearse(&mut self, planner: &mut B, inputs: &Inputs<B>) {
        self.sweeps().for_each(|sweep| self.compute(planner, inputs, None, sweep));
    }

    /// Only a first layer that multiplies first has anything to prepare from the features.
    fn sweeps(&self) -> impl Iterator<Item = Sweep> + use<B> {
        let first = usize::from(self.layers[0].plan().order != Order::ProductFirst);
        (first..=self.layers.len()).map(Sweep)
    }

    /// Takes the chunk through the end of one layer, and the start of the next.
    fn compute(
        &mut self,
        backend: &mut B,
        inputs: &Inputs<B>,
        preaggregated: Option<Source<B>>,
        sweep: Sweep,
    ) {
        let Inference { chunk, weights, layers, products, tables, staged_features, .. } = self;
        let summed = summed_table(layers, tables, inputs, sweep);
        if summed.is_some() {
            chunk.list_pairs(backend, &inputs.graph);
            chunk.thin_edges(backend, &inputs.graph);
        }
        let (before, after) = layers.split_at_mut(sweep.0);
        if let Some(layer) = before.last_mut() {
            let plan = layer.plan();
            let sums_features = sweep == Sweep(1) && plan.order != Order::ProductFirst;
            let aggregates = preaggregated.filter(|_| sums_features).zip(inputs.features.source());
            let (neighbors, input) = match (summed, aggregates) {
                (Some(_), Some((aggregates, features))) => {
                    let own = plan.mixing.has_two_parts().then_some(features);
                    (Neighbors::All, Input::Aggregates { own, aggregates })
                }
                (Some(table), None) => {
                    let (neighbors, source) = chunk.edges(table);
                    (neighbors, Input::Dense(source))
                }
                (None, _) => (Neighbors::All, own_features(inputs, plan, staged_features)),
            };
            let neighborhood =
                Neighborhood::exact(&inputs.graph, chunk.rows(), chunk.pairs(), neighbors);
            layer.forward(backend, neighborhood, Summands::Stored(input), weights, None);
        }
        if let Some(layer) = after.first_mut() {
            let input = given_rows(before, layer.plan(), inputs, staged_features);
            layer.prepare(
                backend,
                Sources {
                    rows: chunk.rows(),
                    input,
                    weights,
                    clock: None,
                    recall: None,
                    are_unchanged: false,
                },
                products,
            );
        }
    }

    /// Writes the chunk's prepared rows to the table that the next sweep sums.
    fn store(&mut self, backend: &mut B, inputs: &Inputs<B>, Sweep(next): Sweep) -> Result<()> {
        let layer = &self.layers[next];
        let input = given_rows(&self.layers[..next], layer.plan(), inputs, &self.staged_features);
        if let Some(kept) = self.kept_inputs.as_mut().filter(|_| next + 1 == self.layers.len()) {
            kept.keep(backend, &self.chunk, input.dense())?;
        }
        let prepared = layer.prepared(input, &self.products).dense().matrix;
        self.chunk.store(backend, prepared, &mut self.tables[next % 2])
    }

    /// Hands on the last layer's results for the chunk.
    fn deliver(
        &mut self,
        backend: &mut B,
        embeds: bool,
        receive: &mut dyn FnMut(Outputs) -> Result<()>,
    ) -> Result<()> {
        let chunk = &self.chunk;
        let layer = self.layers.last().expect("a model has a layer");
        let embeddings = match self.kept_inputs.as_mut().filter(|_| embeds) {
            Some(kept) => Some(kept.recall(backend, chunk)?),
            None => embeds.then(|| layer.last_input().expect("the plan was made for embeddings")),
        };
        let step = layer.plan().steps.last().expect("a layer has a step");
        let logits = asked_rows(backend, chunk, layer.output(), step.outputs)?;
        ensure!(logits.iter().all(|logit| logit.is_finite()), NotFinite);
        let embeddings = embeddings.map(|input| asked_rows(backend, chunk, input, step.part_width));
        let embeddings = embeddings.transpose()?.unwrap_or_default();
        receive(Outputs { nodes: chunk.asked(), logits: &logits, embeddings: &embeddings })
    }
}

/// The table whose rows a sweep sums over the edges, if it sums any.
fn summed_table<'a, B: Backend>(
    layers: &[Layer<B>],
    tables: &'a [Table<B>; 2],
    inputs: &'a Inputs<B>,
    Sweep(next): Sweep,
) -> Option<&'a Table<B>> {
    let ended = next.checked_sub(1)?;
    let plan = layers[ended].plan();
    if ended > 0 || plan.order == Order::ProductFirst {
        return Some(&tables[ended % 2]);
    }
    plan.own_row().map(|_| &*inputs.features)
}

/// The chunk's rows as a layer is given them, after the layers `before` it.
fn given_rows<'a, B: Backend>(
    before: &'a [Layer<B>],
    plan: &LayerPlan,
    inputs: &'a Inputs<B>,
    staged: &'a Option<Matrix<B>>,
) -> Input<'a, B> {
    before
        .last()
        .map_or_else(|| own_features(inputs, plan, staged), |layer| Input::by_row(layer.output()))
}

/// The features of the chunk's own nodes.
fn own_features<'a, M: Backend>(
    inputs: &'a Inputs<M>,
    plan: &LayerPlan,
    staged: &'a Option<Matrix<M>>,
) -> Input<'a, M> {
    staged
        .as_ref()
        .map(Input::by_row)
        .or_else(|| inputs.by_node(plan))
        .expect("features that are not staged are addressable")
}

/// The matrix's row for each node that the chunk was asked for, without the padding that follows
/// each `part_width` columns.
fn asked_rows<M: Memory>(
    memory: &mut M,
    chunk: &Chunk<M>,
    matrix: &Matrix<M>,
    part_width: usize,
) -> Result<Vec<f32>> {
    let values = matrix.read(memory, chunk.nodes().len())?;
    let mut asked = Vec::with_capacity(chunk.asked().len() * matrix.width);
    for &node in chunk.asked() {
        let row = &values[chunk.nodes().row_of(node) * matrix.stride()..][..matrix.stride()];
        row.chunks(padded(part_width))
            .for_each(|part| asked.extend_from_slice(&part[..part_width]));
    }
    Ok(asked)
}
