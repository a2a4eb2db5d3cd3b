//! Launches `kernels/clock.cu`.

use super::Cuda;
use super::kernels::{ADVANCE_CLOCK, AdvanceClockArgs};
use super::launch::Work;
use crate::backend::Clock;

pub fn advance_clock(cuda: &mut Cuda, clock: &mut Clock<Cuda>) {
    cuda.launch(
        ADVANCE_CLOCK,
        Work::Blocks(1),
        AdvanceClockArgs { step: clock.step.range_mut(0, 1) },
    );
}
