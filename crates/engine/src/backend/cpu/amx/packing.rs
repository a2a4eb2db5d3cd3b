//! The operands of a product as tiles of bf16, with zeros beyond their ends.

use std::arch::x86_64::*;
use std::ops::Range;

use super::super::view::{Cells, View};
use super::tiles::{SIDE, TILE_CELLS, is_present};

/// The way in which a product's depth runs through a matrix.
#[derive(Clone, Copy, PartialEq)]
pub enum Depth {
    Along,
    Down,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Side {
    Left,
    Right,
}

#[derive(Clone, Copy)]
pub struct Operand<'a> {
    pub matrix: View<'a>,
    pub depth: Depth,
    pub side: Side,
}

/// The cells that this many indices and this much depth take.
pub fn packed_len(indices: usize, depth: usize) -> usize {
    indices.next_multiple_of(SIDE) * depth.next_multiple_of(SIDE) / 2
}

type Tile = [__m512i; TILE_CELLS / 16];

impl Operand<'_> {
    /// Packs some indices and depths as [`super::tiles::Product`] takes them, into the start of `packed`.
    pub fn pack(self, indices: Range<usize>, depths: Range<usize>, packed: &mut [f32]) -> &[f32] {
        assert!(is_present());
        let packed = &mut packed[..packed_len(indices.len(), depths.len())];
        // SAFETY: tiles count as present only beside AVX-512, which has these instructions.
        unsafe { self.pack_squares(indices, depths, bytemuck::cast_slice_mut(packed)) };
        packed
    }

    #[target_feature(enable = "avx512bw,avx512vl,bmi2")]
    fn pack_squares(self, indices: Range<usize>, depths: Range<usize>, squares: &mut [[Tile; 2]]) {
        let Cells::Bf16(cells) = self.matrix.cells else { unreachable!("tiles take only bf16") };
        let steps = depths.len().div_ceil(SIDE);
        let is_along = self.depth == Depth::Along;
        let (rows, columns) = if is_along { (indices, depths) } else { (depths, indices) };
        let stride = self.matrix.stride;
        assert!(columns.end <= stride && rows.end * stride <= cells.len());
        for (down, first_row) in rows.clone().step_by(SIDE).enumerate() {
            for (across, first_column) in columns.clone().step_by(SIDE).enumerate() {
                let tiles = &mut squares
                    [if is_along { down * steps + across } else { across * steps + down }];
                let live_columns = u32::MAX >> (SIDE - SIDE.min(columns.end - first_column));
                let load = |row: usize| {
                    let first =
                        cells.as_ptr().wrapping_add((first_row + row) * stride + first_column);
                    let live = if first_row + row < rows.end { live_columns } else { 0 };
                    // SAFETY: only the live values are read, and they lie in the matrix.
                    unsafe { _mm512_maskz_loadu_epi16(live, first.cast()) }
                };
                let [first, second] = tiles;
                for (line, (first, second)) in first.iter_mut().zip(second).enumerate() {
                    [*first, *second] = match is_along {
                        true => [load(line), load(SIDE / 2 + line)],
                        false => interleave(load(2 * line), load(2 * line + 1)),
                    };
                }
                // A left tile has a row for each index, and a right one a row for each pair of depths.
                if is_along != (self.side == Side::Left) {
                    tiles.iter_mut().for_each(|tile| transpose(tile));
                }
            }
        }
    }
}

/// Pairs each value of one row with that of the next.
#[target_feature(enable = "avx512bw")]
fn interleave(low: __m512i, high: __m512i) -> [__m512i; 2] {
    let even = _mm512_unpacklo_epi16(low, high);
    let odd = _mm512_unpackhi_epi16(low, high);
    // Those work within quarters of the register, which these put in order.
    [
        _mm512_permutex2var_epi64(even, _mm512_setr_epi64(0, 1, 8, 9, 2, 3, 10, 11), odd),
        _mm512_permutex2var_epi64(even, _mm512_setr_epi64(4, 5, 12, 13, 6, 7, 14, 15), odd),
    ]
}

/// Each round swaps one bit of the cells' rows with one of their columns.
#[target_feature(enable = "avx512f")]
fn transpose(tile: &mut Tile) {
    let mut from = *tile;
    let mut to = from;
    for row in (0..16).step_by(2) {
        to[row] = _mm512_unpacklo_epi32(from[row], from[row + 1]);
        to[row + 1] = _mm512_unpackhi_epi32(from[row], from[row + 1]);
    }
    for row in (0..16).step_by(4) {
        for half in 0..2 {
            from[row + 2 * half] = _mm512_unpacklo_epi64(to[row + half], to[row + half + 2]);
            from[row + 2 * half + 1] = _mm512_unpackhi_epi64(to[row + half], to[row + half + 2]);
        }
    }
    for row in [0, 1, 2, 3, 8, 9, 10, 11] {
        to[row] = _mm512_shuffle_i32x4::<0x88>(from[row], from[row + 4]);
        to[row + 4] = _mm512_shuffle_i32x4::<0xDD>(from[row], from[row + 4]);
    }
    for row in 0..8 {
        tile[row] = _mm512_shuffle_i32x4::<0x88>(to[row], to[row + 8]);
        tile[row + 8] = _mm512_shuffle_i32x4::<0xDD>(to[row], to[row + 8]);
    }
}
