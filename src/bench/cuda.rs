//! A GPU's limits, and its timing.

use anyhow::{Result, ensure};

use super::{Bench, Limits, Outcome, Timing, is_preparation, measure};
use crate::backend::cpu::Cpu;
use crate::backend::cuda::{Buffer, Cuda};
use crate::backend::{Device, Memory, Precision};
use crate::check::Case;

/// Far longer than the host takes to queue any operation.
const HEAD_START_SECONDS: f64 = 1e-3;
const RUNS: usize = 10;

pub struct CudaBench {
    cuda: Cuda,
    cpu: Cpu,
    probes: Probes,
}

struct Probes {
    area: Buffer<u32>,
    count: Buffer<u64>,
    /// Of arithmetic, which last for the head start.
    rounds: u32,
}

impl CudaBench {
    pub fn new(ordinal: usize, precision: Precision, flush_bytes: usize) -> Result<Self> {
        let mut cuda = Cuda::open(ordinal, precision)?;
        let (area, mut count) = (cuda.filled(flush_bytes / 4, 1)?, cuda.filled(1, 0)?);
        let mut rounds = 1;
        while rounds < Cuda::MOST_PROBE_ROUNDS {
            // The least of several, because the host may be late for any one.
            let runs =
                |cuda: &mut Cuda| (0..3).for_each(|_| cuda.probe_arithmetic(rounds, &mut count));
            if cuda.profile(runs)?.iter().all(|timed| timed.seconds >= HEAD_START_SECONDS) {
                break;
            }
            rounds *= 2;
        }
        Ok(CudaBench { cuda, cpu: Cpu::new(precision), probes: Probes { area, count, rounds } })
    }

    /// `probe` launches one kernel, and says how much work that is.
    fn best_rate(&mut self, mut probe: impl FnMut(&mut Cuda, &mut Probes) -> f64) -> Result<f64> {
        let (probes, mut work) = (&mut self.probes, 0.0);
        // Each run gives the host a head start on the next.
        let runs = self.cuda.profile(|cuda| (0..RUNS).for_each(|_| work = probe(cuda, probes)))?;
        Ok(runs.iter().map(|timed| work / timed.seconds).fold(0.0, f64::max))
    }
}

impl Bench for CudaBench {
    fn limits(&mut self) -> Result<Limits> {
        self.cuda.fill_bytes(&mut self.probes.count, 0);
        let launches_per_second = self.best_rate(|cuda, probes| {
            cuda.probe_arithmetic(probes.rounds, &mut probes.count);
            1.0
        })?;
        let multiply_adds = self.cuda.read(&self.probes.count, 1)?[0] as f64 / RUNS as f64;
        ensure!(multiply_adds > 0.0, "{} ran no arithmetic: see `vrgnn doctor`", self.cuda.name());
        let read = self.best_rate(|cuda, probes| cuda.probe_read(&probes.area) as f64)?;
        let copy = self.best_rate(|cuda, probes| cuda.probe_copy(&mut probes.area) as f64)?;
        let flops_per_second = 2.0 * multiply_adds * launches_per_second;
        Ok(Limits { flops_per_second, bytes_per_second: read.max(copy) })
    }

    fn measure(&mut self, kernel: &str, case: &Case, timing: Timing) -> Result<Outcome> {
        let Probes { area, count, rounds } = &mut self.probes;
        measure(&mut self.cuda, &mut self.cpu, case, timing.repeats, |cuda, launch| {
            let operations = cuda.profile(|cuda| {
                if timing.cold {
                    cuda.probe_read(area);
                }
                // The launch and its events are queued while this runs, so none waits for the host.
                cuda.probe_arithmetic(*rounds, count);
                launch(cuda);
            })?;
            let counts = |name: &str| !name.starts_with("probe") && !is_preparation(name, kernel);
            Ok(operations
                .iter()
                .filter(|timed| counts(timed.operation))
                .map(|timed| timed.seconds)
                .sum())
        })
    }
}
