//! The innermost loop of the matrix products: a tile of six rows by up to four vectors, held in
//! registers.

use super::buffer::CACHE_LINE;
use super::instructions::{prefetch, prefetch_far};
use super::lookahead::Lines;
use super::vector::Vector;

pub const TILE_ROWS: usize = 6;

/// `output[i][j] (+)= Σ_p left[i][p] · panel[p][j]`, each sum from zero in ascending p.
pub struct Tile<'a> {
    pub rows: usize,
    /// A multiple of eight, up to the panels' width.
    pub columns: usize,
    pub depth: usize,
    pub left: &'a [f32],
    /// The distance in `left` from one row to the next, and from one p to the next.
    pub left_steps: [usize; 2],
    /// `depth` rows of the panels' width cells.
    pub panel: &'a [f32],
    pub output: *mut f32,
    pub output_stride: usize,
    pub accumulate: bool,
    /// Memory to ask for first, a line for every step of the depth, as far as they go.
    pub urgent: &'a [Lines],
    /// Memory to ask for after that, a line for every two steps.
    pub ahead: &'a [Lines],
}

/// One step of the depth.
///
/// # Safety
/// Each row's cell at `offset`, and `VECTORS` vectors at `panel`, must be readable.
#[inline(always)]
unsafe fn add_products<V: Vector, const VECTORS: usize>(
    sums: &mut [[V; VECTORS]; TILE_ROWS],
    left: &[*const f32; TILE_ROWS],
    offset: usize,
    panel: *const f32,
) {
    // SAFETY: the caller vouches for the reads, and for the instructions.
    unsafe {
        let mut right = [V::splat(0.0); VECTORS];
        for (vector, right) in right.iter_mut().enumerate() {
            *right = V::load(panel.add(vector * V::LANES));
        }
        for row in 0..TILE_ROWS {
            let left = V::splat(*left[row].add(offset));
            for vector in 0..VECTORS {
                sums[row][vector] = sums[row][vector].add_product(left, right[vector]);
            }
        }
    }
}

/// # Safety
/// The tile's operands must be valid, and the processor have the vector's instructions.
/// `VECTORS` must just cover the tile's columns.
#[inline(always)]
pub unsafe fn multiply_tile<V: Vector, const VECTORS: usize, const PANEL_WIDTH: usize>(
    tile: &Tile,
) {
    // SAFETY: all offsets lie within the tile. Rows past its end repeat its last, and are not stored.
    unsafe {
        let [row_step, depth_step] = tile.left_steps;
        let mut left = [tile.left.as_ptr(); TILE_ROWS];
        for (row, left) in left.iter_mut().enumerate() {
            *left = left.add(row.min(tile.rows - 1) * row_step);
        }
        let mut sums = [[V::splat(0.0); VECTORS]; TILE_ROWS];
        let panel = tile.panel.as_ptr();
        if tile.accumulate {
            for row in 0..TILE_ROWS {
                let output = tile.output.wrapping_add(row * tile.output_stride);
                (0..VECTORS).for_each(|vector| prefetch(output.wrapping_add(vector * V::LANES)));
            }
        }
        let (mut panel, mut offset, mut steps) = (panel, 0usize, tile.depth);
        for lines in tile.urgent {
            let count = lines.count.min(steps);
            for line in 0..count {
                prefetch_far(lines.first.wrapping_add(CACHE_LINE * line));
                add_products(&mut sums, &left, offset, panel);
                (panel, offset) = (panel.add(PANEL_WIDTH), offset.wrapping_add(depth_step));
            }
            steps -= count;
        }
        for lines in tile.ahead {
            let count = lines.count.min(steps / 2);
            for line in 0..count {
                prefetch_far(lines.first.wrapping_add(CACHE_LINE * line));
                add_products(&mut sums, &left, offset, panel);
                add_products(&mut sums, &left, offset + depth_step, panel.add(PANEL_WIDTH));
                (panel, offset) = (panel.add(2 * PANEL_WIDTH), offset + 2 * depth_step);
            }
            steps -= 2 * count;
        }
        for _ in 0..steps {
            add_products(&mut sums, &left, offset, panel);
            (panel, offset) = (panel.add(PANEL_WIDTH), offset.wrapping_add(depth_step));
        }
        for (row, sums) in sums.iter().enumerate() {
            if row < tile.rows {
                for (vector, sum) in sums.iter().enumerate() {
                    let column = vector * V::LANES;
                    let lanes = if vector + 1 < VECTORS { V::LANES } else { tile.columns - column };
                    sum.store(
                        tile.output.add(row * tile.output_stride + column),
                        lanes,
                        tile.accumulate,
                    );
                }
            }
        }
    }
}
