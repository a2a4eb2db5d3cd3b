//! Cases for `count_not_finite`.

use anyhow::Result;

use super::{Loaded, Output, Random, cycle, load_prefix, loaded};
use crate::backend::{Backend, CountNotFinite};

/// What the counter holds before.
pub const EARLIER_COUNT: u64 = 7;

#[derive(Clone, Copy, Debug)]
pub struct Shape {
    /// A multiple of eight.
    pub len: usize,
    pub not_finite: usize,
}

pub fn shapes() -> Vec<Shape> {
    let sizes = [(8, 0), (8, 8), (1048, 1), (40_008, 0), (40_008, 900)];
    sizes.map(|(len, not_finite)| Shape { len, not_finite }).into()
}

pub struct Case {
    pub shape: Shape,
    values: Vec<f32>,
}

impl Case {
    pub fn new(shape: Shape, random: &mut Random) -> Self {
        let finite = [1.5, f32::MAX, f32::MIN, -0.0, 1e-40];
        let mut values = Vec::from_iter((0..shape.len).map(|index| cycle(&finite, index)));
        for (index, place) in random.distinct(shape.not_finite, shape.len).into_iter().enumerate() {
            values[place as usize] = cycle(&[f32::NAN, f32::INFINITY, f32::NEG_INFINITY], index);
        }
        Case { shape, values }
    }

    pub(super) fn load<'a, B: Backend + 'a>(&'a self, backend: &mut B) -> Result<Loaded<'a, B>> {
        let len = self.shape.len;
        let values = load_prefix(backend, &self.values, len + 8)?;
        loaded(
            backend.upload(&[EARLIER_COUNT])?,
            move |backend: &mut B, counters| {
                backend.count_not_finite(CountNotFinite { values: &values, len, counters });
            },
            |backend, counters| {
                Ok(vec![Output::exact("count", [backend.read(counters, 1)?[0] as f64])])
            },
        )
    }
}
