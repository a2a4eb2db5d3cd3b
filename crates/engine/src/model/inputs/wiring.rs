//! The lists of neighbours that a model sums, on the host.

use std::borrow::Cow;

use vrgnn_store::contents::Content;
use vrgnn_store::{Array, Graph, digest};

use crate::backend::other_parts;
use crate::config::ModelKind;
use crate::model::Thinning;

#[derive(Clone)]
pub struct Wiring {
    /// Its rows are lists, and its neighbours are nodes. The first lists are numbered as their nodes are.
    pub lists: Graph,
    /// Without them, each node has one list.
    pub pairs: Option<PairTable>,
    pub weighing: Weighing,
    /// The most edges of one list.
    pub longest_list: usize,
    /// The most lists of one node, and the most edges in all of them.
    pub most_lists: usize,
    pub most_edges: usize,
}

/// The host's [`Pairs`](crate::backend::Pairs).
#[derive(Clone)]
pub struct PairTable {
    pub parts: usize,
    pub present: Array<u64>,
    pub first: Array<u32>,
}

/// How much an edge counts in its list's sum, beside its weight.
#[derive(Clone, Copy, PartialEq)]
pub enum Weighing {
    /// One over the list's weights.
    Mean,
    /// One over the root of both ends' degrees, each of which counts the node itself too.
    Symmetric,
    /// The weights say it all.
    Given,
}

impl Weighing {
    /// The row scale and the column scale in [`Propagation`](crate::backend::Propagation) of a
    /// list whose weights have this sum.
    pub fn scale_rules(self) -> [fn(f64) -> f32; 2] {
        match self {
            Weighing::Mean => {
                [|degree| if degree > 0.0 { (1.0 / degree) as f32 } else { 1.0 }, |_| 1.0]
            }
            Weighing::Symmetric => [|degree| (1.0 / (degree + 1.0).sqrt()) as f32; 2],
            Weighing::Given => [|_| 1.0; 2],
        }
    }
}

/// Wirings are equal only if they share their lists, so that a comparison reads no edge.
impl PartialEq for Wiring {
    fn eq(&self, other: &Self) -> bool {
        std::ptr::eq(&*self.lists.offsets, &*other.lists.offsets) && self.weighing == other.weighing
    }
}

impl Wiring {
    /// With each node's neighbours as its one list.
    pub fn plain(graph: Graph, model: ModelKind) -> Self {
        let weighing = if model.weighs_as_gcn() { Weighing::Symmetric } else { Weighing::Mean };
        Self::new(graph, None, weighing)
    }

    pub fn new(lists: Graph, pairs: Option<PairTable>, weighing: Weighing) -> Self {
        let longest_list = lists.degrees().max().unwrap_or(0);
        let mut wiring = Wiring {
            lists,
            pairs,
            weighing,
            longest_list,
            most_lists: 1,
            most_edges: longest_list,
        };
        if wiring.pairs.is_some() {
            for node in 0..wiring.nodes() as u32 {
                wiring.most_lists = wiring.most_lists.max(wiring.lists_of(node).count());
                wiring.most_edges = wiring.most_edges.max(wiring.edge_count(node));
            }
        }
        wiring
    }

    pub fn nodes(&self) -> usize {
        self.pairs.as_ref().map_or(self.list_count(), |pairs| pairs.first.len())
    }

    pub fn list_count(&self) -> usize {
        self.lists.nodes()
    }

    /// Of all that the data set's fingerprint does not settle, if there is any.
    pub fn fingerprint(&self) -> Option<String> {
        let pairs = self.pairs.as_ref()?;
        let Graph { offsets, neighbors, weights } = &self.lists;
        let arrays = [
            Content::list("", &pairs.present),
            Content::list("", offsets),
            Content::list("", neighbors),
            Content::list("", weights.as_deref().unwrap_or_default()),
        ];
        Some(digest(arrays.map(|array| array.checksum()).concat().as_bytes()))
    }

    /// The parts of its pairs, if it has any.
    pub fn parts(&self) -> Option<usize> {
        self.pairs.as_ref().map(|pairs| pairs.parts)
    }

    #[inline]
    pub fn lists_of(&self, node: u32) -> impl Iterator<Item = u32> + use<> {
        let others = self.pairs.as_ref().map_or(0..0, |pairs| {
            let first = pairs.first[node as usize];
            first..first + pairs.present[node as usize].count_ones()
        });
        std::iter::once(node).chain(others)
    }

    /// In all of a node's lists.
    pub fn edge_count(&self, node: u32) -> usize {
        self.lists_of(node).map(|list| self.lists.neighbors_of(list).len()).sum()
    }

    /// The neighbours that inference keeps in all of a node's lists. They may repeat.
    #[inline]
    pub fn kept(&self, thinning: Thinning, node: u32) -> impl Iterator<Item = u32> {
        self.lists_of(node).flat_map(move |list| thinning.kept(list, self.lists.neighbors_of(list)))
    }

    /// The lists of these nodes, in the order that [`PairRows`](crate::backend::PairRows) has.
    pub fn in_rows<'a>(&self, nodes: &'a [u32]) -> Cow<'a, [u32]> {
        let Some(pairs) = &self.pairs else { return nodes.into() };
        let mut by_part = vec![Vec::new(); pairs.parts];
        for &node in nodes {
            let parts = std::iter::once(0).chain(other_parts(pairs.present[node as usize]));
            parts.zip(self.lists_of(node)).for_each(|(part, list)| by_part[part].push(list));
        }
        by_part.concat().into()
    }

    /// The row and column scales of [`Propagation`](crate::backend::Propagation).
    pub fn scales(&self) -> [Vec<f32>; 2] {
        let [row, column] = self.weighing.scale_rules();
        let degrees = |count: usize| (0..count as u32).map(|list| self.lists.weighted_degree(list));
        [degrees(self.list_count()).map(row).collect(), degrees(self.nodes()).map(column).collect()]
    }
}
