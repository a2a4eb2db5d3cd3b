//! A GAT layer up to its bias, with the plain estimator or with a control variate.

use super::functions::{Row, add_scaled, dot};
use super::graph::{Block, Rows};
use super::model::Parameters;
use super::rounding::Rounding;
use super::softmax::{Term, term_gradients, weighted_sum};

pub struct Attention {
    pub layer: usize,
    pub heads: usize,
    /// Of one head.
    pub width: usize,
    pub inputs: usize,
    pub is_averaged: bool,
    pub has_residual: bool,
    pub bend: f64,
    pub rounding: Rounding,
}

/// What a control variate knows of a layer's rows: all their edges, and the history of their ends.
pub struct Remembered {
    pub block: Block,
    pub rows: Rows,
}

/// A layer's rows, and their products.
struct Projected<'a> {
    block: &'a Block,
    remembered: Option<&'a Remembered>,
    current: Rows,
    /// The products that the scores come from: the history's, if there is one.
    scored: Rows,
}

fn multiply(matrix: &[f64], row: &[f64]) -> Row {
    matrix.chunks(row.len()).map(|weights| dot(weights, row)).collect()
}

/// Adds to the matrix's gradient, and gives the row's.
fn multiply_backward(matrix: &[f64], row: &[f64], gradient: &[f64], of_matrix: &mut [f64]) -> Row {
    let mut of_row = vec![0.0; row.len()];
    for ((weights, of_weights), &factor) in
        matrix.chunks(row.len()).zip(of_matrix.chunks_mut(row.len())).zip(gradient)
    {
        add_scaled(of_weights, factor, row);
        add_scaled(&mut of_row, factor, weights);
    }
    of_row
}

impl Attention {
    fn name(&self, part: &str) -> String {
        format!("layers.{}.{part}", self.layer)
    }

    fn outputs(&self) -> usize {
        if self.is_averaged { self.width } else { self.heads * self.width }
    }

    pub fn zeros(&self) -> Parameters {
        let values = self.heads * self.width;
        let mut lens = vec![
            ("dense.0.weight", values * self.inputs),
            ("attention.source", values),
            ("attention.target", values),
        ];
        lens.extend(self.has_residual.then(|| ("residual.weight", self.outputs() * self.inputs)));
        lens.into_iter().map(|(part, len)| (self.name(part), vec![0.0; len])).collect()
    }

    fn part(&self, head: usize) -> std::ops::Range<usize> {
        head * self.width..(head + 1) * self.width
    }

    /// A head's columns of the output, and its factor there.
    fn place(&self, head: usize) -> (std::ops::Range<usize>, f64) {
        if self.is_averaged {
            (self.part(0), 1.0 / self.heads as f64)
        } else {
            (self.part(head), 1.0)
        }
    }

