//! Converts other people's layouts to a [`Dataset`]. Each format has a file that reads it into
//! [`Parts`]; what they all share, from there on, is here.

mod adjacency;
pub mod arrays;
mod categories;
mod class_map;
mod class_names;
mod csr_npz;
mod decode;
mod dgl_ppi;
mod dgl_reddit;
mod edge_kinds;
mod edges;
mod encode;
mod encoded_rows;
mod feature_entries;
mod features;
mod graphsage;
mod graphsaint;
mod heterophilous;
pub(crate) mod infer;
mod label_column;
mod label_copies;
mod labels;
mod link_split;
mod linqs;
mod made_split;
mod node_link;
mod offsets;
mod ogb;
mod opener;
mod pickle;
mod planetoid;
mod read;
mod recognize;
mod relink;
mod sparse;
mod splits;
mod task_flags;
mod unencoded;
mod unknown_ids;
mod unlabelled;
mod words;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use vrgnn_store::buffer::Buffer;
use vrgnn_store::graph::Edge;
use vrgnn_store::options::set_flags;
use vrgnn_store::schema::{Holds, NodeTable, Role, Schema, keys_with};
use vrgnn_store::validate::validate_split;
use vrgnn_store::wording::{counted, listed, quoted};
use vrgnn_store::workspace::Workspace;
use vrgnn_store::{
    Dataset, Features, Graph, ImportOptions, Metric, MissingFeatures, NodeKind, Provenance, Recipe,
    Rules, Split, TableFlags, Texts, limits,
};

use crate::npz::Arrays;
use categories::CategoryColumn;
use edge_kinds::EdgeKinds;
pub(crate) use encode::identities;
use infer::Files;
use labels::Classes;
use opener::Opener;
pub use recognize::recognize;
use unencoded::{Numbers, Unencoded};
pub use unknown_ids::UnknownIds;
use words::TextColumn;

/// What a format's reader finds. Edge ends and split members are below `nodes`, and features and
/// labels have that many rows.
#[derive(Default)]
struct Parts {
    nodes: usize,
    edges: Buffer<Edge>,
    /// One for each edge.
    weights: Option<Buffer<f32>>,
    edge_kinds: Option<EdgeKinds>,
    /// As [`Provenance::only_edge_kind`].
    only_edge_kind: Option<String>,
    /// By edge, for `--split-by` under `--task links`. NaN is a gap.
    edge_keys: Option<Buffer<f64>>,
    /// As [`Dataset::node_kinds`].
    node_kinds: Vec<NodeKind>,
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
    /// What tables have in place of the features: one for each file with numbers, kind after kind.
    table_numbers: Vec<Numbers>,
    /// Of the tables of edges. They follow all other numbers.
    summaries: Vec<Numbers>,
    /// Those that must first know which links are held out.
    waiting_summaries: Vec<read::EdgeSummary>,
    categories: Vec<CategoryColumn>,
    texts: Vec<TextColumn>,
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
    /// The given ones, over a model's or a schema's, with what the layout settles.
    rules: Rules,
    pub(crate) workspace: &'a Workspace<'a>,
    notes: Vec<String>,
    /// The validation and the test links, where the source has arrays of them.
    held_out_arrays: [Option<Vec<Edge>>; 2],
    /// Set if the source is tables.
    schema: Option<Schema>,
    opener: Opener,
    /// Those that only some sources have a use for, until one does.
    unused_flags: BTreeSet<&'static str>,
}

