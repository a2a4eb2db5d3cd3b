//! Converts other people's layouts to a [`Dataset`]. Each format has a file that reads it into
//! [`Parts`]; what they all share, from there on, is here.

pub mod arrays;
mod class_map;
mod csr_npz;
mod dgl_ppi;
mod dgl_reddit;
mod edges;
mod feature_entries;
mod features;
mod graphsage;
mod graphsaint;
mod heterophilous;
mod label_column;
mod labels;
mod linqs;
mod node_link;
mod ogb;
mod pickle;
mod planetoid;
mod recognize;
mod sparse;
mod splits;
mod table_folder;
mod tables;
mod unknown_ids;

use std::collections::BTreeSet;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};

use super::buffer::Buffer;
use super::graph::{self, Edge};
use super::validate::validate_split;
use super::wording::{counted, listed, quoted};
use super::workspace::Workspace;
use super::{Dataset, Dropped, Features, ImportOptions, Metric, Provenance, Split, Texts, limits};
use labels::Classes;
pub use recognize::recognize;
pub use unknown_ids::UnknownIds;

/// What a format's reader finds. Edge ends and split members are below `nodes`, and features and
/// labels have that many rows.
#[derive(Default)]
struct Parts {
    nodes: usize,
    edges: Buffer<Edge>,
    dangling_edges: u64,
    features: Option<Features>,
    feature_names: Option<Vec<String>>,
    classes: Option<Classes>,
    /// With none, a seeded one is made.
    splits: Vec<Split>,
    ids: Option<Texts>,
    id_column: Option<String>,
    metric: Option<Metric>,
}

pub struct Importer<'a> {
    /// As the user gave them.
    given: &'a ImportOptions,
    /// The same, with what the layout settles.
    options: ImportOptions,
    workspace: &'a Workspace<'a>,
    notes: Vec<String>,
}

impl<'a> Importer<'a> {
    pub fn new(options: &'a ImportOptions, workspace: &'a Workspace<'a>) -> Self {
        Importer { given: options, options: options.clone(), workspace, notes: Vec::new() }
    }

    /// Reads a file or folder in whichever layout it has.
    pub fn import(mut self, path: &Path) -> Result<Dataset> {
        self.workspace.observer.progress("reading", 0, None);
        let parts = recognize(path)?.read(&mut self)?;
        self.assemble(parts).with_context(|| path.display().to_string())
    }

    pub fn import_tables(mut self, edges: &Path, nodes: Option<&Path>) -> Result<Dataset> {
        self.workspace.observer.progress("reading", 0, None);
        let parts = tables::read(&mut self, edges, nodes)?;
        self.assemble(parts).with_context(|| nodes.unwrap_or(edges).display().to_string())
    }

    fn note(&mut self, text: impl Into<String>) {
        self.notes.push(text.into());
    }

