//! Cases for `layer_norm` and `layer_norm_backward`.

use anyhow::Result;

use super::{
    Loaded, Masking, Output, POISON, Parameters, ROW_SHAPES, Random, Size, Step, Table, Tolerance,
    cycle, ensure_untouched, load_prefix, loaded, poisoned_matrix,
};
use crate::backend::{
    Activation, Affine, Backend, LAYER_NORM_EPSILON, LayerNorm, LayerNormBackward, Precision,
};

#[derive(Clone, Copy, Debug)]
pub struct Shape {
    pub backward: bool,
    pub rows: Size,
    pub width: usize,
    pub activation: Activation,
    pub dropout: f32,
    /// Inputs lie within `spread` of `center`.
    pub center: f32,
    pub spread: f32,
}

fn shapes(backward: bool) -> Vec<Shape> {
    let shape = |i: usize, (rows, width), center, spread| Shape {
        backward,
        rows,
        width,
        activation: cycle(&[Activation::Relu, Activation::Elu], i),
        dropout: if backward { 0.0 } else { cycle(&[0.0, 0.3], i / 2) },
        center,
        spread,
    };
    let mut shapes = vec![
        // A variance taken as a difference of squares cancels here.
        shape(1, ROW_SHAPES[3], 100.0, 1.0),
        // Here epsilon outweighs the variance, and then stands alone.
        shape(1, ROW_SHAPES[3], 0.0, 0.002),
        shape(1, ROW_SHAPES[2], 0.0, 0.0),
        shape(1, (Size::new(40, 5000), 41), 0.5, 1.0),
    ];
    for (i, size) in ROW_SHAPES.into_iter().enumerate() {
        shapes.extend([i, i + 3].map(|variant| shape(variant, size, 0.5, 1.0)));
    }
    shapes
}

pub fn forward_shapes() -> Vec<Shape> {
    shapes(false)
}

pub fn backward_shapes() -> Vec<Shape> {
    let mut shapes = shapes(true);
    // So many rows that the parts of the parameters' sums grow longer, and not more numerous.
    shapes.push(Shape { rows: Size::full(12_700), width: 9, ..shapes[3] });
    shapes
}

pub struct Case {
    pub shape: Shape,
    pub step: Step,
    pub input: Table,
    pub parameters: Parameters,
    pub mask: Option<Masking>,
    /// What the forward pass would have saved.
    pub statistics: Vec<[f32; 2]>,
    pub gradient: Table,
}

impl Case {
    pub fn new(shape: Shape, random: &mut Random) -> Self {
        let Shape { rows, width, center, spread, .. } = shape;
        let input = Table::from_fn(random.precision, rows, width, |_, _| {
            center + spread * random.between(-1.0, 1.0)
        });
        let [weight, bias] =
            [(); 2].map(|()| random.table_in(Precision::F32, Size::full(1), width));
        let statistics: Vec<_> = (0..rows.live).map(|r| row_statistics(input.row(r))).collect();
        let gradient = Table::from_fn(random.precision, rows, width, |r, j| {
            let [mean, inverse_deviation] = statistics[r];
            let normalized = (input.row(r)[j] - mean) * inverse_deviation;
            // At ReLU's bend a rounding decides the slope, so no gradient arrives there.
            let at_bend = (normalized * weight.values[j] + bias.values[j]).abs() < 1e-3;
            if at_bend { 0.0 } else { random.between(-1.0, 1.0) }
        });
        Case {
            shape,
            step: Step::new(&[rows], 1 << 30, random),
            input,
            parameters: Parameters { weight, bias },
            mask: random.masking(shape.dropout),
            statistics,
            gradient,
        }
    }

    pub(super) fn load<'a, B: Backend + 'a>(&'a self, backend: &mut B) -> Result<Loaded<'a, B>> {
        let Shape { backward, rows, width, activation, dropout, center, spread } = self.shape;
        let step = self.step.load(backend)?;
        let input = self.input.load(backend)?;
        let weights = self.parameters.load(backend)?;
        let affine =
            Affine { weight: Parameters::WEIGHT_START, bias: self.parameters.bias_start() };
        // Dividing by the deviation magnifies the roundings before it.
        let gain = self.statistics.iter().map(|[_, inverse]| *inverse).fold(0.0, f32::max);
        let largest_input = center + spread;
        let largest_normalized = (largest_input * gain).max(1.0);
        if backward {
            let statistics = load_prefix(backend, &self.statistics, rows.capacity)?;
            let of_rows = Tolerance::of_sum(width, gain * largest_normalized.min(4.0));
            let of_parameters = Tolerance::of_sum(rows.live, 2.0 * (rows.live as f32).sqrt());
            return loaded(
                (self.gradient.load(backend)?, backend.filled(self.parameters.len(), POISON)?),
                move |backend: &mut B, (gradient, gradients)| {
                    backend.layer_norm_backward(LayerNormBackward {
                        rows: step.rows(0),
                        input: &input,
                        statistics: &statistics,
                        weights: &weights,
                        affine,
                        activation,
                        gradient,
                        gradients,
                    });
                },
                move |backend, (gradient, gradients)| {
                    let by_row = Output::matrix(backend, "gradient", gradient, rows.live, of_rows)?;
                    let [weight, bias] =
                        Output::gradients(backend, &self.parameters, gradients, of_parameters)?;
                    Ok(vec![by_row, weight, bias])
                },
            );
        }

        let output = poisoned_matrix(backend, self.input.precision, rows, width)?;
        loaded(
            (output, backend.filled::<[f32; 2]>(rows.capacity, POISON)?),
            move |backend: &mut B, (output, statistics)| {
                backend.layer_norm(LayerNorm {
                    rows: step.rows(0),
                    input: &input,
                    weights: &weights,
                    affine,
                    activation,
                    mask: step.mask(self.mask),
                    statistics,
                    output,
                });
            },
            move |backend, (output, statistics)| {
                let mut saved = backend.read(statistics, rows.capacity)?;
                ensure_untouched("statistics", saved.split_off(rows.live).as_flattened())?;
                let within = |magnitude| Tolerance::of_sum(width, magnitude);
                let of_output = within(largest_normalized / (1.0 - dropout));
                Ok(vec![
                    Output::matrix(backend, "output", output, rows.live, of_output)?,
                    Output::vector("mean", saved.iter().map(|s| s[0]), within(largest_input)),
                    Output::vector("inverse deviation", saved.iter().map(|s| s[1]), within(gain)),
                ])
            },
        )
    }
}

fn row_statistics(row: &[f32]) -> [f32; 2] {
    let mean = row.iter().sum::<f32>() / row.len() as f32;
    let variance = row.iter().map(|x| (x - mean).powi(2)).sum::<f32>() / row.len() as f32;
    [mean, (variance + LAYER_NORM_EPSILON).sqrt().recip()]
}
