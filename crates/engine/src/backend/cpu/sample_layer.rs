//! Layer-wise sampling: score the candidates, keep those of the highest priority, collect their edges.

use super::Cpu;
use super::frontier::{TASK_ROWS, count_entries, drain_marks, grow, is_marked, mark};
use super::instructions::prefetch;
use super::lookahead::Layout;
use super::workers::Disjoint;
use crate::backend::{
    Block, Edges, Frontier, Hop, Propagation, Rows, SampleLayer, Scores, score_term,
    weighted_score_term,
};

/// Every part searches every row for its range, so many parts would cost more than they share out.
const MOST_PARTS: usize = 16;

pub fn sample_layer(cpu: &mut Cpu, op: SampleLayer<Cpu>) {
    let Hop { graph, hop, pairs, key, clock, frontier, block } = op.hop;
    let key = key.at(clock.step[0]);
    let scores = op.scores;
    let rows = frontier.counts[hop] as usize;
    let pairs = pairs.map(Rows::live);
    let lists = pairs.unwrap_or(&frontier.nodes[..rows]);
    graph.edges.read_ahead(lists);
    score_neighbors(cpu, graph, lists, &mut frontier.marks, scores);
    frontier.nodes[..rows]
        .iter()
        .for_each(|&node| frontier.marks[node as usize / 64] &= !(1 << (node % 64)));

    // A candidate's rank is its priority's bits above its inverted id, so the smaller id wins a tie.
    let mut count = 0;
    let ranks = &mut *scores.candidates;
    drain_marks(&mut frontier.marks, |node| {
        let priority = scores.of_node[node as usize] as f32 / key.at(node).unit();
        ranks[count] = u64::from(priority.to_bits()) << 32 | u64::from(!node);
        count += 1;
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
    let lists = pairs.unwrap_or(&frontier.nodes[..rows]);
    for (scale, &list) in block.scales.row.iter_mut().zip(lists) {
        *scale = graph.scales.row[list as usize];
    }
    if !scores.fixed {
        let scored =
            ranks.iter().map(|&rank| !(rank as u32)).chain(frontier.nodes[..rows].iter().copied());
        scored.for_each(|node| scores.of_node[node as usize] = 0);
    }
    collect_edges(cpu, graph, frontier, (hop, pairs), block);
}

/// Marks the rows' neighbours, and sums their scores unless those are fixed. Neighbour lists are
/// sorted, so each thread takes a range of ids and needs no atomics.
fn score_neighbors(
    cpu: &mut Cpu,
    graph: &Propagation<Cpu>,
    rows: &[u32],
    marks: &mut [u64],
    scores: &mut Scores<Cpu>,
) {
    const AHEAD: usize = 4;
    // Where the rows reach much of the graph, it is cheaper to find the scores that are not zero.
    let usual_edges = rows.len() * graph.edges.capacity.div_ceil(graph.lists);
    let marks_edges = scores.fixed || usual_edges < graph.nodes / 2;
    let is_summed = !scores.fixed;
    let words = marks.len().div_ceil(rayon::current_num_threads().min(MOST_PARTS));
    let marks = Disjoint::new(marks);
    let sums = Disjoint::new(&mut scores.of_node);
    cpu.workers.run(
        graph.nodes,
        64 * words,
        0,
        #[inline(always)]
        |ids, _| {
            // SAFETY: each task has its own ids, in whole words.
            let (marks, sums) = unsafe {
                (
                    marks.part(ids.start / 64, ids.len().div_ceil(64)),
                    sums.part(ids.start, ids.len()),
                )
            };
            let first = ids.start as u32;
            let column_scales = &graph.scales.column[ids.clone()];
            for (row, &node) in rows.iter().enumerate() {
                request_row(graph, rows, row + AHEAD);
                let mut neighbors = graph.edges.of_row(node as usize);
                if ids.len() < graph.nodes {
                    let below = |bound: usize| {
                        neighbors.partition_point(|&neighbor| (neighbor as usize) < bound)
                    };
                    neighbors = &neighbors[below(ids.start)..below(ids.end)];
                }
                let indices = neighbors.iter().map(|&neighbor| (neighbor - first) as usize);
                let row_scale = graph.scales.row[node as usize];
                if marks_edges {
                    indices.clone().for_each(|index| mark(marks, index as u32));
                }
                if is_summed && graph.edges.weights.is_some() {
                    for (index, &weight) in indices.zip(graph.edges.weights_of(neighbors)) {
                        sums[index] += weighted_score_term(row_scale, column_scales[index], weight);
                    }
                } else if is_summed && graph.has_unit_column_scales {
                    let term = score_term(row_scale, 1.0);
                    indices.for_each(|index| sums[index] += term);
                } else if is_summed {
                    for index in indices {
                        sums[index] += score_term(row_scale, column_scales[index]);
                    }
                }
            }
            if !marks_edges {
                for (word, sums) in marks.iter_mut().zip(sums.chunks(64)) {
                    for (bit, &sum) in sums.iter().enumerate() {
                        *word |= u64::from(sum != 0) << bit;
                    }
                }
            }
        },
    );
}

/// Asks for the start of this row's list, and for the place of a later one's.
#[inline(always)]
fn request_row(graph: &Propagation<Cpu>, rows: &[u32], row: usize) {
    const MOST_NEIGHBORS: usize = 96;
    if let Some(&later) = rows.get(row + 8) {
        prefetch(&graph.edges.offsets[later as usize]);
    }
    if let Some(&node) = rows.get(row) {
        let list = graph.edges.of_row(node as usize);
        Layout::new(list.as_ptr(), 0).prefetch(0, 0, list.len().min(MOST_NEIGHBORS));
    }
}

/// Tests each edge against the marks, which are a thirty-second of the positions' size.
fn collect_edges(
    cpu: &mut Cpu,
    graph: &Propagation<Cpu>,
    frontier: &mut Frontier<Cpu>,
    (hop, pairs): (usize, Option<&[u32]>),
    block: &mut Block<Cpu>,
) {
    let sources = &frontier.nodes[..frontier.counts[hop + 1] as usize];
    let lists = pairs.unwrap_or(&sources[..frontier.counts[hop] as usize]);
    let rows = lists.len();
    sources.iter().for_each(|&node| mark(&mut frontier.marks, node));
    let (marks, position) = (&*frontier.marks, &*frontier.position);
    let neighbors = |row: usize| {
        request_row(graph, lists, row + 3);
        graph.edges.of_row(lists[row] as usize)
    };
    // Gives where the row's edges end. Writing every edge and advancing past the kept ones avoids a
    // branch that cannot be predicted.
    let collect = |row: usize, columns: &mut [u32], first: usize| {
        let mut end = first;
        for &node in neighbors(row) {
            let Some(column) = columns.get_mut(end) else { break };
            *column = node;
            end += usize::from(is_marked(marks, node));
        }
        columns[first..end].iter_mut().for_each(|column| *column = position[*column as usize]);
        end
    };
    let Edges { offsets, columns, .. } = &mut block.edges;
    if rayon::current_num_threads() == 1 {
        // A lone thread finds the offsets as it goes, and need not count first.
        offsets[0] = 0;
        (0..rows)
            .for_each(|row| offsets[row + 1] = collect(row, columns, offsets[row] as usize) as u64);
    } else {
        count_entries(&mut cpu.workers, offsets, rows, |row| {
            neighbors(row).iter().filter(|&&node| is_marked(marks, node)).count()
        });
        let columns = Disjoint::new(columns);
        cpu.workers.run(rows, TASK_ROWS, 0, |rows, _| {
            let start = offsets[rows.start] as usize;
            // SAFETY: each row belongs to one task, and with it its edges.
            let columns = unsafe { columns.part(start, offsets[rows.end] as usize - start) };
            rows.fold(0, |first, row| collect(row, columns, first));
        });
    }
    sources.iter().for_each(|&node| frontier.marks[node as usize / 64] = 0);
}
