//! Cases for `gemm`, `gemm_input_gradient` and `gemm_weight_gradient`.

use anyhow::Result;
use vrgnn_store::padded;

use super::{
    Loaded, Masking, Output, POISON, Parameters, Random, Size, Step, Table, Tolerance, cycle,
    loaded, output_precision, poisoned_matrix,
};
use crate::backend::{
    Activation, Backend, Gate, Gemm, GemmInputGradient, GemmWeightGradient, Linear, Precision,
};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Product {
    Forward,
    /// Forward, with an output in float32.
    Logits,
    InputGradient,
    WeightGradient,
}

#[derive(Clone, Copy, Debug)]
pub struct Shape {
    pub product: Product,
    pub rows: Size,
    pub inputs: usize,
    pub outputs: usize,
    /// The forward product's activation, or the input gradient's gate.
    pub activation: Option<Activation>,
    pub dropout: f32,
}

/// Rows, inputs and outputs.
const SIZES: [(Size, usize, usize); 12] = [
    (Size::new(70, 200), 47, 100),
    (Size::new(1, 1), 1, 1),
    (Size::new(1, 140), 3, 41),
    (Size::new(37, 37), 41, 3),
    (Size::new(129, 130), 100, 47),
    (Size::new(33, 64), 602, 41),
    (Size::new(17, 17), 1433, 16),
    (Size::new(20, 33), 16, 602),
    (Size::new(9, 9), 24, 1433),
    // Whole tiles, and then several tiles with a remainder each way.
    (Size::new(128, 128), 64, 128),
    (Size::new(270, 300), 136, 264),
    (Size::new(2100, 2500), 9, 17),
];

/// Every epilogue on the first size, and one on each of the others.
fn with_epilogues(product: Product) -> impl Iterator<Item = Shape> {
    (0..).zip([SIZES[0]; 5].into_iter().chain(SIZES)).map(move |(i, (rows, inputs, outputs))| {
        let activation = cycle(&[None, Some(Activation::Relu), Some(Activation::Elu)], i);
        Shape { product, rows, inputs, outputs, activation, dropout: cycle(&[0.3, 0.0], i) }
    })
}

fn bare(product: Product, (rows, inputs, outputs): (Size, usize, usize)) -> Shape {
    Shape { product, rows, inputs, outputs, activation: None, dropout: 0.0 }
}

pub fn forward_shapes() -> Vec<Shape> {
    let logits = SIZES[..6].iter().map(|&size| bare(Product::Logits, size));
    with_epilogues(Product::Forward).chain(logits).collect()
}

pub fn input_gradient_shapes() -> Vec<Shape> {
    with_epilogues(Product::InputGradient).collect()
}

pub fn weight_gradient_shapes() -> Vec<Shape> {
    // The sum over rows is split: into many parts, into the most parts there can be, and into
    // parts that are mostly dead.
    let long =
        [(Size::full(9000), 8, 3), (Size::full(67_585), 3, 2), (Size::new(300, 20_000), 41, 8)];
    SIZES.into_iter().chain(long).map(|size| bare(Product::WeightGradient, size)).collect()
}

pub struct Case {
    pub shape: Shape,
    pub step: Step,
    /// Also the input gradient's gate.
    pub input: Table,
    pub gradient: Table,
    pub parameters: Parameters,
    pub mask: Option<Masking>,
}

impl Case {
    pub fn new(shape: Shape, random: &mut Random) -> Self {
        let Shape { rows, inputs, outputs, .. } = shape;
        // Keeps sums of any length near 1.
        let bound = 1.0 / (shape.terms() as f32).sqrt();
        let weight_rows = Size::new(outputs, padded(outputs));
        let weight = Table::from_fn(Precision::F32, weight_rows, inputs, |_, _| {
            random.between(-bound, bound)
        });
        let bias = random.table_in(Precision::F32, Size::full(1), outputs);
        Case {
            shape,
            step: Step::new(&[rows], 1 << 30, random),
            input: random.gate(rows, inputs),
            gradient: random.table(rows, outputs),
            parameters: Parameters { weight, bias },
            mask: random.masking(shape.dropout),
        }
    }

    pub(super) fn load<'a, B: Backend + 'a>(&'a self, backend: &mut B) -> Result<Loaded<'a, B>> {
        let Shape { product, rows, inputs, outputs, activation, dropout } = self.shape;
        let terms = self.shape.terms();
        let step = self.step.load(backend)?;
        let input = self.input.load(backend)?;
        let gradient = self.gradient.load(backend)?;
        let linear =
            Linear { weight: Parameters::WEIGHT_START, bias: self.parameters.bias_start() };
        if product == Product::WeightGradient {
            let tolerance = Tolerance::of_sum(terms, 2.0 * (terms as f32).sqrt());
            return loaded(
                backend.filled(self.parameters.len(), POISON)?,
                move |backend: &mut B, gradients| {
                    let (rows, gradient, input) = (step.rows(0), &gradient, &input);
                    let op = GemmWeightGradient { rows, gradient, input, linear, gradients };
                    backend.gemm_weight_gradient(op);
                },
                move |backend, gradients| {
                    Ok(Output::gradients(backend, &self.parameters, gradients, tolerance)?.into())
                },
            );
        }

        let weights = self.parameters.load(backend)?;
        let precision = output_precision(backend, product == Product::Logits);
        let width = if product == Product::InputGradient { inputs } else { outputs };
        let tolerance = Tolerance::of_sum(terms, 2.0 / (1.0 - dropout));
        loaded(
            poisoned_matrix(backend, precision, rows, width)?,
            move |backend: &mut B, output| {
                let (rows, mask) = (step.rows(0), step.mask(self.mask));
                let (input, gradient, weights) = (&input, &gradient, &weights);
                if product == Product::InputGradient {
                    let gate = activation.map(|activation| Gate { activation, output: input });
                    let op =
                        GemmInputGradient { rows, gradient, weights, linear, mask, gate, output };
                    backend.gemm_input_gradient(op);
                } else {
                    backend.gemm(Gemm { rows, input, weights, linear, activation, mask, output });
                }
            },
            move |backend, output| {
                Ok(vec![Output::matrix(backend, "output", output, rows.live, tolerance)?])
            },
        )
    }
}

impl Shape {
    /// The length of each sum.
    fn terms(&self) -> usize {
        match self.product {
            Product::Forward | Product::Logits => self.inputs,
            Product::InputGradient => self.outputs,
            Product::WeightGradient => self.rows.live,
        }
    }
}
