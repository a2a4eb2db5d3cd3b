//! The weights of a graph's edges.

use anyhow::{Result, ensure};
use rayon::prelude::*;

use super::buffer::Spill;
use super::contents::WEIGHTS;
use super::graph::Edge;
use super::{Array, Graph, limits};

impl Graph {
    pub fn weighted_neighbors_of(&self, node: u32) -> impl Iterator<Item = (u32, f32)> {
        let weight = |edge: usize| self.weights.as_ref().map_or(1.0, |weights| weights[edge]);
        self.edges_of(node).map(move |edge| (self.neighbors[edge], weight(edge)))
    }

    /// The sum of the weights that a node receives.
    pub fn weighted_degree(&self, node: u32) -> f64 {
        let edges = self.edges_of(node);
        match &self.weights {
            Some(weights) => weights[edges].iter().copied().map(f64::from).sum(),
            None => edges.len() as f64,
        }
    }

    /// The place of an edge that the graph has.
    pub(super) fn edge(&self, source: u32, target: u32) -> usize {
        self.edges_of(target).start
            + self.neighbors_of(target).partition_point(|&node| node < source)
    }

    /// Of an edge that the graph has.
    pub fn weight(&self, source: u32, target: u32) -> f32 {
        self.weights.as_ref().map_or(1.0, |weights| weights[self.edge(source, target)])
    }

    /// For a part of `whole`, in which `node_of` gives each node's number.
    pub fn weighted_like(self, whole: &Graph, node_of: impl Fn(u32) -> u32) -> Self {
        let weights = whole.weights.as_ref().map(|_| {
            let mut weights = Vec::with_capacity(self.neighbors.len());
            for node in 0..self.nodes() as u32 {
                let sources = self.neighbors_of(node).iter();
                weights.extend(sources.map(|&source| whole.weight(node_of(source), node_of(node))));
            }
            weights.into()
        });
        Graph { weights, ..self }
    }
}

/// The weight that a source lists, or `None` if it drops the edge.
pub fn checked_weight(number: f64) -> Result<Option<f32>> {
    let most = limits::WEIGHTS.end();
    ensure!(
        (0.0..=*most).contains(&(number as f32)),
        "the weight is {number}; give each edge one from 0 to {most:e}, or remove the edge"
    );
    Ok(Some(number as f32).filter(|weight| limits::WEIGHTS.contains(weight)))
}

/// The weights of a graph that was built from these edges. Repeats are summed, and of an undirected
/// edge's two directions the larger counts.
pub fn summed_weights(
    graph: &Graph,
    edges: &[Edge],
    listed: &[f32],
    directed: bool,
    spill: &Spill,
) -> Result<Array<f32>> {
    let mut sums = spill.zeros::<f64>(graph.neighbors.len())?;
    for (&[source, target], &weight) in
        edges.iter().zip(listed).filter(|([source, target], _)| source != target)
    {
        sums[graph.edge(source, target)] += f64::from(weight);
    }
    let most = limits::WEIGHTS.end();
    ensure!(
        sums.par_iter().all(|&sum| sum as f32 <= *most),
        "the repeats of an edge sum to a weight above {most:e}; scale the weights down"
    );
    let mut weights = spill.array::<f32>(WEIGHTS, &[sums.len()])?;
    for target in 0..graph.nodes() as u32 {
        for edge in graph.edges_of(target) {
            let back = if directed { 0.0 } else { sums[graph.edge(target, graph.neighbors[edge])] };
            weights[edge] = sums[edge].max(back) as f32;
        }
    }
    weights.into_array()
}
