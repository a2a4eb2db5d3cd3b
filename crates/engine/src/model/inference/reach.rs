//! The nodes that each layer must compute so that the last can compute some targets.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use rayon::prelude::*;

use crate::model::{Thinning, Wiring};

pub struct Reach {
    /// For each distance, one bit for each node that is no further from a target.
    levels: Vec<Vec<u64>>,
    /// Lists that no chunk mixes.
    targets: Vec<Vec<u32>>,
}

/// The nodes whose bits are set in one word.
fn members((index, word): (usize, u64)) -> impl Iterator<Item = u32> {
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

fn every_node(nodes: usize) -> Vec<u64> {
    let word = |first: usize| u64::MAX >> (first + 64).saturating_sub(nodes);
    (0..nodes).step_by(64).map(word).collect()
}

impl Reach {
    /// With a set for each distance below `levels`. The targets may repeat.
    pub fn new(wiring: &Wiring, thinning: Thinning, levels: usize, targets: Vec<u32>) -> Self {
        Self::of_lists(wiring, thinning, levels, vec![targets])
    }

    pub fn of_lists(
        wiring: &Wiring,
        thinning: Thinning,
        levels: usize,
        targets: Vec<Vec<u32>>,
    ) -> Self {
        let all_targets = targets.par_iter().flatten().copied();
        let mut sets = vec![marked(wiring, all_targets, |_| std::iter::empty())];
        for distance in 1..levels {
            let nearer = &sets[distance - 1];
            // The neighbours of most nodes are nearly all nodes, and finding them reads most edges.
            let next = if 4 * count(nearer) >= 3 * wiring.nodes() {
                every_node(wiring.nodes())
            } else {
                let nodes = nearer.par_iter().copied().enumerate().flat_map_iter(members);
                marked(wiring, nodes, |node| wiring.kept(thinning, node))
            };
            sets.push(next);
        }
        Reach { levels: sets, targets }
    }

    pub(super) fn targets(&self) -> &[Vec<u32>] {
        &self.targets
    }

    /// At distance 0 they are the lists of targets. At any other they are one list, which ascends.
    pub(super) fn lists(&self, distance: usize) -> Vec<Box<dyn Iterator<Item = u32> + '_>> {
        match distance {
            0 => self.targets.iter().map(|list| Box::new(list.iter().copied()) as _).collect(),
            _ => {
                vec![Box::new(self.levels[distance].iter().copied().enumerate().flat_map(members))]
            }
        }
    }

    /// The targets and then the other nodes, the nearest first. So those of each distance are the first few.
    pub(super) fn outward(&self) -> impl Iterator<Item = u32> {
        let rings = self.levels.windows(2).flat_map(|pair| {
            let new = pair[0].iter().zip(&pair[1]).map(|(nearer, word)| word & !nearer);
            new.enumerate().flat_map(members)
        });
        self.targets.iter().flatten().copied().chain(rings)
    }

    /// How many nodes each distance has.
    pub(super) fn sizes(&self) -> impl Iterator<Item = usize> {
        let targets = self.targets.iter().map(Vec::len).sum();
        std::iter::once(targets).chain(self.levels[1..].iter().map(|words| count(words)))
    }

    /// Over all layers.
    pub(super) fn rows(&self) -> usize {
        self.sizes().sum()
    }
}
