//! Comparisons of numbers, and of means with their expectations.

use std::collections::BTreeMap;
use std::fmt::Debug;

use vrgnn::check::Random;

use crate::oracle::functions::{Row, widen};
use crate::oracle::graph::Rows;

/// A mean may miss its expectation by this many standard errors: one chance in 1.7 million.
pub const STANDARD_ERRORS: f64 = 5.0;
/// And by this, for the roundings of float32, which do not average out.
const ROUNDING: f64 = 2e-6;

pub fn random_rows(nodes: usize, width: usize, random: &mut Random) -> Rows {
    (0..nodes as u32).map(|node| (node, widen(&random.floats(width, -1.0, 1.0)))).collect()
}

pub fn flat<K>(rows: &BTreeMap<K, Row>) -> Row {
    rows.values().flatten().copied().collect()
}

/// The largest magnitude, or NaN if any value is.
pub fn largest(values: &[f64]) -> f64 {
    values.iter().map(|value| value.abs()).max_by(f64::total_cmp).unwrap()
}

/// The largest difference, or NaN if any is.
pub fn distance(a: &[f64], b: &[f64]) -> f64 {
    assert_eq!(a.len(), b.len());
    a.iter().zip(b).map(|(a, b)| (a - b).abs()).max_by(f64::total_cmp).unwrap()
}

/// Every row of `actual` is within `tolerance` of the one with its key.
#[track_caller]
pub fn assert_close<K: Ord + Debug>(
    actual: &BTreeMap<K, Row>,
    expected: &BTreeMap<K, Row>,
    tolerance: f64,
    context: &str,
) {
    assert!(!actual.is_empty());
    for (key, row) in actual {
        let error = distance(row, &expected[key]);
        assert!(
            error <= tolerance,
            "{key:?} is off by {error:.1e}, above {tolerance:.1e}: {context}"
        );
    }
}

/// The running means of several numbers that are drawn together.
pub struct Means {
    expected: Row,
    count: f64,
    /// Of each number's deviations from its expectation, and of their squares.
    sums: Vec<[f64; 2]>,
}

impl Means {
    pub fn expecting(expected: Row) -> Self {
        Means { count: 0.0, sums: vec![[0.0; 2]; expected.len()], expected }
    }

    pub fn add(&mut self, draw: &[f64]) {
        assert_eq!(draw.len(), self.expected.len());
        self.count += 1.0;
        for ((sums, value), expected) in self.sums.iter_mut().zip(draw).zip(&self.expected) {
            sums[0] += value - expected;
            sums[1] += (value - expected).powi(2);
        }
    }

    /// Each mean's miss, and the miss that chance allows it.
    fn misses(&self) -> impl Iterator<Item = (f64, f64)> {
        self.sums.iter().map(|[sum, squares]| {
            let miss = sum / self.count;
            let variance = (squares / self.count - miss * miss).max(0.0);
            (miss.abs(), STANDARD_ERRORS * (variance / self.count).sqrt() + ROUNDING)
        })
    }

    pub fn largest_expected(&self) -> f64 {
        largest(&self.expected)
    }

    pub fn is_biased(&self) -> bool {
        self.misses().any(|(miss, allowed)| miss > allowed)
    }

    /// Also fails if the draws are too few to show a bias of `resolution`.
    #[track_caller]
    pub fn assert_unbiased(&self, resolution: f64, context: &str) {
        for (i, (miss, allowed)) in self.misses().enumerate() {
            let expected = self.expected[i];
            assert!(
                miss <= allowed,
                "mean {i} misses {expected} by {miss}, above {allowed}: {context}"
            );
            assert!(
                allowed <= resolution,
                "too few draws, as {allowed} is above {resolution}: {context}"
            );
        }
    }
}
