//! What the user can say about a source. These are recorded in the store and in checkpoints, and
//! are part of the cache's key.

use std::path::PathBuf;
use std::sync::Arc;

use clap::Arg;
use serde::{Deserialize, Serialize};

use super::{Expectation, FeatureLayout, FeaturePrecision};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, clap::Args)]
#[serde(default, rename_all = "kebab-case")]
pub struct ImportOptions {
    /// Keep edges one-way, each carrying messages from its source to its target
    #[arg(long, help_heading = "Import", switch = ())]
    pub directed: Option<bool>,
    /// A node may have several labels, even where the data looks otherwise
    #[arg(long, help_heading = "Import", switch = ())]
    pub multi_label: Option<bool>,
    /// Give a graph that has no features some, made from each node's log-degree
    #[arg(long, help_heading = "Import", switch = ())]
    pub degree_features: Option<bool>,
    /// How the store keeps features; bf16 halves dense ones, and rounds to 8 significant bits [default: f32]
    #[arg(long, help_heading = "Import", value_name = "TYPE", ignore_case = true)]
    pub feature_precision: Option<FeaturePrecision>,
    /// Whether the store keeps every feature or only those that are not 0; auto is sparse from 64
    /// columns of which at most 1/8 are filled [default: auto]
    #[arg(long, help_heading = "Import", value_name = "LAYOUT", ignore_case = true)]
    // Left out, so that a dense store is byte for byte what version 1 of the format has always been.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub feature_layout: Option<FeatureLayout>,
    /// Seed of a split that import makes [default: 0]
    #[arg(long, help_heading = "Import", value_name = "N")]
    pub split_seed: Option<u64>,
    #[command(flatten)]
    #[serde(flatten)]
    pub preparation: Preparation,
    /// The node table's column of ids, by name or by position from 1
    #[arg(long, help_heading = "Tables", value_name = "COLUMN")]
    pub id: Option<String>,
    /// The column of labels, or several 0/1 columns or quantities: `a,b`, `first..last` or `prefix*`
    #[arg(long, help_heading = "Tables", value_name = "COLUMN", value_delimiter = ',')]
    pub label: Vec<String>,
    /// Labels in a file of their own: a .npy array, a matrix, or a table with an id column
    #[arg(long, help_heading = "Tables", value_name = "FILE")]
    pub label_file: Option<PathBuf>,
    /// A label that means "no label"; any other is then a class, so '' makes all of them classes
    #[arg(long, help_heading = "Tables", value_name = "TEXT", allow_negative_numbers = true)]
    pub missing_label: Vec<String>,
    /// The column that says train, val or test [default: `split`]
    #[arg(long, help_heading = "Tables", value_name = "COLUMN")]
    pub split_column: Option<String>,
    /// Features in a file of their own: a .npy array, a matrix, a table with an id column, or JSON
    #[arg(long, help_heading = "Tables", value_name = "FILE")]
    pub features: Option<PathBuf>,
    /// The columns to take as features [default: all numeric ones left over, but for row counters]
    #[arg(long, help_heading = "Tables", value_name = "COLUMN", value_delimiter = ',')]
    pub feature_columns: Vec<String>,
    /// Columns of the node table to leave out
    #[arg(long, help_heading = "Tables", value_name = "COLUMN", value_delimiter = ',')]
    pub ignore: Vec<String>,
    /// The edge table's column of sources
    #[arg(long, help_heading = "Tables", value_name = "COLUMN")]
    pub source_column: Option<String>,
    /// The edge table's column of targets
    #[arg(long, help_heading = "Tables", value_name = "COLUMN")]
    pub target_column: Option<String>,
    /// Drop edges with an end that is in no node row, instead of refusing them
    #[arg(long, help_heading = "Tables", switch = ())]
    pub drop_dangling: Option<bool>,
    /// What separates cells: one character, `tab` or `space` [default: found from the file]
    #[arg(long, help_heading = "Tables", value_name = "CHAR", value_parser = delimiter)]
    pub delimiter: Option<char>,
    /// Read 1,5 as one and a half; with =false, read 1,500 as fifteen hundred
    #[arg(long, help_heading = "Tables", switch = ())]
    pub decimal_comma: Option<bool>,
    /// Whether the edge table's first row is a header [default: found from the file]
    #[arg(long, help_heading = "Tables", switch = ())]
    pub edges_header: Option<bool>,
    /// Whether the node table's first row is a header [default: found from the file]
    #[arg(long, help_heading = "Tables", switch = ())]
    pub nodes_header: Option<bool>,
    /// Rows to skip at the top of the edge table, not counting blank ones
    #[arg(long, help_heading = "Tables", value_name = "ROWS")]
    pub edges_skip: Option<usize>,
    /// Rows to skip at the top of the node table, not counting blank ones
    #[arg(long, help_heading = "Tables", value_name = "ROWS")]
    pub nodes_skip: Option<usize>,
}

