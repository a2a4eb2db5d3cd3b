//! Takes a step's own links out of a block.

use super::Cpu;
use super::frontier::TASK_ROWS;
use super::workers::Disjoint;
use crate::backend::{HideLinks, find_pair};

pub fn hide_links(cpu: &mut Cpu, op: HideLinks<Cpu>) {
    let rows = op.rows.live().len();
    let batch = op.batch.live();
    let cells = &*op.hidden.cells;
    // Each row is first written where it was, with its length in place of its end.
    let columns = Disjoint::new(&mut op.output.columns);
    let lens = Disjoint::new(&mut op.output.offsets[1..]);
    cpu.workers.run(rows, TASK_ROWS, 0, |rows, _| {
        for row in rows {
            let all = op.edges.of_row(row);
            // SAFETY: each row belongs to one task, and with it its edges.
            let (kept, len) = unsafe {
                (columns.part(op.edges.offsets[row] as usize, all.len()), &mut lens.part(row, 1)[0])
            };
            let owner = batch.get(op.owners.map_or(row, |owners| owners[row] as usize));
            let is_hidden = |column: u32| {
                let other = if op.by_node { column } else { op.batch.nodes[column as usize] };
                owner.is_some_and(|&node| {
                    let (pair, cell) = find_pair(cells, [node, other]);
                    cells[cell] == pair
                })
            };
            let mut count = 0;
            for &column in all {
                kept[count] = column;
                count += usize::from(!is_hidden(column));
            }
            *len = count as u64;
        }
    });
    let offsets = &mut *op.output.offsets;
    offsets[0] = 0;
    for row in 0..rows {
        let start = op.edges.offsets[row] as usize;
        let len = offsets[row + 1] as usize;
        op.output.columns.copy_within(start..start + len, offsets[row] as usize);
        offsets[row + 1] += offsets[row];
    }
}
