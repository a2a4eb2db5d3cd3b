//! Reddit as DGL and PyG store it: `reddit_graph.npz` and `reddit_data.npz`.

use std::path::Path;

use anyhow::Result;

use super::sparse::Prefixed;
use super::{Importer, Parts, check_rows, require, splits};
use crate::npz::Arrays;

pub const FILES: [&str; 2] = ["reddit_graph.npz", "reddit_data.npz"];

pub fn read(importer: &mut Importer, folder: &Path) -> Result<Parts> {
    require(folder, "Reddit", FILES)?;
    let mut data = Arrays::open(&folder.join(FILES[1]))?;
    let (nodes, features) = importer.features(data.get("feature")?)?;
    let classes = importer.classes(data.get("label")?, nodes)?;
    // 1 is training, 2 validation and 3 test.
    let types = data.get("node_types")?;
    check_rows(types.count(), nodes, &types.place)?;
    let spill = &importer.workspace.spill;
    let types = types.indices(4, spill)?;
    let split = splits::from_parts(
        (0..).zip(types.iter().map(|&kind| (kind as u8).wrapping_sub(1))),
        spill,
    )?;
    let edges =
        importer.adjacency(Prefixed(&mut Arrays::open(&folder.join(FILES[0]))?, ""), nodes)?;
    Ok(Parts {
        nodes,
        edges,
        features: Some(features),
        classes: Some(classes),
        splits: vec![split],
        ..Parts::default()
    })
}
