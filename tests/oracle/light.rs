//! The light model: the mean of its product after 0 to L sums. Each power is worked out on its own.

use super::functions::add_scaled;
use super::graph::{Block, Propagation, Rows};

/// `blocks` are by layer. The product after k sums has gone through the last k.
pub fn mean_of_powers(graph: &Propagation, blocks: &[&Block], product: &Rows) -> Rows {
    let nodes = blocks[blocks.len() - 1].kept.keys();
    let mut mean = Rows::from_iter(nodes.map(|&node| (node, vec![0.0; product[&node].len()])));
    for first in 0..=blocks.len() {
        let sum = |rows, block: &&Block| graph.aggregate(block, false, &rows, None);
        let power = blocks[first..].iter().fold(product.clone(), sum);
        let share = 1.0 / (blocks.len() + 1) as f64;
        mean.iter_mut().for_each(|(node, row)| add_scaled(row, share, &power[node]));
    }
    mean
}

pub fn mean_of_powers_backward(graph: &Propagation, blocks: &[&Block], gradient: &Rows) -> Rows {
    let mut total = Rows::new();
    for first in 0..=blocks.len() {
        let back =
            |rows, block: &&Block| graph.aggregate_backward(block, false, &rows, Rows::new());
        for (node, row) in blocks[first..].iter().rev().fold(gradient.clone(), back) {
            let sum = total.entry(node).or_insert(vec![0.0; row.len()]);
            add_scaled(sum, 1.0 / (blocks.len() + 1) as f64, &row);
        }
    }
    total
}
