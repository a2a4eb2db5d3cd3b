//! The `.npz` files of the heterophilous-graphs benchmark, such as `tolokers.npz`.

use anyhow::{Context, Result};
use vrgnn_store::{Metric, Split};

use super::{Importer, Parts, splits};
use crate::npz::Arrays;

pub fn read(importer: &mut Importer, arrays: &mut Arrays) -> Result<Parts> {
    let (nodes, features) = importer.features(arrays.get("node_features")?)?;
    let edges = importer.edges(arrays.get("edges")?, nodes, true)?;
    let classes = importer.classes(arrays.get("node_labels")?, nodes)?;
    let [train, val, test] = Split::PARTS.map(|part| {
        splits::from_masks(
            arrays.get(&format!("{part}_masks"))?,
            nodes,
            true,
            &importer.workspace.spill,
        )
    });
    let splits = splits::combine([train?, val?, test?])
        .with_context(|| arrays.path.display().to_string())?;
    // The benchmark scores its two-class tasks, which are lopsided, by ROC-AUC.
    let metric = (classes.names.len() == 2).then_some(Metric::RocAuc);
    Ok(Parts {
        nodes,
        edges,
        features: Some(features),
        classes: Some(classes),
        splits,
        metric,
        ..Parts::default()
    })
}
