//! Cases for `bias_gradient`.

use anyhow::Result;

use super::{
    Loaded, Output, POISON, Parameters, ROW_SHAPES, Random, Size, Step, Table, Tolerance, loaded,
};
use crate::backend::{Backend, BiasGradient};

#[derive(Clone, Copy, Debug)]
pub struct Shape {
    pub rows: Size,
    pub width: usize,
}

pub fn shapes() -> Vec<Shape> {
    // The sum is split into the most parts that there can be, and into parts that are mostly dead.
    let long = [(Size::full(40_000), 3), (Size::new(300, 9000), 9)];
    ROW_SHAPES.into_iter().chain(long).map(|(rows, width)| Shape { rows, width }).collect()
}

pub struct Case {
    pub shape: Shape,
    pub gradient: Table,
    step: Step,
    parameters: Parameters,
}

impl Case {
    pub fn new(shape: Shape, random: &mut Random) -> Self {
        Case {
            shape,
            gradient: random.table(shape.rows, shape.width),
            step: Step::new(&[shape.rows], 1 << 30, random),
            parameters: Parameters::only_bias(shape.width, random),
        }
    }

    pub(super) fn load<'a, B: Backend + 'a>(&'a self, backend: &mut B) -> Result<Loaded<'a, B>> {
        let terms = self.shape.rows.live;
        let step = self.step.load(backend)?;
        let gradient = self.gradient.load(backend)?;
        let bias = self.parameters.bias_start();
        let tolerance = Tolerance::of_sum(terms, 2.0 * (terms as f32).sqrt());
        loaded(
            backend.filled(self.parameters.len(), POISON)?,
            move |backend: &mut B, gradients| {
                backend.bias_gradient(BiasGradient {
                    rows: step.rows(0),
                    gradient: &gradient,
                    bias,
                    gradients,
                });
            },
            move |backend, gradients| {
                let [_, bias] = Output::gradients(backend, &self.parameters, gradients, tolerance)?;
                Ok(vec![bias])
            },
        )
    }
}