/// How columns become features, weights, targets and splits. Those that are not set are left out of
/// files and of the cache's key, which so stay what they were before these options existed.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, clap::Args)]
#[serde(default, rename_all = "kebab-case")]
#[command(about = None, long_about = None)]
pub struct Preparation {
    /// Columns that give a 0/1 feature for each value; auto takes the text columns whose values repeat
    #[arg(long, help_heading = "Features", value_name = "COLUMN", value_delimiter = ',')]
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub categorical: Vec<String>,
    /// What becomes of a gap in a feature [default: fill for tables, refuse for arrays]
    #[arg(long, help_heading = "Features", value_name = "RULE", ignore_case = true)]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub missing_features: Option<MissingFeatures>,
    /// Add a 0/1 feature for each node, so that the first layer learns an embedding
    #[arg(long, help_heading = "Features", switch = ())]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub identity_features: Option<bool>,
    /// Add each node's count of edge rows and these columns' sum, mean and maximum, incoming and
    /// outgoing apart; `count` adds only the counts
    #[arg(long, help_heading = "Features", value_name = "COLUMN", value_delimiter = ',')]
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub edge_summary: Vec<String>,
    /// The column or the array of the edges' weights; `count` weighs an edge by how often it is listed
    #[arg(long, help_heading = "Import", value_name = "COLUMN")]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub edge_weight: Option<String>,
    /// Whether `Cat` and `cat` are one class [default: ignore in words; import asks about short codes]
    #[arg(long, help_heading = "Import", value_name = "RULE", ignore_case = true)]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub label_case: Option<LabelCase>,
    /// Take a feature even if its values are one-to-one with the labels
    #[arg(long, help_heading = "Features", switch = ())]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub allow_label_copy: Option<bool>,
    /// The labels are quantities to predict; with =false they are classes, whatever they look like
    #[arg(long, help_heading = "Import", switch = ())]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub regression: Option<bool>,
    /// Split by this date or number: the earliest nodes train, and the latest test
    #[arg(long, help_heading = "Splits", value_name = "COLUMN", conflicts_with_all = ["split_column", "stratify"])]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub split_by: Option<String>,
    /// The shares of a split that import makes [default: 60,20,20]
    #[arg(long, help_heading = "Splits", value_name = "TRAIN,VAL,TEST", value_parser = shares, conflicts_with = "split_column")]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub split_shares: Option<[f64; 3]>,
    /// Make a split with the same shares in each class
    #[arg(long, help_heading = "Splits", switch = (), conflicts_with = "split_column")]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub stratify: Option<bool>,
    /// The ids of the training nodes [default: the labelled ones that the other lists leave]
    #[arg(long, help_heading = "Splits", value_name = "FILE", conflicts_with_all = OTHER_SPLITS)]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub train_nodes: Option<PathBuf>,
    /// The ids of the validation nodes
    #[arg(long, help_heading = "Splits", value_name = "FILE", conflicts_with_all = OTHER_SPLITS)]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub val_nodes: Option<PathBuf>,
    /// The ids of the test nodes
    #[arg(long, help_heading = "Splits", value_name = "FILE", conflicts_with_all = OTHER_SPLITS)]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub test_nodes: Option<PathBuf>,
    /// As --nodes-header, for the file of --features
    #[arg(long, help_heading = "Tables", switch = ())]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub features_header: Option<bool>,
    /// As --nodes-header, for the file of --label-file
    #[arg(long, help_heading = "Tables", switch = ())]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub labels_header: Option<bool>,
    /// As --nodes-skip, for the file of --features
    #[arg(long, help_heading = "Tables", value_name = "ROWS")]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub features_skip: Option<usize>,
    /// As --nodes-skip, for the file of --label-file
    #[arg(long, help_heading = "Tables", value_name = "ROWS")]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub labels_skip: Option<usize>,
    /// That of the model which the data is opened for.
    #[arg(skip)]
    #[serde(skip)]
    pub expectation: Option<Arc<Expectation>>,
}

