//! A folder of tables whose names say what they hold, such as `edges.csv` and `nodes.parquet`.

use std::path::Path;

use anyhow::{Context, Result, ensure};

use super::{Importer, Parts, tables};
use crate::data::wording::{listed, quoted};

const ENDINGS: [&str; 12] =
    ["csv", "tsv", "txt", "tab", "dat", "gz", "gzip", "parquet", "pq", "edges", "edgelist", "npy"];

#[derive(Clone, Copy, PartialEq)]
enum Content {
    Edges,
    Features,
    Labels,
    Nodes,
}

/// The first word that matches decides, so `node_features.csv` holds features.
fn content(file: &str) -> Option<Content> {
    const WORDS: [(Content, &[&str]); 4] = [
        (Content::Edges, &["edge", "edges", "edgelist", "rels", "relationships", "links"]),
        (Content::Features, &["feat", "feats", "features"]),
        (Content::Labels, &["label", "labels", "classes"]),
        (Content::Nodes, &["node", "nodes", "vertices"]),
    ];
    let file = file.to_lowercase();
    let (_, ending) = file.rsplit_once('.').filter(|(_, ending)| ENDINGS.contains(ending))?;
    let has =
        |words: &[&str]| file.split(|c: char| !c.is_alphabetic()).any(|word| words.contains(&word));
    let found = WORDS.iter().find(|(_, words)| has(words)).map(|&(content, _)| content);
    found
        .filter(|content| ending != "npy" || matches!(content, Content::Features | Content::Labels))
}

pub fn has_edge_table(files: &[String]) -> bool {
    files.iter().any(|file| content(file) == Some(Content::Edges))
}

pub fn read(importer: &mut Importer, folder: &Path, files: &[String]) -> Result<Parts> {
    let remedy = "name the files with `vrgnn import --edges FILE --nodes FILE`";
    let find = |wanted: Content| {
        let found: Vec<&String> =
            files.iter().filter(|file| content(file) == Some(wanted)).collect();
        ensure!(
            found.len() <= 1,
            "{} has several tables of one kind ({}); {remedy}",
            folder.display(),
            listed(found.iter().map(quoted))
        );
        Ok(found.first().map(|file| folder.join(file)))
    };
    let options = &mut importer.options;
    for (option, content) in
        [(&mut options.features, Content::Features), (&mut options.label_file, Content::Labels)]
    {
        if option.is_none() {
            *option = find(content)?;
        }
    }
    let nodes = find(Content::Nodes)?;
    let has_nodes = nodes.is_some() || options.features.is_some() || options.label_file.is_some();
    let edges = find(Content::Edges)?.filter(|_| has_nodes);
    let edges = edges.with_context(|| {
        format!(
            "{} has edges, but no file named for nodes, features or labels; {remedy}",
            folder.display()
        )
    })?;
    tables::read(importer, &edges, nodes.as_deref())
}
