//! How features are scaled on their way to the device.

use anyhow::Result;
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use super::quantiles::QuantileColumn;
use super::sparse_table::Entry;
use super::{NodeSet, Subject};
use crate::backend::{Matrix, Memory, NONE};
use crate::config::Normalize;
use crate::data::wording::quoted;
use crate::data::{FeatureValues, Features, padded};
use crate::read_ahead::{read_ahead, row};

/// Values scaled at a time, which bounds the host memory that loading takes.
pub const LOAD_VALUES: usize = 1 << 18;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case", tag = "kind")]
pub enum Scaling {
    None,
    Row,
    Standardize {
        mean: Vec<f64>,
        deviation: Vec<f64>,
    },
    /// The columns ascend, and the others stay as they are.
    Quantile {
        columns: Vec<QuantileColumn>,
    },
}

impl Scaling {
    pub fn kind(&self) -> Normalize {
        match self {
            Scaling::None => Normalize::None,
            Scaling::Row => Normalize::Row,
            Scaling::Standardize { .. } => Normalize::Standardize,
            Scaling::Quantile { .. } => Normalize::Quantile,
        }
    }

    /// Standardising takes the first `numbers` columns, and leaves the rest, which encode categories.
    pub fn fit(normalize: Normalize, features: &Features, numbers: usize, train: &[u32]) -> Self {
        match normalize {
            Normalize::None => Scaling::None,
            Normalize::Row => Scaling::Row,
            Normalize::Quantile => {
                Scaling::Quantile { columns: QuantileColumn::fit_all(features, train) }
            }
            Normalize::Standardize => {
                // Measuring from the first row makes a constant column's variance exactly 0.
                let first = features.row(train[0]);
                let offset = column_means(features, numbers, train, |column, x| {
                    x - f64::from(first[column])
                });
                let mut mean: Vec<f64> = first
                    .iter()
                    .zip(offset)
                    .map(|(&first, offset)| f64::from(first) + offset)
                    .collect();
                let variance =
                    column_means(features, numbers, train, |column, x| (x - mean[column]).powi(2));
                let deviation = variance
                    .iter()
                    .map(|&variance| if variance > 0.0 { variance.sqrt() } else { 1.0 });
                mean.resize(features.width, 0.0);
                let deviation = deviation.chain(std::iter::repeat(1.0)).take(features.width);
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
            Scaling::Quantile { columns } => {
                columns.iter().for_each(|map| row[map.column] = map.apply(row[map.column]));
            }
        }
    }

    /// How many columns it may fill where they were 0: all up to the last that it changes.
    pub fn filled_columns(&self) -> usize {
        match self {
            Scaling::None | Scaling::Row => 0,
            Scaling::Standardize { mean, deviation } => {
                let last = mean
                    .iter()
                    .zip(deviation)
                    .rposition(|(&mean, &deviation)| mean != 0.0 || deviation != 1.0);
                last.map_or(0, |last| last + 1)
            }
            Scaling::Quantile { columns } => {
                columns.iter().map(|map| map.column + 1).max().unwrap_or(0)
            }
        }
    }
}

/// A data set's features as a model wants them, made a row at a time.
pub struct ScaledFeatures {
    features: Features,
    scaling: Scaling,
    /// As [`Subject::columns`].
    columns: Option<Vec<usize>>,
    /// The inverse of `columns`, with [`NONE`] for a column that the model does not take.
    model_columns: Option<Vec<u32>>,
    /// The data set's node for each of an excerpt's.
    nodes: Option<NodeSet>,
    /// As [`Scaling::filled_columns`].
    filled_columns: usize,
}

impl ScaledFeatures {
    pub fn of(Subject { dataset, scaling, columns, excerpt, .. }: Subject) -> Self {
        let invert = |columns: &[usize]| {
            let mut inverse = vec![NONE; dataset.features.width];
            (0..).zip(columns).for_each(|(own, &stored)| inverse[stored] = own);
            inverse
        };
        ScaledFeatures {
            model_columns: columns.map(invert),
            features: dataset.features.clone(),
            scaling: scaling.clone(),
            filled_columns: scaling.filled_columns(),
            columns: columns.map(<[_]>::to_vec),
            nodes: excerpt.map(|excerpt| excerpt.nodes.clone()),
        }
    }

    fn stored_node(&self, node: u32) -> u32 {
        self.nodes.as_ref().map_or(node, |nodes| nodes[node as usize])
    }