impl<'a> Importer<'a> {
    pub fn new(given: &'a ImportOptions, workspace: &'a Workspace<'a>) -> Self {
        const OF_SOME_SOURCES: [&str; 2] = ["missing-label", "split-seed"];
        let flags = set_flags(&given.rules);
        Importer {
            given,
            rules: given.settled_rules(),
            workspace,
            notes: Vec::new(),
            schema: None,
            held_out_arrays: [None, None],
            opener: Opener::default(),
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

    pub fn import_tables(mut self, edges: &[PathBuf], nodes: &[PathBuf]) -> Result<Dataset> {
        self.workspace.observer.progress("reading", 0, None);
        let flags = &self.given.tables;
        let parts =
            self.tables(&Files::named(edges, nodes, flags, self.given.expectation())?, flags)?;
        self.assemble(parts)
            .with_context(|| listed(nodes.iter().chain(edges).take(1).map(|path| path.display())))
    }

    pub fn import_arrays(mut self, arrays: &mut Arrays) -> Result<Dataset> {
        recognize::refuse_table_options(self.given, &arrays.path)?;
        let parts = arrays::read(&mut self, arrays)?;
        self.assemble(parts)
    }

    fn note(&mut self, text: impl Into<String>) {
        self.notes.push(text.into());
    }

    /// Infers the files' schema, and reads them by it.
    fn tables(&mut self, files: &Files, flags: &TableFlags) -> Result<Parts> {
        let schema = infer::infer(self, files, flags)?;
        self.rules = schema.rules.clone();
        self.notes.extend(schema.notes.iter().cloned());
        let parts = read::read(self, &schema)?;
        self.schema = Some(schema);
        Ok(parts)
    }

    /// Whether an array's NaN is a gap, and not a fault.
    fn allows_gaps_in_arrays(&self) -> bool {
        self.rules.missing_features == Some(MissingFeatures::Fill)
    }

    fn assemble(mut self, mut parts: Parts) -> Result<Dataset> {
        let nodes = parts.nodes;
        ensure!(nodes > 0, "there are no nodes");
        self.refuse_flags_of_other_task()?;
        if self.rules.is_of_links() {
            parts.classes = None;
            parts.class_numbers = None;
            parts.metric = None;
        }
        self.settle_featureless(&parts)?;
        parts.only_edge_kind = parts.edge_kinds.as_ref().and_then(EdgeKinds::only_name);
        let (graph, listing, dropped, links) = self.graph(&mut parts)?;
        let source = self.unencoded(&mut parts, &graph)?;
        let predicted = parts.node_kinds.first().map_or(nodes, |kind| kind.nodes);
        let Classes { labels, names, offsets } =
            self.checked_classes(parts.classes, nodes, predicted)?;

        // The split comes before the features, whose gaps it fills.
        let mut dataset = Dataset {
            graph,
            listing,
            node_kinds: parts.node_kinds,
            texts: Vec::new(),
            features: Features::from_rows(&[], 1),
            labels,
            class_names: names,
            target_offsets: offsets,
            splits: parts.splits,
            links,
            ids: parts.ids,
            feature_names: None,
            metric: parts.metric.filter(|_| !self.rules.is_regression()),
            fingerprint: String::new(),
            provenance: Provenance {
                options: ImportOptions { rules: self.rules.clone(), ..ImportOptions::default() },
                dropped,
                id_column: parts.id_column,
                class_numbers: parts.class_numbers,
                only_edge_kind: parts.only_edge_kind,
                ..Provenance::default()
            },
        };
        self.settle_splits(&mut dataset, parts.are_tables, parts.split_keys.as_deref())?;
        dataset.splits.iter().try_for_each(|split| validate_split(&dataset, split))?;

        let encoded = self.encode(&dataset, source)?;
        dataset.features = encoded.features;
        dataset.feature_names = encoded.names;
        dataset.texts = encoded.texts;
        for flag in std::mem::take(&mut self.unused_flags) {
            self.note(format!("warning: --{flag} has no effect on this source"));
        }
        self.notes.extend(self.schema.as_ref().map(Schema::overview));
        let is_prepared = dataset.graph.weights.is_some()
            || self.rules.is_regression()
            || self.rules.is_of_links()
            || encoded.encoding != vrgnn_store::Encoding::plain(dataset.features.width);
        let schema =
            self.schema.or(is_prepared.then(|| Schema { rules: self.rules, ..Schema::default() }));
        dataset.provenance.recipe = schema.map(|schema| Recipe {
            schema,
            number_names: encoded.number_names,
            encoding: encoded.encoding,
        });
        dataset.provenance.notes = self.notes;
        Ok(dataset)
    }

    /// Links can be learnt without features, by an embedding for each node.
    fn settle_featureless(&mut self, parts: &Parts) -> Result<()> {
        let has_features = parts.features.is_some()
            || !parts.table_numbers.is_empty()
            || !parts.summaries.is_empty()
            || !parts.waiting_summaries.is_empty()
            || !parts.categories.is_empty()
            || !parts.texts.is_empty()
            || self.rules.identity_features == Some(true)
            || self.rules.degree_features == Some(true);
        let tables = || self.schema.iter().flat_map(|schema| &schema.nodes);
        let is_bare = |table: &NodeTable| {
            table.holds.is_none_or(|holds| holds == Holds::Labels)
                && keys_with(&table.columns, Role::Feature).next().is_none()
        };
        let is_of_bare_kind =
            |table: &NodeTable| tables().filter(|other| other.kind == table.kind).all(is_bare);
        let lacks_some =
            !has_features || (parts.features.is_none() && tables().any(is_of_bare_kind));
        if self.rules.is_of_links()
            && lacks_some
            && self.given.expectation().is_none()
            && self.rules.identity_features.is_none()
        {
            self.note("some nodes have no features, so each node gets an embedding of its own (--identity-features)");
            self.rules.identity_features = Some(true);
            self.schema.iter_mut().for_each(|schema| schema.rules.identity_features = Some(true));
            return Ok(());
        }
        ensure!(
            has_features || self.given.expectation().is_some(),
            "the nodes have no features; add some to a table for --nodes, or pass --degree-features to use each \
             node's log-degree, or --identity-features; --task links needs none{}",
            self.schema
                .as_ref()
                .map(|schema| format!("\n{}", schema.overview()))
                .unwrap_or_default()
        );
        Ok(())
    }

    /// Takes all that the parts have of features.
    fn unencoded(&mut self, parts: &mut Parts, graph: &Graph) -> Result<Unencoded> {
        let mut numbers = std::mem::take(&mut parts.table_numbers);
        numbers.extend(parts.features.take().map(|features| Numbers {
            names: parts.feature_names.take(),
            offsets: std::mem::take(&mut parts.feature_offsets),
            ..Numbers::plain(features, parts.nodes)
        }));
        match self.rules.degree_features {
            Some(true) if numbers.is_empty() => {
                self.note("features: the logarithm of one plus each node's degree");
                let degrees =
                    Numbers::plain(features::log_degree(graph, self.workspace)?, parts.nodes);
                numbers.push(Numbers { names: Some(vec!["log_degree".into()]), ..degrees });
            }
            Some(true) => {
                self.note("--degree-features has no effect, since the nodes have features")
            }
            _ => {}
        }
        numbers.append(&mut parts.summaries);
        refuse_repeats(
            numbers.iter().flat_map(|numbers| numbers.names.iter().flatten()),
            "features",
        )?;
        let refuses_gaps = self.rules.missing_features == Some(MissingFeatures::Refuse);
        let are_only_positions = parts.are_positions && parts.node_kinds.is_empty();
        Ok(Unencoded {
            numbers,
            are_positions: are_only_positions,
            are_tables: parts.are_tables,
            may_have_gaps: self.allows_gaps_in_arrays()
                || (parts.are_tables && !are_only_positions && !refuses_gaps),
            categories: std::mem::take(&mut parts.categories),
            texts: std::mem::take(&mut parts.texts),
        })
    }

    /// Only the first `predicted` nodes are of a kind that has labels.
    fn checked_classes(
        &mut self,
        classes: Option<Classes>,
        nodes: usize,
        predicted: usize,
    ) -> Result<Classes> {
        let unlabelled =
            || Classes::single(std::iter::repeat_n(-1, nodes), Vec::new(), &self.workspace.spill);
        let classes = classes.map_or_else(unlabelled, Ok)?;
        let Classes { labels, names, .. } = &classes;
        ensure!(
            !self.rules.is_regression()
                || labels.are_quantities()
                || names.is_empty()
                || !self.given.needs_labels(),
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
            _ if !self.given.needs_labels() || self.rules.is_of_links() => {}
            0 => self.note(
                "no node has a label, so this graph serves for `predict` but not for `train`; \
                 --label names a table's labels, and --task links needs none",
            ),
            count if count < predicted => {
                self.note(format!("no label for {}", counted(predicted - count, "node")))
            }
            _ => {}
        }
        Ok(classes)
    }
}

/// A model finds its features and classes in other data by their names.
fn refuse_repeats<'a>(names: impl IntoIterator<Item = &'a String>, things: &str) -> Result<()> {
    let mut seen = BTreeSet::new();
    match names.into_iter().find(|&name| !seen.insert(name)) {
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
