//! Cases for `select_links`.

use std::ops::Range;

use anyhow::{Result, ensure};
use vrgnn_store::random::Key;

use super::{Loaded, Output, POISON, Random, cycle, loaded};
use crate::backend::{Backend, Clock, LinkBatch, LinkBounds, NO_PAIR, PairSet, SelectLinks};

#[derive(Clone, Copy, Debug)]
pub struct Shape {
    pub graph_nodes: usize,
    pub len: usize,
    pub batch_size: usize,
    pub step: u32,
    pub rank: usize,
    pub ranks: usize,
    pub negatives: usize,
    pub popular: usize,
    pub has_every_node: bool,
    pub hides: bool,
}

pub fn shapes() -> Vec<Shape> {
    // The nodes, the links, the batch, the step, the rank and the ranks, and the negatives.
    let sizes = [
        (2, 1, 1, 0, [0, 1], 1),
        (50, 200, 64, 3, [0, 1], 5),
        // This rank has no share of the last batch.
        (50, 65, 64, 5, [2, 3], 8),
        (700, 3000, 1100, 4, [1, 2], 33),
        (5000, 2600, 1300, 1, [0, 1], 256),
        // The marks of these nodes take two tiles, and four.
        (10_000, 400, 150, 1, [0, 1], 9),
        (30_000, 700, 300, 2, [1, 2], 20),
        (70_000, 9000, 4000, 7, [0, 1], 40),
        (1_100_000, 500, 100, 2, [0, 1], 7),
    ];
    let vary = |index: usize| {
        let (graph_nodes, len, batch_size, step, [rank, ranks], negatives) = sizes[index];
        [false, true].map(|has_every_node| Shape {
            graph_nodes,
            len,
            batch_size,
            step,
            rank,
            ranks,
            negatives,
            popular: cycle(&[0, negatives / 2, negatives], index),
            has_every_node,
            hides: has_every_node == index.is_multiple_of(2),
        })
    };
    (0..sizes.len()).flat_map(vary).collect()
}

pub struct Case {
    pub shape: Shape,
    /// Some repeat, in one direction or in both.
    pub order: Vec<[u32; 2]>,
    pub targets: Range<u32>,
    pub key: Key,
}

impl Case {
    pub fn new(shape: Shape, random: &mut Random) -> Self {
        let nodes = shape.graph_nodes;
        let link =
            |_| [random.below(nodes) as u32, (nodes / 3 + random.below(nodes - nodes / 3)) as u32];
        let order = (0..shape.len).map(link).collect();
        Case { shape, order, targets: nodes as u32 / 3..nodes as u32, key: random.key() }
    }

    pub(super) fn load<'a, B: Backend + 'a>(&'a self, backend: &mut B) -> Result<Loaded<'a, B>> {
        let Shape { graph_nodes, len, batch_size, rank, ranks, negatives, has_every_node, .. } =
            self.shape;
        let bounds = LinkBounds {
            links: batch_size.div_ceil(ranks),
            negatives,
            graph_nodes,
            has_every_node,
        };
        let order = backend.upload(self.order.as_flattened())?;
        let clock = Clock::new(backend, self.shape.step)?;
        let words = graph_nodes.div_ceil(64);
        let marks = backend.filled::<u64>(words, 0)?;
        let mut batch = LinkBatch::new(backend, bounds)?;
        backend.fill_bytes(&mut batch.slots.columns, POISON);
        let mut hidden = self.shape.hides.then(|| PairSet::new(backend, batch_size)).transpose()?;
        // It still holds an earlier step's pairs.
        hidden.iter_mut().for_each(|set| backend.fill_bytes(&mut set.cells, 1));
        loaded(
            (batch, marks, hidden),
            move |backend: &mut B, (output, marks, hidden)| {
                backend.select_links(SelectLinks {
                    order: &order,
                    len,
                    batch_size,
                    rank,
                    ranks,
                    targets: self.targets.clone(),
                    popular: self.shape.popular,
                    key: self.key,
                    clock: &clock,
                    marks,
                    output,
                    hidden: hidden.as_mut(),
                });
            },
            move |backend, (batch, marks, hidden)| {
                ensure!(
                    backend.read(marks, words)?.iter().all(|&word| word == 0),
                    "a mark is left"
                );
                let counts = backend.read(&batch.counts, LinkBatch::<B>::COUNTS)?;
                let slots = counts[LinkBatch::<B>::SLOTS] as usize;
                let nodes = counts[LinkBatch::<B>::NODES] as usize;
                ensure!(
                    slots <= bounds.slots() && nodes <= bounds.nodes(),
                    "the counts are {counts:?}"
                );
                let mut outputs = vec![
                    Output::exact("counts", counts),
                    Output::exact("slots", backend.read(&batch.slots.columns, slots)?),
                    Output::exact("nodes", backend.read(&batch.nodes, nodes)?),
                ];
                if let Some(set) = hidden {
                    // Where a pair lies depends on the order in which threads came.
                    let mut cells = backend.read(&set.cells, set.len)?;
                    cells.retain(|&cell| cell != NO_PAIR);
                    cells.sort_unstable();
                    let ends = cells.iter().flat_map(|&cell| [(cell >> 32) as u32, cell as u32]);
                    outputs.push(Output::exact("hidden", ends));
                }
                Ok(outputs)
            },
        )
    }
}
