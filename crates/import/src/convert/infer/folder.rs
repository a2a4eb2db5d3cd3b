//! A folder of tables whose names say what they hold, such as `edges.csv` and `nodes.parquet`.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use vrgnn_store::files::stem;
use vrgnn_store::schema::{ColumnList, Role, Schema, keys_with};
use vrgnn_store::wording::{listed, quoted};
use vrgnn_store::{ImportOptions, TableFlags};

use super::Files;
use crate::table::{Placed, Reading, Table};

const ENDINGS: [&str; 13] = [
    "mtx", "csv", "tsv", "txt", "tab", "dat", "gz", "gzip", "parquet", "pq", "edges", "edgelist",
    "npy",
];

const REMEDY: &str = "name the files with `vrgnn import --edges FILE --nodes FILE`";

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

/// The tables of edges and of nodes that a model was trained on, each known by its name or else by its headings.
pub fn for_model(
    folder: &Path,
    files: &[String],
    options: &ImportOptions,
) -> Option<[Vec<(PathBuf, String)>; 2]> {
    let schema = &options.expectation()?.recipe.schema;
    let reading =
        Reading { delimiter: options.tables.delimiter, header: Some(true), ..Reading::BARE };
    let paths = files.iter().filter(|file| is_table(file)).map(|file| folder.join(file));
    let mut open = Vec::from_iter(paths.map(|path| (Table::open(&path, reading).ok(), path)));
    let mut take = |kind: &str, list: &ColumnList, roles: &[Role]| {
        let needed = Vec::from_iter(roles.iter().flat_map(|&role| keys_with(list, role)));
        let fits = |table: &Table| {
            let has_all = table
                .columns
                .locate(needed.iter().copied())
                .iter()
                .all(|places| !places.is_empty());
            (has_all && !needed.is_empty()).then(|| Placed::present(list, &table.columns).0.len())
        };
        let merits = Vec::from_iter(open.iter().map(|(table, path)| {
            (stem(path).eq_ignore_ascii_case(kind), table.as_ref().and_then(fits))
        }));
        let best = merits.iter().max().filter(|&&best| best != (false, None))?;
        let mut places = (0..open.len()).filter(|&place| merits[place] == *best);
        let place = places.next().filter(|_| places.next().is_none())?;
        Some((open.remove(place).1, kind.to_owned()))
    };
    let edges = schema
        .edges
        .iter()
        .map(|table| take(&table.kind, &table.columns, &[Role::Source, Role::Target]));
    let edges: Vec<_> = edges.collect::<Option<_>>()?;
    let firsts = schema
        .kinds()
        .into_iter()
        .filter_map(|kind| schema.nodes.iter().find(|table| table.kind == kind));
    let nodes = firsts
        .filter(|table| table.has_file())
        .map(|table| take(&table.kind, &table.columns, &[Role::Id]));
    let nodes = nodes.collect::<Option<_>>()?;
    (!edges.is_empty()).then_some([edges, nodes])
}

fn has_several_tables(schema: &Schema) -> bool {
    schema.edges.len() > 1 || schema.kinds().len() > 1
}

/// Adds the files of features and of labels that it finds to the flags.
pub fn files_in(
    folder: &Path,
    names: &[String],
    given: &ImportOptions,
    flags: &mut TableFlags,
) -> Result<Files> {
    let only = |test: &dyn Fn(&str) -> bool| {
        let found: Vec<&String> = names.iter().filter(|file| test(file)).collect();
        ensure!(
            found.len() <= 1,
            "{} has several tables of one kind ({}); {REMEDY}",
            folder.display(),
            listed(found.iter().map(quoted))
        );
        Ok(found.first().map(|file| folder.join(file)))
    };
    let model = given.expectation();
    let is_of_links = given.settled_rules().is_of_links();
    let by_model = for_model(folder, names, given);
    let has_several = model.is_some_and(|model| has_several_tables(&model.recipe.schema));
    let edge_tables = model.map_or(&[][..], |model| &model.recipe.schema.edges);
    let [edges, nodes] = match by_model {
        Some(found) if has_several => found,
        None if edge_tables.len() > 1 => anyhow::bail!(
            "{} does not have all of the model's tables, whose edges are {}; give each with its headings, though a \
             table of edges may have no rows",
            folder.display(),
            listed(edge_tables.iter().map(|table| quoted(&table.kind)))
        ),
        _ => {
            let find = |wanted: Content| only(&|file| content(file) == Some(wanted));
            let edges = find(Content::Edges)?;
            // `facebook.json` belongs to `facebook_edges.csv`.
            let holds_features = |file: &str| {
                file.strip_suffix(".json").is_some_and(|start| {
                    content(&format!("{start}.csv")) == Some(Content::Features)
                        || edges
                            .as_ref()
                            .is_some_and(|edges| stem(edges).starts_with(&format!("{start}_")))
                })
            };
            if flags.features.is_none() {
                flags.features = find(Content::Features)?
                    .map_or_else(|| only(&holds_features), |table| Ok(Some(table)))?;
            }
            if flags.label_file.is_none() {
                flags.label_file = find(Content::Labels)?;
            }
            let mut nodes = find(Content::Nodes)?;
            if nodes.is_none() && flags.label_file.is_none() {
                nodes = find(Content::Targets)?;
            }
            let has_nodes = nodes.is_some()
                || flags.features.is_some()
                || flags.label_file.is_some()
                || is_of_links;
            let named = |path: PathBuf| (path.clone(), stem(&path));
            let by_names = edges
                .filter(|_| has_nodes)
                .map(|edges| [vec![named(edges)], Vec::from_iter(nodes.map(named))]);
            by_names.or(by_model).with_context(|| {
                format!(
                    "{} has edges, but no file named for nodes, features or labels; {REMEDY} and \
                     their labels with --label, or to predict links add --task links",
                    folder.display()
                )
            })?
        }
    };
    let mut files = Files::called(edges, nodes, flags, model)?;

    if given.needs_labels() && !is_of_links && !given.names_split() && flags.split_by.is_none() {
        let list = |stems: &[&str]| {
            only(&|file| {
                is_table(file) && stems.iter().any(|stem| file.starts_with(&format!("{stem}.")))
            })
        };
        files.lists = [list(&["train"])?, list(&["val", "valid", "validation"])?, list(&["test"])?];
    }
    files.others = names
        .iter()
        .filter(|file| is_table(file) || file.ends_with(".json") || file.ends_with(".npy"))
        .map(|file| folder.join(file))
        .collect();
    Ok(files)
}
