//! Aggregation and its backward pass. A task owns whole rows.

use super::Cpu;
use super::dropout::StepMask;
use super::edge_sums::{Gather, RowEdges, own_weight, request_own_weight, row_and_rest};
use super::elementwise::{RowGate, map, update};
use super::moving_average::RowBlend;
use super::read_ahead::read_neighbors_ahead;
use super::sliced_sum::{Live, NARROWEST, sum_by_slices};
use super::view::{View, ViewMut};
use super::workers::{TASK_ROWS, scratch_rows};
use crate::backend::{Aggregate, AggregateBackward, Estimate, Neighbors, OwnRow};

enum RowEstimate<'a> {
    Plain,
    Control { baseline: Gather<'a>, offset: ViewMut<'a>, accumulate: bool },
    MovingAverage(RowBlend<'a>),
}

pub fn aggregate(cpu: &mut Cpu, op: Aggregate<Cpu>) {
    read_neighbors_ahead(op.graph, op.rows, op.neighbors, op.source);
    let (graph, nodes, mask) = (op.graph, op.rows.live(), op.mask.map(StepMask::new));
    let row_edges = RowEdges::new(graph, op.rows, op.neighbors);
    let gather = row_edges.gather(cpu, op.source);
    let estimate = match op.estimate {
        Estimate::Plain => RowEstimate::Plain,
        Estimate::Control { baseline, offset, accumulate } => RowEstimate::Control {
            baseline: row_edges.gather(cpu, baseline),
            offset: ViewMut::new(offset),
            accumulate,
        },
        Estimate::MovingAverage(blend) => RowEstimate::MovingAverage(RowBlend::new(blend)),
    };
    let (source, output, stride) = (gather.source, ViewMut::new(op.output), gather.source.stride);
    let is_summed = match op.neighbors {
        Neighbors::Sampled { edges, by_node: false, .. } if stride >= NARROWEST => {
            let live =
                &edges.columns[edges.offsets[0] as usize..edges.offsets[nodes.len()] as usize];
            let columns = live.iter().max().map_or(1, |&last| last as usize + 1);
            sum_by_slices(cpu, gather, Live { edges, rows: nodes.len(), columns }, stride, &output)
        }
        _ => false,
    };
    let own_index = |row: usize| if op.source.by_node { nodes[row] as usize } else { row };
    let rows_ahead = source.layout().rows_ahead();
    cpu.workers.run(
        nodes.len(),
        TASK_ROWS,
        4 * stride,
        #[inline(always)]
        |rows, scratch| {
            let (whole, scratch) = scratch.split_at_mut(2 * stride);
            let [other, partial] = scratch_rows(scratch, stride);
            for row in rows {
                let (own, sum) = whole.split_at_mut(stride);
                let node = nodes[row];
                let later_row = (row + rows_ahead).min(nodes.len() - 1);
                let (columns, next, row_scale) = row_edges.of_row(row);
                if op.own_row != OwnRow::Omitted {
                    source.prefetch(own_index(later_row), 0);
                }
                if op.own_row.is_added() {
                    request_own_weight(graph, nodes, row);
                }
                output.prefetch(later_row);
                if is_summed {
                    // SAFETY: each row belongs to one task.
                    unsafe { output.load(row, sum) };
                } else {
                    gather.sum(columns, next, sum, partial);
                }
                if let RowEstimate::Control { baseline, offset, accumulate } = &estimate {
                    baseline.sum(columns, next, other, partial);
                    update(sum, other, |sum, baseline| sum - baseline);
                    // SAFETY: each row belongs to one task.
                    unsafe { offset.load(row, other) };
                    update(sum, other, |sum, offset| offset + row_scale * sum);
                    if *accumulate {
                        // SAFETY: as above.
                        unsafe { offset.store(row, 0, sum) };
                    }
                } else {
                    map(sum, |sum| row_scale * sum);
                }

                if op.own_row.is_beside() {
                    source.load(own_index(row), 0, own);
                }
                if op.own_row.is_added() {
                    let weight = own_weight(graph, node);
                    update(sum, source.row(own_index(row), other), |sum, own| sum + weight * own);
                }
                if let RowEstimate::MovingAverage(blend) = &estimate {
                    blend.prefetch(later_row, nodes[later_row]);
                    // SAFETY: each row belongs to one task.
                    unsafe { blend.apply(row, node, sum, [other, partial]) };
                }
                let values = if op.own_row.is_beside() { &mut *whole } else { sum };
                if let Some(mask) = mask {
                    mask.apply(node, 0, values);
                }
                // SAFETY: each row belongs to one task.
                unsafe { output.store(row, 0, values) };
            }
        },
    );
}

pub fn aggregate_backward(cpu: &mut Cpu, op: AggregateBackward<Cpu>) {
    let (destinations, sources) = (op.destinations.live(), op.sources.live().len());
    let (gradient, output) = (View::new(op.gradient), ViewMut::new(op.output));
    let first_column = if op.own_row.is_beside() { output.stride } else { 0 };
    let gather =
        Gather { first_column, ..Gather::by_row(cpu, gradient, op.transposed, &op.scales.row) };
    let mask = op.mask.map(StepMask::new);
    let gate = op.gate.map(|gate| RowGate::new(gate, mask.map_or(1.0, |mask| mask.scale)));
    let live = Live { edges: op.transposed, rows: sources, columns: destinations.len() };
    let is_summed = sum_by_slices(cpu, gather, live, output.stride, &output);
    let rows_ahead = output.layout().rows_ahead();
    cpu.workers.run(
        sources,
        TASK_ROWS,
        2 * output.stride,
        #[inline(always)]
        |rows, scratch| {
            let [sum, other] = scratch_rows(scratch, output.stride);
            for row in rows {
                let (columns, next) = row_and_rest(op.transposed, row, sources);
                output.prefetch(row + rows_ahead);
                if is_summed {
                    // SAFETY: each row belongs to one task.
                    unsafe { output.load(row, sum) };
                } else {
                    gather.sum(columns, next, sum, other);
                }
                let scale = op.scales.column[row];
                match destinations.get(row).filter(|_| op.own_row != OwnRow::Omitted) {
                    None => map(sum, |sum| scale * sum),
                    Some(&node) => {
                        let mut scale = scale;
                        gradient.prefetch(row + rows_ahead, 0);
                        if op.own_row.is_added() {
                            request_own_weight(op.graph, destinations, row);
                            let weight = own_weight(op.graph, node);
                            gradient.load(row, first_column, other);
                            update(sum, other, |sum, own| scale * sum + weight * own);
                            scale = 1.0;
                        }
                        if op.own_row.is_beside() {
                            update(sum, gradient.row(row, other), |sum, own| scale * sum + own);
                        }
                    }
                }
                if let Some(mask) = mask {
                    mask.apply(op.sources.nodes[row], 0, sum);
                }
                if let Some(gate) = gate {
                    gate.output.prefetch(row + rows_ahead, 0);
                    gate.apply(row, sum, other);
                }
                // SAFETY: each row belongs to one task.
                unsafe { output.store(row, 0, sum) };
            }
        },
    );
}
