//! Chooses between dense and sparse features, and turns either into the other. Every source passes
//! through here, in whichever layout its reader found natural.

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

use super::buffer::Spill;
use super::contents::feature_contents;
use super::workspace::Workspace;
use super::{Dataset, FeaturePrecision, FeatureValues, Features, SparseFeatures};

/// Narrower rows are so cheap to multiply that skipping their zeros gains nothing.
const LEAST_SPARSE_WIDTH: usize = 64;
/// Features are sparse if at most one cell in this many is not zero.
const CELLS_A_VALUE: usize = 8;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "kebab-case")]
pub enum FeatureLayout {
    #[default]
    Auto,
    Dense,
    Sparse,
}

impl FeatureLayout {
    /// Whether the data set's features are laid out as this asks.
    pub fn is_met_by(self, dataset: &Dataset) -> bool {
        let wants_sparse = match self {
            FeatureLayout::Auto => is_mostly_zeros(&dataset.features, dataset.graph.nodes()),
            FeatureLayout::Dense => false,
            FeatureLayout::Sparse => true,
        };
        wants_sparse == dataset.features.sparse().is_some()
    }
}

fn is_mostly_zeros(features: &Features, nodes: usize) -> bool {
    let most_values = nodes * features.width / CELLS_A_VALUE;
    let mut values = 0;
    // Dense features give themselves away within their first eighth.
    features.width >= LEAST_SPARSE_WIDTH
        && (0..nodes as u32).all(|node| {
            features.for_each_nonzero(node, |_, _| values += 1);
            values <= most_values
        })
}

/// Lays the features out as the data set's recorded options ask.
pub fn arrange(mut dataset: Dataset, workspace: &Workspace) -> Result<Dataset> {
    if dataset.provenance.options.rules.feature_layout.unwrap_or_default().is_met_by(&dataset) {
        return Ok(dataset);
    }
    let nodes = dataset.graph.nodes();
    let precision = dataset.feature_precision();
    if let Some(sparse) = dataset.features.sparse() {
        let workspace = workspace.with_precision(precision);
        dataset.features = expand(sparse, dataset.features.width, &workspace)?;
        dataset.provenance.dense_checksum = None;
        return Ok(dataset);
    }

    workspace.observer.progress("compressing features", 0, None);
    if precision == FeaturePrecision::Bf16 {
        dataset.provenance.options.rules.feature_precision = Some(precision);
    }
    dataset.provenance.dense_checksum = has_negative_zero(&dataset.features)
        .then(|| feature_contents(&dataset.features, nodes)[0].checksum());
    let sparse = compress(&dataset.features, nodes, &workspace.spill)?;
    dataset.features.values = FeatureValues::Sparse(sparse);
    workspace.remove_dense_features()?;
    Ok(dataset)
}

fn has_negative_zero(features: &Features) -> bool {
    match &features.values {
        FeatureValues::F32(values) => {
            bytemuck::cast_slice::<f32, u32>(values).contains(&(-0f32).to_bits())
        }
        FeatureValues::Bf16(values) => values.contains(&half::bf16::NEG_ZERO.to_bits()),
        FeatureValues::Sparse(_) => false,
    }
}

fn compress(features: &Features, nodes: usize, spill: &Spill) -> Result<SparseFeatures> {
    let mut offsets = spill.zeros::<u64>(nodes + 1)?;
    let mut count = 0;
    for node in 0..nodes {
        features.for_each_nonzero(node as u32, |_, _| count += 1);
        offsets[node + 1] = count as u64;
    }
    let mut columns = spill.zeros(count)?;
    let mut values = spill.zeros(count)?;
    let mut entry = 0;
    for node in 0..nodes as u32 {
        features.for_each_nonzero(node, |column, value| {
            columns[entry] = column;
            values[entry] = value;
            entry += 1;
        });
    }
    Ok(SparseFeatures {
        offsets: offsets.into_array()?,
        columns: columns.into_array()?,
        values: values.into_array()?,
    })
}

fn expand(sparse: &SparseFeatures, width: usize, workspace: &Workspace) -> Result<Features> {
    let nodes = sparse.offsets.len() - 1;
    let expanded = workspace.features(nodes, width, |rows| {
        for node in 0..nodes {
            let (columns, values) = sparse.row(node as u32);
            for (&column, &value) in columns.iter().zip(values) {
                rows.set(node, column as usize, value);
            }
        }
        Ok(())
    });
    expanded.context("cannot write dense features (--feature-layout sparse leaves out their zeros)")
}
