//! Launches `kernels/probe.cu`. A profile lists each probe, under a name that starts with `probe`.

use super::kernels::{
    PROBE_ARITHMETIC, PROBE_COPY, PROBE_READ, ProbeArithmeticArgs, ProbeMemoryArgs,
};
use super::launch::Work;
use super::{Buffer, Cuda};

impl Cuda {
    pub const MOST_PROBE_ROUNDS: u32 = 1 << 19;

    /// Reads all of `area`, and so pushes everything else out of L2. Gives the bytes moved.
    pub fn probe_read(&mut self, area: &Buffer<u32>) -> usize {
        let units = area.len() / 4;
        let to = self.scratch("probe", 1);
        let arguments = ProbeMemoryArgs { from: area.ptr(), to, units: units as u64 };
        self.timed("probe_read", |cuda| cuda.launch(PROBE_READ, Work::Threads(units), arguments));
        16 * units
    }

    /// Copies the first half of `area` to the second. Gives the bytes moved.
    pub fn probe_copy(&mut self, area: &mut Buffer<u32>) -> usize {
        let units = area.len() / 8;
        let to = area.range_mut(4 * units, 4 * units);
        let arguments = ProbeMemoryArgs { from: area.ptr(), to, units: units as u64 };
        self.timed("probe_copy", |cuda| cuda.launch(PROBE_COPY, Work::Threads(units), arguments));
        32 * units
    }

    /// Keeps the whole device multiplying, and adds the number of multiply-adds to `count[0]`.
    pub fn probe_arithmetic(&mut self, rounds: u32, count: &mut Buffer<u64>) {
        assert!(rounds <= Self::MOST_PROBE_ROUNDS);
        let arguments = ProbeArithmeticArgs { rounds, one: 1.0, count: count.range_mut(0, 1) };
        self.timed("probe_arithmetic", |cuda| {
            cuda.launch(PROBE_ARITHMETIC, Work::Blocks(usize::MAX), arguments);
        });
    }
}
