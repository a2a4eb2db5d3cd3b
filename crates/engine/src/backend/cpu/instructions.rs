//! The choice of vector instructions, made at run time so that one binary suits every processor.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Instructions {
    /// What every processor of the target has: SSE2 or NEON.
    Baseline,
    #[cfg(target_arch = "x86_64")]
    Avx2,
    #[cfg(target_arch = "x86_64")]
    Avx512,
    /// AVX-512 with the bf16 dot product.
    #[cfg(target_arch = "x86_64")]
    Avx512Bf16,
    /// AVX-512, with the tile unit for dense products in bf16.
    #[cfg(target_arch = "x86_64")]
    Amx,
}

impl Instructions {
    /// Those that this processor has, the best last. AMX counts only if it passes its trial, which
    /// the first call runs.
    pub fn available() -> Vec<Self> {
        #[cfg(all(target_arch = "x86_64", target_os = "linux"))]
        if super::amx::is_trusted() {
            return [Self::without_amx(), vec![Self::Amx]].concat();
        }
        Self::without_amx()
    }

    pub(super) fn without_amx() -> Vec<Self> {
        #[cfg(target_arch = "x86_64")]
        let further = {
            use std::arch::is_x86_feature_detected as has;
            [
                (Self::Avx2, has!("avx2") && has!("fma") && has!("bmi1") && has!("bmi2")),
                (Self::Avx512, has!("avx512bw") && has!("avx512dq") && has!("avx512vl")),
                (Self::Avx512Bf16, has!("avx512bf16")),
            ]
        };
        #[cfg(not(target_arch = "x86_64"))]
        let further: [(Self, bool); 0] = [];
        let present = further.into_iter().map_while(|(set, present)| present.then_some(set));
        std::iter::once(Self::Baseline).chain(present).collect()
    }

    pub fn best() -> Self {
        Self::available().pop().unwrap_or(Self::Baseline)
    }

    /// Whether the processor can run them, rightly or not. Asking starts no trial.
    pub(super) fn are_present(self) -> bool {
        #[cfg(all(target_arch = "x86_64", target_os = "linux"))]
        if self == Self::Amx {
            return super::amx::is_present();
        }
        Self::without_amx().contains(&self)
    }

    pub(super) fn best_without_amx() -> Self {
        Self::without_amx().pop().unwrap_or(Self::Baseline)
    }

    /// Whether a vector has 16 lanes, and there are 32 of them.
    #[inline(always)]
    pub(super) fn are_wide(self) -> bool {
        #[cfg(target_arch = "x86_64")]
        return !matches!(self, Self::Baseline | Self::Avx2);
        #[cfg(not(target_arch = "x86_64"))]
        false
    }

    /// What to tell the user, if this processor has AMX and it failed its trial.
    pub fn warning() -> Option<String> {
        #[cfg(all(target_arch = "x86_64", target_os = "linux"))]
        return super::amx::warning();
        #[cfg(not(all(target_arch = "x86_64", target_os = "linux")))]
        None
    }

    /// Runs `work` as compiled for these instructions, which reach only the code that is inlined
    /// into it: mark the closure and what it calls `#[inline(always)]`.
    ///
    /// # Safety
    /// The processor must have them.
    #[inline(always)]
    pub(super) unsafe fn vectorized(self, work: impl FnOnce()) {
        #[cfg(target_arch = "x86_64")]
        #[target_feature(enable = "avx2,fma,bmi1,bmi2")]
        fn avx2(work: impl FnOnce()) {
            work();
        }
        #[cfg(target_arch = "x86_64")]
        #[target_feature(enable = "avx512bw,avx512dq,avx512vl,bmi1,bmi2")]
        fn avx512(work: impl FnOnce()) {
            work();
        }
        match self {
            Self::Baseline => work(),
            // SAFETY: the caller vouches for the instructions.
            #[cfg(target_arch = "x86_64")]
            Self::Avx2 => unsafe { avx2(work) },
            // SAFETY: as above.
            #[cfg(target_arch = "x86_64")]
            Self::Avx512 | Self::Avx512Bf16 | Self::Amx => unsafe { avx512(work) },
        }
    }
}

impl std::fmt::Display for Instructions {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        formatter.write_str(match self {
            Self::Baseline if cfg!(target_arch = "aarch64") => "NEON",
            Self::Baseline => "baseline instructions",
            #[cfg(target_arch = "x86_64")]
            Self::Avx2 => "AVX2",
            #[cfg(target_arch = "x86_64")]
            Self::Avx512 => "AVX-512",
            #[cfg(target_arch = "x86_64")]
            Self::Avx512Bf16 => "AVX-512 with bf16",
            #[cfg(target_arch = "x86_64")]
            Self::Amx => "AVX-512 with AMX",
        })
    }
}

/// Asks for the cache line at this address, which need not be valid.
#[inline(always)]
pub(super) fn prefetch<T>(address: *const T) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: a prefetch never faults, and every x86-64 processor has the instruction.
    unsafe {
        std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T0 }>(address.cast());
    }
    let _ = address;
}

/// As [`prefetch`], but leaves the first-level cache to the data in use.
#[inline(always)]
pub(super) fn prefetch_far<T>(address: *const T) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: a prefetch never faults, and every x86-64 processor has the instruction.
    unsafe {
        std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T1 }>(address.cast());
    }
    let _ = address;
}
