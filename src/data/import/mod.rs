//! Converts other people's layouts to a [`Dataset`]. Each format has a file that reads it into
//! [`Parts`]; what they all share, from there on, is here.

pub mod arrays;
mod categories;
mod class_map;
mod class_names;
mod csr_npz;
mod decode;
mod dgl_ppi;
mod dgl_reddit;
mod edges;
mod encode;
mod feature_entries;
mod features;
mod graphsage;
mod graphsaint;
mod heterophilous;
mod label_column;
mod label_copies;
mod labels;
mod linqs;
mod made_split;
mod node_link;
mod offsets;
mod ogb;
mod pickle;
mod planetoid;
mod recognize;
mod sparse;
mod splits;
mod table_folder;
mod tables;
mod unencoded;
mod unknown_ids;
mod unlabelled;

use std::collections::BTreeSet;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};

use super::buffer::Buffer;
use super::edge_weights::summed_weights;
use super::graph::{self, Edge};
use super::npz::Arrays;
use super::validate::validate_split;
use super::wording::{counted, listed, quoted};
use super::workspace::Workspace;
use super::{
    Dataset, Dropped, Features, Graph, ImportOptions, Metric, MissingFeatures, Preparation,
    Provenance, Recipe, Split, Texts, limits,
};
use categories::CategoryColumn;
use labels::Classes;
pub use recognize::recognize;
use unencoded::{Numbers, Unencoded};
pub use unknown_ids::UnknownIds;

/// In place of a column of the edges: how often each is listed.
const COUNT: &str = "count";

/// What a format's reader finds. Edge ends and split members are below `nodes`, and features and
/// labels have that many rows.
#[derive(Default)]
struct Parts {
    nodes: usize,
    edges: Buffer<Edge>,
    /// One for each edge.
    weights: Option<Buffer<f32>>,
    /// Whether the source lists each edge one way, and means both.
    is_symmetric: bool,
    dangling_edges: u64,
    weightless_edges: u64,
    are_tables: bool,
    features: Option<Features>,
    feature_names: Option<Vec<String>>,
    /// As [`Numbers::offsets`].
    feature_offsets: Vec<f64>,
    /// Whether the features were listed by the positions of their ones.
    are_positions: bool,
    /// They follow the features.
    further_numbers: Option<Numbers>,
    categories: Vec<CategoryColumn>,
    classes: Option<Classes>,
    class_numbers: Option<Vec<i64>>,
    /// With none, a seeded one is made.
    splits: Vec<Split>,
    /// By node, for `--split-by`. NaN is a gap.
    split_keys: Option<Buffer<f64>>,
    ids: Option<Texts>,
    id_column: Option<String>,
    metric: Option<Metric>,
}

pub struct Importer<'a> {
    /// As the user gave them.
    given: &'a ImportOptions,
    /// The same, with what a model remembers and what the layout settles.
    options: ImportOptions,
    workspace: &'a Workspace<'a>,
    notes: Vec<String>,
    /// The columns that were taken, by the flags that would name them.
    roles: serde_json::Map<String, serde_json::Value>,
    /// Those that only some sources have a use for, until one does.
    unused_flags: BTreeSet<&'static str>,
}

impl<'a> Importer<'a> {
    pub fn new(given: &'a ImportOptions, workspace: &'a Workspace<'a>) -> Self {
        const OF_SOME_SOURCES: [&str; 2] = ["missing-label", "split-seed"];
        let flags = given.given();
        Importer {
            given,
            options: given.over_remembered(),
            workspace,
            notes: Vec::new(),
            roles: Default::default(),
            unused_flags: OF_SOME_SOURCES
                .into_iter()
                .filter(|&flag| flags.contains_key(flag))
                .collect(),
        }
    }

    /// Reads a file or folder in whichever layout it has.
    pub fn import(mut self, path: &Path) -> Result<Dataset> {
        self.workspace.observer.progress("reading", 0, None);
        let parts = recognize(path, self.given)?.read(&mut self)?;
        self.assemble(parts).with_context(|| path.display().to_string())
    }

