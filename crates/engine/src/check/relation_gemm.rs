//! Cases for `relation_gemm`, `relation_gemm_input_gradient` and `relation_gemm_weight_gradient`.

use anyhow::Result;
use vrgnn_store::padded;

use super::gemm::Product;
use super::list_pairs::poisoned_pairs;
use super::{
    Loaded, Masking, Output, POISON, Random, Size, Step, Table, Tolerance, cycle, ensure_untouched,
    loaded, poisoned_matrix,
};
use crate::backend::{
    Backend, Precision, RelationGemm, RelationGemmInputGradient, RelationGemmWeightGradient,
    Weights,
};

#[derive(Clone, Debug)]
pub struct Shape {
    /// Never [`Product::Logits`].
    pub product: Product,
    pub rows_by_part: Vec<usize>,
    /// The rows of the buffers beyond those.
    pub spare_rows: usize,
    pub inputs: usize,
    pub outputs: usize,
    pub dropout: f32,
}

pub fn shapes(product: Product) -> Vec<Shape> {
    let sizes = [
        (vec![1, 0, 0], 1, 1),
        (vec![70, 0, 64, 1, 65, 0, 0], 47, 100),
        (vec![37, 37, 5], 100, 3),
        ((0..65).map(|part| 1 + 60 / (1 + part) - part % 2).collect(), 9, 17),
        (vec![20, 13, 9], 602, 41),
        (vec![9, 3, 130], 16, 602),
        // A part's sum has several pieces, and then pieces longer than the least.
        (vec![700, 256, 257, 0, 3], 8, 3),
        (vec![70_000, 45_000, 11], 3, 2),
    ];
    let shape = |(index, (rows_by_part, inputs, outputs))| Shape {
        product,
        rows_by_part,
        spare_rows: cycle(&[0, 300, 1], index),
        inputs,
        outputs,
        dropout: if product == Product::InputGradient { cycle(&[0.0, 0.3], index) } else { 0.0 },
    };
    sizes.into_iter().enumerate().map(shape).collect()
}

impl Shape {
    pub fn rows(&self) -> Size {
        let live = self.rows_by_part.iter().sum();
        Size::new(live, live + self.spare_rows)
    }

    /// The length of the longest sum.
    fn terms(&self) -> usize {
        match self.product {
            Product::Forward | Product::Logits => self.inputs,
            Product::InputGradient => self.outputs,
            Product::WeightGradient => self.rows_by_part.iter().copied().max().unwrap_or(1),
        }
    }
}

pub struct Case {
    pub shape: Shape,
    /// Its nodes are the rows' lists.
    pub step: Step,
    pub input: Table,
    pub gradient: Table,
    /// By part, in float32, with the rows of the padding.
    pub weights: Vec<Table>,
    pub mask: Option<Masking>,
}

impl Case {
    pub fn new(shape: Shape, random: &mut Random) -> Self {
        let Shape { inputs, outputs, .. } = shape;
        let rows = shape.rows();
        // Keeps sums of any length near 1.
        let bound = 1.0 / (shape.terms() as f32).sqrt();
        let mut weight = |_| {
            Table::from_fn(Precision::F32, Size::full(padded(outputs)), inputs, |output, _| {
                if output < outputs { random.between(-bound, bound) } else { 0.0 }
            })
        };
        Case {
            weights: shape.rows_by_part.iter().map(&mut weight).collect(),
            step: Step::new(&[rows], 1 << 30, random),
            input: random.gate(rows, inputs),
            gradient: random.table(rows, outputs),
            mask: random.masking(shape.dropout),
            shape,
        }
    }

    pub(super) fn load<'a, B: Backend + 'a>(&'a self, backend: &mut B) -> Result<Loaded<'a, B>> {
        let Shape { product, ref rows_by_part, inputs, outputs, dropout, .. } = self.shape;
        let rows = self.shape.rows();
        let terms = self.shape.terms();
        let mut pairs = poisoned_pairs(backend, rows_by_part.len(), 1, rows.capacity)?;
        let starts =
            (0..=pairs.parts).map(|part| rows_by_part[..part].iter().sum::<usize>() as u32);
        backend.write(&mut pairs.starts, 0, &Vec::from_iter(starts))?;
        backend.write(&mut pairs.lists, 0, &self.step.nodes)?;
        let input = self.input.load(backend)?;
        let gradient = self.gradient.load(backend)?;
        let mut flat =
            Vec::from_iter(self.weights.iter().flat_map(|weight| weight.values.iter().copied()));
        let len = flat.len();
        flat.extend([f32::NAN; 8]);
        if product == Product::WeightGradient {
            let tolerance = Tolerance::of_sum(terms, 2.0 * (terms as f32).sqrt());
            return loaded(
                backend.filled(flat.len(), POISON)?,
                move |backend: &mut B, gradients| {
                    backend.relation_gemm_weight_gradient(RelationGemmWeightGradient {
                        pairs: &pairs,
                        gradient: &gradient,
                        input: &input,
                        gradients,
                    });
                },
                move |backend, gradients| {
                    let mut values = backend.read(gradients, flat.len())?;
                    ensure_untouched("gradients", &values.split_off(len))?;
                    Ok(vec![Output::vector("weight gradients", values, tolerance)])
                },
            );
        }

        let step = self.step.load(backend)?;
        let mut weights = Weights::new(backend, flat.len())?;
        weights.write(backend, &flat)?;
        let width = if product == Product::InputGradient { inputs } else { outputs };
        let tolerance = Tolerance::of_sum(terms, 2.0 / (1.0 - dropout));
        let precision = backend.precision();
        loaded(
            poisoned_matrix(backend, precision, rows, width)?,
            move |backend: &mut B, output| {
                let pairs = &pairs;
                let weights = &weights;
                if product == Product::InputGradient {
                    backend.relation_gemm_input_gradient(RelationGemmInputGradient {
                        pairs,
                        gradient: &gradient,
                        weights,
                        mask: step.mask(self.mask),
                        output,
                    });
                } else {
                    backend.relation_gemm(RelationGemm { pairs, input: &input, weights, output });
                }
            },
            move |backend, output| {
                Ok(vec![Output::matrix(backend, "output", output, rows.live, tolerance)?])
            },
        )
    }
}
