//! Cases for `attention_scores`, and the operands that all of attention's cases share.

use anyhow::Result;
use vrgnn_store::padded;

use super::{
    Loaded, Output, Parameters, ROW_SHAPES, Random, Size, Step, Table, Tolerance, cycle, loaded,
    poisoned_matrix, rounded,
};
use crate::backend::{
    AttentionScores, AttentionVectors, Backend, Baseline, Heads, NONE, Precision, SCORE_COLUMNS,
};

/// Heads of about this width in all: one, several, padded or not, and averaged or side by side.
pub(super) fn heads_variant(index: usize, width: usize) -> Heads {
    let count = cycle(&[1, 4, 3, 1, 9, 3], index);
    Heads {
        count,
        width: width.div_ceil(count),
        has_residual: index % 2 == 1,
        is_averaged: index % 5 == 2,
    }
}

impl Heads {
    /// Whether this column of the products is not padding.
    pub fn has_product(self, column: usize) -> bool {
        match column.checked_sub(self.first_value()) {
            Some(value) => value % self.head_stride() < self.width,
            None => column < self.outputs(),
        }
    }
}

impl Random {
    /// Products between −1 and 1, and with a `largest_score` scores up to it on either side of 0.
    pub(super) fn products(
        &mut self,
        rows: Size,
        heads: Heads,
        largest_score: Option<f32>,
    ) -> Table {
        let precision = self.precision;
        let width =
            if largest_score.is_some() { heads.scored_width() } else { heads.products_width() };
        let mut score = 0.0;
        Table::from_fn(precision, rows, width, |_, column| {
            match largest_score.filter(|_| column >= heads.products_width()) {
                Some(largest) if column % 2 == 0 => {
                    score = self.between(-largest, largest);
                    score
                }
                Some(_) => score - rounded(score, precision),
                None if heads.has_product(column) => self.between(-1.0, 1.0),
                None => 0.0,
            }
        })
    }

    /// The source's vector as the weight, and the target's as the bias.
    pub(super) fn attention_vectors(&mut self, heads: Heads) -> Parameters {
        let mut vector = || {
            Table::from_fn(Precision::F32, Size::full(1), heads.values_stride(), |_, column| {
                if heads.has_product(heads.first_value() + column) {
                    self.between(-1.0, 1.0)
                } else {
                    0.0
                }
            })
        };
        Parameters { weight: vector(), bias: vector() }
    }
}

impl Parameters {
    pub(super) fn as_vectors(&self) -> AttentionVectors {
        AttentionVectors { source: Self::WEIGHT_START, target: self.bias_start() }
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Shape {
    pub rows: Size,
    pub heads: Heads,
    pub has_baseline: bool,
}

pub fn shapes() -> Vec<Shape> {
    let sizes = ROW_SHAPES.into_iter().chain(ROW_SHAPES).enumerate();
    let shape = |(index, (rows, width))| Shape {
        rows,
        heads: heads_variant(index + index / 12, width),
        has_baseline: index >= 12,
    };
    sizes.map(shape).collect()
}

pub struct Case {
    pub shape: Shape,
    pub products: Table,
    pub vectors: Parameters,
    /// Its rows are the step's, from the last to the first.
    pub baseline: Option<Table>,
    step: Step,
}

impl Case {
    pub fn new(shape: Shape, random: &mut Random) -> Self {
        let Shape { rows, heads, has_baseline } = shape;
        Case {
            shape,
            products: random.products(rows, heads, None),
            vectors: random.attention_vectors(heads),
            baseline: has_baseline.then(|| random.products(rows, heads, Some(100.0))),
            step: Step::new(&[rows], 2 * rows.capacity, random),
        }
    }

    pub(super) fn load<'a, B: Backend + 'a>(&'a self, backend: &mut B) -> Result<Loaded<'a, B>> {
        let Shape { rows, heads, .. } = self.shape;
        let step = self.step.load(backend)?;
        let products = self.products.load(backend)?;
        let weights = self.vectors.load(backend)?;
        let baseline = self.baseline.as_ref().map(|baseline| baseline.load(backend)).transpose()?;
        let mut position = vec![NONE; 2 * rows.capacity];
        (0..)
            .zip(self.step.nodes.iter().rev())
            .for_each(|(row, &node)| position[node as usize] = row);
        let position = backend.upload(&position)?;
        let precision = self.products.precision;
        loaded(
            poisoned_matrix(backend, precision, rows, heads.scored_width())?,
            move |backend: &mut B, output| {
                backend.attention_scores(AttentionScores {
                    rows: step.rows(0),
                    heads,
                    products: &products,
                    weights: &weights,
                    vectors: self.vectors.as_vectors(),
                    baseline: baseline
                        .as_ref()
                        .map(|scored| Baseline { scored, position: &position }),
                    output,
                });
            },
            move |backend, output| {
                let scored = Output::matrix(
                    backend,
                    "products",
                    output,
                    rows.live,
                    Tolerance::of_sum(1, 2.0),
                )?;
                let each_row = || {
                    scored
                        .values
                        .chunks(heads.scored_width())
                        .map(|row| row.split_at(heads.products_width()))
                };
                // Only the sum of a score's two columns is the same on every back end.
                let scores = each_row()
                    .flat_map(|(_, scores)| scores.chunks(2).map(|parts| parts[0] + parts[1]));
                let tolerance = Tolerance {
                    relative: if precision == Precision::Bf16 { 1.0 / 65536.0 } else { 0.0 },
                    ..Tolerance::of_sum(heads.width, 2.0 * (padded(heads.width) as f32).sqrt())
                };
                let scores = Output {
                    width: heads.count * SCORE_COLUMNS / 2,
                    ..Output::vector("scores", scores, tolerance)
                };
                let values = each_row().flat_map(|(products, _)| products).copied().collect();
                Ok(vec![Output { values, width: heads.products_width(), ..scored }, scores])
            },
        )
    }
}
