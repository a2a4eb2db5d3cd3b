//! The random choices of a step, written plainly from their definitions.

use std::collections::{BTreeMap, BTreeSet};

use vrgnn::random::Key;

/// What dropout multiplies a node's column by. `key` is already at the step.
pub fn dropout_factor(key: Key, rate: f32, node: u32, column: usize) -> f64 {
    let bits = key.at(node).pair_bits(column as u32 / 2) >> (16 * (column % 2)) & 0xFFFF;
    let threshold = (f64::from(rate) * 65536.0).round().min(65535.0);
    if f64::from(bits) >= threshold { 1.0 / (1.0 - f64::from(rate)) } else { 0.0 }
}

/// The neighbours that `node` keeps, by Floyd's algorithm, in draw order.
pub fn kept_neighbors(key: Key, node: u32, neighbors: &[u32], fanout: usize) -> Vec<u32> {
    let degree = neighbors.len();
    if degree <= fanout {
        return neighbors.to_vec();
    }
    let mut kept = vec![];
    for draw in 0..fanout {
        let last = degree - fanout + draw;
        let drawn = neighbors[key.at(node).at(draw as u64).below(last as u64 + 1) as usize];
        kept.push(if kept.contains(&drawn) { neighbors[last] } else { drawn });
    }
    kept
}

/// The neighbours with the smallest draws, the smaller id on a tie, in the graph's order.
pub fn kept_by_labor(key: Key, neighbors: &[u32], fanout: usize) -> Vec<u32> {
    let mut kept = neighbors.to_vec();
    kept.sort_by_key(|&node| (key.pair_bits(node), node));
    kept.truncate(fanout);
    kept.sort();
    kept
}

/// Priority sampling: the chosen candidates, each with its `1 / π`.
pub fn chosen_by_priority(
    key: Key,
    scores: &BTreeMap<u32, u64>,
    size: usize,
) -> BTreeMap<u32, f32> {
    let mut ranked: Vec<(f32, u32)> =
        scores.iter().map(|(&node, &score)| (score as f32 / key.at(node).unit(), node)).collect();
    ranked.sort_by(|a, b| b.0.total_cmp(&a.0).then(a.1.cmp(&b.1)));
    let threshold = ranked.get(size).map_or(0.0, |first_left_out| first_left_out.0);
    let kept = ranked.iter().take(size);
    kept.map(|&(_, node)| (node, (threshold / scores[&node] as f32).max(1.0))).collect()
}

/// The destinations, followed by the other nodes that they keep an edge from, ascending.
pub fn sources_of(destinations: &[u32], kept: impl IntoIterator<Item = u32>) -> Vec<u32> {
    let mut others = BTreeSet::from_iter(kept);
    for node in destinations {
        others.remove(node);
    }
    destinations.iter().copied().chain(others).collect()
}
