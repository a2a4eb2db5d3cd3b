//! Exact inference: all neighbours and no dropout, layer by layer, a chunk of nodes at a time.

use anyhow::{Result, ensure};

use super::layer::{Layer, Pass, copy_preaggregated, layers};
use super::{Architecture, Chunk, Inputs, Reach, Subject, Table};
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

pub struct Inference<M: Memory> {
    own_row: OwnRow,
    chunk: Chunk<M>,
    weights: Weights<M>,
    layers: Vec<Layer<M>>,
    /// Layer l writes a row a node to table `l mod 2`, and the next layer reads it.
    tables: Vec<Table<M>>,
}

impl<M: Memory> Inference<M> {
    /// A node's result does not depend on the subject's placement.
    pub fn new(memory: &mut M, architecture: &Architecture, subject: Subject) -> Result<Self> {
        memory.account_to(Part::Evaluation);
        let (graph, placement) = (subject.graph(), subject.placement);
        let tables = (1..architecture.layers.min(3))
            .map(|_| Table::new(memory, placement.tables, graph.nodes(), architecture.hidden));
        let tables = tables.collect::<Result<_>>()?;
        let staged_width = (0..architecture.layers)
            .zip([placement.features, placement.tables])
            .filter(|&(_, home)| home == Home::Staged)
            .map(|(layer, _)| architecture.source_width(layer))
            .max();
        let rows = |_| subject.chunk_rows();
        Ok(Inference {
            own_row: architecture.own_row(),
            chunk: Chunk::new(memory, subject, (graph, architecture.model), staged_width)?,
            weights: Weights::new(memory, architecture.flat_len())?,
            layers: layers(memory, &architecture.steps(), |_| None, rows, Pass::Inference)?,
            tables,
        })
    }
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
        self.weights.write(backend, query.weights)?;
        let (last, chunk) = (self.layers.len() - 1, &mut self.chunk);
        let (mut done, total) = (0, query.reach.rows());
        for (index, layer) in self.layers.iter_mut().enumerate() {
            let mut remaining = query.reach.nodes(index).peekable();
            loop {
                let table =
                    if index == 0 { &inputs.features } else { &self.tables[(index - 1) % 2] };
                if !chunk.advance(backend, &mut remaining, table)? {
                    break;
                }
                match preaggregated.filter(|_| index == 0).zip(table.source()) {
                    Some((aggregates, features)) => {
                        let own = (self.own_row == OwnRow::Beside).then_some(features);
                        copy_preaggregated(
                            backend,
                            chunk.rows(),
                            own,
                            aggregates,
                            layer.input(None),
                        );
                    }
                    None => chunk.aggregate(
                        backend,
                        (&inputs.graph, table),
                        self.own_row,
                        layer.input(None).0,
                    ),
                }
                layer.forward(backend, chunk.rows(), &self.weights, None);
                let nodes = chunk.asked();
                if index < last {
                    chunk.store(backend, layer.output(), &mut self.tables[index % 2])?;
                } else {
                    let (step, input) = layer.last_input();
                    let logits = asked_rows(backend, chunk, layer.output(), step.outputs)?;
                    ensure!(logits.iter().all(|logit| logit.is_finite()), NotFinite);
                    let embeddings = match query.embeddings {
                        true => asked_rows(backend, chunk, input, step.part_width)?,
                        false => Vec::new(),
                    };
                    (query.receive)(Outputs { nodes, logits: &logits, embeddings: &embeddings })?;
                }
                done += nodes.len();
                (query.progress)(done, total)?;
            }
        }
        Ok(())
    }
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
