//! One head's attention at one node, forward and backward.

use super::functions::{Row, add_scaled, dot};

const SLOPE: f64 = 0.2;

pub struct Term {
    /// Before the leaky ReLU.
    pub score: f64,
    pub scale: f64,
    pub values: Row,
    /// A correction's term is above the line, but not below it.
    pub is_correction: bool,
}

impl Term {
    fn slope(&self, bend: f64) -> f64 {
        if self.score > bend { 1.0 } else { SLOPE }
    }
}

fn weights(terms: &[Term]) -> Row {
    let power = |term: &Term| term.scale * (term.slope(0.0) * term.score).exp();
    let divisor: f64 = terms.iter().filter(|term| !term.is_correction).map(power).sum();
    terms.iter().map(|term| power(term) / divisor).collect()
}

pub fn weighted_sum(terms: &[Term]) -> Row {
    let mut sum = vec![0.0; terms[0].values.len()];
    terms
        .iter()
        .zip(weights(terms))
        .for_each(|(term, weight)| add_scaled(&mut sum, weight, &term.values));
    sum
}

/// For each term, its weight and its score's gradient, given the gradient of the sum. Scores up
/// to `bend` get the lower slope.
pub fn term_gradients(terms: &[Term], gradient: &[f64], bend: f64) -> Vec<(f64, f64)> {
    let along_sum = dot(gradient, &weighted_sum(terms));
    let of_term = |(term, weight): (&Term, f64)| {
        let through_divisor = if term.is_correction { 0.0 } else { along_sum };
        (weight, term.slope(bend) * weight * (dot(gradient, &term.values) - through_divisor))
    };
    terms.iter().zip(weights(terms)).map(of_term).collect()
}
