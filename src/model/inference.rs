//! Inference: all neighbours unless they are thinned, and no dropout, layer by layer, a chunk of nodes at a time.

use anyhow::{Result, ensure};

use super::kept_inputs::KeptInputs;
use super::table::staging;
use super::{
    Architecture, Chunk, Input, InputKind, Inputs, Layer, LayerCapacity, LayerSize, Mixing,
    ModelPlan, Neighborhood, Order, Pass, Products, Reach, Subject, Table, layers,
};
use crate::backend::*;
use crate::data::padded;

/// The results for some of the targets, which come in order. Rows are unpadded.
pub struct Outputs<'a> {
    pub nodes: &'a [u32],
    pub logits: &'a [f32],
    /// The input of the last dense step. Empty unless asked for.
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

    pub(super) fn inference_capacity(&self, index: usize, subject: Subject) -> LayerCapacity {
        let layer = &self.layers[index];
        let rows = subject.chunk_rows();
        let reads_by_node =
            index == 0 && !layer.is_sparse() && subject.placement.features != Home::Staged;
        let sparse = layer.is_sparse().then(|| subject.sparse_bounds()).flatten();
        LayerCapacity {
            rows,
            sources: rows,
            edges: 0,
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

pub struct Inference<M: Memory> {
    chunk: Chunk<M>,
    weights: Weights<M>,
    layers: Vec<Layer<M>>,
    products: Products<M>,
    /// Layer l sums rows of table `l mod 2`, and writes the other.
    tables: [Table<M>; 2],
    /// A chunk's own features, where they are staged and read without their neighbours'.
    staged_features: Option<Matrix<M>>,
    kept_inputs: Option<KeptInputs<M>>,
}

impl<M: Memory> Inference<M> {
    /// A node's result does not depend on the subject's placement.
    pub fn new(
        memory: &mut M,
        architecture: &Architecture,
        model: &ModelPlan,
        subject: Subject,
    ) -> Result<Self> {
        memory.account_to(Part::Evaluation);
        let graph = subject.graph();
        let placement = subject.placement;
        let rows = subject.chunk_rows();
        let widest = |parity| {
            let widths = model.table_widths().filter(|(index, _)| index % 2 == parity);
            widths.map(|(_, width)| width).max()
        };
        let [even, odd] = [0, 1].map(|parity| match widest(parity) {
            Some(width) => Table::new(memory, placement.tables, graph.nodes(), width),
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
            chunk: Chunk::new(memory, subject, (graph, architecture.model), staged_width)?,
            weights: Weights::new(memory, model.flat_len)?,
            layers: layers(memory, model, capacity, Pass::Inference)?,
            products: Products::new(memory, model, capacity)?,
        })
    }
}

/// The features of a chunk's own nodes.
fn own_features<'a, M: Memory>(
    memory: &mut M,
    chunk: &Chunk<M>,
    inputs: &'a Inputs<M>,
    layer: &Layer<M>,
    staged: &'a mut Option<Matrix<M>>,
) -> Result<Input<'a, M>> {
    let Some(rows) = staged else {
        return Ok(inputs
            .by_node(layer.body.plan())
            .expect("features that are not staged are addressable"));
    };
    inputs.features.read_ahead(chunk.nodes());
    inputs.features.stage(memory, chunk.nodes(), rows)?;
    Ok(Input::by_row(rows))
}

