//! The CPU's limits, and its timing.

use std::hint::black_box;
use std::time::Instant;

use anyhow::Result;
use rayon::prelude::*;

use super::{Bench, Limits, Outcome, Samples, Timing, is_preparation, measure};
use crate::backend::cpu::{Buffer, Cpu, Instructions};
use crate::backend::{Device, Memory, Precision};
use crate::check::Case;

/// The lengths of runs of arithmetic, with how many there are. Short ones fit between the
/// interruptions of a busy machine, and long ones outweigh waking many threads.
const RUNS: [(u32, usize); 2] = [(1 << 17, 150), (1 << 20, 20)];
/// A thread's part of one timing of memory, which is short for the same reason.
const PIECE_BYTES: usize = 16 << 20;
const SWEEPS: usize = 5;

pub struct CpuBench {
    cpu: Cpu,
    /// Its products have a micro-kernel of their own, and its other loops are compiled apart.
    baseline: Cpu,
    area: Buffer<u64>,
}

impl CpuBench {
    pub fn new(precision: Precision, flush_bytes: usize) -> Result<Self> {
        let mut cpu = Cpu::new(precision);
        // Pages that were never written all share one frame.
        let area = cpu.filled(flush_bytes / 8, 1)?;
        Ok(CpuBench {
            cpu,
            baseline: Cpu::with_instructions(precision, Instructions::Baseline),
            area,
        })
    }
}

impl Bench for CpuBench {
    fn limits(&mut self) -> Result<Limits> {
        let precision = self.cpu.precision();
        let flops = |rounds| {
            2.0 * rayon::broadcast(|_| multiply_adds(precision, rounds)).into_iter().sum::<f64>()
        };
        let runs = RUNS.into_iter().flat_map(|(rounds, runs)| std::iter::repeat_n(rounds, runs));
        let flops_per_second = runs.map(|rounds| rate(|| flops(rounds))).fold(0.0, f64::max);
        // Which of these is fastest differs from chip to chip.
        let sweeps = [Sweep::Read, Sweep::Copy, Sweep::Update];
        let bytes_per_second =
            sweeps.map(|sweep| sweep.bandwidth(&mut self.area)).into_iter().fold(0.0, f64::max);
        Ok(Limits { flops_per_second, bytes_per_second })
    }

    fn measure(&mut self, kernel: &str, case: &Case, timing: Timing) -> Result<Outcome> {
        measure(&mut self.cpu, &mut self.baseline, case, timing.repeats, |cpu, launch| {
            if timing.cold {
                Sweep::Read.run(&mut self.area);
            }
            let start = Instant::now();
            let operations = cpu.profile(launch)?;
            let elapsed = start.elapsed().as_secs_f64();
            let preparation =
                operations.iter().filter(|timed| is_preparation(timed.operation, kernel));
            Ok(elapsed - preparation.map(|timed| timed.seconds).sum::<f64>())
        })
    }
}

/// `work` says how much it did.
fn rate(work: impl FnOnce() -> f64) -> f64 {
    let start = Instant::now();
    work() / start.elapsed().as_secs_f64()
}

#[derive(Clone, Copy)]
enum Sweep {
    Read,
    /// From one half to the other.
    Copy,
    /// In place.
    Update,
}

impl Sweep {
    /// The median over the area's pieces, since the best may have lingered in a cache.
    fn bandwidth(self, area: &mut [u64]) -> f64 {
        let mut rates = vec![];
        for _ in 0..SWEEPS {
            let pieces = area.chunks_mut(PIECE_BYTES / 8 * rayon::current_num_threads());
            rates.extend(pieces.map(|piece| rate(|| self.run(piece) as f64)));
        }
        Samples::new(rates).median()
    }

    /// On all threads. Gives the bytes read and written.
    fn run(self, area: &mut [u64]) -> usize {
        let share = area.len().div_ceil(rayon::current_num_threads());
        let of_part = |part: &mut [u64]| match Instructions::best() {
            Instructions::Baseline => self.over(part),
            // SAFETY: every set but the baseline includes AVX2.
            #[cfg(target_arch = "x86_64")]
            _ => unsafe { x86::sweep(self, part) },
        };
        area.par_chunks_mut(share).map(of_part).sum()
    }

