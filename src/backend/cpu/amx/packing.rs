//! The operands of a product as tiles of bf16, with zeros beyond their ends.

use std::arch::x86_64::*;
use std::mem::transmute;
use std::ops::Range;

use half::bf16;

use super::super::view::{Cells, View};
use super::tiles::{SIDE, TILE_CELLS, is_usable};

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

impl Operand<'_> {
    /// Three bf16 numbers hold a float32's 24 bits exactly.
    pub fn pieces(self) -> usize {
        if matches!(self.matrix.cells, Cells::F32(_)) { 3 } else { 1 }
    }

    /// The cells that this many indices and this much depth take.
    pub fn packed_len(self, indices: usize, depth: usize) -> usize {
        indices.next_multiple_of(SIDE) * depth.next_multiple_of(SIDE) / 2 * self.pieces()
    }

    /// Packs some indices and depths as [`super::tiles::Product`] takes them, into the start of `packed`.
    pub fn pack(self, indices: Range<usize>, depths: Range<usize>, packed: &mut [f32]) -> &[f32] {
        assert!(is_usable());
        let packed = &mut packed[..self.packed_len(indices.len(), depths.len())];
        // SAFETY: every processor with tiles has these instructions.
        unsafe {
            match self.matrix.cells {
                Cells::F32(cells) => self.pack_squares(cells, indices, depths, packed),
                Cells::Bf16(cells) => self.pack_squares(cells, indices, depths, packed),
            }
        }
        packed
    }

    #[target_feature(enable = "avx512bw,avx512vl,avx512bf16,bmi2")]
    fn pack_squares<T: Packable>(
        self,
        cells: &[T],
        indices: Range<usize>,
        depths: Range<usize>,
        packed: &mut [f32],
    ) {
        let steps = depths.len().div_ceil(SIDE);
        let is_along = self.depth == Depth::Along;
        let (rows, columns) = if is_along { (indices, depths) } else { (depths, indices) };
        let stride = self.matrix.stride;
        assert!(columns.end <= stride && rows.end * stride <= cells.len());
        let tiles: &mut [Tile] = bytemuck::cast_slice_mut(packed);
        for (down, first_row) in rows.clone().step_by(SIDE).enumerate() {
            for (across, first_column) in columns.clone().step_by(SIDE).enumerate() {
                let square = if is_along { down * steps + across } else { across * steps + down };
                let tiles = &mut tiles[square * 2 * T::PIECES..][..2 * T::PIECES];
                let live_columns = u32::MAX >> (SIDE - SIDE.min(columns.end - first_column));
                let run = |row: usize| Run {
                    first: cells.as_ptr().wrapping_add((first_row + row) * stride + first_column),
                    live: if first_row + row < rows.end { live_columns } else { 0 },
                };
                #[expect(
                    clippy::needless_range_loop,
                    reason = "it counts the rows within each tile"
                )]
                for line in 0..SIDE / 2 {
                    // SAFETY: the processor has the instructions, and the live values lie in the matrix.
                    unsafe {
                        if is_along {
                            T::pair_along(run(line), |piece, pairs| tiles[2 * piece][line] = pairs);
                            T::pair_along(run(SIDE / 2 + line), |piece, pairs| {
                                tiles[2 * piece + 1][line] = pairs
                            });
                        } else {
                            T::pair_down([run(2 * line), run(2 * line + 1)], |tile, pairs| {
                                tiles[tile][line] = pairs
                            });
                        }
                    }
                }
                // A left tile has a row for each index, and a right one a row for each pair of depths.
                if is_along != (self.side == Side::Left) {
                    tiles.iter_mut().for_each(|tile| transpose(tile));
                }
            }
        }
    }
}

type Tile = [__m512i; TILE_CELLS / 16];

/// [`SIDE`] values of a row, of which those without a bit in `live` count as zeros and are not read.
#[derive(Clone, Copy)]
struct Run<T> {
    first: *const T,
    live: u32,
}

