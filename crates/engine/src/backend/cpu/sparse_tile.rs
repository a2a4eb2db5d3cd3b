//! The innermost loop of a product whose left operand is mostly zeros, as ReLU and dropout leave it.
//!
//! One row's sums fill eight registers, and each cell that is not zero adds a row of the right
//! operand to them. That is a load for every multiply-add, which the first-level cache can keep up.

use super::buffer::CACHE_LINE;
use super::elementwise::{combine, update};
use super::instructions::prefetch_far;
use super::lookahead::Lines;
use super::vector::Vector;

/// The depth that one word of marks covers.
pub const MARKED_DEPTH: usize = 64;

/// What a tile does with the values that its output has.
#[derive(Clone, Copy, PartialEq)]
pub enum Earlier {
    Overwritten,
    /// The sums go on from them, as if this tile and the one before were one.
    Continued,
    /// The sums start from zero, and are added to them.
    Added,
}

/// `output[i][j] = Σ_p left[i][p] · right[p][j]`, over the marked p in ascending order.
pub struct SparseTile<'a> {
    /// For each row, bit p is set if its cell p is not zero.
    pub marks: &'a [u64],
    /// A multiple of eight.
    pub columns: usize,
    pub depth: usize,
    pub left: &'a [f32],
    /// The distance in `left` from one row to the next, and from one p to the next.
    pub left_steps: [usize; 2],
    /// The right operand, packed as for dense tiles.
    pub panels: &'a [f32],
    /// The distance from one panel to the next.
    pub panel_step: usize,
    pub output: *mut f32,
    pub output_stride: usize,
    pub earlier: Earlier,
    /// Memory to ask for meanwhile, a share with each row.
    pub ahead: &'a [Lines],
}

/// Marks up to [`MARKED_DEPTH`] cells.
#[inline(always)]
pub fn mark_along(cells: &[f32]) -> u64 {
    let (halves, rest) = cells.as_chunks::<32>();
    let mut marks = u64::from(mark_half(rest)).wrapping_shl(32 * halves.len() as u32);
    for (index, half) in halves.iter().enumerate() {
        marks |= u64::from(mark_half(half)) << (32 * index);
    }
    marks
}

#[inline(always)]
fn mark_half(cells: &[f32]) -> u32 {
    let mut marks = 0;
    for (cell, bit) in cells.iter().zip(0u32..) {
        marks |= u32::from(cell.to_bits() != 0).wrapping_shl(bit);
    }
    marks
}

/// Marks each column of up to [`MARKED_DEPTH`] rows.
#[inline(always)]
pub fn mark_down<const WIDTH: usize>(rows: &[[f32; WIDTH]]) -> [u64; WIDTH] {
    let push =
        |bits: f32, cell: f32| f32::from_bits(bits.to_bits() << 1 | u32::from(cell.to_bits() != 0));
    // These hold bits, and not numbers.
    let mut halves = [[0.0; WIDTH]; 2];
    for (bits, rows) in halves.iter_mut().zip(rows.chunks(32)) {
        let (rest, quads) = rows.as_rchunks::<4>();
        for [a, b, c, d] in quads.iter().rev() {
            combine(
                [bits],
                [a, b, c, d],
                #[inline(always)]
                |[bits], [a, b, c, d]| [push(push(push(push(bits, d), c), b), a)],
            );
        }
        for row in rest.iter().rev() {
            update(bits, row, push);
        }
    }
    let mut marks = [0; WIDTH];
    for (column, marks) in marks.iter_mut().enumerate() {
        *marks =
            u64::from(halves[0][column].to_bits()) | u64::from(halves[1][column].to_bits()) << 32;
    }
    marks
}

/// # Safety
/// The tile's operands must be valid, and the processor have the vector's instructions.
#[inline(always)]
pub unsafe fn multiply_sparse_tile<V: Vector, const PANEL_WIDTH: usize>(tile: &SparseTile) {
    let mut first = 0;
    while first < tile.columns {
        // SAFETY: each strip has as many vectors as are left, or fewer.
        first += unsafe {
            match (tile.columns - first).div_ceil(V::LANES) {
                8.. => multiply_strip::<V, 8, PANEL_WIDTH>(tile, first),
                4.. => multiply_strip::<V, 4, PANEL_WIDTH>(tile, first),
                3 => multiply_strip::<V, 3, PANEL_WIDTH>(tile, first),
                2 => multiply_strip::<V, 2, PANEL_WIDTH>(tile, first),
                _ => multiply_strip::<V, 1, PANEL_WIDTH>(tile, first),
            }
        };
    }
}

/// Does `VECTORS` vectors of every row, from column `first` on, and gives their width.
///
/// # Safety
/// As [`multiply_sparse_tile`]. `first` must start a panel, and the last vector within the tile.
#[inline(always)]
unsafe fn multiply_strip<V: Vector, const VECTORS: usize, const PANEL_WIDTH: usize>(
    tile: &SparseTile,
    first: usize,
) -> usize {
    let [row_step, depth_step] = tile.left_steps;
    let last_lanes = V::LANES.min(tile.columns - first - (VECTORS - 1) * V::LANES);
    let lanes = |vector: usize| if vector + 1 < VECTORS { V::LANES } else { last_lanes };
    let ahead = if first == 0 { tile.ahead } else { &[] };
    let mut shares = [0; 2];
    for (share, lines) in shares.iter_mut().zip(ahead) {
        *share = lines.count.div_ceil(tile.marks.len());
    }
    // SAFETY: all offsets lie within the tile, since no mark is beyond its depth.
    unsafe {
        let panels = tile.panels.as_ptr().add(first / PANEL_WIDTH * tile.panel_step);
        for (row, &marks) in tile.marks.iter().enumerate() {
            for (share, lines) in shares.into_iter().zip(ahead) {
                for line in row * share..(row + 1) * share {
                    prefetch_far(lines.first.wrapping_add(CACHE_LINE * line));
                }
            }
            if marks == 0 && tile.earlier != Earlier::Overwritten {
                continue;
            }
            let left = tile.left.as_ptr().add(row * row_step);
            let output = tile.output.add(row * tile.output_stride + first);
            let mut sums = [V::splat(0.0); VECTORS];
            if tile.earlier == Earlier::Continued {
                for (vector, sum) in sums.iter_mut().enumerate() {
                    *sum = V::load_first(output.add(vector * V::LANES), lanes(vector));
                }
            }
            let mut marks = marks;
            while marks != 0 {
                let p = marks.trailing_zeros() as usize;
                marks &= marks - 1;
                let cell = V::splat(*left.add(p * depth_step));
                for (vector, sum) in sums.iter_mut().enumerate() {
                    let column = vector * V::LANES;
                    let panel =
                        panels.add(column / PANEL_WIDTH * tile.panel_step + column % PANEL_WIDTH);
                    *sum = sum.add_product(cell, V::load(panel.add(p * PANEL_WIDTH)));
                }
            }
            for (vector, sum) in sums.iter().enumerate() {
                sum.store(
                    output.add(vector * V::LANES),
                    lanes(vector),
                    tile.earlier == Earlier::Added,
                );
            }
        }
    }
    VECTORS * V::LANES
}
