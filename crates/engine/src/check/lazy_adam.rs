//! Cases for `lazy_adam`.

use anyhow::Result;

use super::{Loaded, Output, Random, Tolerance, adam, load_prefix, loaded};
use crate::backend::{Backend, Clock, ColumnList, LazyAdam, WeightRows};

#[derive(Clone, Copy, Debug)]
pub struct Shape {
    pub weight: WeightRows,
    /// How many rows are listed, if there is a list.
    pub listed: Option<usize>,
    pub step: u32,
    pub weight_decay: f32,
}

pub const LEARNING_RATE: f32 = 0.1;

pub fn shapes() -> Vec<Shape> {
    [
        ([8, 1, 8], Some(0), 0, 0.0),
        ([40, 1, 8], Some(40), 0, 0.0),
        ([48, 2, 136], Some(17), 1, 0.1),
        ([24, 2, 128], None, 9, 0.0),
        ([16, 1, 608], None, 700, 5e-4),
        ([3000, 1, 16], Some(2100), 3 << 30, 0.0),
    ]
    .map(|([rows, parts, part_len], listed, step, weight_decay)| Shape {
        weight: WeightRows { rows, parts, part_len },
        listed,
        step,
        weight_decay,
    })
    .into()
}

pub struct Case {
    pub shape: Shape,
    /// The row of the weight that each row of the gradients is of.
    pub rows: Vec<u32>,
    /// It goes on after the weight. Of the gradient's runs, one in four is zeros, and another is
    /// zeros but for its last value.
    pub state: adam::Case,
}

impl Case {
    pub fn new(shape: Shape, random: &mut Random) -> Self {
        let Shape { weight, listed, step, weight_decay } = shape;
        let rows = match listed {
            Some(count) => random.distinct(count, weight.rows),
            None => Vec::from_iter(0..weight.rows as u32),
        };
        let len = weight.values() + 8;
        let whole = adam::Shape { len, start: 0, step, learning_rate: LEARNING_RATE, weight_decay };
        let mut state = adam::Case::new(whole, random);
        state.gradients.truncate(rows.len() * weight.row_len());
        for run in state.gradients.chunks_mut(weight.part_len) {
            match random.below(4) {
                0 => run.fill(-0.0),
                1 => run[..weight.part_len - 1].fill(0.0),
                _ => {}
            }
        }
        Case { shape, rows, state }
    }

    pub(super) fn load<'a, B: Backend + 'a>(&'a self, backend: &mut B) -> Result<Loaded<'a, B>> {
        let Shape { weight, listed, step, weight_decay } = self.shape;
        let state = &self.state;
        let len = state.shape.len;
        let clock = Clock::new(backend, step)?;
        let gradients = load_prefix(backend, &state.gradients, len)?;
        let mut list = ColumnList::new(backend, weight.rows, weight.rows)?;
        list.columns = load_prefix(backend, &self.rows, weight.rows)?;
        backend.write(&mut list.count, 0, &[self.rows.len() as u32])?;
        loaded(
            [
                backend.upload(&state.weights)?,
                backend.upload(&state.first_moments)?,
                backend.upload(&state.second_moments)?,
            ],
            move |backend: &mut B, [weights, first_moments, second_moments]| {
                backend.lazy_adam(LazyAdam {
                    learning_rate: LEARNING_RATE,
                    weight_decay,
                    clock: &clock,
                    shape: weight,
                    listed: listed.map(|_| &list),
                    gradients: &gradients,
                    first_moments,
                    second_moments,
                    weights,
                });
            },
            move |backend, [weights, first, second]| {
                let within = |magnitude| Tolerance::of_sum(1, magnitude);
                Ok(vec![
                    Output::vector("weights", backend.read(weights, len)?, within(0.4)),
                    Output::vector("first moments", backend.read(first, len)?, within(0.2)),
                    Output::vector("second moments", backend.read(second, len)?, within(0.01)),
                ])
            },
        )
    }
}
