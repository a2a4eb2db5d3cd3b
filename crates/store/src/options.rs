//! What the user can say about a source. These are recorded in checkpoints, and are part of the
//! cache's key.

use std::path::PathBuf;
use std::sync::Arc;

use clap::Arg;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::{Expectation, FeatureLayout, FeaturePrecision};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, clap::Args)]
pub struct ImportOptions {
    #[command(flatten)]
    #[serde(flatten)]
    pub rules: Rules,
    #[command(flatten)]
    #[serde(flatten)]
    pub tables: TableFlags,
    /// That of the model which the data is opened for.
    #[arg(skip)]
    #[serde(skip)]
    pub expectation: Option<Arc<Expectation>>,
}

/// The options that name no column. A schema holds them as they are.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, clap::Args)]
#[serde(default, rename_all = "kebab-case")]
#[command(about = None, long_about = None)]
pub struct Rules {
    /// What to predict [default: labels]
    #[arg(long, help_heading = "Import", ignore_case = true)]
    pub task: Option<TaskKind>,
    /// The kind of edge that --task links predicts; the others only carry messages
    #[arg(long, help_heading = "Import", value_name = "NAME", allow_negative_numbers = true)]
    pub link_kind: Option<String>,
    /// Keep edges one-way, each carrying messages from its source to its target
    #[arg(long, help_heading = "Import", switch = ())]
    pub directed: Option<bool>,
    /// The column or the array of the edges' weights; `count` weighs an edge by how often it is listed,
    /// and `none` not at all [default: the column `weight`, or the array `edge_weight`]
    #[arg(long, help_heading = "Import", value_name = "COLUMN")]
    pub edge_weight: Option<String>,
    /// A node may have several labels, even where the data looks otherwise
    #[arg(long, help_heading = "Import", switch = ())]
    pub multi_label: Option<bool>,
    /// The labels are quantities to predict; with =false they are classes, whatever they look like
    #[arg(long, help_heading = "Import", switch = ())]
    pub regression: Option<bool>,
    /// A label that means "no label"; any other is then a class, so '' makes all of them classes
    #[arg(long, help_heading = "Import", value_name = "TEXT", allow_negative_numbers = true)]
    pub missing_label: Vec<String>,
    /// Whether `Cat` and `cat` are one class [default: ignore in words; import asks about short codes]
    #[arg(long, help_heading = "Import", value_name = "RULE", ignore_case = true)]
    pub label_case: Option<LabelCase>,
    /// Give a graph that has no features some, made from each node's log-degree
    #[arg(long, help_heading = "Features", switch = ())]
    pub degree_features: Option<bool>,
    /// Add a 0/1 feature for each node, so that the first layer learns an embedding
    #[arg(long, help_heading = "Features", switch = ())]
    pub identity_features: Option<bool>,
    /// What becomes of a gap in a feature [default: fill for tables, refuse for arrays]
    #[arg(long, help_heading = "Features", value_name = "RULE", ignore_case = true)]
    pub missing_features: Option<MissingFeatures>,
    /// Take a feature even if its values are one-to-one with the labels
    #[arg(long, help_heading = "Features", switch = ())]
    pub allow_label_copy: Option<bool>,
    /// How the store keeps features; bf16 halves dense ones, and rounds to 8 significant bits [default: f32]
    #[arg(long, help_heading = "Features", value_name = "TYPE", ignore_case = true)]
    pub feature_precision: Option<FeaturePrecision>,
    /// Whether the store keeps every feature or only those that are not 0; auto is sparse from 64
    /// columns of which at most 1/8 are filled [default: auto]
    #[arg(long, help_heading = "Features", value_name = "LAYOUT", ignore_case = true)]
    pub feature_layout: Option<FeatureLayout>,
    /// Seed of a split that import makes [default: 0]
    #[arg(long, help_heading = "Splits", value_name = "N")]
    pub split_seed: Option<u64>,
    /// The shares of a split that import makes [default: 60,20,20 of nodes, and 80,10,10 of links]
    #[arg(long, help_heading = "Splits", value_name = "TRAIN,VAL,TEST", value_parser = shares, conflicts_with = "split_column")]
    pub split_shares: Option<[f64; 3]>,
    /// Make a split with the same shares in each class
    #[arg(long, help_heading = "Splits", switch = (), conflicts_with = "split_column")]
    pub stratify: Option<bool>,
    /// The ids of the training nodes [default: the labelled ones that the other lists leave]
    #[arg(long, help_heading = "Splits", value_name = "FILE", conflicts_with_all = OTHER_SPLITS)]
    pub train_nodes: Option<PathBuf>,
    /// The ids of the validation nodes
    #[arg(long, help_heading = "Splits", value_name = "FILE", conflicts_with_all = OTHER_SPLITS)]
    pub val_nodes: Option<PathBuf>,
    /// The ids of the test nodes
    #[arg(long, help_heading = "Splits", value_name = "FILE", conflicts_with_all = OTHER_SPLITS)]
    pub test_nodes: Option<PathBuf>,
    /// The validation links, as a table of sources and targets
    #[arg(long, help_heading = "Splits", value_name = "FILE")]
    pub val_edges: Option<PathBuf>,
    /// The test links
    #[arg(long, help_heading = "Splits", value_name = "FILE")]
    pub test_edges: Option<PathBuf>,
    /// Keep only the rows of edges that are dated before this
    #[arg(long, help_heading = "Tables", value_name = "DATE", allow_negative_numbers = true)]
    pub edges_before: Option<String>,
    /// Drop edges with an end that is in no node row, instead of refusing them
    #[arg(long, help_heading = "Tables", switch = ())]
    pub drop_dangling: Option<bool>,
    /// A model of version 2 was split at the exact shares, even among nodes of one date.
    #[arg(skip)]
    pub cuts_within_values: Option<bool>,
}

