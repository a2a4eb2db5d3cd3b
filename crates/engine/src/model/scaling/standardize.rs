//! Gives each column of numbers the mean 0 and the deviation 1 over the training nodes.

use rayon::prelude::*;
use vrgnn_store::Features;

use super::features::read_rows_ahead;
use super::{Population, Scaling, Sight};

/// This deviation makes a column 0 everywhere.
const SILENCING: f64 = 1e300;

#[inline]
pub fn apply(value: f32, mean: f64, deviation: f64) -> f32 {
    ((f64::from(value) - mean) / deviation) as f32
}

pub fn fit(population: Population) -> Scaling {
    let Population { features, numbers, train, sight, .. } = population;
    let (mut mean, mut deviation) = moments(features, numbers, train);
    let mut constant = Vec::from_iter((0..numbers).filter(|&column| deviation[column] == 0.0));
    if !constant.is_empty() {
        // Zeros and ones are harmless as they are, and a rare one would become very large.
        let is_measure = population.measure_columns(population.all());
        constant.retain(|&column| is_measure[column]);
    }
    match (sight, constant.last()) {
        (Sight::AllNodes, Some(last)) => {
            let (whole_mean, whole_deviation) =
                moments(features, last + 1, &Vec::from_iter(population.all()));
            for &column in &constant {
                mean[column] = whole_mean[column];
                deviation[column] = whole_deviation[column];
            }
        }
        // Training never moves such a column's weights, so any other value would only add noise.
        (Sight::TrainingNodes, _) => {
            constant.iter().for_each(|&column| deviation[column] = SILENCING)
        }
        (Sight::AllNodes | Sight::AsBeforeCheckpoint3, _) => {}
    }
    deviation.iter_mut().filter(|deviation| **deviation == 0.0).for_each(|zero| *zero = 1.0);
    mean.resize(features.width, 0.0);
    deviation.resize(features.width, 1.0);
    Scaling::Standardize { mean, deviation }
}

/// The means and the deviations of the first `width` columns over these nodes.
fn moments(features: &Features, width: usize, nodes: &[u32]) -> (Vec<f64>, Vec<f64>) {
    // Measuring from the first row makes a constant column's variance exactly 0.
    let first = features.row(nodes[0]);
    let distance = column_means(features, width, nodes, |column, x| x - f64::from(first[column]));
    let mean = first.iter().zip(distance).map(|(&first, distance)| f64::from(first) + distance);
    let mean = Vec::from_iter(mean);
    let variance = column_means(features, width, nodes, |column, x| (x - mean[column]).powi(2));
    (mean, variance.into_iter().map(f64::sqrt).collect())
}

/// For the first `width` columns, the mean of `term(column, value)` over these nodes, summed in a fixed order.
fn column_means(
    features: &Features,
    width: usize,
    nodes: &[u32],
    term: impl Fn(usize, f64) -> f64 + Sync,
) -> Vec<f64> {
    const PARTS: usize = 64;
    let sum_part = |part: &[u32]| {
        let mut sums = vec![0.0; width];
        let mut row = vec![0.0; width];
        read_rows_ahead(features, part, |node| node);
        for &node in part {
            features.read_row(node, &mut row);
            for (column, (sum, &value)) in sums.iter_mut().zip(&row).enumerate() {
                *sum += term(column, value.into());
            }
        }
        sums
    };
    let parts: Vec<Vec<f64>> =
        nodes.par_chunks(nodes.len().div_ceil(PARTS)).map(sum_part).collect();
    (0..width)
        .map(|column| parts.iter().map(|sums| sums[column]).sum::<f64>() / nodes.len() as f64)
        .collect()
}
