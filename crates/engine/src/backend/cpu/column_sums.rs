//! Sums over all rows, in parts whose bounds do not depend on the threads.

use super::Cpu;
use super::elementwise::update;
use super::view::View;
use super::workers::Disjoint;
use crate::backend::BiasGradient;

const PART_ROWS: usize = 128;
const MOST_PARTS: usize = 64;

/// Gives `len` totals. `add_row` adds a row's terms to a part's sums, and has `scratch_len` floats.
pub fn column_sums(
    cpu: &mut Cpu,
    rows: usize,
    len: usize,
    scratch_len: usize,
    add_row: impl Fn(usize, &mut [f32], &mut [f32]) + Sync,
) -> &[f32] {
    column_sums_with(
        cpu,
        rows,
        len,
        scratch_len,
        || (),
        #[inline(always)]
        |(), row, sums, scratch| add_row(row, sums, scratch),
    )
}

/// As [`column_sums`], with a state that goes from each row of a part to the next.
pub fn column_sums_with<State>(
    cpu: &mut Cpu,
    rows: usize,
    len: usize,
    scratch_len: usize,
    new_state: impl Fn() -> State + Sync,
    add_row: impl Fn(&mut State, usize, &mut [f32], &mut [f32]) + Sync,
) -> &[f32] {
    let task_rows = rows.div_ceil(MOST_PARTS).next_multiple_of(PART_ROWS);
    let parts = cpu.scratch.take(rows.div_ceil(task_rows) * len);
    let shared = Disjoint::new(parts);
    cpu.workers.run(
        rows,
        task_rows,
        len + scratch_len,
        #[inline(always)]
        |rows, scratch| {
            // SAFETY: each task has its own part.
            let part = unsafe { shared.part(rows.start / task_rows * len, len) };
            let (sums, scratch) = scratch.split_at_mut(len);
            part.fill(0.0);
            let mut state = new_state();
            // Short runs keep the rounding error of a long part near that of a short one.
            for first in rows.clone().step_by(PART_ROWS) {
                sums.fill(0.0);
                for row in first..rows.end.min(first + PART_ROWS) {
                    add_row(&mut state, row, sums, scratch);
                }
                update(part, sums, |part, sum| part + sum);
            }
        },
    );
    let (totals, later) = parts.split_at_mut(len);
    later.chunks(len).for_each(|part| update(totals, part, |total, part| total + part));
    totals
}

pub fn bias_gradient(cpu: &mut Cpu, op: BiasGradient<Cpu>) {
    let gradient = View::new(op.gradient);
    let totals = column_sums(
        cpu,
        op.rows.live().len(),
        gradient.stride,
        gradient.stride,
        #[inline(always)]
        |row, sums, scratch| update(sums, gradient.row(row, scratch), |sum, g| sum + g),
    );
    op.gradients[op.bias..][..gradient.stride].copy_from_slice(totals);
}
