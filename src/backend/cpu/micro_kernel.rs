//! The innermost loop of the matrix products: a tile of six rows by up to four vectors, held in
//! registers. It works on 32-bit cells, each a float32 or a pair of bf16 along the depth.

use super::Instructions;
use super::buffer::CACHE_LINE;
use super::instructions::{prefetch, prefetch_far};
use super::lookahead::Lines;

pub const TILE_ROWS: usize = 6;

/// `output[i][j] (+)= Σ_p left[i][p] · panel[p][j]`, each sum from zero in ascending p.
pub struct Tile<'a> {
    pub rows: usize,
    /// A multiple of eight, up to [`MicroKernel::panel_width`].
    pub columns: usize,
    pub depth: usize,
    /// The only p at which `left` is not zero, ascending. Skipping the rest changes no bit.
    pub occupied: Option<&'a [u32]>,
    pub left: &'a [f32],
    /// The distance in `left` from one row to the next, and from one p to the next.
    pub left_steps: [usize; 2],
    /// `depth` rows of [`MicroKernel::panel_width`] cells.
    pub panel: &'a [f32],
    pub output: *mut f32,
    pub output_stride: usize,
    pub accumulate: bool,
    /// Memory to ask for meanwhile, a line for every two steps of the depth, as far as they go.
    pub ahead: &'a [Lines],
}

#[derive(Clone, Copy)]
pub struct MicroKernel {
    pub panel_width: usize,
    /// Whether a cell is two bf16.
    pub paired: bool,
    multiply: unsafe fn(&Tile),
}

impl MicroKernel {
    pub fn new(instructions: Instructions, bf16: bool) -> Self {
        let (panel_width, paired, multiply): (_, _, unsafe fn(&Tile)) = match (instructions, bf16) {
            (Instructions::Baseline, _) => (8, false, baseline),
            #[cfg(target_arch = "x86_64")]
            (Instructions::Avx2, _) => (16, false, x86::avx2),
            #[cfg(target_arch = "x86_64")]
            (Instructions::Avx512Bf16, true) => (64, true, x86::avx512_bf16),
            #[cfg(target_arch = "x86_64")]
            (Instructions::Avx512 | Instructions::Avx512Bf16, _) => (64, false, x86::avx512),
        };
        MicroKernel { panel_width, paired, multiply }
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
        // SAFETY: the reads were just checked, or are as they are made, and the caller vouches for the rest.
        unsafe { (self.multiply)(tile) }
    }
}

