//! The tile instructions, and the product of two packed operands.

use std::arch::asm;
use std::arch::x86_64::__cpuid_count;
use std::sync::{LazyLock, OnceLock};

use super::super::buffer::CACHE_LINE;
use super::super::instructions::{Instructions, prefetch_far};
use super::super::lookahead::Lookahead;

/// The rows and the columns of the sums that the registers hold, and the depth of one step.
pub const SIDE: usize = 32;
/// The cells of one tile: sixteen rows of sixteen pairs of bf16.
pub const TILE_CELLS: usize = 256;

static STAND_IN: OnceLock<fn(Product)> = OnceLock::new();

/// Lets a test put a function in the tile unit's place, so that all the code around the instructions
/// runs on any processor with AVX-512. It must come before the process first chooses instructions.
pub fn set_stand_in(multiply: fn(Product)) {
    STAND_IN.set(multiply).expect("a process has only one stand-in");
}

/// Whether there are bf16 tiles for this process to use. They may still give wrong results.
pub fn is_present() -> bool {
    static IS_PRESENT: LazyLock<bool> = LazyLock::new(|| {
        std::env::var_os("VRGNN_AMX").is_none_or(|value| value != "0")
            && Instructions::without_amx().contains(&Instructions::Avx512)
            && (STAND_IN.get().is_some() || request_tiles())
    });
    *IS_PRESENT
}

/// Says whether the processor, which must have AVX-512, has bf16 tiles and the system grants them.
fn request_tiles() -> bool {
    const TILES_AND_BF16: u32 = 1 << 24 | 1 << 22;
    const REQUEST_PERMISSION: libc::c_long = 0x1023;
    const TILE_DATA: libc::c_long = 18;
    // SAFETY: a processor with AVX-512 has this leaf, and the request only enlarges signal frames.
    unsafe {
        __cpuid_count(7, 0).edx & TILES_AND_BF16 == TILES_AND_BF16
            && libc::syscall(libc::SYS_arch_prctl, REQUEST_PERMISSION, TILE_DATA) == 0
    }
}

/// Packed operands, and the sums that their product goes to.
pub struct Product<'a> {
    pub steps: usize,
    /// For each [`SIDE`] rows and each step: two tiles.
    pub left: &'a [f32],
    /// The same for each [`SIDE`] columns.
    pub right: &'a [f32],
    pub sums: &'a mut [f32],
    pub sums_stride: usize,
    pub accumulate: bool,
}

/// This thread's eight tile registers, each set to sixteen rows of 64 bytes. The compiler never uses
/// them, so they keep their values from one block of assembly to the next.
pub struct Tiles {
    /// With a stand-in, no register is touched.
    stand_in: Option<fn(Product)>,
}

impl Tiles {
    pub fn claim() -> Self {
        assert!(is_present());
        if let Some(&multiply) = STAND_IN.get() {
            return Tiles { stand_in: Some(multiply) };
        }
        let mut layout = [0u8; 64];
        layout[0] = 1;
        for tile in 0..8 {
            layout[16 + 2 * tile] = 64;
            layout[48 + tile] = 16;
        }
        // SAFETY: the tiles are present and real, and the layout is a valid one.
        unsafe { asm!("ldtilecfg [{}]", in(reg) layout.as_ptr(), options(nostack, readonly)) };
        Tiles { stand_in: None }
    }

    /// Each step of each square takes a turn of `ahead`.
    pub fn multiply(&mut self, product: Product, ahead: &mut [Lookahead]) {
        if let Some(multiply) = self.stand_in {
            return multiply(product);
        }
        let Product { steps, left, right, sums, sums_stride, accumulate } = product;
        let step_cells = 2 * TILE_CELLS;
        let block_cells = steps * step_cells;
        let columns = right.len() / block_cells * SIDE;
        assert!(columns <= sums_stride);
        assert!(left.len() / block_cells * SIDE * sums_stride <= sums.len());
        // A block of the right operand stays in the first-level cache, and the left streams past it.
        for (across, right) in right.chunks_exact(block_cells).enumerate() {
            for (down, left) in left.chunks_exact(block_cells).enumerate() {
                let corner = sums[SIDE * (down * sums_stride + across)..].as_mut_ptr();
                // SAFETY: the tiles are claimed, and the assertions keep the square within the sums.
                // Each step has its tiles.
                unsafe {
                    if accumulate {
                        load_sums(corner, sums_stride)
                    } else {
                        zero_sums()
                    }
                    for (left, right) in
                        left.chunks_exact(step_cells).zip(right.chunks_exact(step_cells))
                    {
                        add_step(left.as_ptr(), right.as_ptr());
                        for lines in ahead.iter_mut().map(Lookahead::deal) {
                            for line in 0..lines.count {
                                prefetch_far(lines.first.wrapping_add(CACHE_LINE * line));
                            }
                        }
                    }
                    store_sums(corner, sums_stride);
                }
            }
        }
    }
}