    fn assemble(mut self, mut parts: Parts) -> Result<Dataset> {
        let nodes = parts.nodes;
        ensure!(nodes > 0, "there are no nodes");
        match (&parts.features, self.options.degree_features == Some(true)) {
            (None, false) => bail!(
                "the nodes have no features; add some, or pass --degree-features to use each \
                 node's log-degree"
            ),
            (Some(_), true) => {
                self.note("--degree-features has no effect, since the nodes have features")
            }
            _ => {}
        }
        let (graph, dropped) =
            graph::build(nodes, &parts.edges, self.options.is_directed(), self.workspace)?;
        drop(parts.edges);
        let dropped = Dropped { dangling_edges: parts.dangling_edges, ..dropped };
        self.note_dropped(dropped, graph.neighbors.len());
        let features = match parts.features {
            Some(features) => features,
            None => {
                self.note("features: the logarithm of one plus each node's degree");
                parts.feature_names = Some(vec!["log_degree".into()]);
                features::log_degree(&graph, self.workspace)?
            }
        };

        let Classes { labels, names } = match parts.classes {
            Some(classes) => classes,
            None => {
                Classes::single(std::iter::repeat_n(-1, nodes), Vec::new(), &self.workspace.spill)?
            }
        };
        ensure!(
            names.len() <= limits::COLUMNS,
            "there are {} classes, above the limit of {}",
            names.len(),
            limits::COLUMNS
        );
        refuse_repeats(&names, "classes")?;
        refuse_repeats(parts.feature_names.as_deref().unwrap_or_default(), "features")?;
        let labelled =
            (0..nodes as u32).filter(|&node| labels.is_known(node as usize, names.len()));
        match labelled.clone().count() {
            0 => self.note(
                "no node has a label, so this graph serves for `predict` but not for `train`; \
                 --label names a table's labels",
            ),
            count if count < nodes => {
                self.note(format!("no label for {}", counted(nodes - count, "node")))
            }
            _ => {}
        }
        if names.len() == 1 && !labels.is_multi() {
            self.note("warning: every label is the same, so there is nothing to learn");
        }
        if parts.splits.is_empty() {
            parts.splits.push(self.seeded_split(labelled)?);
        }

        let dataset = Dataset {
            graph,
            features,
            labels,
            class_names: names,
            splits: parts.splits,
            ids: parts.ids,
            feature_names: parts.feature_names.map(features::in_lower_case),
            metric: parts.metric,
            fingerprint: String::new(),
            provenance: Provenance {
                options: self.given.clone(),
                dropped,
                notes: self.notes,
                id_column: parts.id_column,
                dense_checksum: None,
            },
        };
        dataset.splits.iter().try_for_each(|split| validate_split(&dataset, split))?;
        Ok(dataset)
    }

    fn note_dropped(&mut self, dropped: Dropped, kept: usize) {
        let kinds = [
            (dropped.self_loops, "self loop"),
            (dropped.repeated_edges, "repeated edge"),
            (dropped.dangling_edges, "dangling edge"),
        ];
        let counts: Vec<String> = kinds
            .iter()
            .filter(|(count, _)| *count > 0)
            .map(|&(count, kind)| counted(count, kind))
            .collect();
        if !counts.is_empty() {
            self.note(format!("dropped {}", counts.join(" and ")));
        }
        if dropped.mirrored_edges > 0 {
            let edges = counted(dropped.mirrored_edges, "edge");
            self.note(format!(
                "made symmetric {edges} listed one way only; --directed keeps edges as listed"
            ));
        }
        if kept == 0 {
            self.note("warning: the graph has no edges");
        }
    }
}

/// A model finds its features and classes in other data by their names.
fn refuse_repeats(names: &[String], things: &str) -> Result<()> {
    let mut seen = BTreeSet::new();
    match names.iter().find(|&name| !seen.insert(name)) {
        Some(name) => bail!("two {things} are named {}; give each a name of its own", quoted(name)),
        None => Ok(()),
    }
}

fn check_node_count(nodes: usize, place: &str) -> Result<usize> {
    ensure!(
        (1..=limits::NODES).contains(&nodes),
        "{place} stands for {nodes} nodes; there must be from 1 to {}",
        limits::NODES
    );
    Ok(nodes)
}

fn check_rows(rows: usize, nodes: usize, place: &str) -> Result<()> {
    ensure!(
        rows == nodes,
        "{place} has {}, but there are {}; give it one row a node",
        counted(rows, "row"),
        counted(nodes, "node")
    );
    Ok(())
}

/// Refuses a folder that lacks any of these files, naming them all.
fn require(
    folder: &Path,
    layout: &str,
    files: impl IntoIterator<Item = impl AsRef<Path>>,
) -> Result<()> {
    let missing = listed(
        files
            .into_iter()
            .filter(|file| !folder.join(file).exists())
            .map(|file| file.as_ref().display().to_string()),
    );
    ensure!(
        missing.is_empty(),
        "the {layout} folder {} lacks {missing}; add what is missing, or download it again",
        folder.display()
    );
    Ok(())
}

fn read_json<T: serde::de::DeserializeOwned>(path: &Path) -> Result<T> {
    let read = || anyhow::Ok(serde_json::from_slice(&std::fs::read(path)?)?);
    read().with_context(|| format!("cannot read {}", path.display()))
}
