//! Launches `kernels/select_links.cu`.

use super::Cuda;
use super::frontier::{mark_words, new_nodes, new_nodes_bytes};
use super::kernels::{
    self, SELECT_LINKS_COUNT, SELECT_LINKS_DRAW, SELECT_LINKS_PLACE, SelectLinksArgs, TILE,
};
use super::launch::Work;
use crate::backend::{GROUP_LINKS, LinkBatch, LinkBounds, Memory, PairSet, SelectLinks};

const _: () = assert!(GROUP_LINKS == kernels::GROUP_LINKS as usize);

impl From<&PairSet<Cuda>> for kernels::PairSet {
    fn from(set: &PairSet<Cuda>) -> Self {
        Self { cells: set.cells.shared_range(0, set.len), last: set.len as u64 - 1 }
    }
}

pub fn scratch_bytes(bounds: LinkBounds) -> usize {
    if bounds.has_every_node { 0 } else { new_nodes_bytes(bounds.graph_nodes) }
}

pub fn select_links(cuda: &mut Cuda, op: SelectLinks<Cuda>) {
    let bounds = op.output.bounds;
    let batch_size = op.batch_size.min(op.len);
    assert!(batch_size.div_ceil(op.ranks) <= bounds.links);
    assert!(op.targets.end as usize <= bounds.graph_nodes);
    let mut arguments = SelectLinksArgs {
        order: op.order.range(0, 2 * op.len),
        len: op.len as u32,
        batch_size: batch_size as u32,
        rank: op.rank as u32,
        ranks: op.ranks as u32,
        first_target: op.targets.start,
        targets: op.targets.len() as u32,
        negatives: bounds.negatives as u32,
        popular: op.popular as u32,
        key: op.key.0,
        step: op.clock.step.range(0, 1),
        graph_nodes: bounds.graph_nodes as u32,
        counts: op.output.counts.range_mut(0, LinkBatch::<Cuda>::COUNTS),
        slots: op.output.slots.columns.range_mut(0, bounds.slots()),
        nodes: op.output.nodes.range_mut(0, bounds.nodes()),
        ..Default::default()
    };
    if let Some(hidden) = op.hidden {
        assert!(2 * batch_size <= hidden.len);
        cuda.fill_bytes(&mut hidden.cells, 0xFF);
        arguments.hidden = (&*hidden).into();
    }
    if bounds.has_every_node {
        return cuda.launch(SELECT_LINKS_DRAW, Work::Threads(bounds.slots()), arguments);
    }
    let words = mark_words(bounds.graph_nodes);
    arguments.frontier.marks = op.marks.range_mut(0, words.div_ceil(2)).cast();
    arguments.frontier.mark_words = words as u32;
    arguments.fresh = new_nodes(cuda, bounds.graph_nodes);
    cuda.launch(SELECT_LINKS_DRAW, Work::Threads(bounds.slots()), arguments);
    cuda.launch(SELECT_LINKS_COUNT, Work::Blocks(words / TILE as usize + 1), arguments);
    cuda.launch(SELECT_LINKS_PLACE, Work::Threads(bounds.slots().max(words)), arguments);
}