/// The options that edit a schema: its files, how they are spelt, and their columns' types and roles.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, clap::Args)]
#[serde(default, rename_all = "kebab-case")]
#[command(about = None, long_about = None)]
pub struct TableFlags {
    /// The column of labels, or several 0/1 columns or quantities: `a,b`, `first..last` or `prefix*`
    #[arg(long, help_heading = "Tables", value_name = "COLUMN", value_delimiter = ',')]
    pub label: Vec<String>,
    /// Labels in a file of their own: a .npy array, a matrix, or a table with an id column
    #[arg(long, help_heading = "Tables", value_name = "FILE")]
    pub label_file: Option<PathBuf>,
    /// The node table's column of ids, by name or by position from 1; for several tables, `a,b`
    #[arg(long, help_heading = "Tables", value_name = "COLUMN")]
    pub id: Option<String>,
    /// The nodes have no column of ids, and their rows are numbered from this
    #[arg(long, help_heading = "Tables", value_name = "0|1", value_parser = clap::value_parser!(u8).range(0..=1), conflicts_with = "id")]
    pub first_id: Option<u8>,
    /// Columns of any table to leave out
    #[arg(long, help_heading = "Tables", value_name = "COLUMN", value_delimiter = ',')]
    pub ignore: Vec<String>,
    /// The edge table's column of sources
    #[arg(long, help_heading = "Tables", value_name = "COLUMN")]
    pub source_column: Option<String>,
    /// The edge table's column of targets
    #[arg(long, help_heading = "Tables", value_name = "COLUMN")]
    pub target_column: Option<String>,
    /// The kinds of node at an edge's ends: `same`, `different`, or two names such as
    /// `customers,merchants`; give it once, or once for each edge table
    #[arg(long, help_heading = "Tables", value_name = "KINDS")]
    pub ends: Vec<String>,
    /// The column that gives each edge's kind [default: `kind`, `type` or `relation`]
    #[arg(long, help_heading = "Tables", value_name = "COLUMN")]
    pub edge_kind: Option<String>,
    /// The column that dates the edges, for --edges-before [default: the only one with dates]
    #[arg(long, help_heading = "Tables", value_name = "COLUMN")]
    pub edge_time: Option<String>,
    /// Features in a file of their own: a .npy array, a matrix, a table with an id column, or JSON
    #[arg(long, help_heading = "Features", value_name = "FILE")]
    pub features: Option<PathBuf>,
    /// The columns to take as features [default: all numbers, categories and text left over]
    #[arg(long, help_heading = "Features", value_name = "COLUMN", value_delimiter = ',')]
    pub feature_columns: Vec<String>,
    /// Take these columns as categories: a 0/1 feature for each value
    #[arg(long, help_heading = "Features", value_name = "COLUMN", value_delimiter = ',')]
    pub categorical: Vec<String>,
    /// Take these columns as text: a feature for each word
    #[arg(long, help_heading = "Features", value_name = "COLUMN", value_delimiter = ',')]
    pub text: Vec<String>,
    /// Take these columns as numbers; a date becomes its seconds since 1970
    #[arg(long, help_heading = "Features", value_name = "COLUMN", value_delimiter = ',')]
    pub numeric: Vec<String>,
    /// Add each node's count of edge rows and these columns' sum, mean and maximum, incoming and
    /// outgoing apart; `count` adds only the counts
    #[arg(long, help_heading = "Features", value_name = "COLUMN", value_delimiter = ',')]
    pub edge_summary: Vec<String>,
    /// The column that says train, val or test [default: `split`]
    #[arg(long, help_heading = "Splits", value_name = "COLUMN")]
    pub split_column: Option<String>,
    /// Split by this date or number: the earliest nodes or links train, and the latest test
    #[arg(long, help_heading = "Splits", value_name = "COLUMN", conflicts_with_all = ["split_column", "stratify"])]
    pub split_by: Option<String>,
    /// What separates cells: one character, `tab` or `space` [default: found from the file]
    #[arg(long, help_heading = "Spelling", value_name = "CHAR", value_parser = delimiter)]
    pub delimiter: Option<char>,
    /// Read 1,5 as one and a half; with =false, read 1,500 as fifteen hundred
    #[arg(long, help_heading = "Spelling", switch = ())]
    pub decimal_comma: Option<bool>,
    /// Whether the edge table's first row is a header [default: found from the file]
    #[arg(long, help_heading = "Spelling", switch = ())]
    pub edges_header: Option<bool>,
    /// Whether the node table's first row is a header [default: found from the file]
    #[arg(long, help_heading = "Spelling", switch = ())]
    pub nodes_header: Option<bool>,
    /// As --nodes-header, for the file of --features
    #[arg(long, help_heading = "Spelling", switch = ())]
    pub features_header: Option<bool>,
    /// As --nodes-header, for the file of --label-file
    #[arg(long, help_heading = "Spelling", switch = ())]
    pub labels_header: Option<bool>,
    /// Rows to skip at the top of the edge table, not counting blank ones
    #[arg(long, help_heading = "Spelling", value_name = "ROWS")]
    pub edges_skip: Option<usize>,
    /// Rows to skip at the top of the node table, not counting blank ones
    #[arg(long, help_heading = "Spelling", value_name = "ROWS")]
    pub nodes_skip: Option<usize>,
    /// As --nodes-skip, for the file of --features
    #[arg(long, help_heading = "Spelling", value_name = "ROWS")]
    pub features_skip: Option<usize>,
    /// As --nodes-skip, for the file of --label-file
    #[arg(long, help_heading = "Spelling", value_name = "ROWS")]
    pub labels_skip: Option<usize>,
}

