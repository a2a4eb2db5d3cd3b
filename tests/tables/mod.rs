//! Tables are read through a schema: its types, text, kinds of node and edge, and times.

mod edge_kinds;
mod misreadings;
mod node_kinds;
mod other_exports;
mod parquet;
mod schema;
mod text;
mod times;

use std::collections::{BTreeMap, BTreeSet};

use vrgnn::data::Dataset;

use crate::support::Sandbox;

/// A table's text, from its header and the rows for 0, 1, 2 and so on.
pub fn table(header: &str, rows: usize, row: impl Fn(usize) -> String) -> String {
    (0..rows).fold(format!("{header}\n"), |text, number| text + &row(number) + "\n")
}

pub fn feature_names(dataset: &Dataset) -> String {
    dataset.feature_names.as_ref().unwrap().join(" ")
}

/// Each edge as its source listed it, by ids: `a>b`, and then any kind and any weight but 1.
pub fn listed_edges(dataset: &Dataset) -> BTreeSet<String> {
    let entries = dataset.listing.entries(&dataset.graph).map(|entry| {
        let mut text =
            format!("{}>{}", dataset.node_id(entry.source), dataset.node_id(entry.target));
        text.extend(
            dataset.listing.kind_names.get(usize::from(entry.kind)).map(|kind| format!(" {kind}")),
        );
        text.extend((entry.weight != 1.0).then(|| format!(" {}", entry.weight)));
        text
    });
    entries.collect()
}

#[track_caller]
pub fn assert_edges(dataset: &Dataset, expected: &[&str]) {
    assert_eq!(listed_edges(dataset), expected.iter().copied().map(String::from).collect());
}

impl Sandbox {
    /// What the model in `run` makes of each node, by id: its label and that one's probability.
    pub fn predictions(&self, data: &str) -> BTreeMap<String, (String, f64)> {
        self.remarks(&format!("predict run {data} --out predictions.csv"));
        let by_id = |row: Vec<String>| (row[0].clone(), (row[1].clone(), row[2].parse().unwrap()));
        self.cells("predictions.csv").into_iter().map(by_id).collect()
    }

    #[track_caller]
    pub fn assert_same_predictions(&self, data: &str, other: &str) {
        let expected = self.predictions(data);
        let found = self.predictions(other);
        assert!(!expected.is_empty());
        for (id, (label, probability)) in &expected {
            let is_same = found[id].0 == *label && (found[id].1 - probability).abs() < 1e-5;
            assert!(is_same, "{id} in {other}: {:?} against {probability}", found[id]);
        }
    }
}
