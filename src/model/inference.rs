//! Exact inference: all neighbours and no dropout, layer by layer, a chunk of nodes at a time.

use anyhow::{Result, ensure};
use rayon::prelude::*;

use super::layer::{Layer, Pass, layers};
use super::{Architecture, Inputs};
use crate::backend::*;
use crate::data::{Graph, padded};

/// The nodes that each layer must compute so that the last can compute some targets.
pub struct Reach {
    /// By layer. The last is the targets, in their order; the others ascend.
    nodes: Vec<Vec<u32>>,
}

impl Reach {
    /// The targets must be distinct.
    pub fn new(graph: &Graph, layers: usize, targets: Vec<u32>) -> Self {
        use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
        let reached: Vec<AtomicBool> = (0..graph.nodes()).map(|_| AtomicBool::new(false)).collect();
        let mut nodes = vec![targets];
        while nodes.len() < layers {
            if nodes[0].len() < graph.nodes() {
                let with_neighbors = |node| graph.neighbors_of(node).iter().copied().chain([node]);
                nodes[0].par_iter().copied().flat_map_iter(with_neighbors).for_each(|node| {
                    if !reached[node as usize].load(Relaxed) {
                        reached[node as usize].store(true, Relaxed);
                    }
                });
            }
            let all = nodes[0].len() == graph.nodes();
            nodes.insert(
                0,
                (0..graph.nodes() as u32)
                    .filter(|&node| all || reached[node as usize].load(Relaxed))
                    .collect(),
            );
        }
        Reach { nodes }
    }
}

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
    chunk_rows: usize,
    nodes: M::Buffer<u32>,
    count: M::Buffer<u32>,
    weights: Weights<M>,
    layers: Vec<Layer<M>>,
    /// Layer l writes a row a node to table `l mod 2`, and the next layer reads it.
    tables: Vec<Matrix<M>>,
}

impl<M: Memory> Inference<M> {
    /// A node's result does not depend on `chunk_rows`.
    pub fn new(
        memory: &mut M,
        architecture: &Architecture,
        graph_nodes: usize,
        chunk_rows: usize,
    ) -> Result<Self> {
        memory.account_to(Part::Evaluation);
        let steps = architecture.steps();
        let chunk_rows = chunk_rows.min(graph_nodes);
        let tables = (1..architecture.layers.min(3))
            .map(|_| Matrix::new(memory, graph_nodes, architecture.hidden));
        Ok(Inference {
            tables: tables.collect::<Result<_>>()?,
            own_row: architecture.own_row(),
            chunk_rows,
            nodes: memory.allocate(chunk_rows)?,
            count: memory.allocate(1)?,
            weights: Weights::new(memory, architecture.flat_len())?,
            layers: layers(memory, &steps, |_| None, |_| chunk_rows, Pass::Inference)?,
        })
    }
}

impl<B: Backend> Inference<B> {
    pub fn run(&mut self, backend: &mut B, inputs: &Inputs<B>, query: Query) -> Result<()> {
        self.weights.write(backend, query.weights)?;
        let last = self.layers.len() - 1;
        let (mut done, total) = (0, query.reach.nodes.iter().map(Vec::len).sum());
        for (index, layer) in self.layers.iter_mut().enumerate() {
            for nodes in query.reach.nodes[index].chunks(self.chunk_rows) {
                backend.write(&mut self.nodes, 0, nodes)?;
                backend.write(&mut self.count, 0, &[nodes.len() as u32])?;
                let rows = Rows {
                    nodes: &self.nodes,
                    counts: &self.count,
                    level: 0,
                    capacity: self.chunk_rows,
                };
                let matrix =
                    if index == 0 { &inputs.features } else { &self.tables[(index - 1) % 2] };
                backend.aggregate(Aggregate {
                    graph: &inputs.graph,
                    rows,
                    neighbors: Neighbors::All,
                    source: Source { matrix, by_node: true },
                    own_row: self.own_row,
                    estimate: Estimate::Plain,
                    mask: None,
                    output: layer.input(None).0,
                });
                layer.forward(backend, rows, &self.weights, None);
                if index < last {
                    backend.scatter(Scatter {
                        rows,
                        source: layer.output(),
                        table: &mut self.tables[index % 2],
                    });
                } else {
                    let (step, input) = layer.last_input();
                    let logits =
                        unpadded(&layer.output().read(backend, nodes.len())?, step.outputs);
                    ensure!(logits.iter().all(|logit| logit.is_finite()), NotFinite);
                    let embeddings = match query.embeddings {
                        true => unpadded(&input.read(backend, nodes.len())?, step.part_width),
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

fn unpadded(values: &[f32], width: usize) -> Vec<f32> {
    let mut unpadded = Vec::with_capacity(values.len() / padded(width) * width);
    values.chunks(padded(width)).for_each(|row| unpadded.extend_from_slice(&row[..width]));
    unpadded
}
