//! A propagation matrix for each relation, or one for all edges, and their sums side by side.

use std::collections::BTreeMap;

use vrgnn::config::{Config, Relations};
use vrgnn::data::Dataset;

use super::draws::sources_of;
use super::graph::{Block, Propagation, Relation, Rows};

/// Each kind as listed and reversed. The graph has too few kinds for any to share a relation.
pub fn propagations(
    dataset: &Dataset,
    config: &Config,
    present: impl Fn(u32) -> bool,
) -> Vec<Propagation> {
    let kinds = match config.relations {
        Relations::None => return vec![Propagation::new(&dataset.graph, config.model, present)],
        Relations::Direction => 1,
        Relations::Kind => dataset.listing.kind_names.len().max(1),
    };
    let nodes = dataset.graph.nodes();
    let mut edges = vec![vec![BTreeMap::new(); nodes]; 2 * kinds];
    let entries = dataset.listing.entries(&dataset.graph);
    for entry in entries.filter(|entry| present(entry.source) && present(entry.target)) {
        let listed = 2 * (usize::from(entry.kind) % kinds);
        for (relation, u, v) in
            [(listed, entry.target, entry.source), (listed + 1, entry.source, entry.target)]
        {
            let sum = edges[relation][u as usize].entry(v).or_insert(0.0);
            *sum =
                if dataset.graph.weights.is_some() { *sum + f64::from(entry.weight) } else { 1.0 };
        }
    }
    // The pairs that exist are numbered after the nodes, node by node.
    let mut lists = vec![BTreeMap::new(); edges.len()];
    let pairs = (0..nodes).flat_map(|u| (0..2 * kinds).map(move |relation| (u, relation)));
    let existing = pairs.filter(|&(u, relation)| !edges[relation][u].is_empty());
    for ((u, relation), list) in existing.zip(nodes as u32..) {
        lists[relation].insert(u as u32, list);
    }
    let propagation = |(relation, lists): (usize, _)| {
        let reverse_degrees = edges[relation ^ 1].iter().map(|row| row.values().sum()).collect();
        let own = Some(Relation { reverse_degrees, lists });
        Propagation::of_edges(config.model, edges[relation].clone(), own)
    };
    lists.into_iter().enumerate().map(propagation).collect()
}

/// The relations of a layer read the same sources.
pub fn with_shared_sources(destinations: &[u32], blocks: Vec<Block>) -> Vec<Block> {
    let sources = sources_of(destinations, blocks.iter().flat_map(|block| block.sources.clone()));
    blocks.into_iter().map(|block| Block { sources: sources.clone(), ..block }).collect()
}

/// Each node's rows, end to end.
pub fn side_by_side(parts: impl IntoIterator<Item = Rows>) -> Rows {
    let mut joined = Rows::new();
    for (node, row) in parts.into_iter().flatten() {
        joined.entry(node).or_default().extend(row);
    }
    joined
}

/// One of `count` equal parts of each row.
pub fn part_of(rows: &Rows, part: usize, count: usize) -> Rows {
    let cut = |row: &[f64]| row.chunks(row.len() / count).nth(part).unwrap().to_vec();
    rows.iter().map(|(&node, row)| (node, cut(row))).collect()
}
