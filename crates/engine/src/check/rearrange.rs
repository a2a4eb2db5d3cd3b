//! Cases for `rearrange`.

use anyhow::Result;

use super::{Loaded, Output, Random, loaded};
use crate::backend::{Arrangement, Backend, Rearrange, round_to_bf16};

/// What the target holds before the copy, and must keep outside the weight.
pub const UNTOUCHED: f32 = 2.0;

#[derive(Clone, Copy, Debug)]
pub struct Shape {
    /// The outputs, the parts and the inputs of a part.
    pub lens: [usize; 3],
    pub from: Arrangement,
    pub to: Arrangement,
    pub has_shadow: bool,
    pub adds: bool,
}

impl Shape {
    /// From the flat vector's arrangement to each of those that a product reads, and back.
    pub fn every_way(lens: [usize; 3]) -> impl Iterator<Item = Self> {
        let [outputs, parts, inputs] = lens;
        let flat = Arrangement { start: 16, steps: [parts * inputs, inputs, 1] };
        let arranged = [
            [1, outputs, parts * outputs],
            [1, inputs * outputs, outputs],
            [inputs, outputs * inputs, 1],
        ];
        arranged.into_iter().flat_map(move |steps| {
            let arranged = Arrangement { start: 8, steps };
            [
                Shape { lens, from: flat, to: arranged, has_shadow: steps[2] == 1, adds: false },
                Shape {
                    lens,
                    from: arranged,
                    to: flat,
                    has_shadow: false,
                    adds: steps[2] == 1 && parts == 1,
                },
            ]
        })
    }

    /// The length of both vectors, which have room before and after the weight.
    pub fn vector_len(&self) -> usize {
        self.lens.iter().product::<usize>() + 24
    }
}

pub fn shapes() -> Vec<Shape> {
    [[8, 1, 8], [8, 2, 8], [48, 2, 104], [16, 1, 1440]]
        .into_iter()
        .flat_map(Shape::every_way)
        .collect()
}

pub struct Case {
    pub shape: Shape,
    pub from: Vec<f32>,
}

impl Case {
    pub fn new(shape: Shape, random: &mut Random) -> Self {
        Case { shape, from: random.floats(shape.vector_len(), -1.0, 1.0) }
    }

    pub(super) fn load<'a, B: Backend + 'a>(&'a self, backend: &mut B) -> Result<Loaded<'a, B>> {
        let shape = self.shape;
        let from = backend.upload(&self.from)?;
        let before = vec![UNTOUCHED; shape.vector_len()];
        loaded(
            (backend.upload(&before)?, backend.upload(&round_to_bf16(&before))?),
            move |backend: &mut B, (to, shadow)| {
                backend.rearrange(Rearrange {
                    shape: shape.lens,
                    from: &from,
                    from_arrangement: shape.from,
                    to,
                    shadow: shape.has_shadow.then_some(shadow),
                    to_arrangement: shape.to,
                    adds: shape.adds,
                });
            },
            move |backend, (to, shadow)| {
                Ok(vec![
                    Output::exact("weight", backend.read(to, shape.vector_len())?),
                    Output::exact("shadow", backend.read(shadow, shape.vector_len())?),
                ])
            },
        )
    }
}
