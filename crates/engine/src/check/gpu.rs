//! Holds a GPU's kernels to the CPU's results, for `doctor` and for a GPU's first use.

use std::num::NonZeroU32;

use anyhow::{Context, Result};

use super::{Case, Extent, Operation, Output};
use crate::backend::cpu::Cpu;
use crate::backend::cuda::Cuda;
use crate::backend::{Memory, Precision};

/// One device in one precision, and the CPU to compare it with.
pub struct GpuCheck {
    whole: Cuda,
    /// The cases are small, so on a whole GPU they would never take a product's large tiles, nor
    /// send a block round its loop a second time. On one multiprocessor they do both.
    capped: Cuda,
    cpu: Cpu,
}

/// What came of checking one operation.
pub struct Verdict {
    /// How many cases ran. The check stops at the first that fails.
    pub cases: usize,
    pub failure: Option<anyhow::Error>,
}

impl GpuCheck {
    pub fn open(ordinal: usize, precision: Precision) -> Result<Self> {
        let whole = Cuda::open(ordinal, precision)?;
        let capped = Cuda::open_capped(ordinal, precision, Some(NonZeroU32::MIN))?;
        Ok(GpuCheck { whole, capped, cpu: Cpu::reference(precision) })
    }

    pub fn run(&mut self, operation: &Operation, extent: Extent) -> Verdict {
        let mut cases = 0;
        let outcome = operation.each_case(0, self.cpu.precision(), extent).try_for_each(|case| {
            cases += 1;
            self.compare(&case).with_context(|| format!("{:?}", case.shape()))
        });
        Verdict { cases, failure: outcome.err() }
    }

    fn compare(&mut self, case: &Case) -> Result<()> {
        let expected = case.run(&mut self.cpu).context("the CPU failed")?;
        ensure_agreement(case, &mut self.whole, &expected)?;
        ensure_agreement(case, &mut self.capped, &expected).context("on one multiprocessor")
    }
}

fn ensure_agreement(case: &Case, gpu: &mut Cuda, expected: &[Output]) -> Result<()> {
    let actual = case.run(gpu)?;
    actual.iter().zip(expected).try_for_each(|(actual, peer)| actual.check_against_peer(peer))
}
