//! A column's map to new values, and its fit to a normal distribution through quantiles.

use rayon::prelude::*;
use serde::{Deserialize, Serialize};
use vrgnn_store::Features;

use super::{Population, Sight};

/// Evenly spaced nodes stand for the rest.
const MOST_ROWS: usize = 20_000;
/// They are evenly spaced on the normal's scale, so the tails are as fine as the middle.
pub const KNOTS: usize = 128;

/// A line through some points, which is level beyond the first and the last.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Curve {
    pub column: usize,
    /// They ascend.
    values: Vec<f32>,
    /// What each value becomes.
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

/// A column's values at these nodes, in ascending order.
pub fn sorted_column(features: &Features, column: usize, nodes: &[u32]) -> Vec<f32> {
    let mut values = Vec::from_iter(nodes.iter().map(|&node| features.value(node, column)));
    values.sort_unstable_by(f32::total_cmp);
    values
}

/// The curves of `--normalize quantile`, for each column that holds anything but zeros and ones.
pub fn fit_quantiles(population: Population) -> Vec<Curve> {
    let Population { features, train, sight, .. } = population;
    let training_sample = population.training_sample(MOST_ROWS);
    let whole_sample = population.whole_sample(MOST_ROWS);
    let is_measure = population.measure_columns(train.iter().copied());
    let is_measure_anywhere = population.measure_columns(whole_sample.iter().copied());
    let fit = |column: usize| {
        let value = |node: &u32| features.value(*node, column);
        let is_constant_in_training =
            is_measure_anywhere[column] && train.iter().all(|node| value(node) == value(&train[0]));
        let nodes = match sight {
            Sight::AllNodes if is_constant_in_training => &whole_sample,
            // The curve is then level, which silences the column.
            Sight::TrainingNodes if is_constant_in_training => &training_sample,
            _ if is_measure[column] => &training_sample,
            _ => return None,
        };
        let sample = sorted_column(features, column, nodes);
        Some(Curve::to_normal(column, &sample, quantile_knots(&sample, KNOTS)))
    };
    (0..features.width).into_par_iter().filter_map(fit).collect()
}

/// This many values of a sorted sample.
pub fn quantile_knots(sample: &[f32], knots: usize) -> Vec<f32> {
    let count = sample.len() as f64;
    let furthest = normal_quantile(1.0 - 0.5 / count);
    let knot = |index: usize| {
        let share = normal_below(furthest * (2.0 * index as f64 / (knots - 1) as f64 - 1.0));
        sample[((share * count) as usize).min(sample.len() - 1)]
    };
    (0..knots).map(knot).collect()
}

impl Curve {
    /// It agrees with `map` at these values.
    pub fn through(column: usize, mut values: Vec<f32>, map: impl Fn(f32) -> f32) -> Self {
        values.sort_unstable_by(f32::total_cmp);
        values.dedup();
        Curve { column, normals: values.iter().copied().map(map).collect(), values }
    }

    /// It takes each knot to the normal value that has its rank in a sorted sample.
    pub fn to_normal(column: usize, sample: &[f32], knots: Vec<f32>) -> Self {
        Self::through(column, knots, |value| {
            // Equal values share the middle of their ranks.
            let ranks = sample.partition_point(|&other| other < value)
                + sample.partition_point(|&other| other <= value);
            normal_quantile(ranks as f64 / (2 * sample.len()) as f64) as f32
        })
    }

    /// The same, moved so that this knot becomes 0.
    pub fn centred_on(mut self, knot: f32) -> Self {
        let middle = self.apply(knot);
        self.normals.iter_mut().for_each(|normal| *normal -= middle);
        self
    }

    #[inline]
    pub fn apply(&self, value: f32) -> f32 {
        let above = self.values.partition_point(|&knot| knot < value);
        if above == self.values.len() {
            return self.normals[above - 1];
        }
        // At a knot there is no rounding, so a zero that is to stay one does.
        if above == 0 || self.values[above] == value {
            return self.normals[above];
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
