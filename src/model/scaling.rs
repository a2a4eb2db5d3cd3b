//! How features are scaled on their way to the device.

use anyhow::Result;
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use crate::backend::{Matrix, Memory};
use crate::config::Normalize;
use crate::data::{Features, padded};

/// Values scaled at a time, which bounds the host memory that loading takes.
pub const LOAD_VALUES: usize = 1 << 18;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case", tag = "kind")]
pub enum Scaling {
    None,
    Row,
    Standardize { mean: Vec<f64>, deviation: Vec<f64> },
}

impl Scaling {
    pub fn fit(normalize: Normalize, features: &Features, train: &[u32]) -> Self {
        match normalize {
            Normalize::None => Scaling::None,
            Normalize::Row => Scaling::Row,
            Normalize::Standardize => {
                // Measuring from the first row makes a constant column's variance exactly 0.
                let first = features.row(train[0]);
                let offset =
                    column_means(features, train, |column, x| x - f64::from(first[column]));
                let mean: Vec<f64> = first
                    .iter()
                    .zip(offset)
                    .map(|(&first, offset)| f64::from(first) + offset)
                    .collect();
                let variance =
                    column_means(features, train, |column, x| (x - mean[column]).powi(2));
                let deviation = variance
                    .iter()
                    .map(|&variance| if variance > 0.0 { variance.sqrt() } else { 1.0 });
                Scaling::Standardize { deviation: deviation.collect(), mean }
            }
        }
    }

    pub fn apply(&self, row: &mut [f32]) {
        match self {
            Scaling::None => {}
            Scaling::Row => {
                let sum: f64 = row.iter().map(|value| f64::from(value.abs())).sum();
                if sum > 0.0 {
                    row.iter_mut().for_each(|value| *value = (f64::from(*value) / sum) as f32);
                }
            }
            Scaling::Standardize { mean, deviation } => {
                for ((value, mean), deviation) in row.iter_mut().zip(mean).zip(deviation) {
                    *value = ((f64::from(*value) - mean) / deviation) as f32;
                }
            }
        }
    }

    /// Fills `matrix` with the scaled features. Its column j is their `columns[j]`, if that is given.
    pub fn load<M: Memory>(
        &self,
        memory: &mut M,
        features: &Features,
        columns: Option<&[usize]>,
        matrix: &mut Matrix<M>,
    ) -> Result<()> {
        let (width, stride, stored_stride) =
            (matrix.width, matrix.stride(), padded(features.width));
        let chunk_rows = LOAD_VALUES.div_ceil(stride);
        let mut scaled = vec![0.0; chunk_rows.min(matrix.rows) * stride];
        for (chunk, rows) in features.values.chunks(chunk_rows * stored_stride).enumerate() {
            let scaled = &mut scaled[..rows.len() / stored_stride * stride];
            scaled
                .par_chunks_mut(stride)
                .zip(rows.par_chunks(stored_stride))
                .with_min_len(32)
                .for_each(|(scaled, row)| {
                    match columns {
                        None => scaled.copy_from_slice(row),
                        Some(columns) => scaled
                            .iter_mut()
                            .zip(columns)
                            .for_each(|(value, &column)| *value = row[column]),
                    }
                    self.apply(&mut scaled[..width]);
                });
            matrix.write(memory, chunk * chunk_rows, scaled)?;
        }
        Ok(())
    }
}

/// The mean of `term(column, value)` over these nodes, summed in a fixed order.
fn column_means(
    features: &Features,
    nodes: &[u32],
    term: impl Fn(usize, f64) -> f64 + Sync,
) -> Vec<f64> {
    const PARTS: usize = 64;
    let sum_part = |part: &[u32]| {
        let mut sums = vec![0.0; features.width];
        for &node in part {
            for (column, (sum, &value)) in sums.iter_mut().zip(features.row(node)).enumerate() {
                *sum += term(column, f64::from(value));
            }
        }
        sums
    };
    let parts: Vec<Vec<f64>> =
        nodes.par_chunks(nodes.len().div_ceil(PARTS)).map(sum_part).collect();
    (0..features.width)
        .map(|column| parts.iter().map(|sums| sums[column]).sum::<f64>() / nodes.len() as f64)
        .collect()
}
