//! Aggregation of rows that have been multiplied already, and its backward pass.

use super::Cpu;
use super::edge_sums::{Gather, RowEdges, own_weight, row_and_rest};
use super::elementwise::{map, update};
use super::epilogue::RowEpilogue;
use super::view::{View, ViewMut};
use super::workers::{TASK_ROWS, scratch_rows};
use crate::backend::{AggregateProducts, AggregateProductsBackward};

pub fn aggregate_products(cpu: &mut Cpu, op: AggregateProducts<Cpu>) {
    let nodes = op.rows.live();
    let edges = RowEdges::new(op.graph, op.rows, op.neighbors);
    let output = ViewMut::new(op.output);
    let stride = output.stride;
    let first_column = if op.own_row.is_beside() { stride } else { 0 };
    let gather = Gather { first_column, ..edges.gather(cpu, op.source) };
    let epilogue = RowEpilogue::new(op.epilogue, stride);
    if op.source.by_node {
        let reached = |node| op.graph.edges.of_row(node as usize).iter().copied().chain([node]);
        op.graph.edges.read_ahead(nodes);
        op.source.matrix.read_ahead(nodes, reached);
    }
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
                gather.sum(columns, next, sum, partial);
                if op.own_row.is_added() {
                    let weight = own_weight(op.graph, node);
                    gather.source.load(own_index, first_column, own);
                    update(sum, own, |sum, own| row_scale * sum + weight * own);
                } else {
                    map(sum, |sum| row_scale * sum);
                }
                if op.own_row.is_beside() {
                    update(sum, gather.source.row(own_index, own), |sum, own| sum + own);
                }
                epilogue.apply(node, sum);
                // SAFETY: each row belongs to one task.
                unsafe { output.store(row, 0, sum) };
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
    let gather = Gather::by_row(cpu, gradient, &op.scales.row);
    cpu.workers.run(
        sources,
        TASK_ROWS,
        3 * stride,
        #[inline(always)]
        |rows, scratch| {
            let (whole, partial) = scratch.split_at_mut(2 * stride);
            for row in rows {
                let (own, sum) = whole.split_at_mut(stride);
                let (columns, next) = row_and_rest(op.transposed, row, sources);
                gather.sum(columns, next, sum, partial);
                let mut weight = 0.0;
                match destinations.get(row) {
                    Some(&node) => {
                        gradient.load(row, 0, own);
                        if op.own_row.is_added() {
                            weight = own_weight(op.graph, node);
                        }
                    }
                    None => own.fill(0.0),
                }
                let scale = op.scales.column[row];
                update(sum, own, |sum, own| scale * sum + weight * own);
                // SAFETY: each row belongs to one task.
                unsafe { output.store(row, 0, if op.own_row.is_beside() { whole } else { sum }) };
            }
        },
    );
}
