//! Sizes a job by building it, and rehearsing its operations, on a device that only counts.

use std::convert::Infallible;
use std::ops::Range;

use anyhow::{Result, bail};
use vrgnn_store::Array;

use super::plan::{Place, Plan};
use super::{CountingAllocator, Machine, Placement};
use crate::backend::*;

/// What aligning and rounding add to a pinned buffer.
const PINNED_SLACK: usize = 128 << 10;

/// A back end whose buffers hold nothing, and whose operations only claim their scratch.
pub struct Planner {
    precision: Precision,
    on_gpu: bool,
    part: Part,
    /// The most that goes to a GPU in one piece, and that a checkpoint takes from it.
    largest_transfers: [usize; 2],
    plan: Plan,
}

impl Planner {
    pub(super) fn new(machine: &Machine, placement: Placement) -> Self {
        let mut plan = Plan::new(placement);
        plan.add(Part::Working, CountingAllocator::held() as usize);
        Planner {
            precision: machine.precision,
            on_gpu: machine.gpu().is_some(),
            part: Part::Data,
            largest_transfers: [0; 2],
            plan,
        }
    }

    /// Counts host memory that is no buffer of the back end's.
    pub fn add_working(&mut self, bytes: usize) {
        self.plan.add(Part::Working, bytes);
    }

    fn add_scratch(&mut self, op: &impl Operation<Self>) {
        if self.on_gpu {
            self.plan.add_at(Place::Gpu, Part::Scratch, op.gpu_scratch_bytes());
        }
    }

    pub(super) fn finish(mut self) -> Plan {
        if self.on_gpu {
            let [sent, taken] = self.largest_transfers;
            self.add_working(sent.saturating_add(taken).saturating_add(PINNED_SLACK));
        }
        self.plan
    }

    fn count<T>(&mut self, place: Place, len: usize) -> usize {
        let bytes = len.saturating_mul(size_of::<T>());
        self.plan.add_at(place, self.part, bytes);
        bytes
    }
}

impl Memory for Planner {
    type Buffer<T: Element> = ();

    fn precision(&self) -> Precision {
        self.precision
    }

    fn account_to(&mut self, part: Part) {
        self.part = part;
    }

    fn allocate<T: Element>(&mut self, len: usize) -> Result<()> {
        let bytes = self.count::<T>(if self.on_gpu { Place::Gpu } else { Place::Host }, len);
        if self.part == Part::Estimator {
            self.largest_transfers[1] = self.largest_transfers[1].max(bytes);
        }
        Ok(())
    }

    fn allocate_overflow<T: Element>(&mut self, len: usize) -> Result<()> {
        if self.on_gpu {
            self.add_working(PINNED_SLACK);
        }
        self.count::<T>(if self.on_gpu { Place::Host } else { Place::Disk }, len);
        Ok(())
    }

    fn allocate_inbox<T: Element>(&mut self, len: usize) -> Result<()> {
        if self.on_gpu { self.allocate_overflow::<T>(len) } else { self.allocate::<T>(len) }
    }

    fn spill<T: Element>(&mut self, len: usize) -> Result<cpu::Buffer<T>> {
        self.count::<T>(Place::Disk, len);
        cpu::Buffer::zeroed(0, align_of::<u64>())
    }

    fn fill_bytes<T: Element>(&mut self, _: &mut (), _: u8) {}

    fn copy<T: Element>(&mut self, _: &(), _: &mut ()) {}

    fn copy_part<T: Element>(&mut self, _: (&(), Range<usize>), _: &mut (), _: usize) {}

    fn write<T: Element>(&mut self, _: &mut (), _: usize, _: &[T]) -> Result<()> {
        Ok(())
    }

    fn write_with<T: Element>(
        &mut self,
        _: &mut (),
        range: Range<usize>,
        _: impl FnOnce(&mut [T]),
    ) -> Result<()> {
        let bytes = range.len().saturating_mul(size_of::<T>());
        self.largest_transfers[0] = self.largest_transfers[0].max(bytes);
        Ok(())
    }

    fn read<T: Element>(&mut self, _: &(), _: usize) -> Result<Vec<T>> {
        bail!("a plan holds no values")
    }

    fn share<T: Element>(&mut self, values: &Array<T>) -> Result<()> {
        self.allocate::<T>(if self.on_gpu { values.len() } else { 0 })
    }
}

impl Device for Planner {
    const QUEUES_WORK: bool = true;

    type Recording = Infallible;

    fn record(&mut self, _: impl FnOnce(&mut Self)) -> Result<Option<Infallible>> {
        Ok(None)
    }

    unsafe fn replay(&mut self, recording: &Infallible) {
        match *recording {}
    }

    fn synchronize(&mut self) -> Result<()> {
        Ok(())
    }

    fn profile(&mut self, _: impl FnOnce(&mut Self)) -> Result<Timings> {
        bail!("a plan takes no time")
    }

    fn count_flops(&mut self, _: impl FnOnce(&mut Self)) -> Result<Flops> {
        bail!("a plan has no live rows")
    }

    fn attribute_to(&mut self, _: Option<usize>) {}
}

macro_rules! claim_scratch {
    ($($name:ident($operands:ident);)*) => {$(
        fn $name(&mut self, op: $operands<Self>) {
            self.add_scratch(&op);
        }
    )*};
}

impl Backend for Planner {
    with_operations!(claim_scratch);

    fn advance_clock(&mut self, _: &mut Clock<Self>) {}

    fn moving_average_lookup(&mut self, _: &mut MovingAverageStep<Self>) {}

    fn moving_average_decay(&mut self, _: &mut MovingAverageStep<Self>) {}

    fn moving_average_invalidate(&mut self, _: &mut MovingAverageStep<Self>) {}
}