impl<B: Backend> Inference<B> {
    /// `preaggregated` is the first layer's aggregate in this graph, by node, if that is at hand.
    pub fn run(
        &mut self,
        backend: &mut B,
        inputs: &Inputs<B>,
        preaggregated: Option<Source<B>>,
        query: Query,
    ) -> Result<()> {
        let Inference { chunk, weights, layers, products, tables, staged_features, kept_inputs } =
            self;
        weights.write(backend, query.weights)?;
        layers.iter_mut().for_each(|layer| layer.load_weights(backend, weights));
        let mut done = 0;
        let total = query.reach.rows();
        let count = layers.len();

        // Each pass ends with the next layer's intake, and writes what that gives to a table.
        let starts_with_intake = layers[0].body.plan().order == Order::ProductFirst;
        for next in usize::from(!starts_with_intake)..=count {
            let (before, after) = layers.split_at_mut(next);
            let [even, odd] = &mut *tables;
            let (read, written) = if next % 2 == 0 { (&*odd, even) } else { (&*even, odd) };
            let summed = match before.last().map(|layer| layer.body.plan()) {
                Some(plan) if next > 1 || plan.order == Order::ProductFirst => Some(read),
                Some(plan) if plan.own_row().is_some() => Some(&inputs.features),
                _ => None,
            };
            let aggregates = preaggregated
                .filter(|_| next == 1 && !starts_with_intake)
                .zip(inputs.features.source());

            let mut remaining = query.reach.nodes(count - next).peekable();
            while chunk.advance(backend, &mut remaining, summed)? {
                let output = match before.last_mut() {
                    None => own_features(backend, chunk, inputs, &after[0], staged_features)?,
                    Some(layer) => {
                        let (neighbors, input) = match (summed, aggregates) {
                            (Some(_), Some((aggregates, features))) => {
                                let own =
                                    layer.body.plan().mixing.has_two_parts().then_some(features);
                                (Neighbors::All, Input::Aggregates { own, aggregates })
                            }
                            (Some(table), None) => {
                                let (neighbors, source) = chunk.edges(table);
                                (neighbors, Input::Dense(source))
                            }
                            (None, _) => (
                                Neighbors::All,
                                own_features(backend, chunk, inputs, layer, staged_features)?,
                            ),
                        };
                        let neighborhood =
                            Neighborhood::exact(&inputs.graph, chunk.rows(), neighbors);
                        layer.body.forward(backend, neighborhood, input, weights, None);
                        Input::by_row(layer.body.output())
                    }
                };
                match after.first_mut() {
                    Some(layer) => {
                        layer.intake.forward(backend, chunk.rows(), output, None, products);
                        layer.intake.score(backend, chunk.rows(), output, weights, products, None);
                        if let Some(kept) = kept_inputs.as_mut().filter(|_| next + 1 == count) {
                            kept.keep(backend, chunk, output.dense())?;
                        }

                        chunk.store(
                            backend,
                            layer.intake.output(output, products).dense().matrix,
                            written,
                        )?;
                    }
                    None => {
                        let last = &before[count - 1];
                        let embeddings = match kept_inputs.as_mut().filter(|_| query.embeddings) {
                            Some(kept) => Some(kept.recall(backend, chunk)?),
                            None => query.embeddings.then(|| {
                                last.body.last_input().expect("the plan was made for embeddings")
                            }),
                        };
                        deliver(backend, chunk, last, embeddings, query.receive)?;
                    }
                }
                done += chunk.asked().len();
                (query.progress)(done, total)?;
            }
        }
        Ok(())
    }
}

/// Hands on the last layer's results for a chunk.
fn deliver<M: Memory>(
    memory: &mut M,
    chunk: &Chunk<M>,
    layer: &Layer<M>,
    embeddings: Option<&Matrix<M>>,
    receive: &mut dyn FnMut(Outputs) -> Result<()>,
) -> Result<()> {
    let step = layer.body.plan().steps.last().expect("a layer has a step");
    let logits = asked_rows(memory, chunk, layer.body.output(), step.outputs)?;
    ensure!(logits.iter().all(|logit| logit.is_finite()), NotFinite);
    let embeddings = embeddings.map(|input| asked_rows(memory, chunk, input, step.part_width));
    let embeddings = embeddings.transpose()?.unwrap_or_default();
    receive(Outputs { nodes: chunk.asked(), logits: &logits, embeddings: &embeddings })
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
