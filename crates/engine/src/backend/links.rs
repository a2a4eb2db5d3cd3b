//! Operands of a step that learns from links: its batch, the hiding of that, and the loss.

use std::ops::Range;

use anyhow::Result;
use vrgnn_store::random::Key;

use super::{Clock, Edges, Matrix, Memory, Rows};

/// So many links in a row are a *group*, and share their negatives.
pub const GROUP_LINKS: usize = 512;

/// A row whose squares sum to less has no direction. It has a cosine of 0 with all, and no gradient.
pub const LEAST_SQUARED_LENGTH: f32 = 1e-24;

/// A step's links. Each end of a link and each negative has a *slot*: first come the sources, then
/// the targets, and then each group's negatives.
pub struct LinkBatch<M: Memory> {
    pub bounds: LinkBounds,
    /// As the constants below name them.
    pub counts: M::Buffer<u32>,
    /// Slot s has edge s, whose column is its node's place in `nodes`.
    pub slots: Edges<M>,
    /// They ascend.
    pub nodes: M::Buffer<u32>,
}

#[derive(Clone, Copy, Debug)]
pub struct LinkBounds {
    pub links: usize,
    /// Of each group.
    pub negatives: usize,
    pub graph_nodes: usize,
    /// Whether `nodes` are all of the graph's, and not just those that some slot has.
    pub has_every_node: bool,
}

impl LinkBounds {
    /// Even no links are a group, so that a step always has nodes.
    pub fn groups(links: usize) -> usize {
        links.div_ceil(GROUP_LINKS).max(1)
    }

    pub fn slots_of(self, links: usize) -> usize {
        2 * links + Self::groups(links) * self.negatives
    }

    pub fn slots(self) -> usize {
        self.slots_of(self.links)
    }

    pub fn nodes(self) -> usize {
        if self.has_every_node { self.graph_nodes } else { self.slots().min(self.graph_nodes) }
    }
}

impl<M: Memory> LinkBatch<M> {
    /// This rank's links, and those of all ranks.
    pub const LINKS: usize = 0;
    pub const SHARED_LINKS: usize = 1;
    pub const SLOTS: usize = 2;
    pub const NODES: usize = 3;
    pub const COUNTS: usize = 4;

    pub fn new(memory: &mut M, bounds: LinkBounds) -> Result<Self> {
        let mut slots = Edges::new(memory, bounds.slots(), bounds.slots(), 1)?;
        memory.write_with(&mut slots.offsets, 0..bounds.slots() + 1, |offsets| {
            offsets.iter_mut().zip(0..).for_each(|(offset, slot)| *offset = slot)
        })?;
        let mut nodes = memory.allocate(bounds.nodes())?;
        memory.write_with(&mut nodes, 0..bounds.nodes(), |nodes| {
            nodes.iter_mut().zip(0..).for_each(|(node, number)| *node = number)
        })?;
        Ok(LinkBatch { bounds, counts: memory.filled(Self::COUNTS, 0)?, slots, nodes })
    }

    /// Its `nodes` are places, and repeat.
    pub fn slot_rows(&self) -> Rows<'_, M> {
        let capacity = self.bounds.slots();
        Rows { nodes: &self.slots.columns, counts: &self.counts, level: Self::SLOTS, capacity }
    }

    pub fn node_rows(&self) -> Rows<'_, M> {
        let capacity = self.bounds.nodes();
        Rows { nodes: &self.nodes, counts: &self.counts, level: Self::NODES, capacity }
    }
}

/// A set of pairs of nodes without their direction: a table with linear probing, at most half full.
pub struct PairSet<M: Memory> {
    pub cells: M::Buffer<u64>,
    /// A power of two.
    pub len: usize,
}

/// An empty cell of a [`PairSet`].
pub const NO_PAIR: u64 = u64::MAX;

impl<M: Memory> PairSet<M> {
    pub fn new(memory: &mut M, most_pairs: usize) -> Result<Self> {
        let len = (2 * most_pairs).next_power_of_two();
        Ok(PairSet { cells: memory.allocate(len)?, len })
    }
}

/// What a cell holds of this pair, and the cell that has that or else is the empty one to put it in.
#[inline(always)]
pub fn find_pair(cells: &[u64], [one, other]: [u32; 2]) -> (u64, usize) {
    let pair = u64::from(one.min(other)) << 32 | u64::from(one.max(other));
    let last = cells.len() - 1;
    let mut cell = Key(pair).at(0u32).0 as usize & last;
    while cells[cell] != pair && cells[cell] != NO_PAIR {
        cell = (cell + 1) & last;
    }
    (pair, cell)
}

/// Takes chunk `step mod ⌈len / batch_size⌉` of `order`, and of that the links `rank`, `rank + ranks`
/// and so on. Negative j of group g has the draw `key.at(step).at(g).at(j)`. If j is below `popular`
/// it is the target of the link that this picks among all, and otherwise any of `targets`.
pub struct SelectLinks<'a, M: Memory> {
    /// The source and the target of each of `len` links.
    pub order: &'a M::Buffer<u32>,
    pub len: usize,
    pub batch_size: usize,
    pub rank: usize,
    pub ranks: usize,
    pub targets: Range<u32>,
    pub popular: usize,
    pub key: Key,
    pub clock: &'a Clock<M>,
    /// As [`Frontier::marks`](super::Frontier::marks).
    pub marks: &'a mut M::Buffer<u64>,
    pub output: &'a mut LinkBatch<M>,
    /// It is made the chunk's links, those of all ranks.
    pub hidden: Option<&'a mut PairSet<M>>,
}

/// Copies a block's edges, but for those whose ends are a `hidden` pair. The rest keep their order.
pub struct HideLinks<'a, M: Memory> {
    pub hidden: &'a PairSet<M>,
    /// Those of the block.
    pub rows: Rows<'a, M>,
    /// Each one's place in the frontier, if that is not the row itself.
    pub owners: Option<&'a M::Buffer<u32>>,
    /// Level 0 of the frontier. The edges of other nodes need no search.
    pub batch: Rows<'a, M>,
    /// Whether the columns are nodes, and not places in the frontier.
    pub by_node: bool,
    pub edges: &'a Edges<M>,
    pub output: &'a mut Edges<M>,
}

/// A link's loss is the softmax cross-entropy of its target among that and its group's negatives,
/// on their cosines with its source over the temperature. The step's is the sum of this rank's,
/// divided by the links of all ranks. It computes in float32 in every precision.
pub struct LinkLoss<'a, M: Memory> {
    pub batch: &'a LinkBatch<M>,
    /// Float32, with a row for each of the batch's nodes.
    pub embeddings: &'a Matrix<M>,
    pub temperature: f32,
    pub clock: &'a Clock<M>,
    /// The loss goes to element `step mod steps_per_epoch`.
    pub losses: &'a mut M::Buffer<f32>,
    pub steps_per_epoch: u32,
    /// By slot. A node's gradient is the sum of its slots'.
    pub gradient: &'a mut Matrix<M>,
}
