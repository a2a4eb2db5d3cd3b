//! Checks the invariants that `dataset.rs` states, since kernels index with these values.

use anyhow::{Result, bail, ensure};
use rayon::prelude::*;

use super::contents::{
    FEATURE_COLUMNS, FEATURE_OFFSETS, FEATURE_VALUES, FEATURES, ID_OFFSETS, LABELS, NEIGHBORS,
    OFFSETS, WEIGHTS,
};
use super::{Dataset, FeatureValues, Graph, Labels, SparseFeatures, Split, limits, padded};

pub(super) fn validate_graph(graph: &Graph) -> Result<()> {
    ensure!(
        delimits(&graph.offsets, graph.neighbors.len()),
        "{OFFSETS} does not ascend from 0 to the number of edges"
    );
    let nodes = graph.nodes();
    ensure!((1..u32::MAX as usize).contains(&nodes), "{OFFSETS} stands for {nodes} nodes");
    if let Some(node) =
        (0..nodes as u32).into_par_iter().find_first(|&node| !has_sound_neighbors(graph, node))
    {
        bail!(
            "in {NEIGHBORS}, the neighbours of node {node} are not other nodes in ascending order"
        );
    }

    let is_sound = |weights: &[f32]| {
        weights.len() == graph.neighbors.len()
            && weights.par_iter().all(|weight| limits::WEIGHTS.contains(weight))
    };
    ensure!(
        graph.weights.as_deref().is_none_or(is_sound),
        "{WEIGHTS} does not give each edge a weight above 0"
    );

    Ok(())
}

pub fn validate(dataset: &Dataset) -> Result<()> {
    let Dataset { graph, features, class_names, .. } = dataset;
    validate_graph(graph)?;
    let nodes = graph.nodes();
    dataset.listing.validate(graph)?;
    dataset.links.iter().try_for_each(|links| links.validate(nodes))?;
    let in_kinds =
        dataset.node_kinds.iter().try_fold(0usize, |sum, kind| sum.checked_add(kind.nodes));
    ensure!(
        dataset.node_kinds.is_empty() || in_kinds == Some(nodes),
        "the kinds of node do not have {nodes} nodes in all"
    );
    let has_each_node = |texts: &super::Texts| {
        texts.offsets.len() == nodes + 1 && delimits(&texts.offsets, texts.bytes.len())
    };
    ensure!(
        dataset.texts.iter().all(has_each_node),
        "a column of text does not mark out one for each of {nodes} nodes"
    );

    match &features.values {
        FeatureValues::F32(values) => validate_dense(values.len(), nodes, features.width)?,
        FeatureValues::Bf16(values) => validate_dense(values.len(), nodes, features.width)?,
        FeatureValues::Sparse(sparse) => validate_sparse(sparse, nodes, features.width)?,
    }
    let named = dataset.feature_names.as_ref().map_or(features.width, Vec::len);
    ensure!(named == features.width, "there are {named} names for {} features", features.width);

    let classes = class_names.len();
    let sound = match &dataset.labels {
        Labels::Single(labels) => {
            labels.len() == nodes
                && labels.par_iter().all(|&label| (-1..classes as i64).contains(&label.into()))
        }
        Labels::Multi(labels) => {
            let in_range = |entries: &[i8]| {
                entries.iter().fold(true, |all, entry| all & (-1..=1).contains(entry))
            };
            classes > 0
                && nodes.checked_mul(classes) == Some(labels.len())
                && labels.par_chunks(1 << 16).all(in_range)
        }
        Labels::Quantities(targets) => {
            classes > 0
                && nodes.checked_mul(classes) == Some(targets.len())
                && !targets.par_iter().any(|target| target.is_infinite())
        }
    };
    ensure!(sound, "{LABELS} does not give each of {nodes} nodes a label within {classes} classes");

    if let Some(ids) = &dataset.ids {
        ensure!(
            has_each_node(ids),
            "{ID_OFFSETS} does not mark out one id for each of {nodes} nodes"
        );
    }
    ensure!(!dataset.splits.is_empty(), "there is no split");
    dataset.splits.iter().try_for_each(|split| validate_split(dataset, split))
}

fn validate_dense(values: usize, nodes: usize, width: usize) -> Result<()> {
    ensure!(
        (1..=values).contains(&width) && nodes.checked_mul(padded(width)) == Some(values),
        "{FEATURES} does not have {nodes} rows of {width} features"
    );
    Ok(())
}

fn validate_sparse(sparse: &SparseFeatures, nodes: usize, width: usize) -> Result<()> {
    let SparseFeatures { offsets, columns, values } = sparse;
    ensure!(
        (1..=limits::FEATURES).contains(&width),
        "there are {width} features, and there must be from 1 to {}",
        limits::FEATURES
    );
    ensure!(
        offsets.len() == nodes + 1 && delimits(offsets, columns.len()),
        "{FEATURE_OFFSETS} does not mark out a row of {FEATURE_COLUMNS} for each of {nodes} nodes"
    );
    ensure!(
        values.len() == columns.len()
            && values.par_iter().all(|&value| value.is_finite() && value != 0.0),
        "{FEATURE_VALUES} does not hold {} finite values other than 0",
        columns.len()
    );
    let is_sound = |node: u32| {
        let (columns, _) = sparse.row(node);
        columns.is_sorted_by(|a, b| a < b)
            && columns.last().is_none_or(|&last| (last as usize) < width)
    };
    if let Some(node) = (0..nodes as u32).into_par_iter().find_first(|&node| !is_sound(node)) {
        bail!("in {FEATURE_COLUMNS}, the columns of node {node} do not ascend below {width}");
    }
    Ok(())
}

fn delimits(offsets: &[u64], length: usize) -> bool {
    offsets.first() == Some(&0)
        && offsets.last() == Some(&(length as u64))
        && offsets.par_windows(2).all(|pair| pair[0] <= pair[1])
}

fn has_sound_neighbors(graph: &Graph, node: u32) -> bool {
    let neighbors = graph.neighbors_of(node);
    // Without early exits, so that the loop is vectorised.
    let ascending =
        neighbors.windows(2).fold(true, |all, pair| all & (pair[0] < pair[1]) & (pair[0] != node));
    ascending
        && neighbors.last().is_none_or(|&last| last != node && (last as usize) < graph.nodes())
}

/// Its messages are also what users read about a faulty split in their own files.
pub fn validate_split(dataset: &Dataset, split: &Split) -> Result<()> {
    let mut seen = vec![0u64; dataset.graph.nodes().div_ceil(64)];
    let parts = || Split::PARTS.into_iter().zip(split.parts());
    for (part, nodes) in parts() {
        for &node in nodes {
            ensure!(
                (node as usize) < dataset.graph.nodes(),
                "the {part} split holds node {node}, which does not exist"
            );
            let (word, bit, id) =
                (&mut seen[node as usize / 64], 1 << (node % 64), || dataset.node_id(node));
            if *word & bit != 0 {
                match parts().find(|(_, nodes)| nodes.contains(&node)) {
                    Some((other, _)) if other != part => bail!(
                        "node {} is in both the {other} and the {part} split; keep it in one",
                        id()
                    ),
                    _ => bail!("node {} is twice in the {part} split; list it once", id()),
                }
            }
            *word |= bit;
            ensure!(
                dataset.labels.is_known(node as usize, dataset.class_names.len()),
                "node {} is in the {part} split but has no label; label it, or take it out of \
                 the split",
                id()
            );
        }
    }
    Ok(())
}
