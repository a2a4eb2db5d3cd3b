//! A block's weights, each found by a search in its destination's list.

use super::Cpu;
use super::frontier::TASK_ROWS;
use super::workers::Disjoint;
use crate::backend::{Edges, WeighEdges};

pub fn weigh_edges(cpu: &mut Cpu, op: WeighEdges<Cpu>) {
    let nodes = &**op.rows.nodes;
    let graph = &op.graph.edges;
    let Edges { offsets, columns, weights, .. } = op.edges;
    let weights = Disjoint::new(weights.as_mut().expect("the edges have room for weights"));
    cpu.workers.run(op.rows.live().len(), TASK_ROWS, 0, |rows, _| {
        for row in rows {
            let edges = offsets[row] as usize..offsets[row + 1] as usize;
            // SAFETY: each row belongs to one task, and with it its edges.
            let weights = unsafe { weights.part(edges.start, edges.len()) };
            for (weight, &column) in weights.iter_mut().zip(&columns[edges]) {
                let other = if op.by_node { column } else { op.columns.nodes[column as usize] };
                let [source, target] =
                    if op.is_transposed { [nodes[row], other] } else { [other, nodes[row]] };
                let list = graph.of_row(target as usize);
                *weight = graph.weights_of(list)[list.partition_point(|&node| node < source)];
            }
        }
    });
}

impl Edges<Cpu> {
    /// The weights of a run of its columns; none if it has none.
    #[inline(always)]
    pub(super) fn weights_of(&self, list: &[u32]) -> &[f32] {
        let Some(weights) = &self.weights else { return &[] };
        let first = (list.as_ptr().addr() - self.columns.as_ptr().addr()) / size_of::<u32>();
        &weights[first..][..list.len()]
    }
}

/// Entry `edge` of what [`Edges::weights_of`] gave.
#[inline(always)]
pub fn weight_at(weights: &[f32], edge: usize) -> f32 {
    weights.get(edge).copied().unwrap_or(1.0)
}
