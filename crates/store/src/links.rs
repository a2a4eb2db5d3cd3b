//! The links that a data set has for `--task links`, in the three parts of their split.

use std::ops::Range;

use anyhow::{Result, ensure};
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use super::buffer::Spill;
use super::graph::Edge;
use super::random::Key;
use super::validate::validate_graph;
use super::{Dataset, Graph, Listing, Split};

/// A link leads from a source to a target. Among one kind of node, an undirected edge is two links.
#[derive(Clone)]
pub struct Links {
    pub ends: LinkEnds,
    /// For training, validation and test. Each lists a source's targets where a graph has a node's neighbours.
    pub parts: [Graph; 3],
    /// The graph with the held-out links too, if there are any.
    pub whole: Option<(Graph, Listing)>,
}

/// The nodes that links may lead from, and those that they may lead to: a kind of node each.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct LinkEnds {
    pub sources: Range<u32>,
    pub targets: Range<u32>,
}

impl LinkEnds {
    pub fn are_of_one_kind(&self) -> bool {
        self.sources == self.targets
    }
}

impl Links {
    /// One part, from links that ascend and are distinct.
    pub fn part_of(nodes: usize, links: &[Edge], spill: &Spill) -> Result<Graph> {
        let mut offsets = spill.zeros::<u64>(nodes + 1)?;
        links.iter().for_each(|&[source, _]| offsets[source as usize + 1] += 1);
        (0..nodes).for_each(|node| offsets[node + 1] += offsets[node]);
        let targets = spill.collect(links.iter().map(|&[_, target]| target))?;
        Ok(Graph {
            offsets: offsets.into_array()?,
            neighbors: targets.into_array()?,
            weights: None,
        })
    }

    pub fn counts(&self) -> [usize; 3] {
        self.parts.each_ref().map(|part| part.neighbors.len())
    }

    /// Those of one part, in ascending order.
    pub fn of_part(&self, part: usize) -> impl Iterator<Item = Edge> + Clone {
        let targets = move |source| self.parts[part].neighbors_of(source).iter();
        let sources = self.ends.sources.clone();
        sources.flat_map(move |source| targets(source).map(move |&target| [source, target]))
    }

    /// The same, but only one of two that are each other's reverse.
    pub fn pairs_of_part(&self, part: usize) -> impl Iterator<Item = Edge> + Clone {
        self.of_part(part).filter(move |&[source, target]| {
            source < target || self.parts[part].neighbors_of(target).binary_search(&source).is_err()
        })
    }

    /// A source itself, and its targets in the first `parts` parts, in ascending order.
    pub fn known_targets(&self, parts: usize, source: u32) -> Vec<u32> {
        let linked = self.parts[..parts].iter().flat_map(|part| part.neighbors_of(source));
        let itself = self.ends.are_of_one_kind().then_some(source);
        let mut known = Vec::from_iter(linked.copied().chain(itself));
        known.sort_unstable();
        known
    }

    /// Whether any of the first `parts` parts has this link.
    pub fn has(&self, parts: usize, [source, target]: Edge) -> bool {
        self.parts[..parts]
            .iter()
            .any(|part| part.neighbors_of(source).binary_search(&target).is_ok())
    }

    /// From the hashes of two nodes' ids, in either order.
    pub fn pair_hash([one, other]: [u64; 2]) -> u64 {
        Key(one.min(other)).at(one.max(other)).0
    }

    pub(super) fn validate(&self, nodes: usize) -> Result<()> {
        let LinkEnds { sources, targets } = &self.ends;
        let are_nodes = |kind: &Range<u32>| !kind.is_empty() && kind.end as usize <= nodes;
        ensure!(are_nodes(sources) && are_nodes(targets), "the links' ends are no nodes");
        let whole = self.whole.as_ref();
        for graph in self.parts.iter().chain(whole.map(|(graph, _)| graph)) {
            validate_graph(graph)?;
            ensure!(graph.nodes() == nodes, "the links are among other nodes than the graph");
        }
        for (name, part) in Split::PARTS.iter().zip(&self.parts) {
            let first = part.offsets[sources.start as usize];
            let listed = part.offsets[sources.end as usize] - first;
            ensure!(
                listed as usize == part.neighbors.len()
                    && part.neighbors.par_iter().all(|target| targets.contains(target)),
                "a link of the {name} split has an end of another kind"
            );
        }
        whole.map_or(Ok(()), |(graph, listing)| listing.validate(graph))
    }
}

impl Dataset {
    /// With the held-out links among its edges, as a prediction wants it.
    pub fn with_every_link(mut self) -> Self {
        if let Some(whole) = self.links.as_mut().and_then(|links| links.whole.take()) {
            (self.graph, self.listing) = whole;
        }
        self
    }
}
