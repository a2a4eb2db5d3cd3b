//! Features given as numbers.

use std::collections::BTreeSet;

use anyhow::{Result, ensure};
use vrgnn_store::npy::Npy;
use vrgnn_store::workspace::{FeatureRows, Workspace};
use vrgnn_store::{Features, Graph, limits};

use super::unencoded::Numbers;
use super::{Importer, check_node_count, check_rows, offsets};

pub fn finite(number: f64, node: usize, column: usize) -> Result<f32> {
    ensure!(
        (number as f32).is_finite(),
        "node {node} has {number:e} in column {column}; features must be finite 32-bit floats, \
         so replace it or drop the column{}",
        if number.is_nan() { " (--missing-features fill mends gaps in a dense array)" } else { "" }
    );
    Ok(number as f32)
}

/// For a matrix with a column for each feature.
pub fn check_width(width: usize, place: &str) -> Result<usize> {
    check_columns(width, limits::FEATURES, place)
}

/// For a matrix with a column for each class.
pub fn check_label_width(width: usize, place: &str) -> Result<usize> {
    check_columns(width, limits::COLUMNS, place)
}

fn check_columns(width: usize, most: usize, place: &str) -> Result<usize> {
    ensure!(
        (1..=most).contains(&width),
        "{place} has {width} columns; there must be from 1 to {most}"
    );
    Ok(width)
}

impl Importer<'_> {
    /// The number of rows of a dense array, and the rows.
    pub(super) fn features(&self, array: Npy) -> Result<(usize, Features)> {
        Ok((array.matrix()?.0, self.numbers(array, &[])?.features))
    }

    /// A dense array's rows less these offsets, with the offsets that suit them. An array is a
    /// stream, so in the rare case that any do, the caller reads it again with those.
    pub(super) fn numbers(&self, array: Npy, taken: &[f64]) -> Result<Numbers> {
        let (nodes, width) = array.matrix()?;
        check_node_count(nodes, &array.place)?;
        check_width(width, &array.place)?;
        let sampled = if array.fits_float32() { 0 } else { nodes };
        let step = offsets::sample_step(nodes).next_power_of_two();
        let mut sample = self.workspace.spill.zeros(sampled.div_ceil(step) * width)?;
        let allows_gaps = self.allows_gaps_in_arrays();
        let features = self.workspace.features(nodes, width, |rows| {
            let sample = &mut *sample;
            array.for_each(|node, column, number| {
                if node & (step - 1) == 0 && node < sampled {
                    sample[node / step * width + column] = number;
                }
                let value = match allows_gaps && number.is_nan() {
                    true => f32::NAN,
                    false => finite(number - offsets::at(taken, column), node, column)?,
                };
                rows.set(node, column, value);
                Ok(())
            })
        })?;
        let offsets = self.feature_offsets(sample.len() / width, width, |row, column| {
            sample[row * width + column]
        });
        Ok(Numbers { offsets, ..Numbers::plain(features, nodes) })
    }

    /// The same, where the number of nodes is known.
    pub(super) fn features_of(&self, array: Npy, nodes: usize) -> Result<Features> {
        check_rows(array.matrix()?.0, nodes, &array.place)?;
        Ok(self.features(array)?.1)
    }
}

/// Copies each row of `array` to the row of the node that `node_of` gives, if any.
pub fn copy_rows(
    array: Npy,
    rows: &mut FeatureRows,
    node_of: impl Fn(usize) -> Option<usize>,
) -> Result<()> {
    let width = rows.width;
    ensure!(
        array.matrix()?.1 == width,
        "{} has the shape {:?}, but there are {width} features",
        array.place,
        array.shape
    );
    array.for_each(|row, column, number| {
        if let Some(node) = node_of(row) {
            rows.set(node, column, finite(number, row, column)?);
        }
        Ok(())
    })
}

pub fn log_degree(graph: &Graph, workspace: &Workspace) -> Result<Features> {
    workspace.features(graph.nodes(), 1, |rows| {
        rows.set_all(|node, row| {
            row[0] = (graph.neighbors_of(node as u32).len() as f64).ln_1p() as f32
        });
        Ok(())
    })
}

/// Names that do not depend on how a header was capitalised, unless only that tells two apart.
pub fn in_lower_case(names: Vec<String>) -> Vec<String> {
    let lower: Vec<String> = names.iter().map(|name| name.to_lowercase()).collect();
    if BTreeSet::from_iter(&lower).len() == names.len() { lower } else { names }
}
