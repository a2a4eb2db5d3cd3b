//! Collecting a step's rows from a table and its cache.

use super::Cpu;
use super::view::{View, ViewMut};
use super::workers::TASK_ROWS;
use crate::backend::{Gather, NONE};

pub fn gather(cpu: &mut Cpu, op: Gather<Cpu>) {
    let (nodes, slot_of) = (op.rows.live(), &*op.cache.slot_of);
    let (table, cache) = (View::new(op.table), View::new(&op.cache.rows));
    let output = ViewMut::new(op.output);
    cpu.workers.run(
        nodes.len(),
        TASK_ROWS,
        table.stride,
        #[inline(always)]
        |rows, values| {
            for row in rows {
                match slot_of[nodes[row] as usize] {
                    NONE => table.load(nodes[row] as usize, 0, values),
                    slot => cache.load(slot as usize, 0, values),
                }
                // SAFETY: each row belongs to one task.
                unsafe { output.store(row, 0, values) };
            }
        },
    );
}
