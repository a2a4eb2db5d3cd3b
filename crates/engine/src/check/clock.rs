//! Cases for `advance_clock`, with the copy that keeps the step number from before it.

use anyhow::Result;

use super::{Loaded, Output, POISON, Random, loaded};
use crate::backend::{Backend, Clock};

/// The step number.
pub type Shape = u32;

pub fn shapes() -> Vec<Shape> {
    vec![0, 65_535, u32::MAX - 2]
}

pub struct Case {
    pub shape: Shape,
}

impl Case {
    pub fn new(shape: Shape, _: &mut Random) -> Self {
        Case { shape }
    }

    pub(super) fn load<'a, B: Backend + 'a>(&'a self, backend: &mut B) -> Result<Loaded<'a, B>> {
        loaded(
            (Clock::new(backend, self.shape)?, backend.filled(1, POISON)?),
            |backend: &mut B, (clock, before)| {
                backend.copy(&clock.step, before);
                backend.advance_clock(clock);
            },
            |backend, (clock, before)| {
                Ok(vec![
                    Output::exact("before", backend.read(before, 1)?),
                    Output::exact("after", backend.read(&clock.step, 1)?),
                ])
            },
        )
    }
}