const OTHER_SPLITS: [&str; 4] = ["split_column", "split_by", "split_shares", "stratify"];

/// In place of a column of the edges: how often each is listed.
pub const COUNT: &str = "count";
/// In place of a column of weights.
pub const NO_WEIGHTS: &str = "none";

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "kebab-case")]
pub enum TaskKind {
    /// The nodes' classes or quantities
    Labels,
    /// Which pairs of nodes belong together
    Links,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "kebab-case")]
pub enum MissingFeatures {
    /// The training nodes' mean, and a 0/1 feature that marks the gap
    Fill,
    /// An error that names the place
    Refuse,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "kebab-case")]
pub enum LabelCase {
    /// Labels that differ only in case are one class
    Ignore,
    /// They are classes of their own
    Keep,
}

/// The options that are set, by the names of their flags.
pub fn set_flags(options: &impl Serialize) -> Map<String, Value> {
    let Ok(Value::Object(mut options)) = serde_json::to_value(options) else { return Map::new() };
    options.retain(|_, value| {
        !value.is_null() && value.as_array().is_none_or(|values| !values.is_empty())
    });
    options
}

impl Rules {
    pub fn is_directed(&self) -> bool {
        self.directed == Some(true)
    }

    pub fn is_of_links(&self) -> bool {
        self.task == Some(TaskKind::Links)
    }

    pub fn is_regression(&self) -> bool {
        self.regression == Some(true)
    }

    pub fn lists(&self) -> [Option<&PathBuf>; 3] {
        [&self.train_nodes, &self.val_nodes, &self.test_nodes].map(Option::as_ref)
    }