    pub fn width(&self) -> usize {
        self.columns.as_ref().map_or(self.features.width, Vec::len)
    }

    pub fn read_ahead(&self, nodes: &[u32]) {
        read_rows_ahead(&self.features, nodes, |node| self.stored_node(node));
    }

    /// Fills a padded row.
    pub fn read(&self, node: u32, row: &mut [f32]) {
        let node = self.stored_node(node);
        let (values, padding) = row.split_at_mut(self.width());
        match &self.columns {
            None => self.features.read_row(node, values),
            Some(columns) => {
                values
                    .iter_mut()
                    .zip(columns)
                    .for_each(|(value, &column)| *value = self.features.value(node, column));
            }
        }
        padding.fill(0.0);
        self.scaling.apply(values);
    }

    /// Adds a node's entries to a list. Only for a subject that has sparse features.
    pub fn append_sparse(&self, node: u32, entries: &mut Vec<Entry>) {
        let sparse = self.features.sparse().expect("the features are sparse");
        let (columns, values) = sparse.row(self.stored_node(node));
        let start = entries.len();
        let stored = columns.iter().copied().zip(values.iter().copied());
        match &self.model_columns {
            None => entries.extend(stored),
            Some(model_columns) => {
                let renamed = stored.map(|(column, value)| (model_columns[column as usize], value));
                entries.extend(renamed.filter(|&(column, _)| column != NONE));
                // The order of the table's columns then changes no bit.
                entries[start..].sort_unstable_by_key(|&(column, _)| column);
            }
        }
        if self.scaling == Scaling::Row {
            let row = &mut entries[start..];
            let sum: f64 = row.iter().map(|(_, value)| f64::from(value.abs())).sum();
            row.iter_mut().for_each(|(_, value)| *value = (f64::from(*value) / sum) as f32);
        }
        if self.filled_columns > 0 {
            let mut front = vec![0.0; self.filled_columns];
            let stored =
                entries[start..].partition_point(|&(column, _)| (column as usize) < front.len());
            entries[start..][..stored]
                .iter()
                .for_each(|&(column, value)| front[column as usize] = value);
            self.scaling.apply(&mut front);
            entries.splice(start..start + stored, (0..).zip(front));
        }
    }

    /// Fills all of `matrix`, whose row r is that of `node_of(r)`.
    pub fn load<M: Memory>(
        &self,
        memory: &mut M,
        matrix: &mut Matrix<M>,
        node_of: impl Fn(usize) -> u32 + Sync,
    ) -> Result<()> {
        let step = LOAD_VALUES.div_ceil(matrix.stride());
        (0..matrix.rows).step_by(step).try_for_each(|first| {
            let rows = first..matrix.rows.min(first + step);
            matrix.write_rows(memory, rows, |r, row| self.read(node_of(r), row))
        })?;
        match &self.features.values {
            FeatureValues::F32(values) => values.release(),
            FeatureValues::Bf16(values) => values.release(),
            FeatureValues::Sparse(_) => {}
        }
        Ok(())
    }
}

impl Subject<'_> {
    /// Names a feature that is large enough to be the cause of an overflow, if there is one.
    pub fn overflow_cause(self) -> Option<anyhow::Error> {
        const SUSPECT: f32 = 1e15;
        let scaled = ScaledFeatures::of(self);
        let mut row = vec![0.0; scaled.width()];
        (0..self.graph().nodes() as u32).find_map(|node| {
            scaled.read(node, &mut row);
            let column = row.iter().position(|value| value.abs() > SUSPECT)?;
            let column = self.columns.map_or(column, |columns| columns[column]);
            let node = scaled.stored_node(node);
            let names = self.dataset.feature_names.as_ref();
            Some(anyhow::anyhow!(
                "the model's output is NaN or infinite: node {} has {:e} in feature {}, which is too \
                 large to compute with; correct that value, and import the data again",
                quoted(&*self.dataset.node_id(node)),
                self.dataset.features.value(node, column),
                names.map_or(column.to_string(), |names| quoted(&names[column])),
            ))
        })
    }
}

fn read_rows_ahead(features: &Features, nodes: &[u32], stored_node: impl Fn(u32) -> u32 + Sync) {
    let range = |node| [row(stored_node(node), padded(features.width))];
    match &features.values {
        FeatureValues::F32(values) => read_ahead(values, nodes, range),
        FeatureValues::Bf16(values) => read_ahead(values, nodes, range),
        FeatureValues::Sparse(_) => {}
    }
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
