//! Neighbour sampling by Floyd's algorithm: k draws a row, whatever its degree.

use vrgnn_store::random::Key;

use super::Cpu;
use super::frontier::{TASK_ROWS, count_entries, grow, mark};
use super::instructions::prefetch;
use super::workers::Disjoint;
use crate::backend::{Hop, SampleNeighbor};

pub fn sample_neighbor(cpu: &mut Cpu, op: SampleNeighbor<Cpu>) {
    keep_some_neighbors(cpu, op.hop, op.fanout, |key, node, neighbors, kept| {
        draw_positions(key.at(node), neighbors, kept)
    });
}

/// For a node with more neighbours than the fan-out, `choose` gets the step's key, the node and
/// its neighbours, and gives the positions of those to keep.
pub fn keep_some_neighbors(
    cpu: &mut Cpu,
    hop: Hop<Cpu>,
    fanout: u32,
    choose: impl Fn(Key, u32, &[u32], &mut [u32]) + Sync,
) {
    let Hop { graph, hop, pairs, key, clock, frontier, block } = hop;
    let key = key.at(clock.step[0]);
    let fanout = fanout as usize;
    let nodes = pairs.unwrap_or(frontier.rows(hop)).live();
    graph.edges.read_ahead(nodes);
    let neighbors = |row: usize| graph.edges.of_row(nodes[row] as usize);
    let edges = count_entries(&mut cpu.workers, &mut block.edges.offsets, nodes.len(), |row| {
        neighbors(row).len().min(fanout)
    });

    let offsets = &*block.edges.offsets;
    let (columns, scales) =
        (Disjoint::new(&mut block.edges.columns), Disjoint::new(&mut block.scales.row));
    cpu.workers.run(nodes.len(), TASK_ROWS, 0, |rows, _| {
        // SAFETY: each row belongs to one task, and with it its edges.
        let kept = |row: usize| unsafe {
            columns.part(offsets[row] as usize, (offsets[row + 1] - offsets[row]) as usize)
        };
        // Drawing for all rows before reading any neighbour lets the cache misses overlap.
        for row in rows.clone() {
            let (neighbors, node) = (neighbors(row), nodes[row]);
            let mut scale = graph.scales.row[node as usize];
            if neighbors.len() > fanout {
                choose(key, node, neighbors, kept(row));
                scale *= neighbors.len() as f32 / fanout as f32;
            } else {
                prefetch(neighbors.as_ptr());
            }
            // SAFETY: as above.
            unsafe { scales.part(row, 1)[0] = scale };
        }
        for row in rows {
            let neighbors = neighbors(row);
            if neighbors.len() > fanout {
                kept(row).iter_mut().for_each(|edge| *edge = neighbors[*edge as usize]);
            } else {
                kept(row).copy_from_slice(neighbors);
            }
        }
    });

    if block.by_node {
        frontier.counts[hop + 1] = frontier.counts[hop];
        return;
    }
    let columns = &mut block.edges.columns[..edges];
    let marks = &mut *frontier.marks;
    columns.iter().for_each(|&node| mark(marks, node));
    grow(frontier, hop, graph, &mut block.scales.column);
    columns.iter_mut().for_each(|column| *column = frontier.position[*column as usize]);
}

fn draw_positions(key: Key, neighbors: &[u32], positions: &mut [u32]) {
    let first = neighbors.len() - positions.len();
    for draw in 0..positions.len() {
        let last = (first + draw) as u32;
        let position = key.at(draw as u32).below(u64::from(last) + 1) as u32;
        positions[draw] = if positions[..draw].contains(&position) { last } else { position };
        prefetch(&neighbors[positions[draw] as usize]);
    }
}
