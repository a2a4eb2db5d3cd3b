//! The vector registers of the matrix products, for each set of instructions.

#[cfg(target_arch = "x86_64")]
pub use x86::Wide;

/// Every method needs the vector's instructions, and valid pointers.
pub trait Vector: Copy {
    const LANES: usize;
    unsafe fn load(cells: *const f32) -> Self;
    /// Reads the first `lanes`, which are a multiple of eight or all.
    #[inline(always)]
    unsafe fn load_first(cells: *const f32, _lanes: usize) -> Self {
        // SAFETY: the trait's contract. Only a vector of more than eight lanes can be short.
        unsafe { Self::load(cells) }
    }
    unsafe fn splat(cell: f32) -> Self;
    unsafe fn add_product(self, left: Self, right: Self) -> Self;
    /// Writes or adds the first `lanes`, which are a multiple of eight or all.
    unsafe fn store(self, output: *mut f32, lanes: usize, accumulate: bool);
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

#[cfg(target_arch = "x86_64")]
mod x86 {
    use std::arch::x86_64::*;
    use std::mem::transmute;

    use super::Vector;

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
    pub struct Wide<const PAIRED: bool>(__m512);

    impl<const PAIRED: bool> Vector for Wide<PAIRED> {
        const LANES: usize = 16;

        #[inline(always)]
        unsafe fn load_first(cells: *const f32, lanes: usize) -> Self {
            // SAFETY: the trait's contract; the mask keeps the other lanes from being read.
            Wide(unsafe { _mm512_maskz_loadu_ps(if lanes < 16 { 0xFF } else { 0xFFFF }, cells) })
        }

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
                let stored = if lanes < 16 { 0xFF } else { 0xFFFF };
                let added = if accumulate { stored } else { 0 };
                let earlier = _mm512_maskz_loadu_ps(added, output);
                _mm512_mask_storeu_ps(
                    output,
                    stored,
                    _mm512_mask_add_ps(self.0, added, earlier, self.0),
                );
            }
        }
    }
}