/// Both methods need AVX-512 with bf16, and runs whose live values are readable.
trait Packable: Copy {
    const PIECES: usize;
    /// Gives each piece's pairs of neighbouring columns.
    unsafe fn pair_along(run: Run<Self>, store: impl FnMut(usize, __m512i));
    /// Gives the pairs of the two rows, for each piece and each half of the columns.
    unsafe fn pair_down(runs: [Run<Self>; 2], store: impl FnMut(usize, __m512i));
}

impl Packable for bf16 {
    const PIECES: usize = 1;

    #[inline(always)]
    unsafe fn pair_along(run: Run<bf16>, mut store: impl FnMut(usize, __m512i)) {
        // SAFETY: the trait's contract.
        store(0, unsafe { _mm512_maskz_loadu_epi16(run.live, run.first.cast()) });
    }

    #[inline(always)]
    unsafe fn pair_down([low, high]: [Run<bf16>; 2], mut store: impl FnMut(usize, __m512i)) {
        for half in 0..2 {
            // SAFETY: the trait's contract.
            unsafe {
                let high = _mm512_slli_epi32::<16>(widened_half(high, half));
                store(half, _mm512_or_si512(widened_half(low, half), high));
            }
        }
    }
}

/// # Safety
/// As the methods of [`Packable`].
#[inline(always)]
unsafe fn widened_half(run: Run<bf16>, half: usize) -> __m512i {
    let first = run.first.wrapping_add(16 * half);
    // SAFETY: the caller vouches for the live values.
    unsafe {
        _mm512_cvtepu16_epi32(_mm256_maskz_loadu_epi16(
            (run.live >> (16 * half)) as u16,
            first.cast(),
        ))
    }
}

impl Packable for f32 {
    const PIECES: usize = 3;

    #[inline(always)]
    unsafe fn pair_along(run: Run<f32>, mut store: impl FnMut(usize, __m512i)) {
        // SAFETY: the trait's contract, and any bits are valid integers.
        unsafe {
            let low = split_half(run, 0);
            let high = split_half(run, 1);
            for piece in 0..3 {
                store(
                    piece,
                    transmute::<__m512bh, __m512i>(_mm512_cvtne2ps_pbh(high[piece], low[piece])),
                );
            }
        }
    }

    #[inline(always)]
    unsafe fn pair_down([low, high]: [Run<f32>; 2], mut store: impl FnMut(usize, __m512i)) {
        for half in 0..2 {
            // SAFETY: the trait's contract.
            unsafe {
                let low = split_half(low, half);
                let high = split_half(high, half);
                for piece in 0..3 {
                    let low = _mm512_srli_epi32::<16>(_mm512_castps_si512(low[piece]));
                    store(
                        2 * piece + half,
                        _mm512_mask_blend_epi16(0xAAAA_AAAA, low, _mm512_castps_si512(high[piece])),
                    );
                }
            }
        }
    }
}

/// Three numbers that add up to each value exactly, and that bf16 holds.
///
/// # Safety
/// As the methods of [`Packable`].
#[inline(always)]
unsafe fn split_half(run: Run<f32>, half: usize) -> [__m512; 3] {
    // SAFETY: the caller vouches for the live values.
    unsafe {
        let values = _mm512_maskz_loadu_ps(
            (run.live >> (16 * half)) as u16,
            run.first.wrapping_add(16 * half),
        );
        let upper_bits = _mm512_set1_epi32(-1 << 16);
        // Rounding gives the later pieces either sign, so the products that are left out have no bias.
        let rounded = _mm512_add_epi32(_mm512_castps_si512(values), _mm512_set1_epi32(1 << 15));
        let first = _mm512_castsi512_ps(_mm512_and_si512(rounded, upper_bits));
        let rest = _mm512_sub_ps(values, first);
        let second = _mm512_castsi512_ps(_mm512_and_si512(_mm512_castps_si512(rest), upper_bits));
        [first, second, _mm512_sub_ps(rest, second)]
    }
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