    pub fn lists_mut(&mut self) -> impl Iterator<Item = &mut PathBuf> {
        let of_nodes = [&mut self.train_nodes, &mut self.val_nodes, &mut self.test_nodes];
        of_nodes.into_iter().chain([&mut self.val_edges, &mut self.test_edges]).flatten()
    }

    /// Whether they ask for a split, in place of any that the source has.
    pub fn asks_for_split(&self) -> bool {
        self.split_shares.is_some() || self.stratify == Some(true) || self.lists() != [None; 3]
    }

    /// Refuses what the flags' own parsers would, for rules that come from a file.
    pub fn check(&self) -> Result<(), &'static str> {
        let written = self.split_shares.map(|shares| shares.map(|share| share.to_string()));
        written.map_or(Ok(()), |written| shares(&written.join(",")).map(drop))
    }
}

impl ImportOptions {
    pub fn expectation(&self) -> Option<&Expectation> {
        self.expectation.as_deref()
    }

    /// Whether the user asks for a split of their own.
    pub fn names_split(&self) -> bool {
        self.rules.asks_for_split()
            || self.tables.split_by.is_some()
            || self.tables.split_column.is_some()
    }

    /// The user's rules, and a schema's for those that are unset.
    pub fn rules_over(&self, earlier: &Rules) -> Rules {
        const OF_SPLITS: [&str; 5] =
            ["split-shares", "stratify", "train-nodes", "val-nodes", "test-nodes"];
        let mut rules = set_flags(earlier);
        rules.retain(|flag, _| !(self.names_split() && OF_SPLITS.contains(&flag.as_str())));
        rules.append(&mut set_flags(&self.rules));
        serde_json::from_value(rules.into()).expect("both were rules")
    }

    /// The user's rules, over those of the model that the data is opened for.
    pub fn settled_rules(&self) -> Rules {
        let Some(model) = self.expectation() else { return self.rules.clone() };
        let mut earlier = model.recipe.schema.rules.clone();
        // The cutoff keeps scores fair. A prediction is about the future, and may know every edge.
        earlier.edges_before.take_if(|_| !model.needs_labels);
        // Only a model of links has no classes, and its split means nothing to a run on labels.
        if model.class_names.is_empty() && !earlier.is_of_links() && !self.rules.is_of_links() {
            earlier.link_kind = None;
            earlier.split_shares = None;
        }
        self.rules_over(&earlier)
    }

    pub fn precision(&self) -> FeaturePrecision {
        self.settled_rules().feature_precision.unwrap_or_default()
    }

    pub fn needs_labels(&self) -> bool {
        self.expectation().is_none_or(|expectation| expectation.needs_labels)
    }

    /// The options that name files.
    pub fn files(&mut self) -> impl Iterator<Item = &mut PathBuf> {
        let of_tables = [&mut self.tables.features, &mut self.tables.label_file];
        of_tables.into_iter().flatten().chain(self.rules.lists_mut())
    }
}

trait Switch {
    /// Makes a flag read `--flag` and `--flag=false`. The derive macro passes one argument.
    fn switch(self, _: ()) -> Self;
}

impl Switch for Arg {
    fn switch(self, _: ()) -> Self {
        self.value_name("BOOL")
            .num_args(0..=1)
            .require_equals(true)
            .default_missing_value("true")
            .hide_possible_values(true)
    }
}

fn delimiter(text: &str) -> Result<char, &'static str> {
    match (text, text.as_bytes()) {
        ("tab" | "\\t", _) => Ok('\t'),
        ("space", _) => Ok(' '),
        (_, &[byte]) if !b"\"\r\n".contains(&byte) => Ok(byte.into()),
        _ => Err("give one ASCII character, `tab` or `space`"),
    }
}

fn shares(text: &str) -> Result<[f64; 3], &'static str> {
    let share = |part: &str| part.trim().parse().ok().filter(|share| (0.0..=100.0).contains(share));
    let shares: Option<Vec<f64>> = text.split(',').map(share).collect();
    let is_whole = |shares: &[f64; 3]| {
        [1.0, 100.0].iter().any(|whole| (shares.iter().sum::<f64>() / whole - 1.0).abs() < 0.011)
    };
    let shares = shares.and_then(|shares| shares.try_into().ok());
    shares.filter(|shares| is_whole(shares) && shares[0] > 0.0).ok_or(
        "give three shares that sum to 100 or to 1, such as 70,15,15; the first must be above 0",
    )
}
