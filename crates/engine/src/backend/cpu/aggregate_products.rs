//! Aggregation of rows that have been multiplied already, and its backward pass.

use super::Cpu;
use super::edge_sums::{Gather, RowEdges, own_weight, row_and_rest};
use super::elementwise::{map, update};
use super::epilogue::RowEpilogue;
use super::read_ahead::read_neighbors_ahead;
use super::view::{View, ViewMut};
use super::workers::{TASK_ROWS, scratch_rows};
use crate::backend::{AggregateProducts, AggregateProductsBackward};

const ROWS_AHEAD: usize = 3;

pub fn aggregate_products(cpu: &mut Cpu, op: AggregateProducts<Cpu>) {
    let nodes = op.rows.live();
    let edges = RowEdges::new(op.graph, op.rows, op.neighbors);
    let output = ViewMut::new(op.output);
    let stride = output.stride;
    let first_column = if op.own_row.is_beside() { stride } else { 0 };
    let gather = Gather { first_column, ..edges.gather(cpu, op.source) };
    let epilogue = RowEpilogue::new(op.epilogue, stride);
    read_neighbors_ahead(op.graph, op.rows, op.neighbors, op.source);
    cpu.workers.run(
        nodes.len(),
        TASK_ROWS,
        3 * stride,
        #[inline(always)]
        |rows, scratch| {
            let [sum, own, partial] = scratch_rows(scratch, stride);
            for row in rows {
                let node = nodes[row];
                let own_index = if op.source.by_node { node as usize } else { row };
                let (columns, next, row_scale) = edges.of_row(row);
                let later_row = (row + ROWS_AHEAD).min(nodes.len() - 1);
                output.prefetch(later_row);
                gather.source.prefetch(
                    if op.source.by_node { nodes[later_row] as usize } else { later_row },
                    0,
                );
                // SAFETY: each row belongs to one task.
                let sum = unsafe { output.begin(row, 0, sum) };
                gather.sum(columns, next, sum, partial);
                if op.own_row.is_added() {
                    let weight = own_weight(op.graph, node);
                    update(sum, gather.source.part(own_index, first_column, own), |sum, own| {
                        row_scale * sum + weight * own
                    });
                } else {
                    map(sum, |sum| row_scale * sum);
                }
                if op.own_row.is_beside() {
                    update(sum, gather.source.row(own_index, own), |sum, own| sum + own);
                }
                epilogue.apply(node, sum);
                // SAFETY: as above.
                unsafe { output.finish(row, 0, sum) };
            }
        },
    );
}

pub fn aggregate_products_backward(cpu: &mut Cpu, op: AggregateProductsBackward<Cpu>) {
    let destinations = op.destinations.live();
    let sources = op.sources.live().len();
    let gradient = View::new(op.gradient);
    let output = ViewMut::new(op.output);
    let stride = gradient.stride;
    let gather = Gather::by_row(cpu, gradient, op.transposed, &op.scales.row);
    cpu.workers.run(
        sources,
        TASK_ROWS,
        3 * stride,
        #[inline(always)]
        |rows, scratch| {
            let (whole, partial) = scratch.split_at_mut(2 * stride);
            for row in rows {
                let (columns, next) = row_and_rest(op.transposed, row, sources);
                output.prefetch(row + ROWS_AHEAD);
                // SAFETY: each row belongs to one task.
                let whole = unsafe { output.begin(row, 0, &mut whole[..output.stride]) };
                let (beside, sum) = whole.split_at_mut(output.stride - stride);
                gather.sum(columns, next, sum, partial);
                let scale = op.scales.column[row];
                if let Some(&node) = destinations.get(row) {
                    let weight =
                        if op.own_row.is_added() { own_weight(op.graph, node) } else { 0.0 };
                    gradient.load(row, 0, beside);
                    update(sum, gradient.row(row, partial), |sum, own| scale * sum + weight * own);
                } else {
                    beside.fill(0.0);
                    map(sum, |sum| scale * sum);
                }
                // SAFETY: as above.
                unsafe { output.finish(row, 0, whole) };
            }
        },
    );
}