    pub fn import_tables(mut self, edges: &Path, nodes: Option<&Path>) -> Result<Dataset> {
        self.workspace.observer.progress("reading", 0, None);
        let parts = tables::read(&mut self, edges, nodes)?;
        self.assemble(parts).with_context(|| nodes.unwrap_or(edges).display().to_string())
    }

    pub fn import_arrays(mut self, arrays: &mut Arrays) -> Result<Dataset> {
        recognize::refuse_table_options(self.given, &arrays.path)?;
        let parts = arrays::read(&mut self, arrays)?;
        self.assemble(parts)
    }

    fn note(&mut self, text: impl Into<String>) {
        self.notes.push(text.into());
    }

    fn remember(&mut self, flag: &str, columns: impl Into<serde_json::Value>) {
        self.roles.insert(flag.to_owned(), columns.into());
    }

    /// Whether an array's NaN is a gap, and not a fault.
    fn allows_gaps_in_arrays(&self) -> bool {
        self.options.preparation.missing_features == Some(MissingFeatures::Fill)
    }

    fn assemble(mut self, mut parts: Parts) -> Result<Dataset> {
        let nodes = parts.nodes;
        ensure!(nodes > 0, "there are no nodes");
        let has_identities = self.options.preparation.identity_features == Some(true)
            || self
                .given
                .expectation()
                .is_some_and(|expectation| expectation.recipe.encoding.identities.is_some());
        let has_features = parts.features.is_some()
            || parts.further_numbers.is_some()
            || !parts.categories.is_empty()
            || has_identities;
        let wants_degrees = self.options.degree_features == Some(true);
        ensure!(
            has_features || wants_degrees || self.given.expectation().is_some(),
            "the nodes have no features; add some, or pass --degree-features to use each node's \
             log-degree, --identity-features or --categorical"
        );
        if wants_degrees && parts.features.is_some() {
            self.note("--degree-features has no effect, since the nodes have features");
        }
        let (graph, dropped) = self.graph(&mut parts)?;
        if wants_degrees && parts.features.is_none() {
            self.note("features: the logarithm of one plus each node's degree");
            parts.feature_names = Some(vec!["log_degree".into()]);
            parts.features = Some(features::log_degree(&graph, self.workspace)?);
        }
        let Classes { labels, names, offsets } = self.checked_classes(parts.classes, nodes)?;
        refuse_repeats(parts.feature_names.as_deref().unwrap_or_default(), "features")?;

        // The split comes before the features, whose gaps it fills.
        let mut dataset = Dataset {
            graph,
            features: Features::from_rows(&[], 1),
            labels,
            class_names: names,
            target_offsets: offsets,
            splits: parts.splits,
            ids: parts.ids,
            feature_names: None,
            metric: parts.metric.filter(|_| !self.options.is_regression()),
            fingerprint: String::new(),
            provenance: Provenance {
                options: self.recorded_options(),
                dropped,
                id_column: parts.id_column,
                class_numbers: parts.class_numbers,
                ..Provenance::default()
            },
        };
        self.settle_splits(&mut dataset, parts.are_tables, parts.split_keys.as_deref())?;
        dataset.splits.iter().try_for_each(|split| validate_split(&dataset, split))?;

        let refuses_gaps =
            self.options.preparation.missing_features == Some(MissingFeatures::Refuse);
        let numbers = parts.features.map(|features| Numbers {
            features,
            names: parts.feature_names,
            offsets: parts.feature_offsets,
        });
        let source = Unencoded {
            numbers: numbers.into_iter().chain(parts.further_numbers).collect(),
            are_positions: parts.are_positions,
            are_tables: parts.are_tables,
            may_have_gaps: self.allows_gaps_in_arrays()
                || (parts.are_tables && !parts.are_positions && !refuses_gaps),
            categories: parts.categories,
        };
        let encoded = self.encode(&dataset, source)?;
        dataset.features = encoded.features;
        dataset.feature_names = encoded.names;
        let Preparation { edge_weight, regression, .. } = &self.options.preparation;
        let is_prepared = edge_weight.is_some()
            || *regression == Some(true)
            || encoded.encoding != super::Encoding::plain(dataset.features.width);
        if parts.are_tables || is_prepared {
            let mut options = Recipe::remembering(&self.options);
            options.append(&mut self.roles);
            options.sort_keys();
            dataset.provenance.recipe = Some(Recipe {
                options,
                number_names: encoded.number_names,
                encoding: encoded.encoding,
            });
        }
        for flag in std::mem::take(&mut self.unused_flags) {
            self.note(format!("warning: --{flag} has no effect on this source"));
        }
        dataset.provenance.notes = self.notes;
        Ok(dataset)
    }

