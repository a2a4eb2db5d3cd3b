//! The products' shortcuts for inputs that are mostly zeros, as bags of words are.

use super::Cpu;
use super::elementwise::update;
use super::view::View;
use super::workers::Disjoint;
use crate::backend::GemmWeightGradient;

/// Narrower rows are multiplied about as fast as they are searched.
pub const NARROWEST: usize = 256;
/// The input columns of one task of the weight gradient.
pub const TASK_COLUMNS: usize = 256;

/// Visits, in order, the position of each cell that has a bit set.
#[inline(always)]
fn for_each_nonzero(cells: &[f32], mut visit: impl FnMut(usize)) {
    for (word, cells) in cells.chunks(32).enumerate() {
        let flags = cells
            .iter()
            .zip(0u32..)
            .map(|(cell, bit)| u32::from(cell.to_bits() != 0).wrapping_shl(bit));
        let mut nonzero = flags.fold(0, |all, flag| all | flag);
        while nonzero != 0 {
            visit(32 * word + nonzero.trailing_zeros() as usize);
            nonzero &= nonzero - 1;
        }
    }
}

/// Lists the positions at which any of the rows is not zero. `scratch` is twice as long as a row.
#[inline(always)]
pub fn occupied<'a, 'b>(
    rows: impl Iterator<Item = &'b [f32]>,
    scratch: &'a mut [f32],
) -> &'a [u32] {
    let (union, list) = scratch.split_at_mut(scratch.len() / 2);
    let (list, mut len) = (bytemuck::cast_slice_mut::<f32, u32>(list), 0);
    union.fill(0.0);
    for row in rows {
        update(union, row, |all, cell| f32::from_bits(all.to_bits() | cell.to_bits()));
    }
    for_each_nonzero(union, |position| {
        list[len] = position as u32;
        len += 1;
    });
    &list[..len]
}

/// Whether [`weight_gradient`] is the faster way, to judge by a few rows.
pub fn is_sparse(cpu: &mut Cpu, input: View, live_rows: usize) -> bool {
    const SAMPLES: usize = 8;
    let values = cpu.scratch.take(input.stride);
    let nonzeros = (0..SAMPLES).map(|sample| {
        input.load(sample * live_rows / SAMPLES, 0, values);
        values.iter().filter(|&&value| value != 0.0).count()
    });
    input.stride >= NARROWEST && 16 * nonzeros.sum::<usize>() < SAMPLES * input.stride
}

/// Adds each row's gradient to the weights of its non-zero inputs, row after row.
pub fn weight_gradient(cpu: &mut Cpu, op: GemmWeightGradient<Cpu>) {
    let (gradient, input, live_rows) =
        (View::new(op.gradient), View::new(op.input), op.rows.live().len());
    let (outputs, inputs, totals) = (gradient.stride, input.stride, Disjoint::new(op.gradients));
    cpu.workers.run(
        inputs,
        TASK_COLUMNS,
        (TASK_COLUMNS + 2) * outputs + TASK_COLUMNS,
        #[inline(always)]
        |columns, scratch| {
            scratch.fill(0.0);
            let (sums, scratch) = scratch.split_at_mut(TASK_COLUMNS * outputs);
            let (bias, scratch) = scratch.split_at_mut(outputs);
            let (gradient_row, values) = scratch.split_at_mut(outputs);
            let values = &mut values[..columns.len()];
            for row in 0..live_rows {
                input.prefetch(row + 2, columns.start);
                input.load(row, columns.start, values);
                gradient.load(row, 0, gradient_row);
                update(bias, gradient_row, |sum, g| sum + g);
                for_each_nonzero(
                    values,
                    #[inline(always)]
                    |column| {
                        let value = values[column];
                        update(&mut sums[column * outputs..], gradient_row, |sum, g| {
                            sum + value * g
                        });
                    },
                );
            }
            for output in 0..outputs {
                // SAFETY: these columns of the weight's gradient are this task's.
                let row = unsafe {
                    totals.part(op.linear.weight + output * inputs + columns.start, columns.len())
                };
                row.iter_mut()
                    .zip(sums[output..].iter().step_by(outputs))
                    .for_each(|(total, &sum)| *total = sum);
            }
            if columns.start == 0 {
                // SAFETY: only the first task writes the bias's.
                unsafe { totals.part(op.linear.bias, outputs) }.copy_from_slice(bias);
            }
        },
    );
}
