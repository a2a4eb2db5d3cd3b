//! GraphSAGE's files: `PREFIX-G.json`, `-id_map.json`, `-class_map.json` and `-feats.npy`.

use std::collections::HashMap;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use vrgnn_store::IdLookup;
use vrgnn_store::ids::Interner;
use vrgnn_store::npy::Npy;
use vrgnn_store::wording::{counted, quoted};

use super::features::{check_width, copy_rows};
use super::{Importer, Parts, check_node_count, class_map, node_link, read_json, require, splits};

pub fn read(importer: &mut Importer, folder: &Path, prefix: &str) -> Result<Parts> {
    let files = ["G.json", "id_map.json", "class_map.json", "feats.npy"]
        .map(|name| format!("{prefix}-{name}"));
    require(folder, "GraphSAGE", &files[..3])?;
    if importer.rules.degree_features != Some(true) {
        require(folder, "GraphSAGE", &files[3..])
            .context("there are no features, unless --degree-features makes some")?;
    }
    let [graph, id_map, class_map, feats] = files.map(|name| folder.join(name));
    let (listed, links) = node_link::read(&graph)?;
    let rows: HashMap<String, usize> = read_json(&id_map)?;

    // The nodes that have both flags, in the order of their rows of features.
    let spill = &importer.workspace.spill;
    let mut kept = Vec::new();
    for (position, node) in listed.iter().enumerate() {
        let (Some(val), Some(test)) = (node.val, node.test) else { continue };
        let id = node.id.to_string();
        ensure!(
            !(val && test),
            "{}: node {} is in both the val and the test split; keep it in one",
            graph.display(),
            quoted(&id)
        );
        let row = *rows
            .get(&id)
            .with_context(|| format!("{} lacks node {}", id_map.display(), quoted(&id)))?;
        kept.push((row, position, u8::from(val) + 2 * u8::from(test), id));
    }
    kept.sort_unstable();
    if kept.len() < listed.len() {
        importer.note(format!(
            "dropped {} without `val` and `test`",
            counted(listed.len() - kept.len(), "node")
        ));
    }
    let nodes = check_node_count(kept.len(), &graph.display().to_string())?;
    let (mut node_at, mut ids) = (vec![None; listed.len()], Interner::new(spill)?);
    for (node, (_, position, _, id)) in (0..).zip(&kept) {
        node_at[*position] = Some(node);
        ensure!(
            ids.insert(id.as_bytes())?.1,
            "{} has two nodes with the id {}",
            graph.display(),
            quoted(id)
        );
    }
    let edges: Vec<_> = links
        .iter()
        .filter_map(|&[source, target]| {
            Some([node_at[source as usize]?, node_at[target as usize]?])
        })
        .collect();

    let features = feats.exists().then(|| {
        let array = Npy::open(&feats)?;
        let (count, width) = array.matrix()?;
        check_width(width, &array.place)?;
        let is_sound =
            kept[nodes - 1].0 < count && kept.windows(2).all(|pair| pair[0].0 < pair[1].0);
        ensure!(
            is_sound,
            "{} does not give each node its own row of {}",
            id_map.display(),
            array.place
        );
        let mut node_of_row = vec![None; count];
        kept.iter().enumerate().for_each(|(node, (row, ..))| node_of_row[*row] = Some(node));
        importer
            .workspace
            .features(nodes, width, |rows| copy_rows(array, rows, |row| node_of_row[row]))
    });
    let features = features.transpose()?;
    importer.note("GraphSAGE's own setting is `--inductive --normalize standardize`");
    Ok(Parts {
        nodes,
        dangling_edges: (links.len() - edges.len()) as u64,
        edges: edges.into(),
        features,
        classes: Some(class_map::read(
            importer,
            &class_map,
            kept.iter().map(|(.., id)| id.clone()),
        )?),
        splits: vec![splits::from_parts(
            (0..).zip(kept.iter().map(|&(_, _, part, _)| part)),
            spill,
        )?],
        ids: IdLookup::Named(Box::new(ids)).into_texts()?,
        ..Parts::default()
    })
}
