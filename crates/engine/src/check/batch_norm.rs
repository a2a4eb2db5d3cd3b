//! Cases for `batch_norm` and `batch_norm_backward`.

use anyhow::Result;
use vrgnn_store::padded;

use super::{
    Loaded, Masking, Output, POISON, Parameters, ROW_SHAPES, Random, Size, Step, Table, Tolerance,
    cycle, loaded, poisoned_matrix,
};
use crate::backend::{
    Activation, Affine, BATCH_NORM_EPSILON, Backend, BatchNorm, BatchNormBackward, Moments,
    Precision,
};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Pass {
    Training,
    /// By the rows' own moments, leaving the running figures alone.
    Companion,
    /// By the running figures.
    Evaluation,
    Backward,
}

#[derive(Clone, Copy, Debug)]
pub struct Shape {
    pub pass: Pass,
    pub rows: Size,
    pub width: usize,
    pub activation: Activation,
    pub dropout: f32,
    /// Inputs lie within `spread` of `center`.
    pub center: f32,
    pub spread: f32,
}

fn shapes(passes: &[Pass]) -> Vec<Shape> {
    let shape = |index: usize, (rows, width), center, spread| Shape {
        pass: cycle(passes, index),
        rows,
        width,
        activation: cycle(&[Activation::Relu, Activation::Elu], index),
        dropout: if passes == [Pass::Backward] { 0.0 } else { cycle(&[0.0, 0.3], index / 2) },
        center,
        spread,
    };
    let mut shapes = vec![
        // A variance taken as a difference of squares cancels here.
        shape(3, ROW_SHAPES[3], 100.0, 1.0),
        // Here epsilon outweighs the variance, and then stands alone.
        shape(3, ROW_SHAPES[3], 0.0, 0.002),
        shape(3, ROW_SHAPES[2], 0.0, 0.0),
        // The sums are split into parts that are mostly dead, and into the most that there can be.
        shape(0, (Size::new(300, 9000), 9), 0.5, 1.0),
        shape(3, (Size::full(40_000), 3), 0.5, 1.0),
    ];
    for (index, size) in ROW_SHAPES.into_iter().enumerate() {
        shapes.extend([index, index + 1].map(|variant| shape(variant, size, 0.5, 1.0)));
    }
    shapes
}

pub fn forward_shapes() -> Vec<Shape> {
    shapes(&[Pass::Training, Pass::Companion, Pass::Evaluation])
}

pub fn backward_shapes() -> Vec<Shape> {
    shapes(&[Pass::Backward])
}

pub struct Case {
    pub shape: Shape,
    pub step: Step,
    pub input: Table,
    /// In evaluation, the weight's row is followed by those of `running`.
    pub parameters: Parameters,
    pub mask: Option<Masking>,
    /// A row of means, and one of variances.
    pub running: Table,
    /// What the forward pass would have saved: a row of means, and one of inverse deviations.
    pub statistics: Table,
    pub gradient: Table,
}

impl Case {
    pub fn new(shape: Shape, random: &mut Random) -> Self {
        let Shape { pass, rows, width, center, spread, .. } = shape;
        let two = Size::full(2);
        let input = Table::from_fn(random.precision, rows, width, |_, _| {
            center + spread * random.between(-1.0, 1.0)
        });
        let running = Table::from_fn(Precision::F32, two, width, |_, _| random.between(0.5, 1.0));
        let weight_rows = Size::full(if pass == Pass::Evaluation { 3 } else { 1 });
        let weight = Table::from_fn(Precision::F32, weight_rows, width, |row, column| match row {
            0 => random.between(-1.0, 1.0),
            _ => running.row(row - 1)[column],
        });
        let bias = random.table_in(Precision::F32, Size::full(1), width);
        let statistics = Table::from_fn(Precision::F32, two, width, |row, column| {
            column_statistics(&input, column)[row]
        });
        let gradient = Table::from_fn(random.precision, rows, width, |row, column| {
            let normalized =
                (input.row(row)[column] - statistics.row(0)[column]) * statistics.row(1)[column];
            // At ReLU's bend a rounding decides the slope, so no gradient arrives there.
            let at_bend = (normalized * weight.values[column] + bias.values[column]).abs() < 1e-3;
            if at_bend { 0.0 } else { random.between(-1.0, 1.0) }
        });
        Case {
            shape,
            step: Step::new(&[rows], 1 << 30, random),
            input,
            parameters: Parameters { weight, bias },
            mask: random.masking(shape.dropout),
            running,
            statistics,
            gradient,
        }
    }

