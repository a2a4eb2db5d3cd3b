//! The nodes that each layer must compute so that the last can compute some targets.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use rayon::prelude::*;

use crate::data::Graph;

pub struct Reach {
    /// For each layer but the last, one bit a node.
    inner: Vec<Vec<u64>>,
    targets: Vec<u32>,
}

/// The nodes whose bits are set in one word.
fn members((index, &word): (usize, &u64)) -> impl Iterator<Item = u32> + use<> {
    let rests = std::iter::successors(Some(word), |rest| Some(rest & rest.wrapping_sub(1)));
    rests.take_while(|&rest| rest != 0).map(move |rest| 64 * index as u32 + rest.trailing_zeros())
}

/// These nodes and, unless they are all that there are, their neighbours.
fn grown(graph: &Graph, nodes: impl ParallelIterator<Item = u32>, are_all: bool) -> Vec<u64> {
    let words = Vec::from_iter((0..graph.nodes().div_ceil(64)).map(|_| AtomicU64::new(0)));
    nodes.for_each(|node| {
        for &node in if are_all { &[] } else { graph.neighbors_of(node) }.iter().chain([&node]) {
            let (word, bit) = (&words[node as usize / 64], 1 << (node % 64));
            if word.load(Relaxed) & bit == 0 {
                word.fetch_or(bit, Relaxed);
            }
        }
    });
    words.into_iter().map(AtomicU64::into_inner).collect()
}

impl Reach {
    /// The targets must be distinct.
    pub fn new(graph: &Graph, layers: usize, targets: Vec<u32>) -> Self {
        let (mut inner, all) = (Vec::<Vec<u64>>::new(), targets.len() == graph.nodes());
        while inner.len() + 1 < layers {
            let reached = match inner.first() {
                None => grown(graph, targets.par_iter().copied(), all),
                Some(next) => grown(graph, next.par_iter().enumerate().flat_map_iter(members), all),
            };
            inner.insert(0, reached);
        }
        Reach { inner, targets }
    }

    /// The last layer's are the targets, in their order; the others ascend.
    pub(super) fn nodes(&self, layer: usize) -> Box<dyn Iterator<Item = u32> + '_> {
        match self.inner.get(layer) {
            Some(words) => Box::new(words.iter().enumerate().flat_map(members)),
            None => Box::new(self.targets.iter().copied()),
        }
    }

    /// Over all layers.
    pub(super) fn rows(&self) -> usize {
        let inner = self.inner.iter().flatten().map(|word| word.count_ones() as usize);
        inner.sum::<usize>() + self.targets.len()
    }
}
