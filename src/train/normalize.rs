//! How a run scales its features where `--normalize` does not say. docs/choosing.md has the
//! measurements behind the default.

use anyhow::{Context, Result, ensure};

use crate::config::{Config, Normalize, Usage};
use crate::data::{Dataset, Features};
use crate::model::{InitialWeights, Scaling};

/// Evenly spaced training nodes stand for the rest, so that few pages of a large store are read.
const MOST_ROWS: usize = 4096;
/// Word counts and indicators have at most this share of values that are not 0, and none larger.
const SPARSE_SHARE: f64 = 0.5;
const SPARSE_LARGEST: f64 = 10.0;

/// Standardises, but for two kinds of features. Sparse ones have rare columns, whose deviation a
/// few training nodes cannot tell. Those that are nearly standard would gain nothing for the copy.
/// Only the first `numbers` columns count, since the rest encode categories.
pub fn suited_to(features: &Features, numbers: usize, train: &[u32]) -> Normalize {
    let nodes = train.iter().step_by(train.len().div_ceil(MOST_ROWS));
    let (rows, mut sums) = (nodes.len() as f64, vec![(0.0, 0.0); numbers]);
    let (mut nonzero, mut largest) = (0.0, 0f64);
    for &node in nodes {
        let add = |(column, value): (u32, f32)| {
            let Some((sum, squares)) = sums.get_mut(column as usize) else { return };
            let value = f64::from(value);
            *sum += value;
            *squares += value * value;
            nonzero += f64::from(value != 0.0);
            largest = largest.max(value.abs());
        };
        match features.sparse().map(|sparse| sparse.row(node)) {
            Some((columns, values)) => {
                columns.iter().copied().zip(values.iter().copied()).for_each(add)
            }
            None => (0..).zip(features.row(node)).for_each(add),
        }
    }
    let is_sparse = nonzero <= SPARSE_SHARE * rows * numbers as f64 && largest <= SPARSE_LARGEST;
    let is_standard = sums.iter().all(|(sum, squares)| {
        let mean = sum / rows;
        mean.abs() <= 1.0 && (0.25..=4.0).contains(&(squares / rows - mean * mean))
    });
    if is_sparse || is_standard { Normalize::None } else { Normalize::Standardize }
}

/// The scaling of the `--init` model.
pub fn initial_scaling(dataset: &Dataset, config: &Config) -> Result<Scaling> {
    let usage = || Usage("--keep-scaling needs --init with a model that vrgnn wrote".to_owned());
    let path = config.init.as_ref().with_context(usage)?;
    let model = InitialWeights::read(path)?.description.with_context(usage)?;
    let names = model.feature_names.as_ref().zip(dataset.feature_names.as_ref());
    ensure!(
        model.architecture.features == dataset.features.width
            && names.is_none_or(|(trained, found)| trained == found),
        "--keep-scaling needs the features of {}, in their order; import the data with the same columns",
        path.display()
    );
    Ok(model.scaling)
}
