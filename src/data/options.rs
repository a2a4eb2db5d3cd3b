//! What the user can say about a source. These are recorded in the store and in checkpoints, and
//! are part of the cache's key.

use std::path::PathBuf;

use clap::Arg;
use serde::{Deserialize, Serialize};

use super::{FeatureLayout, FeaturePrecision};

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
    #[arg(long, help_heading = "Import", value_name = "TYPE")]
    pub feature_precision: Option<FeaturePrecision>,
    /// Whether the store keeps every feature or only those that are not 0; auto is sparse from 64
    /// columns of which at most 1/8 are filled [default: auto]
    #[arg(long, help_heading = "Import", value_name = "LAYOUT")]
    // Left out, so that a dense store is byte for byte what version 1 of the format has always been.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub feature_layout: Option<FeatureLayout>,
    /// Seed of the 60/20/20 split that data without a split gets [default: 0]
    #[arg(long, help_heading = "Import", value_name = "N")]
    pub split_seed: Option<u64>,
    /// The node table's column of ids, by name or by position from 1
    #[arg(long, help_heading = "Tables", value_name = "COLUMN")]
    pub id: Option<String>,
    /// The column of labels, or several 0/1 columns: `a,b`, `first..last` or `prefix*`
    #[arg(long, help_heading = "Tables", value_name = "COLUMN", value_delimiter = ',')]
    pub label: Vec<String>,
    /// Labels in a file of their own: a .npy array, a matrix, or a table with an id column
    #[arg(long, help_heading = "Tables", value_name = "FILE")]
    pub label_file: Option<PathBuf>,
    /// A label that means "unlabelled", in place of NA, NaN, null and negative numbers
    #[arg(long, help_heading = "Tables", value_name = "TEXT", allow_negative_numbers = true)]
    pub missing_label: Vec<String>,
    /// The column that says train, val or test [default: `split`]
    #[arg(long, help_heading = "Tables", value_name = "COLUMN")]
    pub split_column: Option<String>,
    /// Features in a file of their own: a .npy array, a matrix, a table with an id column, or JSON
    #[arg(long, help_heading = "Tables", value_name = "FILE")]
    pub features: Option<PathBuf>,
    /// The columns to take as features [default: all numeric ones left over]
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
    /// Whether the first row of each table about nodes is a header [default: found from the file]
    #[arg(long, help_heading = "Tables", switch = ())]
    pub nodes_header: Option<bool>,
    /// Rows to skip at the top of the edge table, not counting blank ones
    #[arg(long, help_heading = "Tables", value_name = "ROWS")]
    pub edges_skip: Option<usize>,
    /// Rows to skip at the top of the node table, not counting blank ones
    #[arg(long, help_heading = "Tables", value_name = "ROWS")]
    pub nodes_skip: Option<usize>,
}

impl ImportOptions {
    pub fn is_directed(&self) -> bool {
        self.directed == Some(true)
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
