//! What the samplers share: the batch, the growth of the frontier, and a block's offsets and scales.

use super::Cpu;
use super::workers::{Disjoint, Workers};
use crate::backend::{Frontier, NONE, Propagation, RootScales, SelectBatch, Selection};

/// Sampling a row is so little work that a task takes many.
pub const TASK_ROWS: usize = 256;

pub fn select_batch(_: &mut Cpu, op: SelectBatch<Cpu>) {
    let frontier = op.frontier;
    for &node in &frontier.nodes[..frontier.counts[frontier.capacities.len() - 1] as usize] {
        frontier.position[node as usize] = NONE;
    }
    let batch = match op.selection {
        Selection::Chunk { order, len, batch_size, clock } => {
            let start = clock.step[0] as usize % len.div_ceil(batch_size) * batch_size;
            &order[start..len.min(start + batch_size)]
        }
        Selection::Rows(rows) => rows.live(),
    };
    for (row, &node) in batch.iter().enumerate() {
        (frontier.nodes[row], frontier.position[node as usize]) = (node, row as u32);
    }
    frontier.counts[0] = batch.len() as u32;
}

#[inline(always)]
pub fn mark(marks: &mut [u64], node: u32) {
    marks[node as usize / 64] |= 1 << (node % 64);
}

#[inline(always)]
pub fn is_marked(marks: &[u64], node: u32) -> bool {
    marks[node as usize / 64] >> (node % 64) & 1 == 1
}

/// Visits the marked nodes in ascending order, and clears their marks.
pub fn drain_marks(marks: &mut [u64], mut visit: impl FnMut(u32)) {
    for (index, word) in marks.iter_mut().enumerate().filter(|(_, word)| **word != 0) {
        while *word != 0 {
            visit(64 * index as u32 + word.trailing_zeros());
            *word &= *word - 1;
        }
    }
}

/// Makes level `hop + 1` from level `hop` and the marked nodes, and gives every source the graph's scale.
pub fn grow(
    frontier: &mut Frontier<Cpu>,
    hop: usize,
    graph: &Propagation<Cpu>,
    column_scales: &mut [f32],
) {
    let (nodes, position) = (&mut *frontier.nodes, &mut *frontier.position);
    let mut count = frontier.counts[hop];
    drain_marks(&mut frontier.marks, |node| {
        if position[node as usize] == NONE {
            (nodes[count as usize], position[node as usize]) = (node, count);
            count += 1;
        }
    });
    frontier.counts[hop + 1] = count;
    for (scale, &node) in column_scales[..count as usize].iter_mut().zip(&*nodes) {
        *scale = graph.scales.column[node as usize];
    }
}

/// Sets the offsets from the number of entries that each row has, and gives their total.
pub fn count_entries(
    workers: &mut Workers,
    offsets: &mut [u64],
    rows: usize,
    kept: impl Fn(usize) -> usize + Sync,
) -> usize {
    let counts = Disjoint::new(&mut offsets[1..]);
    workers.run(
        rows,
        TASK_ROWS,
        0,
        #[inline(always)]
        |rows, _| {
            // SAFETY: each row belongs to one task.
            let counts = unsafe { counts.part(rows.start, rows.len()) };
            for (count, row) in counts.iter_mut().zip(rows) {
                *count = kept(row) as u64;
            }
        },
    );
    offsets[0] = 0;
    running_totals(&mut offsets[..=rows])
}

pub fn running_totals(counts: &mut [u64]) -> usize {
    let mut total = 0;
    for count in counts {
        total += *count;
        *count = total;
    }
    total as usize
}

pub fn root_scales(_: &mut Cpu, op: RootScales<Cpu>) {
    let sides = [
        (&mut op.roots.row, &op.scales.row, &op.graph.scales.row, op.destinations),
        (&mut op.roots.column, &op.scales.column, &op.graph.scales.column, op.sources),
    ];
    for (roots, of_block, of_graph, rows) in sides {
        for (row, &node) in rows.live().iter().enumerate() {
            roots[row] = (of_block[row] * of_graph[node as usize]).sqrt();
        }
    }
}
