//! The default of `--normalize`. docs/choosing.md has the measurements behind it.

use crate::config::Normalize;
use crate::data::Features;

/// Evenly spaced training nodes stand for the rest, so that few pages of a large store are read.
const MOST_ROWS: usize = 4096;
/// Word counts and indicators have at most this share of values that are not 0, and none larger.
const SPARSE_SHARE: f64 = 0.5;
const SPARSE_LARGEST: f64 = 10.0;

/// Standardises, but for two kinds of features. Sparse ones have rare columns, whose deviation a
/// few training nodes cannot tell. Those that are nearly standard would gain nothing for the copy.
pub fn suited_to(features: &Features, train: &[u32]) -> Normalize {
    let nodes = train.iter().step_by(train.len().div_ceil(MOST_ROWS));
    let (rows, mut sums) = (nodes.len() as f64, vec![(0.0, 0.0); features.width]);
    let (mut nonzero, mut largest) = (0.0, 0f64);
    for &node in nodes {
        for ((sum, squares), value) in sums.iter_mut().zip(features.row(node)) {
            let value = f64::from(value);
            (*sum, *squares) = (*sum + value, *squares + value * value);
            nonzero += f64::from(value != 0.0);
            largest = largest.max(value.abs());
        }
    }
    let is_sparse =
        nonzero <= SPARSE_SHARE * rows * features.width as f64 && largest <= SPARSE_LARGEST;
    let is_standard = sums.iter().all(|(sum, squares)| {
        let mean = sum / rows;
        mean.abs() <= 1.0 && (0.25..=4.0).contains(&(squares / rows - mean * mean))
    });
    if is_sparse || is_standard { Normalize::None } else { Normalize::Standardize }
}