/// Every method needs the vector's instructions, and valid pointers.
trait Vector: Copy {
    const LANES: usize;
    unsafe fn load(cells: *const f32) -> Self;
    unsafe fn splat(cell: f32) -> Self;
    unsafe fn add_product(self, left: Self, right: Self) -> Self;
    /// Writes or adds the first `lanes`, which are a multiple of eight or all.
    unsafe fn store(self, output: *mut f32, lanes: usize, accumulate: bool);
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
/// As [`MicroKernel::multiply`], after its checks. `VECTORS` must just cover the tile's columns.
#[inline(always)]
unsafe fn multiply<V: Vector, const VECTORS: usize, const PANEL_WIDTH: usize>(tile: &Tile) {
    // SAFETY: all offsets lie within the tile. Rows past its end repeat its last, and are not stored.
    unsafe {
        let [row_step, depth_step] = tile.left_steps;
        let mut left = [tile.left.as_ptr(); TILE_ROWS];
        for (row, left) in left.iter_mut().enumerate() {
            *left = left.add(row.min(tile.rows - 1) * row_step);
        }
        let mut sums = [[V::splat(0.0); VECTORS]; TILE_ROWS];
        let panel = tile.panel.as_ptr();
        if let Some(occupied) = tile.occupied {
            for &p in occupied {
                assert!((p as usize) < tile.depth);
                add_products(
                    &mut sums,
                    &left,
                    p as usize * depth_step,
                    panel.add(p as usize * PANEL_WIDTH),
                );
            }
        } else {
            if tile.accumulate {
                for row in 0..TILE_ROWS {
                    let output = tile.output.wrapping_add(row * tile.output_stride);
                    (0..VECTORS)
                        .for_each(|vector| prefetch(output.wrapping_add(vector * V::LANES)));
                }
            }
            let (mut panel, mut offset, mut steps) = (panel, 0usize, tile.depth);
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

/// The compiler turns this into two SSE2 or NEON registers.
impl Vector for [f32; 8] {
    const LANES: usize = 8;

    #[inline(always)]
    unsafe fn load(cells: *const f32) -> Self {
        // SAFETY: the trait's contract.
        unsafe { *cells.cast() }
    }

    #[inline(always)]
    unsafe fn splat(cell: f32) -> Self {
        [cell; 8]
    }

    #[inline(always)]
    unsafe fn add_product(mut self, left: Self, right: Self) -> Self {
        for lane in 0..8 {
            self[lane] = match cfg!(target_arch = "aarch64") {
                true => left[lane].mul_add(right[lane], self[lane]),
                false => left[lane] * right[lane] + self[lane],
            };
        }
        self
    }

    #[inline(always)]
    unsafe fn store(self, output: *mut f32, _: usize, accumulate: bool) {
        // SAFETY: the trait's contract.
        let output = unsafe { &mut *output.cast::<Self>() };
        *output =
            if accumulate { std::array::from_fn(|lane| output[lane] + self[lane]) } else { self };
    }
}

unsafe fn baseline(tile: &Tile) {
    // SAFETY: called only by `MicroKernel::multiply`.
    unsafe { multiply::<[f32; 8], 1, 8>(tile) }
}

#[cfg(target_arch = "x86_64")]
mod x86 {
    use std::arch::x86_64::*;
    use std::mem::transmute;

    use super::{Tile, Vector, multiply};

    impl Vector for __m256 {
        const LANES: usize = 8;

        #[inline(always)]
        unsafe fn load(cells: *const f32) -> Self {
            // SAFETY: the trait's contract.
            unsafe { _mm256_loadu_ps(cells) }
        }

        #[inline(always)]
        unsafe fn splat(cell: f32) -> Self {
            // SAFETY: the trait's contract.
            unsafe { _mm256_set1_ps(cell) }
        }

        #[inline(always)]
        unsafe fn add_product(self, left: Self, right: Self) -> Self {
            // SAFETY: the trait's contract.
            unsafe { _mm256_fmadd_ps(left, right, self) }
        }

        #[inline(always)]
        unsafe fn store(self, output: *mut f32, _: usize, accumulate: bool) {
            // SAFETY: the trait's contract.
            unsafe {
                _mm256_storeu_ps(
                    output,
                    if accumulate { _mm256_add_ps(Self::load(output), self) } else { self },
                )
            }
        }
    }

    #[derive(Clone, Copy)]
    struct Wide<const PAIRED: bool>(__m512);

    impl<const PAIRED: bool> Vector for Wide<PAIRED> {
        const LANES: usize = 16;

        #[inline(always)]
        unsafe fn load(cells: *const f32) -> Self {
            // SAFETY: the trait's contract.
            Wide(unsafe { _mm512_loadu_ps(cells) })
        }

        #[inline(always)]
        unsafe fn splat(cell: f32) -> Self {
            // SAFETY: the trait's contract.
            Wide(unsafe { _mm512_set1_ps(cell) })
        }

        #[inline(always)]
        unsafe fn add_product(self, left: Self, right: Self) -> Self {
            // SAFETY: the trait's contract; any bits are valid bf16.
            Wide(unsafe {
                match PAIRED {
                    true => _mm512_dpbf16_ps(
                        self.0,
                        transmute::<__m512, __m512bh>(left.0),
                        transmute::<__m512, __m512bh>(right.0),
                    ),
                    false => _mm512_fmadd_ps(left.0, right.0, self.0),
                }
            })
        }

        #[inline(always)]
        unsafe fn store(self, output: *mut f32, lanes: usize, accumulate: bool) {
            // SAFETY: the trait's contract.
            unsafe {
                if lanes < 16 {
                    return _mm512_castps512_ps256(self.0).store(output, lanes, accumulate);
                }
                _mm512_storeu_ps(
                    output,
                    if accumulate { _mm512_add_ps(Self::load(output).0, self.0) } else { self.0 },
                );
            }
        }
    }

    #[target_feature(enable = "avx2,fma")]
    pub unsafe fn avx2(tile: &Tile) {
        // SAFETY: called only by `MicroKernel::multiply`.
        unsafe {
            match tile.columns {
                8 => multiply::<__m256, 1, 16>(tile),
                _ => multiply::<__m256, 2, 16>(tile),
            }
        }
    }

    #[inline(always)]
    unsafe fn wide<const PAIRED: bool>(tile: &Tile) {
        // SAFETY: called only on behalf of `MicroKernel::multiply`.
        unsafe {
            match tile.columns.div_ceil(16) {
                1 => multiply::<Wide<PAIRED>, 1, 64>(tile),
                2 => multiply::<Wide<PAIRED>, 2, 64>(tile),
                3 => multiply::<Wide<PAIRED>, 3, 64>(tile),
                _ => multiply::<Wide<PAIRED>, 4, 64>(tile),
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
}
