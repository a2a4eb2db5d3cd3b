//! Reading and writing the control variates' histories.

use super::Cpu;
use super::aggregate::aggregate;
use super::view::{View, ViewMut};
use super::workers::TASK_ROWS;
use crate::backend::{Aggregate, Estimate, Neighbors, OwnRow, Scatter, Source, SumHistory};

pub fn sum_history(cpu: &mut Cpu, op: SumHistory<Cpu>) {
    let exact_sum = Aggregate {
        graph: op.graph,
        rows: op.rows,
        neighbors: Neighbors::All,
        source: Source { matrix: op.history, by_node: true },
        own_row: OwnRow::Omitted,
        estimate: Estimate::Plain,
        mask: None,
        output: op.output,
    };
    aggregate(cpu, exact_sum);
}

pub fn scatter(cpu: &mut Cpu, op: Scatter<Cpu>) {
    let (nodes, source, table) = (op.rows.live(), View::new(op.source), ViewMut::new(op.table));
    cpu.workers.run(
        nodes.len(),
        TASK_ROWS,
        source.stride,
        #[inline(always)]
        |rows, values| {
            for row in rows {
                source.load(row, 0, values);
                // SAFETY: the rows' nodes are distinct.
                unsafe { table.store(nodes[row] as usize, 0, values) };
            }
        },
    );
}
