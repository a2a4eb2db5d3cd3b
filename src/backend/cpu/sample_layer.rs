//! Layer-wise sampling: score the candidates, keep those of the highest priority, collect their edges.

use rayon::prelude::*;

use super::Cpu;
use super::frontier::{TASK_ROWS, count_entries, drain_marks, grow, is_marked, mark};
use super::instructions::prefetch;
use super::workers::Disjoint;
use crate::backend::{Block, Frontier, Hop, NONE, Propagation, SampleLayer, Scores, score_term};

/// Every part searches every row for its range, so many parts would cost more than they share out.
const MOST_PARTS: usize = 16;

pub fn sample_layer(cpu: &mut Cpu, op: SampleLayer<Cpu>) {
    let Hop { graph, hop, key, clock, frontier, block } = op.hop;
    let (key, scores, rows) = (key.at(clock.step[0]), op.scores, frontier.counts[hop] as usize);
    graph.edges.read_ahead(&frontier.nodes[..rows]);
    score_neighbors(graph, &frontier.nodes[..rows], &mut frontier.marks, scores);

    // A candidate's rank is its priority's bits above its inverted id, so the smaller id wins a tie.
    let (mut count, ranks) = (0, &mut *scores.candidates);
    drain_marks(&mut frontier.marks, |node| {
        if frontier.position[node as usize] == NONE {
            let priority = scores.of_node[node as usize] as f32 / key.at(node).unit();
            ranks[count] = u64::from(priority.to_bits()) << 32 | u64::from(!node);
            count += 1;
        }
    });
    let (ranks, dropped) = (&mut ranks[..count], count.saturating_sub(op.layer_size));
    let threshold = match dropped {
        0 => 0.0,
        _ => f32::from_bits((*ranks.select_nth_unstable(dropped - 1).1 >> 32) as u32),
    };
    ranks[dropped..].iter().for_each(|&rank| mark(&mut frontier.marks, !(rank as u32)));
    grow(frontier, hop, graph, &mut block.scales.column);

    let sources = frontier.counts[hop + 1] as usize;
    for (scale, &node) in block.scales.column[rows..].iter_mut().zip(&frontier.nodes[rows..sources])
    {
        *scale *= (threshold / scores.of_node[node as usize] as f32).max(1.0);
    }
    for (scale, &node) in block.scales.row.iter_mut().zip(&frontier.nodes[..rows]) {
        *scale = graph.scales.row[node as usize];
    }
    if !scores.fixed {
        let scored =
            ranks.iter().map(|&rank| !(rank as u32)).chain(frontier.nodes[..rows].iter().copied());
        scored.for_each(|node| scores.of_node[node as usize] = 0);
    }
    collect_edges(cpu, graph, frontier, hop, block);
}

/// Marks the rows' neighbours, and sums their scores unless those are fixed. Neighbour lists are
/// sorted, so each thread takes a range of ids and needs no atomics.
fn score_neighbors(
    graph: &Propagation<Cpu>,
    rows: &[u32],
    marks: &mut [u64],
    scores: &mut Scores<Cpu>,
) {
    const AHEAD: usize = 4;
    let words = marks.len().div_ceil(rayon::current_num_threads().min(MOST_PARTS));
    let parts = marks.par_chunks_mut(words).zip(scores.of_node.par_chunks_mut(64 * words));
    parts.enumerate().for_each(|(part, (marks, sums))| {
        let first = (64 * words * part) as u32;
        let column_scales = &graph.scales.column[first as usize..][..sums.len()];
        for (row, &node) in rows.iter().enumerate() {
            if let Some(&later) = rows.get(row + AHEAD) {
                prefetch(graph.edges.of_row(later as usize).as_ptr());
            }
            let neighbors = graph.edges.of_row(node as usize);
            let skip = if first == 0 {
                0
            } else {
                neighbors.partition_point(|&neighbor| neighbor < first)
            };
            let row_scale = graph.scales.row[node as usize];
            for index in neighbors[skip..].iter().map(|&neighbor| neighbor - first) {
                let Some(sum) = sums.get_mut(index as usize) else { break };
                mark(marks, index);
                if !scores.fixed {
                    *sum += score_term(row_scale, column_scales[index as usize]);
                }
            }
        }
    });
}

/// Tests each edge against the marks, which are a thirty-second of the positions' size.
fn collect_edges(
    cpu: &mut Cpu,
    graph: &Propagation<Cpu>,
    frontier: &mut Frontier<Cpu>,
    hop: usize,
    block: &mut Block<Cpu>,
) {
    let (rows, sources) =
        (frontier.counts[hop] as usize, &frontier.nodes[..frontier.counts[hop + 1] as usize]);
    sources.iter().for_each(|&node| mark(&mut frontier.marks, node));
    let (marks, position) = (&*frontier.marks, &*frontier.position);
    let neighbors = |row: usize| {
        if let Some(&later) = sources.get(row + 2) {
            prefetch(graph.edges.of_row(later as usize).as_ptr());
        }
        graph.edges.of_row(sources[row] as usize)
    };
    count_entries(&mut cpu.workers, &mut block.edges.offsets, rows, |row| {
        neighbors(row).iter().filter(|&&node| is_marked(marks, node)).count()
    });

    let (offsets, columns) = (&*block.edges.offsets, Disjoint::new(&mut block.edges.columns));
    cpu.workers.run(rows, TASK_ROWS, 0, |rows, _| {
        let start = offsets[rows.start] as usize;
        // SAFETY: each row belongs to one task, and with it its edges.
        let columns = unsafe { columns.part(start, offsets[rows.end] as usize - start) };
        // Writing every edge and advancing past the kept ones avoids a branch that cannot be predicted.
        let mut kept = 0;
        for &node in rows.flat_map(neighbors) {
            let Some(column) = columns.get_mut(kept) else { break };
            *column = node;
            kept += usize::from(is_marked(marks, node));
        }
        columns.iter_mut().for_each(|column| *column = position[*column as usize]);
    });
    sources.iter().for_each(|&node| frontier.marks[node as usize / 64] = 0);
}
