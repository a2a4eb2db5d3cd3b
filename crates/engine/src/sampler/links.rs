//! A step's batch of links, and the hiding of those from its blocks.

use std::ops::Range;

use anyhow::Result;
use vrgnn_store::random::Key;

use super::HopPlan;
use crate::backend::*;
use crate::cluster::World;

/// How a step's links are chosen. The fields are as in [`SelectLinks`].
#[derive(Clone, Debug)]
pub struct LinkPlan {
    pub bounds: LinkBounds,
    pub len: usize,
    pub batch_size: usize,
    pub world: World,
    pub targets: Range<u32>,
    pub popular: usize,
    pub key: Key,
    pub hides: bool,
}

pub struct LinkDraw<M: Memory> {
    pub batch: LinkBatch<M>,
    /// The slots of each of its nodes.
    pub slots_by_node: Edges<M>,
}

impl<M: Memory> LinkDraw<M> {
    pub fn new(memory: &mut M, bounds: LinkBounds) -> Result<Self> {
        let slots_by_node = Edges::new(memory, bounds.nodes(), bounds.slots(), bounds.slots())?
            .with_hub_list(memory, bounds.nodes())?;
        Ok(LinkDraw { batch: LinkBatch::new(memory, bounds)?, slots_by_node })
    }
}

pub struct Hiding<M: Memory> {
    pub hidden: PairSet<M>,
    /// By hop: what its sampler kept, the hidden links included.
    pub sampled: Vec<Edges<M>>,
}

impl<M: Memory> Hiding<M> {
    pub fn new(memory: &mut M, batch_size: usize, hops: &[HopPlan]) -> Result<Self> {
        let sampled = hops.iter().map(|HopPlan { capacity, .. }| {
            Edges::new(memory, capacity.lists, capacity.edges, capacity.longest_row)
        });
        Ok(Hiding {
            sampled: sampled.collect::<Result<_>>()?,
            hidden: PairSet::new(memory, batch_size)?,
        })
    }
}

impl LinkPlan {
    pub fn select<B: Backend>(
        &self,
        backend: &mut B,
        (order, clock): (&B::Buffer<u32>, &Clock<B>),
        marks: &mut B::Buffer<u64>,
        hidden: Option<&mut PairSet<B>>,
        LinkDraw { batch, slots_by_node }: &mut LinkDraw<B>,
    ) {
        backend.select_links(SelectLinks {
            order,
            len: self.len,
            batch_size: self.batch_size,
            rank: self.world.rank,
            ranks: self.world.size,
            targets: self.targets.clone(),
            popular: self.popular,
            key: self.key,
            clock,
            marks,
            output: batch,
            hidden,
        });
        backend.transpose(Transpose {
            destinations: batch.slot_rows(),
            sources: batch.node_rows(),
            edges: &batch.slots,
            transposed: slots_by_node,
        });
    }
}