/// Runs the tile unit with nothing to load, and gives the number of multiply-adds.
pub fn multiply_adds(rounds: u32) -> f64 {
    const ONES: u32 = 0x3F80_3F80;
    let ones = [f32::from_bits(ONES); 2 * TILE_CELLS];
    let mut sums = [0.0; SIDE * SIDE];
    let tiles = Tiles::claim();
    assert!(tiles.stand_in.is_none(), "a stand-in has no speed to measure");
    // SAFETY: the tiles are claimed, and the arrays hold two tiles and a square.
    unsafe {
        zero_sums();
        add_step(ones.as_ptr(), ones.as_ptr());
        for _ in 1..rounds {
            asm!(
                "tdpbf16ps tmm0, tmm4, tmm6",
                "tdpbf16ps tmm1, tmm4, tmm7",
                "tdpbf16ps tmm2, tmm5, tmm6",
                "tdpbf16ps tmm3, tmm5, tmm7",
                options(nostack, nomem)
            );
        }
        store_sums(sums.as_mut_ptr(), SIDE);
    }
    sums.into_iter().map(f64::from).sum()
}

impl Drop for Tiles {
    /// Tiles in use make every switch of threads save 8 KiB.
    fn drop(&mut self) {
        if self.stand_in.is_none() {
            // SAFETY: the tiles were claimed.
            unsafe { asm!("tilerelease", options(nostack, nomem)) };
        }
    }
}

/// Tiles 0 to 3 are the sums, 4 and 5 the left operand, and 6 and 7 the right one.
macro_rules! move_sums {
    ($corner:expr, $stride:expr, $($line:literal),*) => {
        asm!(
            $($line),*,
            top = in(reg) $corner,
            bottom = in(reg) $corner.add(SIDE / 2 * $stride),
            stride = in(reg) $stride * size_of::<f32>(),
            options(nostack),
        )
    };
}

/// # Safety
/// The tiles must be claimed, as for the functions below.
#[inline(always)]
unsafe fn zero_sums() {
    // SAFETY: the caller vouches for the tiles.
    unsafe {
        asm!(
            "tilezero tmm0",
            "tilezero tmm1",
            "tilezero tmm2",
            "tilezero tmm3",
            options(nostack, nomem)
        )
    };
}

/// # Safety
/// A square of [`SIDE`] from `corner` on must be readable.
#[inline(always)]
unsafe fn load_sums(corner: *const f32, stride: usize) {
    // SAFETY: the caller vouches for the square.
    unsafe {
        move_sums!(
            corner,
            stride,
            "tileloadd tmm0, [{top} + {stride}]",
            "tileloadd tmm1, [{top} + {stride} + 64]",
            "tileloadd tmm2, [{bottom} + {stride}]",
            "tileloadd tmm3, [{bottom} + {stride} + 64]"
        );
    }
}

/// # Safety
/// A square of [`SIDE`] from `corner` on must be writable.
#[inline(always)]
unsafe fn store_sums(corner: *mut f32, stride: usize) {
    // SAFETY: the caller vouches for the square.
    unsafe {
        move_sums!(
            corner,
            stride,
            "tilestored [{top} + {stride}], tmm0",
            "tilestored [{top} + {stride} + 64], tmm1",
            "tilestored [{bottom} + {stride}], tmm2",
            "tilestored [{bottom} + {stride} + 64], tmm3"
        );
    }
}

/// # Safety
/// Two tiles must be readable at each address.
#[inline(always)]
unsafe fn add_step(left: *const f32, right: *const f32) {
    // SAFETY: the caller vouches for the tiles.
    unsafe {
        asm!(
            "tileloaddt1 tmm4, [{left} + {row}]",
            "tileloadd tmm6, [{right} + {row}]",
            "tdpbf16ps tmm0, tmm4, tmm6",
            "tileloadd tmm7, [{right} + {row} + 1024]",
            "tdpbf16ps tmm1, tmm4, tmm7",
            "tileloaddt1 tmm5, [{left} + {row} + 1024]",
            "tdpbf16ps tmm2, tmm5, tmm6",
            "tdpbf16ps tmm3, tmm5, tmm7",
            left = in(reg) left,
            right = in(reg) right,
            row = in(reg) CACHE_LINE,
            options(nostack, readonly),
        );
    }
}
