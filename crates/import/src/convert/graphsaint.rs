//! GraphSAINT's folder: `adj_full.npz`, `feats.npy`, `class_map.json` and `role.json`.

use std::collections::HashMap;
use std::path::Path;

use anyhow::{Context, Result};
use vrgnn_store::npy::Npy;

use super::sparse::Prefixed;
use super::{Importer, Parts, class_map, edges, read_json, require, splits};
use crate::npz::Arrays;

pub fn read(importer: &mut Importer, folder: &Path) -> Result<Parts> {
    require(folder, "GraphSAINT", ["adj_full.npz", "feats.npy", "class_map.json", "role.json"])?;
    let (nodes, features) = importer.features(Npy::open(&folder.join("feats.npy"))?)?;
    let edges = importer
        .adjacency(Prefixed(&mut Arrays::open(&folder.join("adj_full.npz"))?, ""), nodes)?;
    let classes = class_map::read(
        importer,
        &folder.join("class_map.json"),
        (0..nodes).map(|node| node.to_string()),
    )?;
    let path = folder.join("role.json");
    let roles: HashMap<String, Vec<f64>> = read_json(&path)?;
    let part = |name: &str| {
        let ids = roles.get(name).with_context(|| format!("the list `{name}` is missing"))?;
        ids.iter().map(|&id| edges::node(id, nodes)).collect::<Result<Vec<_>>>().map(Into::into)
    };
    let split =
        splits::from_lists(["tr", "va", "te"], part).with_context(|| path.display().to_string())?;
    // `adj_train.npz` is the subgraph of the training nodes, which the trainer derives.
    importer.note("GraphSAINT's own setting is `--inductive --normalize standardize`");
    Ok(Parts {
        nodes,
        edges,
        features: Some(features),
        classes: Some(classes),
        splits: vec![split],
        ..Parts::default()
    })
}
