//! The conversions to `kernels/common/frontier.cuh`, and the launch of `kernels/frontier.cu`.

use super::Cuda;
use super::kernels::{self, FRONTIER_APPEND, FRONTIER_COUNT, FrontierArgs};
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
    fn from(Hop { graph, hop, key, clock, frontier, block }: Hop<Cuda>) -> Self {
        assert_eq!(frontier.position.len(), graph.nodes);
        let rows = frontier.capacities[hop];
        let columns = if block.by_node { 0 } else { frontier.capacities[hop + 1] };
        let (graph, graph_scales) = graph.input();
        kernels::Hop {
            graph,
            graph_scales,
            frontier: frontier.levels(hop, hop + 1),
            key: key.0,
            step: clock.step.range(0, 1),
            block: block.edges.output(rows),
            block_scales: block.scales.output(rows, columns),
        }
    }
}

fn mark_words(nodes: usize) -> usize {
    nodes.div_ceil(32)
}

/// What [`grow`] allocates on a graph of this many nodes.
pub fn growth_bytes(nodes: usize) -> usize {
    prefix_bytes(mark_words(nodes))
}

/// Makes the next level from this one and the marked nodes.
pub fn grow(cuda: &mut Cuda, frontier: kernels::Frontier) {
    let (marked, work) = prefix(cuda, ["marked", "marked tiles"], frontier.mark_words as usize);
    for kernel in [FRONTIER_COUNT, FRONTIER_APPEND] {
        cuda.launch(kernel, work, FrontierArgs { frontier, marked });
    }
}
