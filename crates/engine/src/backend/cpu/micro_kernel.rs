//! The products' inner loops, as compiled for each set of instructions. They work on 32-bit cells,
//! each a float32 or a pair of bf16 along the depth.

use super::Instructions;
use super::dense_tile::{TILE_ROWS, Tile, multiply_tile};
use super::sparse_tile::{MARKED_DEPTH, SparseTile, multiply_sparse_tile};

#[derive(Clone, Copy)]
pub struct MicroKernel {
    pub panel_width: usize,
    /// Whether a cell is two bf16.
    pub paired: bool,
    /// The columns that a sparse tile holds in registers.
    pub strip_width: usize,
    dense: unsafe fn(&Tile),
    sparse: unsafe fn(&SparseTile),
}

impl MicroKernel {
    pub fn new(instructions: Instructions, bf16: bool) -> Self {
        match (instructions, bf16) {
            (Instructions::Baseline, _) => MicroKernel {
                panel_width: 8,
                paired: false,
                strip_width: 32,
                dense: baseline,
                sparse: sparse_baseline,
            },
            #[cfg(target_arch = "x86_64")]
            (Instructions::Avx2, _) => MicroKernel {
                panel_width: 16,
                paired: false,
                strip_width: 64,
                dense: x86::avx2,
                sparse: x86::sparse_avx2,
            },
            #[cfg(target_arch = "x86_64")]
            (Instructions::Avx512Bf16, true) => MicroKernel {
                panel_width: 64,
                paired: true,
                strip_width: 128,
                dense: x86::avx512_bf16,
                sparse: x86::sparse_avx512_bf16,
            },
            #[cfg(target_arch = "x86_64")]
            (Instructions::Avx512 | Instructions::Avx512Bf16 | Instructions::Amx, _) => {
                MicroKernel {
                    panel_width: 64,
                    paired: false,
                    strip_width: 128,
                    dense: x86::avx512,
                    sparse: x86::sparse_avx512,
                }
            }
        }
    }

    /// The time that sparse tiles take over that of dense ones, where this share of the left
    /// operand's cells is not zero and the right one has this many columns.
    pub fn sparse_cost(self, density: f32, columns: usize) -> f32 {
        /// A marked cell takes this much longer than one of a dense tile.
        const MARKED_CELL: f32 = 1.3;
        /// Marking a row and storing its sums, in dense cells.
        const ROW: f32 = 10.0;
        // A short strip waits for its sums, and takes as long as a full one.
        let padding = columns.next_multiple_of(self.strip_width) as f32 / columns as f32;
        padding * (MARKED_CELL * density + ROW / MARKED_DEPTH as f32)
    }

    /// # Safety
    /// The processor must have the kernel's instructions, and the tile's rows and columns of
    /// `output` must be valid and used by nobody else.
    #[inline(always)]
    pub unsafe fn multiply(self, tile: &Tile) {
        assert!((1..=TILE_ROWS).contains(&tile.rows) && tile.depth > 0);
        assert!((8..=self.panel_width).contains(&tile.columns) && tile.columns.is_multiple_of(8));
        assert!(
            (tile.rows - 1) * tile.left_steps[0] + (tile.depth - 1) * tile.left_steps[1]
                < tile.left.len()
        );
        assert!(tile.depth * self.panel_width <= tile.panel.len());
        // SAFETY: the reads were just checked, and the caller vouches for the rest.
        unsafe { (self.dense)(tile) }
    }

    /// # Safety
    /// As [`MicroKernel::multiply`].
    #[inline(always)]
    pub unsafe fn multiply_sparse(self, tile: &SparseTile) {
        let rows = tile.marks.len();
        let all_marks = tile.marks.iter().fold(0, |all, marks| all | marks);
        assert!(rows > 0 && tile.columns > 0 && tile.columns.is_multiple_of(8));
        assert!((1..=MARKED_DEPTH).contains(&tile.depth) && all_marks >> (tile.depth - 1) <= 1);
        assert!(
            (rows - 1) * tile.left_steps[0] + (tile.depth - 1) * tile.left_steps[1]
                < tile.left.len()
        );
        let last_panel = (tile.columns - 1) / self.panel_width * tile.panel_step;
        assert!(last_panel + tile.depth * self.panel_width <= tile.panels.len());
        // SAFETY: the reads were just checked, and the caller vouches for the rest.
        unsafe { (self.sparse)(tile) }
    }
}

unsafe fn baseline(tile: &Tile) {
    // SAFETY: called only by `MicroKernel::multiply`.
    unsafe { multiply_tile::<[f32; 8], 1, 8>(tile) }
}

unsafe fn sparse_baseline(tile: &SparseTile) {
    // SAFETY: called only by `MicroKernel::multiply_sparse`.
    unsafe { multiply_sparse_tile::<[f32; 8], 8>(tile) }
}

#[cfg(target_arch = "x86_64")]
mod x86 {
    use std::arch::x86_64::__m256;

    use super::super::vector::Wide;
    use super::{SparseTile, Tile, multiply_sparse_tile, multiply_tile};

    #[target_feature(enable = "avx2,fma")]
    pub unsafe fn avx2(tile: &Tile) {
        // SAFETY: called only by `MicroKernel::multiply`.
        unsafe {
            match tile.columns {
                8 => multiply_tile::<__m256, 1, 16>(tile),
                _ => multiply_tile::<__m256, 2, 16>(tile),
            }
        }
    }

    #[inline(always)]
    unsafe fn wide<const PAIRED: bool>(tile: &Tile) {
        // SAFETY: called only on behalf of `MicroKernel::multiply`.
        unsafe {
            match tile.columns.div_ceil(16) {
                1 => multiply_tile::<Wide<PAIRED>, 1, 64>(tile),
                2 => multiply_tile::<Wide<PAIRED>, 2, 64>(tile),
                3 => multiply_tile::<Wide<PAIRED>, 3, 64>(tile),
                _ => multiply_tile::<Wide<PAIRED>, 4, 64>(tile),
            }
        }
    }

    #[target_feature(enable = "avx512f")]
    pub unsafe fn avx512(tile: &Tile) {
        // SAFETY: called only by `MicroKernel::multiply`.
        unsafe { wide::<false>(tile) }
    }

    #[target_feature(enable = "avx512f,avx512bf16")]
    pub unsafe fn avx512_bf16(tile: &Tile) {
        // SAFETY: called only by `MicroKernel::multiply`.
        unsafe { wide::<true>(tile) }
    }

    #[target_feature(enable = "avx2,fma,bmi1")]
    pub unsafe fn sparse_avx2(tile: &SparseTile) {
        // SAFETY: called only by `MicroKernel::multiply_sparse`.
        unsafe { multiply_sparse_tile::<__m256, 16>(tile) }
    }

    #[target_feature(enable = "avx512f,bmi1")]
    pub unsafe fn sparse_avx512(tile: &SparseTile) {
        // SAFETY: called only by `MicroKernel::multiply_sparse`.
        unsafe { multiply_sparse_tile::<Wide<false>, 64>(tile) }
    }

    #[target_feature(enable = "avx512f,avx512bf16,bmi1")]
    pub unsafe fn sparse_avx512_bf16(tile: &SparseTile) {
        // SAFETY: called only by `MicroKernel::multiply_sparse`.
        unsafe { multiply_sparse_tile::<Wide<true>, 64>(tile) }
    }
}
