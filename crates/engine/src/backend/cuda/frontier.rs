//! The conversions to `kernels/common/frontier.cuh`, and its scratch.

use super::Cuda;
use super::kernels::{self, NewNodes};
use super::prefix::{prefix, prefix_bytes};
use crate::backend::{Frontier, Hop};

impl Frontier<Cuda> {
    /// For kernels that touch the levels from `first` to `last`.
    pub(super) fn levels(&mut self, first: usize, last: usize) -> kernels::Frontier {
        let nodes = self.position.len();
        kernels::Frontier {
            nodes: self.nodes.range_mut(0, self.capacities[last]),
            counts: self.counts.range_mut(first, last - first + 1),
            position: self.position.ptr_mut(),
            marks: self.marks.range_mut(0, nodes.div_ceil(64)).cast(),
            mark_words: mark_words(nodes) as u32,
        }
    }
}

impl From<Hop<'_, Cuda>> for kernels::Hop {
    fn from(Hop { graph, hop, pairs, key, clock, frontier, block }: Hop<Cuda>) -> Self {
        assert_eq!(frontier.position.len(), graph.nodes);
        let lists = pairs.unwrap_or(frontier.rows(hop));
        let rows = lists.capacity;
        let lists = lists.into();
        let columns = if block.by_node { 0 } else { frontier.capacities[hop + 1] };
        let (graph, graph_scales) = graph.input();
        kernels::Hop {
            graph,
            graph_scales,
            lists,
            frontier: frontier.levels(hop, hop + 1),
            key: key.0,
            step: clock.step.range(0, 1),
            block: block.edges.output(rows),
            block_scales: block.scales.output(rows, columns),
            block_hubs: block.edges.hub_list(rows),
        }
    }
}

pub fn mark_words(nodes: usize) -> usize {
    nodes.div_ceil(32)
}

/// What [`new_nodes`] allocates.
pub fn new_nodes_bytes(nodes: usize) -> usize {
    prefix_bytes(mark_words(nodes)) + mark_words(nodes) * size_of::<u32>()
}

/// Room for a hop's new nodes, on a graph of this many.
pub fn new_nodes(cuda: &mut Cuda, nodes: usize) -> NewNodes {
    let words = mark_words(nodes);
    let (before, _) = prefix(cuda, ["new nodes before", "new node tiles"], words);
    NewNodes { bits: cuda.scratch("new nodes", words), before }
}
