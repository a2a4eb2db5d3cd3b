//! How a device runs operations: directly or from a recording, side by side, timed, and among ranks.

use anyhow::Result;

use super::{Flops, Memory};
use crate::cluster::World;

/// One operation that ran.
#[derive(Clone, Copy, Debug)]
pub struct Timed {
    pub operation: &'static str,
    /// As [`Device::attribute_to`] last gave it.
    pub hop: Option<usize>,
    pub seconds: f64,
}

pub type Timings = Vec<Timed>;

pub trait Device: Memory {
    /// Whether an operation returns before it has run. The host is then free meanwhile, and must
    /// wait to learn any result.
    const QUEUES_WORK: bool;

    /// A sequence of operations that can run again without the host.
    type Recording;

    /// Records what `work` queues without running it. Gives `None`, and does not call `work`, if
    /// this back end runs operations directly.
    fn record(&mut self, work: impl FnOnce(&mut Self)) -> Result<Option<Self::Recording>>;

    /// # Safety
    /// Every buffer that the recorded operations named must still be alive.
    unsafe fn replay(&mut self, recording: &Self::Recording);

    /// Waits for all queued work.
    fn synchronize(&mut self) -> Result<()>;

    /// Runs `side` beside `main`, where the device can. Neither may write what the other uses.
    fn overlap(&mut self, side: impl FnOnce(&mut Self) + Send, main: impl FnOnce(&mut Self)) {
        side(self);
        main(self);
    }

    /// Runs `work`, and may put off the last additions to the parameters' gradients until its end, to
    /// make them all at once. Until then only `rearrange` may read such a gradient, and none may be
    /// written twice without that.
    fn defer_sums(&mut self, work: impl FnOnce(&mut Self)) {
        work(self);
    }

    /// Runs `work` one operation after another, and times each.
    fn profile(&mut self, work: impl FnOnce(&mut Self)) -> Result<Timings>;

    /// Runs `work` one operation after another, and adds up their arithmetic. It waits for each.
    fn count_flops(&mut self, work: impl FnOnce(&mut Self)) -> Result<Flops>;

    /// A profile charges the next operations to the layer at this distance from the output, or to none.
    fn attribute_to(&mut self, hop: Option<usize>);

    /// Readies [`Device::sum_over_ranks`] on every rank, and says what will carry the sums.
    fn join_ranks(&mut self, _world: World) -> Result<String> {
        Ok("MPI".to_owned())
    }

    /// Replaces the first `len` values by their sums over the ranks. Never recorded.
    fn sum_over_ranks(
        &mut self,
        world: World,
        values: &mut Self::Buffer<f32>,
        len: usize,
    ) -> Result<()> {
        let mut on_host = self.read(values, len)?;
        world.sum(&mut on_host);
        self.write(values, 0, &on_host)
    }
}
