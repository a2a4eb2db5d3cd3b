//! Reading and writing the control variates' histories.

use super::Cpu;
use super::aggregate::aggregate;
use super::view::{View, ViewMut};
use super::workers::TASK_ROWS;
use crate::backend::{Scatter, SumHistory};

pub fn sum_history(cpu: &mut Cpu, op: SumHistory<Cpu>) {
    aggregate(cpu, op.into());
}

pub fn scatter(cpu: &mut Cpu, op: Scatter<Cpu>) {
    op.table.read_ahead(op.rows.live(), |node| [node]);
    let (nodes, source, table) = (op.rows.live(), View::new(op.source), ViewMut::new(op.table));
    cpu.workers.run(
        nodes.len(),
        TASK_ROWS,
        source.stride,
        #[inline(always)]
        |rows, values| {
            for row in rows {
                // SAFETY: the rows' nodes are distinct.
                unsafe { table.store(nodes[row] as usize, 0, source.row(row, values)) };
            }
        },
    );
}
