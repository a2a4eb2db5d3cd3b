//! Float32 products of matrices that one task keeps in its own scratch.

use super::dense_tile::{TILE_ROWS, Tile};
use super::micro_kernel::MicroKernel;
use super::workers::Workers;

/// The right operand of a product, packed. Its columns are a multiple of eight.
pub struct Panels<'a> {
    kernel: MicroKernel,
    depth: usize,
    columns: usize,
    cells: &'a [f32],
}

/// It is made only from the workers, so the processor has its instructions.
#[derive(Clone, Copy)]
pub struct Packer(MicroKernel);

impl Packer {
    /// No kernel's panels are wider.
    const WIDEST: usize = 64;

    pub fn new(workers: &Workers) -> Self {
        Packer(MicroKernel::new(workers.instructions(), false))
    }

    /// The cells that an operand of this shape takes.
    pub fn cells(depth: usize, columns: usize) -> usize {
        depth * columns.next_multiple_of(Self::WIDEST)
    }

    /// From rows of `columns` values, one for each step of the depth.
    #[inline(always)]
    pub fn pack<'a>(self, rows: &[f32], columns: usize, cells: &'a mut [f32]) -> Panels<'a> {
        let width = self.0.panel_width;
        let depth = rows.len() / columns;
        for (step, row) in rows.chunks_exact(columns).enumerate() {
            for (panel, values) in row.chunks(width).enumerate() {
                let packed = &mut cells[(panel * depth + step) * width..][..width];
                packed[..values.len()].copy_from_slice(values);
                packed[values.len()..].fill(0.0);
            }
        }
        Panels { kernel: self.0, depth, columns, cells }
    }

    /// From rows of `depth` values, one for each column. Zeros pad them to a multiple of eight.
    #[inline(always)]
    pub fn pack_transposed<'a>(
        self,
        rows: &[f32],
        depth: usize,
        cells: &'a mut [f32],
    ) -> Panels<'a> {
        let width = self.0.panel_width;
        let columns = rows.len() / depth;
        cells[columns / width * width * depth..columns.next_multiple_of(width) * depth].fill(0.0);
        for (column, row) in rows.chunks_exact(depth).enumerate() {
            let panel = &mut cells[column / width * width * depth..][..width * depth];
            for (packed, &value) in panel.chunks_exact_mut(width).zip(row) {
                packed[column % width] = value;
            }
        }
        Panels { kernel: self.0, depth, columns: columns.next_multiple_of(8), cells }
    }
}

impl Panels<'_> {
    pub fn columns(&self) -> usize {
        self.columns
    }

    /// Writes or adds as many rows as `output` has. `left_steps` are as in a [`Tile`].
    #[inline(always)]
    pub fn multiply(
        &self,
        left: &[f32],
        left_steps: [usize; 2],
        output: &mut [f32],
        accumulate: bool,
    ) {
        let Panels { kernel, depth, columns, cells } = *self;
        let rows = output.len() / columns;
        for first_column in (0..columns).step_by(kernel.panel_width) {
            for first_row in (0..rows).step_by(TILE_ROWS) {
                let tile = Tile {
                    rows: TILE_ROWS.min(rows - first_row),
                    columns: kernel.panel_width.min(columns - first_column),
                    depth,
                    left: &left[first_row * left_steps[0]..],
                    left_steps,
                    panel: &cells[first_column * depth..],
                    output: output[first_row * columns + first_column..].as_mut_ptr(),
                    output_stride: columns,
                    accumulate,
                    urgent: &[],
                    ahead: &[],
                };
                // SAFETY: the kernel is the workers', and the tile lies within `output`.
                unsafe { kernel.multiply(&tile) };
            }
        }
    }
}