    fn project<'a>(
        &self,
        weights: &Parameters,
        block: &'a Block,
        h: &Rows,
        remembered: Option<&'a Remembered>,
    ) -> Projected<'a> {
        let matrix = &weights[&self.name("dense.0.weight")];
        let products = |rows: &Rows| {
            self.rounding.stored(rows.iter().map(|(&v, row)| (v, multiply(matrix, row))).collect())
        };
        let history = remembered.map(|remembered| self.rounding.stored(remembered.rows.clone()));
        Projected {
            block,
            remembered,
            current: products(h),
            scored: products(history.as_ref().unwrap_or(h)),
        }
    }

    /// Node u's terms in one head, and their sources.
    fn terms(
        &self,
        weights: &Parameters,
        projected: &Projected,
        u: u32,
        head: usize,
    ) -> (Vec<u32>, Vec<Term>) {
        let score = |role: &str, node: u32| {
            dot(
                &weights[&self.name(role)][self.part(head)],
                &projected.scored[&node][self.part(head)],
            )
        };
        let mut blocks = vec![(projected.block, projected.remembered.is_some())];
        blocks.extend(projected.remembered.map(|remembered| (&remembered.block, false)));
        let mut terms = vec![];
        for (block, is_correction) in blocks {
            for &(v, scale) in block.kept[&u].iter().chain(&[(u, 1.0)]) {
                let mut values = projected.scored[&v][self.part(head)].to_vec();
                if is_correction {
                    let current = &projected.current[&v][self.part(head)];
                    values =
                        current.iter().zip(values).map(|(current, old)| current - old).collect();
                }
                let score = score("attention.target", u) + score("attention.source", v);
                let scale = scale * block.edge_weights.get(&(u, v)).unwrap_or(&1.0);
                terms.push((v, Term { score, scale, values, is_correction }));
            }
        }
        terms.into_iter().unzip()
    }

    /// The largest sum of magnitudes among the dot products that make node u's scores in one head.
    fn score_magnitude(
        &self,
        weights: &Parameters,
        projected: &Projected,
        (u, sources): (u32, &[u32]),
        head: usize,
    ) -> f64 {
        let magnitude = |role: &str, node: u32| {
            let vector = &weights[&self.name(role)][self.part(head)];
            let values = &projected.scored[&node][self.part(head)];
            vector.iter().zip(values).map(|(factor, value)| (factor * value).abs()).sum::<f64>()
        };
        let of_sources = sources.iter().map(|&v| magnitude("attention.source", v));
        magnitude("attention.target", u) + of_sources.fold(0.0, f64::max)
    }

    pub fn forward(
        &self,
        weights: &Parameters,
        block: &Block,
        h: &Rows,
        remembered: Option<&Remembered>,
    ) -> Rows {
        let projected = self.project(weights, block, h, remembered);
        let row_of = |&u: &u32| {
            let mut row = match self.has_residual {
                true => multiply(&weights[&self.name("residual.weight")], &h[&u]),
                false => vec![0.0; self.outputs()],
            };
            for head in 0..self.heads {
                let (columns, share) = self.place(head);
                add_scaled(
                    &mut row[columns],
                    share,
                    &weighted_sum(&self.terms(weights, &projected, u, head).1),
                );
            }
            (u, row)
        };
        block.kept.keys().map(row_of).collect()
    }

    /// Adds to the parameters' gradients, and gives that of h.
    pub fn backward(
        &self,
        weights: &Parameters,
        (block, h, remembered): (&Block, &Rows, Option<&Remembered>),
        of_output: &Rows,
        gradients: &mut Parameters,
    ) -> Rows {
        let projected = self.project(weights, block, h, remembered);
        let zeros =
            |rows: &Rows| Rows::from_iter(rows.iter().map(|(&v, row)| (v, vec![0.0; row.len()])));
        let mut of_current = zeros(&projected.current);
        let mut of_scored = zeros(&projected.scored);
        let mut of_h = zeros(h);
        for (&u, of_row) in of_output {
            for head in 0..self.heads {
                let (columns, share) = self.place(head);
                let of_sum =
                    Row::from_iter(of_row[columns].iter().map(|gradient| share * gradient));
                let add_to = |rows: &mut Rows, node: u32, factor: f64, row: &[f64]| {
                    add_scaled(&mut rows.get_mut(&node).unwrap()[self.part(head)], factor, row)
                };
                let (sources, terms) = self.terms(weights, &projected, u, head);
                // Random errors would seldom find the one score that a real rounding takes across.
                let magnitude = self.score_magnitude(weights, &projected, (u, &sources), head);
                // A score also has the roundings of every layer before its own.
                let error = self.rounding.worst_error(magnitude) * (self.layer + 1) as f64;
                let bend = self.bend + error;
                let of_terms = term_gradients(&terms, &of_sum, bend, self.rounding);
                for ((v, term), (weight, of_score)) in sources.into_iter().zip(&terms).zip(of_terms)
                {
                    if term.is_correction {
                        add_to(&mut of_current, v, weight, &of_sum);
                    }
                    add_to(
                        &mut of_scored,
                        v,
                        if term.is_correction { -weight } else { weight },
                        &of_sum,
                    );
                    for (role, node) in [("attention.source", v), ("attention.target", u)] {
                        add_to(
                            &mut of_scored,
                            node,
                            of_score,
                            &weights[&self.name(role)][self.part(head)],
                        );
                        let of_vector =
                            &mut gradients.get_mut(&self.name(role)).unwrap()[self.part(head)];
                        add_scaled(of_vector, of_score, &projected.scored[&node][self.part(head)]);
                    }
                }
            }
        }
        let of_current = self.rounding.stored(of_current);
        let of_scored = self.rounding.stored(of_scored);
        let mut through = |part: &str, rows: &Rows, of_products: &Rows, is_current: bool| {
            let name = self.name(part);
            for (v, gradient) in of_products {
                let of_row = multiply_backward(
                    &weights[&name],
                    &rows[v],
                    gradient,
                    gradients.get_mut(&name).unwrap(),
                );
                if is_current {
                    add_scaled(of_h.get_mut(v).unwrap(), 1.0, &of_row);
                }
            }
        };
        through("dense.0.weight", h, &of_current, true);
        through(
            "dense.0.weight",
            remembered.map_or(h, |remembered| &remembered.rows),
            &of_scored,
            remembered.is_none(),
        );
        if self.has_residual {
            through("residual.weight", h, of_output, true);
        }
        of_h
    }
}