    /// The user's, and those of a model's that say what the store holds.
    fn recorded_options(&self) -> ImportOptions {
        let ImportOptions { directed, feature_precision, .. } = self.options;
        let mut options = ImportOptions { directed, feature_precision, ..self.given.clone() };
        options.preparation.expectation = None;
        options
    }

    fn graph(&mut self, parts: &mut Parts) -> Result<(Graph, Dropped)> {
        let edges = std::mem::take(&mut parts.edges);
        let spill = &self.workspace.spill;
        let listed = match (parts.weights.take(), self.options.preparation.edge_weight.as_deref()) {
            (None, Some(name)) if name == COUNT || edges.is_empty() => {
                Some(spill.collect(edges.iter().map(|_| 1.0))?)
            }
            (None, Some(_)) => bail!(
                "this layout has no weights for --edge-weight; give `{COUNT}`, or write the graph as arrays or tables"
            ),
            (weights, _) => weights,
        };
        let directed = self.options.is_directed() && !parts.is_symmetric;
        if self.options.is_directed() && !directed {
            self.note(
                "the source lists each edge once and means it both ways, so --directed keeps both",
            );
        }
        let (mut graph, dropped) = graph::build(parts.nodes, &edges, directed, self.workspace)?;
        graph.weights = listed
            .map(|listed| summed_weights(&graph, &edges, &listed, directed, spill))
            .transpose()?;
        let dropped = Dropped { dangling_edges: parts.dangling_edges, ..dropped };
        self.note_dropped(dropped, parts.weightless_edges, &graph);
        Ok((graph, dropped))
    }

    fn checked_classes(&mut self, classes: Option<Classes>, nodes: usize) -> Result<Classes> {
        let unlabelled =
            || Classes::single(std::iter::repeat_n(-1, nodes), Vec::new(), &self.workspace.spill);
        let classes = classes.map_or_else(unlabelled, Ok)?;
        let Classes { labels, names, .. } = &classes;
        ensure!(
            !self.options.is_regression()
                || labels.are_quantities()
                || names.is_empty()
                || !self.options.needs_labels(),
            "this layout's labels are classes; drop --regression, or write the graph as arrays or tables"
        );
        ensure!(
            names.len() <= limits::COLUMNS,
            "there are {} classes, above the limit of {}",
            names.len(),
            limits::COLUMNS
        );
        refuse_repeats(names, "classes")?;
        match (0..nodes).filter(|&node| labels.is_known(node, names.len())).count() {
            _ if !self.options.needs_labels() => {}
            0 => self.note(
                "no node has a label, so this graph serves for `predict` but not for `train`; \
                 --label names a table's labels",
            ),
            count if count < nodes => {
                self.note(format!("no label for {}", counted(nodes - count, "node")))
            }
            _ => {}
        }
        Ok(classes)
    }

    fn note_dropped(&mut self, dropped: Dropped, weightless: u64, graph: &Graph) {
        let summed = if graph.weights.is_some() { dropped.repeated_edges } else { 0 };
        if summed > 0 {
            self.note(format!(
                "added the weights of {} to their first",
                counted(summed, "repeated edge")
            ));
        }
        let kinds = [
            (dropped.self_loops, "self loop"),
            (dropped.repeated_edges - summed, "repeated edge"),
            (weightless, "weightless edge"),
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
        if graph.neighbors.is_empty() {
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
