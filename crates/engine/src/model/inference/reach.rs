//! The nodes that each layer must compute so that the last can compute some targets.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use rayon::prelude::*;

use crate::model::{Thinning, Wiring};

pub struct Reach {
    /// For each distance from 1 on, one bit for each node that is no further from a target.
    inner: Vec<Vec<u64>>,
    targets: Vec<u32>,
}

/// The nodes whose bits are set in one word.
fn members((index, &word): (usize, &u64)) -> impl Iterator<Item = u32> + use<> {
    let rests = std::iter::successors(Some(word), |rest| Some(rest & rest.wrapping_sub(1)));
    rests.take_while(|&rest| rest != 0).map(move |rest| 64 * index as u32 + rest.trailing_zeros())
}

/// One bit a node, set for the nodes that `listed` gives for each of `nodes`, and for those themselves.
fn marked<Listed: Iterator<Item = u32>>(
    wiring: &Wiring,
    nodes: impl ParallelIterator<Item = u32>,
    listed: impl Fn(u32) -> Listed + Sync,
) -> Vec<u64> {
    let words = Vec::from_iter((0..wiring.nodes().div_ceil(64)).map(|_| AtomicU64::new(0)));
    nodes.for_each(|node| {
        for node in listed(node).chain([node]) {
            let word = &words[node as usize / 64];
            let bit = 1 << (node % 64);
            if word.load(Relaxed) & bit == 0 {
                word.fetch_or(bit, Relaxed);
            }
        }
    });
    words.into_iter().map(AtomicU64::into_inner).collect()
}

fn count(words: &[u64]) -> usize {
    words.iter().map(|word| word.count_ones() as usize).sum()
}

impl Reach {
    /// With a set for each distance below `levels`. The targets may repeat.
    pub fn new(wiring: &Wiring, thinning: Thinning, levels: usize, targets: Vec<u32>) -> Self {
        let mut inner = Vec::new();
        let mut reached = marked(wiring, targets.par_iter().copied(), |_| std::iter::empty());
        for _ in 1..levels {
            if count(&reached) < wiring.nodes() {
                let nodes = reached.par_iter().enumerate().flat_map_iter(members);
                reached = marked(wiring, nodes, |node| wiring.kept(thinning, node));
            }
            inner.push(reached.clone());
        }
        Reach { inner, targets }
    }

    /// At distance 0 they are the targets, in their order; the others ascend.
    pub(in crate::model) fn nodes(&self, distance: usize) -> Box<dyn Iterator<Item = u32> + '_> {
        match distance.checked_sub(1).map(|index| &self.inner[index]) {
            Some(words) => Box::new(words.iter().enumerate().flat_map(members)),
            None => Box::new(self.targets.iter().copied()),
        }
    }

    /// Over all layers.
    pub(in crate::model) fn rows(&self) -> usize {
        self.inner.iter().map(|words| count(words)).sum::<usize>() + self.targets.len()
    }
}