const OTHER_SPLITS: [&str; 4] = ["split_column", "split_by", "split_shares", "stratify"];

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

impl Preparation {
    pub fn lists(&self) -> [Option<&PathBuf>; 3] {
        [&self.train_nodes, &self.val_nodes, &self.test_nodes].map(Option::as_ref)
    }

    /// Whether the user asks for a split, in place of any that the source has.
    pub fn asks_for_split(&self) -> bool {
        self.split_by.is_some()
            || self.split_shares.is_some()
            || self.stratify == Some(true)
            || self.lists() != [None; 3]
    }
}

impl ImportOptions {
    pub fn is_directed(&self) -> bool {
        self.directed == Some(true)
    }

    pub fn is_regression(&self) -> bool {
        self.preparation.regression == Some(true)
    }

    pub fn expectation(&self) -> Option<&Expectation> {
        self.preparation.expectation.as_deref()
    }

    /// Those that the expecting model's own data had. They apply where they fit, and yield to these.
    pub fn remembered(&self) -> ImportOptions {
        self.expectation().map(|expectation| expectation.recipe.options()).unwrap_or_default()
    }

    /// These options, and for those that are unset the remembered ones. That leaves out the columns
    /// which a new export may lack.
    pub fn over_remembered(&self) -> ImportOptions {
        const MAY_BE_ABSENT: [&str; 6] =
            ["id", "label", "split-column", "split-by", "source-column", "target-column"];
        const OF_SPLITS: [&str; 2] = ["split-shares", "stratify"];
        let Some(expectation) = self.expectation() else { return self.clone() };
        let makes_own_split = self.preparation.asks_for_split() || self.split_column.is_some();
        let mut options = expectation.recipe.options.clone();
        options.retain(|flag, _| {
            !(MAY_BE_ABSENT.contains(&flag.as_str())
                || (makes_own_split && OF_SPLITS.contains(&flag.as_str())))
        });
        options.append(&mut self.given());
        let mut options = serde_json::from_value(options.into()).unwrap_or_else(|_| self.clone());
        options.preparation.expectation = self.preparation.expectation.clone();
        options
    }

    pub fn precision(&self) -> FeaturePrecision {
        self.feature_precision.or(self.remembered().feature_precision).unwrap_or_default()
    }

    pub fn needs_labels(&self) -> bool {
        self.expectation().is_none_or(|expectation| expectation.needs_labels)
    }

    /// The options that name files.
    pub fn files(&mut self) -> impl Iterator<Item = &mut PathBuf> {
        let Preparation { train_nodes, val_nodes, test_nodes, .. } = &mut self.preparation;
        [&mut self.features, &mut self.label_file, train_nodes, val_nodes, test_nodes]
            .into_iter()
            .flatten()
    }

    /// The options that are set, by the names of their flags.
    pub fn given(&self) -> serde_json::Map<String, serde_json::Value> {
        let Ok(serde_json::Value::Object(mut options)) = serde_json::to_value(self) else {
            return Default::default();
        };
        options.retain(|_, value| {
            !value.is_null() && value.as_array().is_none_or(|values| !values.is_empty())
        });
        options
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