    #[inline(always)]
    fn over(self, part: &mut [u64]) -> usize {
        // Two streams keep more loads in flight than one.
        let (first, second) = part.split_at_mut(part.len() / 2);
        let pairs = first.iter_mut().zip(second);
        let (len, words_moved) = (pairs.len(), if let Sweep::Update = self { 4 } else { 2 });
        match self {
            Sweep::Read => _ = black_box(pairs.fold(0, |all, (a, b)| all ^ *a ^ *b)),
            Sweep::Copy => pairs.for_each(|(a, b)| *b = *a),
            Sweep::Update => pairs.for_each(|(a, b)| (*a, *b) = (!*a, !*b)),
        }
        8 * words_moved * len
    }
}

/// Runs chains of the instruction that products use, and gives the number of multiply-adds. Each
/// adds one to its lane, so the count is the result itself, exact for fewer than 2²³ rounds.
fn multiply_adds(precision: Precision, rounds: u32) -> f64 {
    match (Instructions::best(), precision) {
        (Instructions::Baseline, _) => {
            let one = black_box([1.0f32; 4]);
            let step = |mut sums: [f32; 4]| {
                for (sum, one) in sums.iter_mut().zip(one) {
                    *sum = match cfg!(target_arch = "aarch64") {
                        true => one.mul_add(one, *sum),
                        false => *sum * one + one,
                    };
                }
                sums
            };
            const CHAINS: usize = if cfg!(target_arch = "aarch64") { 24 } else { 14 };
            chains::<_, CHAINS>([0.0; 4], rounds, step)
                .as_flattened()
                .iter()
                .copied()
                .map(f64::from)
                .sum()
        }
        // One of the tile unit's rounds is as long as several of the others.
        #[cfg(all(target_arch = "x86_64", target_os = "linux"))]
        (Instructions::Amx, Precision::Bf16) => crate::backend::cpu::tile_multiply_adds(rounds / 8),
        // SAFETY: `best` names only instructions that the processor has.
        #[cfg(target_arch = "x86_64")]
        (set, _) => unsafe {
            match (set, precision) {
                (Instructions::Avx2, _) => x86::avx2(rounds),
                (Instructions::Avx512Bf16, Precision::Bf16) => x86::avx512_bf16(rounds),
                _ => x86::avx512(rounds),
            }
        },
    }
}

/// Independent chains, enough to hide the instruction's latency and few enough to stay in registers.
#[inline(always)]
fn chains<V: Copy, const CHAINS: usize>(
    zero: V,
    rounds: u32,
    step: impl Fn(V) -> V,
) -> [V; CHAINS] {
    let mut sums = [zero; CHAINS];
    // Hidden one by one, or the compiler would run a single chain.
    for sum in &mut sums {
        *sum = black_box(zero);
    }
    for _ in 0..rounds {
        for sum in &mut sums {
            *sum = step(*sum);
        }
    }
    sums
}

#[cfg(target_arch = "x86_64")]
mod x86 {
    use std::arch::x86_64::*;

    use super::{Sweep, black_box, chains};

    #[target_feature(enable = "avx2")]
    pub fn sweep(sweep: Sweep, part: &mut [u64]) -> usize {
        sweep.over(part)
    }

    #[target_feature(enable = "avx2,fma")]
    pub fn avx2(rounds: u32) -> f64 {
        let one = black_box(_mm256_set1_ps(1.0));
        let sums =
            chains::<_, 12>(_mm256_setzero_ps(), rounds, |sum| _mm256_fmadd_ps(one, one, sum));
        bytemuck::cast_slice::<_, f32>(&sums).iter().copied().map(f64::from).sum()
    }

    #[target_feature(enable = "avx512f")]
    pub fn avx512(rounds: u32) -> f64 {
        let one = black_box(_mm512_set1_ps(1.0));
        total(chains(_mm512_setzero_ps(), rounds, |sum| _mm512_fmadd_ps(one, one, sum)))
    }

    #[target_feature(enable = "avx512f,avx512bf16")]
    pub fn avx512_bf16(rounds: u32) -> f64 {
        let ones = black_box(_mm512_cvtne2ps_pbh(_mm512_set1_ps(1.0), _mm512_set1_ps(1.0)));
        total(chains(_mm512_setzero_ps(), rounds, |sum| _mm512_dpbf16_ps(sum, ones, ones)))
    }

    #[target_feature(enable = "avx512f")]
    fn total(sums: [__m512; 16]) -> f64 {
        sums.into_iter().map(|sum| f64::from(_mm512_reduce_add_ps(sum))).sum()
    }
}
