//! A folder of tables whose names say what they hold, such as `edges.csv` and `nodes.parquet`.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

use super::{Importer, Parts, tables};
use crate::data::ImportOptions;
use crate::data::table::{Reading, Table};
use crate::data::wording::{listed, quoted};

const ENDINGS: [&str; 12] =
    ["csv", "tsv", "txt", "tab", "dat", "gz", "gzip", "parquet", "pq", "edges", "edgelist", "npy"];

#[derive(Clone, Copy, PartialEq)]
enum Content {
    Edges,
    Features,
    Labels,
    Nodes,
    /// A node table, if there is no other.
    Targets,
}

/// The first word that matches decides, so `node_features.csv` holds features.
fn content(file: &str) -> Option<Content> {
    const WORDS: [(Content, &[&str]); 5] = [
        (Content::Edges, &["edge", "edges", "edgelist", "rels", "relationships", "links"]),
        (Content::Features, &["feat", "feats", "features"]),
        (Content::Labels, &["label", "labels", "classes"]),
        (Content::Nodes, &["node", "nodes", "vertices"]),
        (Content::Targets, &["target", "targets"]),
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

fn is_table(file: &str) -> bool {
    file.rsplit_once('.')
        .is_some_and(|(_, ending)| ending != "npy" && ENDINGS.contains(&&*ending.to_lowercase()))
}

/// The table of edges and that of nodes, each known by the headings that a model remembers.
pub fn by_headings(
    folder: &Path,
    files: &[String],
    options: &ImportOptions,
) -> Option<[PathBuf; 2]> {
    let remembered = options.remembered();
    let ends = [remembered.source_column?, remembered.target_column?];
    let id = remembered.id?;
    let reading = Reading { delimiter: options.delimiter, header: Some(true), ..Reading::BARE };
    let mut found = [Vec::new(), Vec::new()];
    for path in files.iter().filter(|file| is_table(file)).map(|file| folder.join(file)) {
        let Ok(Table { columns, .. }) = Table::open(&path, reading) else { continue };
        let has = |heading: &String| !columns.named(heading).is_empty();
        if ends.iter().all(has) {
            found[0].push(path);
        } else if has(&id) {
            found[1].push(path);
        }
    }
    let [edges, nodes] = found.map(|paths| <[PathBuf; 1]>::try_from(paths).ok());
    edges.zip(nodes).map(|([edges], [nodes])| [edges, nodes])
}

pub fn read(importer: &mut Importer, folder: &Path, files: &[String]) -> Result<Parts> {
    let remedy = "name the files with `vrgnn import --edges FILE --nodes FILE`";
    let only = |test: &dyn Fn(&str) -> bool| {
        let found: Vec<&String> = files.iter().filter(|file| test(file)).collect();
        ensure!(
            found.len() <= 1,
            "{} has several tables of one kind ({}); {remedy}",
            folder.display(),
            listed(found.iter().map(quoted))
        );
        Ok(found.first().map(|file| folder.join(file)))
    };
    let find = |wanted: Content| only(&|file| content(file) == Some(wanted));
    let options = &mut importer.options;
    let mut edges = find(Content::Edges)?;
    // `facebook.json` belongs to `facebook_edges.csv`.
    let edge_file = files.iter().find(|file| content(file) == Some(Content::Edges));
    let holds_features = |file: &str| {
        file.strip_suffix(".json").is_some_and(|stem| {
            content(&format!("{stem}.csv")) == Some(Content::Features)
                || edge_file.is_some_and(|edges| edges.starts_with(&format!("{stem}_")))
        })
    };
    if options.features.is_none() {
        options.features = find(Content::Features)?
            .map_or_else(|| only(&holds_features), |table| Ok(Some(table)))?;
    }
    if options.label_file.is_none() {
        options.label_file = find(Content::Labels)?;
    }
    let mut nodes = find(Content::Nodes)?;
    if nodes.is_none() && options.label_file.is_none() {
        nodes = find(Content::Targets)?;
    }
    let has_nodes = nodes.is_some() || options.features.is_some() || options.label_file.is_some();
    if let Some(found) =
        (edges.is_none() || !has_nodes).then(|| by_headings(folder, files, options)).flatten()
    {
        [edges, nodes] = found.map(Some);
    }
    let edges = edges.filter(|_| has_nodes || nodes.is_some()).with_context(|| {
        format!(
            "{} has edges, but no file named for nodes, features or labels; {remedy}",
            folder.display()
        )
    })?;
    let parts = tables::read(importer, &edges, nodes.as_deref())?;

    let options = &mut importer.options;
    if parts.splits.is_empty() && parts.classes.is_some() && !options.preparation.asks_for_split() {
        let list = |stems: &[&str]| {
            only(&|file| {
                is_table(file) && stems.iter().any(|stem| file.starts_with(&format!("{stem}.")))
            })
        };
        options.preparation.train_nodes = list(&["train"])?;
        options.preparation.val_nodes = list(&["val", "valid", "validation"])?;
        options.preparation.test_nodes = list(&["test"])?;
    }
    let taken =
        Vec::from_iter(options.files().map(|file| file.clone()).chain(nodes).chain([edges]));
    let is_unused = |file: &&String| {
        (is_table(file) || file.ends_with(".json") || file.ends_with(".npy"))
            && !taken.contains(&folder.join(file))
    };
    let unused = listed(files.iter().filter(is_unused).map(quoted));
    if !unused.is_empty() {
        importer.note(format!("warning: {}: left unused the files {unused}", folder.display()));
    }
    Ok(parts)
}
