//! One head's attention at one node, forward and backward.

use super::functions::{Row, add_scaled};
use super::rounding::Rounding;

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
pub fn term_gradients(
    terms: &[Term],
    gradient: &[f64],
    bend: f64,
    rounding: Rounding,
) -> Vec<(f64, f64)> {
    // A score's gradient is the difference of two dot products, and keeps the roundings of both.
    let rounded_dot = |values: &[f64], factor: f64| {
        let products = gradient.iter().zip(values).map(|(gradient, value)| gradient * value);
        rounding.sum(products.map(|product| factor * product))
    };
    let along_sum = rounded_dot(&weighted_sum(terms), 1.0);
    let of_term = |(term, weight): (&Term, f64)| {
        let through_divisor = if term.is_correction { 0.0 } else { weight * along_sum };
        let through_values = rounded_dot(&term.values, weight);
        (weight, term.slope(bend) * (through_values - rounding.computed(through_divisor)))
    };
    terms.iter().zip(weights(terms)).map(of_term).collect()
}
