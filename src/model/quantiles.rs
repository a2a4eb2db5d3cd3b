//! The map from a column to a normal distribution, through the training nodes' quantiles.

use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use crate::data::Features;

/// Evenly spaced training nodes stand for the rest.
const MOST_ROWS: usize = 20_000;
/// They are evenly spaced on the normal's scale, so the tails are as fine as the middle.
const KNOTS: usize = 128;

/// A line through some points, which is level beyond the first and the last.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct QuantileColumn {
    pub column: usize,
    /// They ascend.
    values: Vec<f32>,
    normals: Vec<f32>,
}

fn normal_below(bound: f64) -> f64 {
    0.5 * libm::erfc(-bound / std::f64::consts::SQRT_2)
}

/// The inverse of [`normal_below`], by bisection.
fn normal_quantile(share: f64) -> f64 {
    let steps = (0..32).map(|halvings| 4.0 / f64::from(1u32 << halvings));
    steps.fold(
        0.0,
        |bound, step| if normal_below(bound) < share { bound + step } else { bound - step },
    )
}

impl QuantileColumn {
    /// For each column that holds anything but zeros and ones at these nodes.
    pub fn fit_all(features: &Features, train: &[u32]) -> Vec<Self> {
        let mut is_measure = vec![false; features.width];
        for &node in train {
            features.for_each_nonzero(node, |column, value| {
                is_measure[column as usize] |= value != 1.0
            });
        }
        let nodes = Vec::from_iter(train.iter().copied().step_by(train.len().div_ceil(MOST_ROWS)));
        let columns = (0..features.width).into_par_iter().filter(|&column| is_measure[column]);
        columns
            .map(|column| {
                Self::fit(column, nodes.iter().map(|&node| features.value(node, column)).collect())
            })
            .collect()
    }

    fn fit(column: usize, mut sample: Vec<f32>) -> Self {
        sample.sort_unstable_by(f32::total_cmp);
        let count = sample.len() as f64;
        let furthest = normal_quantile(1.0 - 0.5 / count);
        let knot = |index: usize| {
            let share = normal_below(furthest * (2.0 * index as f64 / (KNOTS - 1) as f64 - 1.0));
            sample[((share * count) as usize).min(sample.len() - 1)]
        };
        let mut values = Vec::from_iter((0..KNOTS).map(knot));
        values.dedup();
        // Equal values share the middle of their ranks.
        let normal = |&value: &f32| {
            let ranks = sample.partition_point(|&other| other < value)
                + sample.partition_point(|&other| other <= value);
            normal_quantile(ranks as f64 / (2.0 * count)) as f32
        };
        QuantileColumn { column, normals: values.iter().map(normal).collect(), values }
    }

    pub fn apply(&self, value: f32) -> f32 {
        let above = self.values.partition_point(|&knot| knot < value);
        if above == 0 || above == self.values.len() {
            return self.normals[above.saturating_sub(1)];
        }
        let [low, high, low_normal, high_normal] = [
            self.values[above - 1],
            self.values[above],
            self.normals[above - 1],
            self.normals[above],
        ]
        .map(f64::from);
        (low_normal + (high_normal - low_normal) * (f64::from(value) - low) / (high - low)) as f32
    }

    pub fn is_sound(&self, width: usize) -> bool {
        self.column < width
            && !self.values.is_empty()
            && self.values.len() == self.normals.len()
            && self.values.is_sorted_by(|a, b| a < b)
    }
}
