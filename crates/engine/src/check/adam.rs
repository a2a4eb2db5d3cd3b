//! Cases for `adam`.

use anyhow::{Result, ensure};

use super::{Loaded, Output, Random, Tolerance, cycle, loaded};
use crate::backend::{Adam, Backend, Clock, Precision, Weights, round_to_bf16};

#[derive(Clone, Copy, Debug)]
pub struct Shape {
    /// A multiple of eight.
    pub len: usize,
    /// The first parameter to update.
    pub start: usize,
    pub step: u32,
    pub learning_rate: f32,
    pub weight_decay: f32,
}

pub fn shapes() -> Vec<Shape> {
    [
        (8, 0, 0.0),
        (1048, 0, 0.0),
        (264, 1, 0.1),
        (40_008, 9, 0.0),
        (72, 700, 5e-4),
        (72, 3 << 30, 0.1),
    ]
    .map(|(len, step, weight_decay)| Shape {
        len,
        start: 0,
        step,
        learning_rate: 0.1,
        weight_decay,
    })
    .into_iter()
    .flat_map(|whole| [whole, Shape { start: whole.len / 24 * 8, ..whole }])
    .collect()
}

pub struct Case {
    pub shape: Shape,
    pub weights: Vec<f32>,
    pub gradients: Vec<f32>,
    pub first_moments: Vec<f32>,
    pub second_moments: Vec<f32>,
}

impl Case {
    pub fn new(shape: Shape, random: &mut Random) -> Self {
        let Shape { len, step, .. } = shape;
        let warm = step.min(1) as f32;
        // Gradients as small as epsilon show where it is added.
        let gradient = |i| random.between(-1.0, 1.0) * cycle(&[1.0, 1e-8, 1.0, 1e-3, 0.0], i);
        let mut case = Case {
            shape,
            gradients: (0..len).map(gradient).collect(),
            weights: random.floats(len, -0.2, 0.2),
            first_moments: random.floats(len, -0.1 * warm, 0.1 * warm),
            second_moments: random.floats(len, 0.005 * warm, 0.01 * warm),
        };
        // Padding, which must stay zero.
        let Case { weights, gradients, first_moments, second_moments, .. } = &mut case;
        for values in [weights, gradients, first_moments, second_moments] {
            values[len - 1] = 0.0;
        }
        case
    }

    pub(super) fn load<'a, B: Backend + 'a>(&'a self, backend: &mut B) -> Result<Loaded<'a, B>> {
        let Shape { len, start, step, learning_rate, weight_decay } = self.shape;
        let clock = Clock::new(backend, step)?;
        let gradients = backend.upload(&self.gradients)?;
        let mut weights = Weights::new(backend, len)?;
        weights.write(backend, &self.weights)?;
        loaded(
            (
                weights,
                backend.upload(&self.first_moments)?,
                backend.upload(&self.second_moments)?,
                clock,
            ),
            move |backend: &mut B, (weights, first_moments, second_moments, clock)| {
                backend.adam(Adam {
                    start,
                    learning_rate,
                    weight_decay,
                    clock,
                    gradients: &gradients,
                    first_moments,
                    second_moments,
                    weights,
                });
            },
            move |backend, (weights, first, second, clock)| {
                ensure!(backend.read(&clock.step, 1)? == [step + 1], "the clock did not advance");
                let master = backend.read(&weights.master, len)?;
                if backend.precision() == Precision::Bf16 {
                    let fresh = backend.read(&weights.shadow, len)? == round_to_bf16(&master);
                    ensure!(fresh, "the shadow is not the rounded weights");
                }
                let within = |magnitude| Tolerance::of_sum(1, magnitude);
                Ok(vec![
                    Output::vector("weights", master, within(0.4)),
                    Output::vector("first moments", backend.read(first, len)?, within(0.2)),
                    Output::vector("second moments", backend.read(second, len)?, within(0.01)),
                ])
            },
        )
    }
}
