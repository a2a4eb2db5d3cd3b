//! Lists the terms of each row of a sparse first layer's input.

use super::Cpu;
use super::dropout::StepMask;
use super::edge_sums::{RowEdges, own_weight};
use super::frontier::count_entries;
use super::instructions::prefetch;
use super::weigh_edges::weight_at;
use super::workers::{Disjoint, TASK_ROWS};
use crate::backend::{CollectSparse, SparseMatrix};

/// How many rows before its turn a node's entries are asked for. Their offset is asked for twice as early.
const AHEAD: usize = 12;

impl SparseMatrix<Cpu> {
    #[inline(always)]
    pub(super) fn of_row(&self, row: usize) -> (&[u32], &[f32]) {
        let entries = self.offsets[row] as usize..self.offsets[row + 1] as usize;
        (&self.columns[entries.clone()], &self.values[entries])
    }
}

/// A node's entries as they go into an output row.
struct Term {
    node: u32,
    first_column: u32,
    factor: f32,
}

pub fn collect_sparse(cpu: &mut Cpu, op: CollectSparse<Cpu>) {
    let nodes = op.rows.live();
    let table = op.table;
    let mask = op.mask.map(StepMask::new);
    let mixing =
        op.mixing.map(|it| (it.graph, it.own_row, RowEdges::new(it.graph, op.rows, it.neighbors)));
    let for_each_term = |row: usize, visit: &mut dyn FnMut(Term)| {
        let node = nodes[row];
        let own = Term { node, first_column: 0, factor: 1.0 };
        let Some((graph, own_row, edges)) = &mixing else { return visit(own) };
        let mut first_column = 0;
        if own_row.is_beside() {
            visit(own);
            first_column = table.width as u32;
        }
        let (columns, _, row_scale) = edges.of_row(row);
        let weights = edges.edges().weights_of(columns);
        for (edge, &column) in columns.iter().enumerate() {
            let factor =
                row_scale * edges.column_scales[column as usize] * weight_at(weights, edge);
            visit(Term { node: edges.node_of(column), first_column, factor });
        }
        if own_row.is_added() {
            visit(Term { node, first_column, factor: own_weight(graph, node) });
        }
    };

    let ask_for_offset = |row: usize| {
        if let Some(&later) = nodes.get(row + 2 * AHEAD) {
            prefetch(&table.offsets[later as usize]);
        }
    };

    count_entries(&mut cpu.workers, &mut op.output.offsets, nodes.len(), |row| {
        ask_for_offset(row);
        let mut count = 0;
        for_each_term(row, &mut |term| count += table.of_row(term.node as usize).0.len());
        count
    });
    let offsets = &*op.output.offsets;
    let all_columns = Disjoint::new(&mut op.output.columns);
    let all_values = Disjoint::new(&mut op.output.values);
    cpu.workers.run(
        nodes.len(),
        TASK_ROWS,
        0,
        #[inline(always)]
        |rows, _| {
            for row in rows {
                ask_for_offset(row);
                if let Some(&later) = nodes.get(row + AHEAD) {
                    let (columns, values) = table.of_row(later as usize);
                    prefetch(columns.as_ptr());
                    prefetch(values.as_ptr());
                }
                let start = offsets[row] as usize;
                let len = offsets[row + 1] as usize - start;
                // SAFETY: each row belongs to one task, and with it its entries.
                let columns = unsafe { all_columns.part(start, len) };
                // SAFETY: as above.
                let values = unsafe { all_values.part(start, len) };
                let mut filled = 0;
                for_each_term(row, &mut |term| {
                    let (from_columns, from_values) = table.of_row(term.node as usize);
                    for (to, from) in columns[filled..].iter_mut().zip(from_columns) {
                        *to = term.first_column + from;
                    }
                    for (to, from) in values[filled..].iter_mut().zip(from_values) {
                        *to = term.factor * from;
                    }
                    filled += from_columns.len();
                });
                if let Some(mask) = mask {
                    mask.apply_at(nodes[row], columns, values);
                }
            }
        },
    );
}
