//! A layer of the light model, and its backward pass.

use vrgnn_store::padded;

use super::Cpu;
use super::edge_sums::{Gather, RowEdges, own_weight, row_and_rest};
use super::elementwise::{combine, map, update};
use super::read_ahead::read_neighbors_ahead;
use super::view::{View, ViewMut};
use super::workers::{TASK_ROWS, scratch_rows};
use crate::backend::{Propagate, PropagateBackward};

/// The sums' own requests hide from the processor that the rows are read in order.
const ROWS_AHEAD: usize = 2;

pub fn propagate(cpu: &mut Cpu, op: Propagate<Cpu>) {
    let nodes = op.rows.live();
    let stride = padded(op.width);
    let edges = RowEdges::new(op.graph, op.rows, op.neighbors);
    let first_column = op.source.matrix.first_sum_column(op.width);
    let gather = Gather { first_column, ..edges.gather(cpu, op.source) };
    let first_output = op.output.first_sum_column(op.width);
    let output = ViewMut::new(op.output);
    read_neighbors_ahead(op.graph, op.rows, op.neighbors, op.source);
    cpu.workers.run(
        nodes.len(),
        TASK_ROWS,
        4 * stride,
        #[inline(always)]
        |rows, scratch| {
            let [sum, product, own, partial] = scratch_rows(scratch, stride);
            for row in rows {
                let node = nodes[row];
                let own_index = if op.source.by_node { node as usize } else { row };
                let (columns, next, row_scale) = edges.of_row(row);
                if !op.source.by_node && row + ROWS_AHEAD < nodes.len() {
                    gather.source.prefetch(row + ROWS_AHEAD, 0);
                    output.prefetch(row + ROWS_AHEAD);
                }
                gather.sum(columns, next, sum, partial);
                let weight = own_weight(op.graph, node);
                let product = gather.source.row(own_index, product);
                combine(
                    [&mut *sum],
                    [product, gather.source.part(own_index, first_column, own)],
                    #[inline(always)]
                    |[sum], [product, own]| [op.factor * (row_scale * sum + weight * own + product)],
                );
                // SAFETY: each row belongs to one task.
                unsafe {
                    output.store(row, 0, &product[..first_output]);
                    output.store(row, first_output, sum);
                }
            }
        },
    );
}

pub fn propagate_backward(cpu: &mut Cpu, op: PropagateBackward<Cpu>) {
    let destinations = op.destinations.live();
    let sources = op.sources.live().len();
    let stride = padded(op.width);
    let gradient = View::new(op.gradient);
    let first_column = op.gradient.first_sum_column(op.width);
    let gather =
        Gather { first_column, ..Gather::by_row(cpu, gradient, op.transposed, &op.scales.row) };
    let first_output = op.output.first_sum_column(op.width);
    let output = ViewMut::new(op.output);
    cpu.workers.run(
        sources,
        TASK_ROWS,
        3 * stride,
        #[inline(always)]
        |rows, scratch| {
            let [of_sum, of_product, partial] = scratch_rows(scratch, stride);
            for row in rows {
                let (columns, next) = row_and_rest(op.transposed, row, sources);
                if row + ROWS_AHEAD < destinations.len() {
                    gradient.prefetch(row + ROWS_AHEAD, 0);
                    output.prefetch(row + ROWS_AHEAD);
                }
                gather.sum(columns, next, of_sum, partial);
                let scale = op.scales.column[row];
                of_product.fill(0.0);
                if let Some(&node) = destinations.get(row) {
                    let weight = own_weight(op.graph, node);
                    gradient.load(row, 0, &mut of_product[..first_column]);
                    combine(
                        [&mut *of_sum, &mut *of_product],
                        [gradient.part(row, first_column, partial)],
                        #[inline(always)]
                        |[sum, product], [own]| {
                            [op.factor * (scale * sum + weight * own), product + op.factor * own]
                        },
                    );
                } else {
                    map(of_sum, |sum| op.factor * (scale * sum));
                }
                if first_output == 0 {
                    update(of_sum, of_product, |sum, product| sum + product);
                }
                // SAFETY: each row belongs to one task.
                unsafe {
                    output.store(row, 0, &of_product[..first_output]);
                    output.store(row, first_output, of_sum);
                }
            }
        },
    );
}