    fn affine(&self) -> Affine {
        Affine { weight: Parameters::WEIGHT_START, bias: self.parameters.bias_start() }
    }

    /// Dividing by the deviation magnifies the roundings before it by up to this.
    fn gain(&self) -> f32 {
        match self.shape.pass {
            Pass::Evaluation => 2.0,
            _ => self.statistics.row(1).iter().copied().fold(0.0, f32::max),
        }
    }

    pub(super) fn load<'a, B: Backend + 'a>(&'a self, backend: &mut B) -> Result<Loaded<'a, B>> {
        let Shape { pass, rows, width, activation, dropout, center, spread } = self.shape;
        if pass == Pass::Backward {
            return self.load_backward(backend);
        }
        let stride = padded(width);
        let step = self.step.load(backend)?;
        let input = self.input.load(backend)?;
        let weights = self.parameters.load(backend)?;
        let output = poisoned_matrix(backend, self.input.precision, rows, width)?;
        loaded(
            (output, backend.filled(2 * stride, POISON)?, backend.upload(&self.running.values)?),
            move |backend: &mut B, (output, statistics, running)| {
                let mean = Parameters::WEIGHT_START + stride;
                backend.batch_norm(BatchNorm {
                    rows: step.rows(0),
                    input: &input,
                    weights: &weights,
                    affine: self.affine(),
                    activation,
                    mask: step.mask(self.mask),
                    moments: match pass {
                        Pass::Evaluation => Moments::Stored { mean, variance: mean + stride },
                        _ => Moments::OfRows {
                            statistics,
                            running: (pass == Pass::Training).then_some(running),
                        },
                    },
                    output,
                });
            },
            move |backend, (output, statistics, running)| {
                let within = |magnitude| Tolerance::of_sum(rows.live, magnitude);
                let largest_input = center + spread;
                let of_output = within((largest_input * self.gain()).max(2.0) / (1.0 - dropout));
                let mut outputs =
                    vec![Output::matrix(backend, "output", output, rows.live, of_output)?];
                if pass != Pass::Evaluation {
                    let saved = backend.read(statistics, 2 * stride)?;
                    let running = backend.read(running, 2 * stride)?;
                    let figures = running.chunks(stride).flat_map(|row| row[..width].to_vec());
                    outputs.extend([
                        Output::vector("mean", saved[..width].to_vec(), within(largest_input)),
                        Output::vector(
                            "inverse deviation",
                            saved[stride..][..width].to_vec(),
                            within(self.gain()),
                        ),
                        Output::vector("running figures", figures, within(largest_input.max(1.0))),
                    ]);
                }
                Ok(outputs)
            },
        )
    }

    fn load_backward<'a, B: Backend + 'a>(&'a self, backend: &mut B) -> Result<Loaded<'a, B>> {
        let Shape { rows, activation, .. } = self.shape;
        let step = self.step.load(backend)?;
        let input = self.input.load(backend)?;
        let weights = self.parameters.load(backend)?;
        let statistics = backend.upload(&self.statistics.values)?;
        let of_rows = Tolerance::of_sum(rows.live, 2.0 * self.gain());
        let of_parameters = Tolerance::of_sum(rows.live, 2.0 * (rows.live as f32).sqrt());
        loaded(
            (self.gradient.load(backend)?, backend.filled(self.parameters.len(), POISON)?),
            move |backend: &mut B, (gradient, gradients)| {
                backend.batch_norm_backward(BatchNormBackward {
                    rows: step.rows(0),
                    input: &input,
                    statistics: &statistics,
                    weights: &weights,
                    affine: self.affine(),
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
        )
    }
}

/// The mean and the inverse deviation.
fn column_statistics(table: &Table, column: usize) -> [f32; 2] {
    let values = || (0..table.rows.live).map(|row| f64::from(table.row(row)[column]));
    let count = table.rows.live as f64;
    let mean = values().sum::<f64>() / count;
    let variance = values().map(|value| (value - mean).powi(2)).sum::<f64>() / count;
    [mean as f32, (variance as f32 + BATCH_NORM_EPSILON).sqrt().recip()]
}
