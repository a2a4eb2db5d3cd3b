//! Layer norm and batch norm, before their weights and biases. They are one function, applied to
//! each row or to each column of a dense step's products.

use vrgnn::config::Norm;

use super::functions::{Row, dot, norm_statistics, normalize, normalize_backward};
use super::rounding::Rounding;

/// The share of a running figure that each step replaces.
pub const MOMENTUM: f64 = 0.1;

pub struct Normalized {
    kind: Norm,
    pub rows: Vec<Row>,
    /// The mean and inverse deviation of each row, or for batch norm of each column.
    statistics: Vec<[f64; 2]>,
}

impl Normalized {
    /// Normalises by the rows' own statistics.
    pub fn new(kind: Norm, rows: &[Row], rounding: Rounding) -> Self {
        let groups = regroup(kind, rows);
        let of_group = |group: &Row| {
            let [_, inverse_deviation] = norm_statistics(group);
            [mean(group, rounding), inverse_deviation]
        };
        let statistics: Vec<_> = groups.iter().map(of_group).collect();
        let normalized = groups.iter().zip(&statistics).map(|(group, &own)| normalize(group, own));
        Normalized { kind, rows: regroup(kind, &Vec::from_iter(normalized)), statistics }
    }

    /// The gradient of the products, from that of the normalised rows.
    pub fn backward(&self, of_normalized: &[Row], rounding: Rounding) -> Vec<Row> {
        let groups = regroup(self.kind, &self.rows);
        let gradients = regroup(self.kind, of_normalized);
        let of_group = |i: usize| {
            let [_, inverse_deviation] = self.statistics[i];
            let exact = normalize_backward(&groups[i], inverse_deviation, &gradients[i]);
            // The error of the mean gradient is the same in every value, so it does not average out.
            let error = mean(&gradients[i], rounding) - mean(&gradients[i], Rounding::NONE);
            Row::from_iter(exact.iter().map(|gradient| gradient - inverse_deviation * error))
        };
        regroup(self.kind, &Vec::from_iter((0..groups.len()).map(of_group)))
    }
}

/// What batch norm remembers of each column, for evaluation.
pub struct RunningFigures {
    pub means: Row,
    pub variances: Row,
}

impl RunningFigures {
    pub fn normalize(&self, row: &[f64]) -> Row {
        let column = |j: usize| (row[j] - self.means[j]) / (self.variances[j] + 1e-5).sqrt();
        (0..row.len()).map(column).collect()
    }

    /// As in PyTorch, the running variance is the unbiased one, which a single row does not have.
    pub fn update(&mut self, rows: &[Row]) {
        if rows.len() == 1 {
            return;
        }
        let count = rows.len() as f64;
        for (j, column) in transpose(rows).iter().enumerate() {
            let mean = column.iter().sum::<f64>() / count;
            let centered: Row = column.iter().map(|x| x - mean).collect();
            let variance = dot(&centered, &centered) / (count - 1.0);
            self.means[j] += MOMENTUM * (mean - self.means[j]);
            self.variances[j] += MOMENTUM * (variance - self.variances[j]);
        }
    }
}

fn mean(values: &[f64], rounding: Rounding) -> f64 {
    rounding.computed(rounding.sum(values.iter().copied()) / values.len() as f64)
}

/// Turns rows into the groups of values that are normalised together, and those back into rows.
fn regroup(kind: Norm, rows: &[Row]) -> Vec<Row> {
    if kind == Norm::Batch { transpose(rows) } else { rows.to_vec() }
}

fn transpose(rows: &[Row]) -> Vec<Row> {
    (0..rows[0].len()).map(|j| rows.iter().map(|row| row[j]).collect()).collect()
}
