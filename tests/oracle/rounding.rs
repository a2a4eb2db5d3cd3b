//! Rounding errors made on purpose, to measure how much of a gradient a precision cannot hold.

use vrgnn::backend::Precision;
use vrgnn::random::{Key, Purpose};

use super::graph::Rows;

/// Moves each value by a random share of itself, of up to one rounding. As with real roundings,
/// equal values move alike, and 0 stays.
#[derive(Clone, Copy)]
pub struct Rounding {
    stored_share: f64,
    computed_share: f64,
    draw: u64,
}

impl Rounding {
    pub const NONE: Self = Rounding { stored_share: 0.0, computed_share: 0.0, draw: 0 };

    /// Each draw makes other errors.
    pub fn like(precision: Precision, draw: u64) -> Self {
        let computed_share = 0.5f64.powi(24);
        let stored_share = match precision {
            Precision::F32 => computed_share,
            Precision::Bf16 => 0.5f64.powi(8),
        };
        Rounding { stored_share, computed_share, draw }
    }

    /// For a value inside an operation, which is float32 in every precision.
    pub fn computed(self, value: f64) -> f64 {
        self.moved(value, self.computed_share)
    }

    /// A sum in float32, which rounds each term and each partial sum.
    pub fn sum(self, terms: impl IntoIterator<Item = f64>) -> f64 {
        terms.into_iter().fold(0.0, |sum, term| self.computed(sum + self.computed(term)))
    }

    /// For a row that one operation leaves for the next.
    pub fn store(self, row: &mut [f64]) {
        row.iter_mut().for_each(|value| *value = self.moved(*value, self.stored_share));
    }

    pub fn stored(self, mut rows: Rows) -> Rows {
        rows.values_mut().for_each(|row| self.store(row));
        rows
    }

    /// The error of a sum of stored terms, whose magnitudes add up to this, if all are rounded the
    /// same way. Draws take the two ways in turn.
    pub fn worst_error(self, magnitude: f64) -> f64 {
        let sign = if self.draw.is_multiple_of(2) { 1.0 } else { -1.0 };
        sign * self.stored_share * magnitude
    }

    fn moved(self, value: f64, share: f64) -> f64 {
        if share == 0.0 {
            return value;
        }
        let unit = Key::new(self.draw, Purpose::Check, 0).at(value.to_bits()).unit();
        value * (1.0 + share * (2.0 * f64::from(unit) - 1.0))
    }
}
