//! The part of a graph that some nodes' predictions depend on, as a small graph of its own.

use vrgnn_store::Graph;

use crate::model::{NodeSet, Thinning};

/// Nodes keep their order, so every sum has the terms and the bits that it has in the whole graph.
pub struct Excerpt {
    /// The whole graph's node for each of the excerpt's.
    pub nodes: NodeSet,
    /// The outermost nodes are only read, and have no edges here.
    pub graph: Graph,
}

impl Excerpt {
    /// `None` if it would have more than `most_entries` nodes and edges together.
    pub fn around(
        whole: &Graph,
        thinning: Thinning,
        targets: &[u32],
        hops: usize,
        most_entries: usize,
    ) -> Option<Self> {
        if targets.len() > most_entries {
            return None;
        }
        let kept = |node: u32| thinning.kept(node, whole.neighbors_of(node));
        let mut computed = NodeSet::default();
        let mut nodes = NodeSet::new(targets.to_vec());
        for _ in 0..hops {
            let lists = || nodes.iter().map(|&node| kept(node));
            if lists().map(|list| 1 + list.len()).sum::<usize>() > most_entries {
                return None;
            }
            let grown = NodeSet::new(lists().flatten().chain(nodes.iter().copied()).collect());
            computed = std::mem::replace(&mut nodes, grown);
        }

        let mut offsets = vec![0];
        let mut neighbors = Vec::new();
        for node in nodes.iter() {
            if computed.binary_search(node).is_ok() {
                neighbors.extend(kept(*node).map(|neighbor| nodes.row_of(neighbor) as u32));
            }
            offsets.push(neighbors.len() as u64);
        }
        let graph = Graph { offsets: offsets.into(), neighbors: neighbors.into(), weights: None }
            .weighted_like(whole, |node| nodes[node as usize]);
        Some(Excerpt { nodes, graph })
    }
}
