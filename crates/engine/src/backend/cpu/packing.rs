//! The operands of the products, in the form that the micro-kernel reads.

use std::ops::Range;

use super::micro_kernel::MicroKernel;
use super::view::{Cells, View, convert};

/// The rows by which a whole operand's density is judged.
pub const DENSITY_SAMPLES: usize = 16;

impl MicroKernel {
    /// The cells that hold this many values of depth.
    pub fn cells(self, values: usize) -> usize {
        values.div_ceil(1 + usize::from(self.paired))
    }

    /// These rows as cells, with the depth along each row. Only bf16 that is not paired needs `scratch`.
    #[inline(always)]
    pub fn cell_rows<'a>(
        self,
        matrix: View<'a>,
        rows: Range<usize>,
        scratch: &'a mut [f32],
    ) -> &'a [f32] {
        let values = rows.start * matrix.stride..rows.end * matrix.stride;
        match matrix.cells {
            Cells::F32(cells) => &cells[values],
            Cells::Bf16(cells) if self.paired => bytemuck::cast_slice(&cells[values]),
            Cells::Bf16(_) => {
                matrix.load(rows.start, 0, &mut scratch[..values.len()]);
                scratch
            }
        }
    }

    pub fn scratch_for_rows(self, matrix: View, rows: usize) -> usize {
        if matches!(matrix.cells, Cells::Bf16(_)) && !self.paired {
            rows * matrix.stride
        } else {
            0
        }
    }

    /// Packs a block whose depth runs down its rows into panels of this width, one after another.
    #[inline(always)]
    pub fn pack(
        self,
        matrix: View,
        rows: Range<usize>,
        columns: Range<usize>,
        width: usize,
        panels: &mut [f32],
    ) {
        let depth = self.cells(rows.len());
        let len = columns.len();
        let start = |row: usize| row * matrix.stride + columns.start;
        for cell in 0..depth {
            let mut first = 0;
            while first < len {
                let packed = &mut panels[first * depth + cell * width..][..width.min(len - first)];
                match matrix.cells {
                    Cells::F32(cells) => {
                        convert(&cells[start(rows.start + cell) + first..], packed)
                    }
                    Cells::Bf16(cells) if !self.paired => {
                        convert(&cells[start(rows.start + cell) + first..], packed)
                    }
                    Cells::Bf16(cells) => {
                        // An odd last row pairs with zeros, not with the dead row after it.
                        let low_row = rows.start + 2 * cell;
                        let has_high = low_row + 1 < rows.end;
                        let high_mask = if has_high { !0 } else { 0 };
                        let lows = &cells[start(low_row) + first..];
                        let highs = &cells[start(low_row + usize::from(has_high)) + first..];
                        for ((packed, low), high) in packed.iter_mut().zip(lows).zip(highs) {
                            *packed = f32::from_bits(
                                u32::from(low.to_bits())
                                    | u32::from(high.to_bits() & high_mask) << 16,
                            );
                        }
                    }
                }
                first += width;
            }
        }
    }

    /// The share of cells that are not zero, to judge by a few of the live rows.
    #[inline(always)]
    pub fn density(self, matrix: View, live_rows: usize, samples: usize) -> f32 {
        let mut nonzeros = 0;
        for sample in 0..samples {
            let start = sample * live_rows / samples * matrix.stride;
            let row = start..start + matrix.stride;
            nonzeros += match matrix.cells {
                Cells::F32(cells) => cells[row].iter().filter(|cell| cell.to_bits() != 0).count(),
                Cells::Bf16(cells) => cells[row].iter().filter(|cell| cell.to_bits() != 0).count(),
            };
        }
        let share = nonzeros as f32 / (samples * matrix.stride) as f32;
        if self.paired { share * (2.0 - share) } else { share }
    }
}
