//! PPI as DGL and PyG store it: a graph, features and labels for each part of the split. They
//! become one graph, with the training nodes first and the test nodes last.

use std::path::Path;

use anyhow::{Result, ensure};
use vrgnn_store::dataset::numbered;
use vrgnn_store::npy::Npy;

use super::features::{check_label_width, check_width, copy_rows};
use super::labels::{Classes, indicator};
use super::{Importer, Parts, check_node_count, check_rows, node_link, require};

const PARTS: [&str; 3] = ["train", "valid", "test"];

pub fn files() -> impl Iterator<Item = String> {
    PARTS.into_iter().flat_map(|part| {
        ["graph.json", "feats.npy", "labels.npy"].map(|name| format!("{part}_{name}"))
    })
}

pub fn read(importer: &mut Importer, folder: &Path) -> Result<Parts> {
    require(folder, "PPI", files())?;
    let open = |part: &str, name: &str| Npy::open(&folder.join(format!("{part}_{name}.npy")));
    let feats = open(PARTS[0], "feats")?;
    let width = check_width(feats.matrix()?.1, &feats.place)?;
    let labels = open(PARTS[0], "labels")?;
    let classes = check_label_width(labels.matrix()?.1, &labels.place)?;

    let (mut nodes, mut edges, mut entries, mut split) =
        (0, Vec::new(), Vec::new(), [const { Vec::new() }; 3]);
    for (part, members) in PARTS.into_iter().zip(&mut split) {
        let path = folder.join(format!("{part}_graph.json"));
        let (listed, links) = node_link::read(&path)?;
        let first = nodes as u32;
        nodes = check_node_count(nodes + listed.len(), &path.display().to_string())?;
        // A node's id is its row in the part's arrays.
        let rows: Vec<u32> = listed
            .iter()
            .filter_map(|node| node.id.to_string().parse().ok())
            .filter(|&row| (row as usize) < listed.len())
            .collect();
        ensure!(rows.len() == listed.len(), "{} does not number its nodes from 0", path.display());
        edges.extend(links.into_iter().map(|link| link.map(|end| first + rows[end as usize])));
        members.extend(first..nodes as u32);

        let (labels, feats) = (open(part, "labels")?, open(part, "feats")?);
        ensure!(
            labels.shape == [listed.len(), classes],
            "{} does not have {} rows of {classes} labels",
            labels.place,
            listed.len()
        );
        check_rows(feats.matrix()?.0, listed.len(), &feats.place)?;
        entries.extend_from_slice(
            &labels.map(&importer.workspace.spill, |row, class, number| {
                indicator(number, row, class)
            })?,
        );
    }
    let features = importer.workspace.features(nodes, width, |rows| {
        let mut parts = PARTS.into_iter().zip(&split);
        parts.try_for_each(|(part, members)| {
            copy_rows(open(part, "feats")?, rows, |row| members.get(row).map(|&node| node as usize))
        })
    })?;
    let classes = Some(Classes::multi(entries.into(), numbered(classes))?);
    Ok(Parts {
        nodes,
        edges: edges.into(),
        features: Some(features),
        classes,
        splits: vec![split.into()],
        ..Parts::default()
    })
}
