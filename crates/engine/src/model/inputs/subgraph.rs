//! The graph that an inductive run trains on.

use vrgnn_store::Graph;

/// The edges between the nodes that are `kept`. Every node keeps its id, so features and histories need no map.
pub fn subgraph(graph: &Graph, kept: &[bool]) -> Graph {
    let neighbors_of = |node: u32| {
        let listed = if kept[node as usize] { graph.neighbors_of(node) } else { &[] };
        listed.iter().filter(move |&&neighbor| kept[neighbor as usize])
    };
    let nodes = 0..graph.nodes() as u32;
    let mut neighbors =
        Vec::with_capacity(nodes.clone().map(|node| neighbors_of(node).count()).sum());
    let mut offsets = Vec::with_capacity(graph.nodes() + 1);
    offsets.push(0);
    for node in nodes {
        neighbors.extend(neighbors_of(node));
        offsets.push(neighbors.len() as u64);
    }
    Graph { offsets: offsets.into(), neighbors: neighbors.into(), weights: None }
        .weighted_like(graph, |node| node)
}
