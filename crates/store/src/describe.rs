//! What `vrgnn info` says about a data set.

use std::collections::BTreeMap;
use std::fmt;

use anyhow::Result;
use indexmap::IndexMap;
use indicatif::HumanCount;
use serde::Serialize;

use super::wording::{counted, counted_edges, counted_features, listed, quoted, sparsity};
use super::{Dataset, Dropped, FeatureLayout, FeaturePrecision, Graph, Listing, Metric};

#[derive(Serialize)]
pub struct Description {
    pub nodes: usize,
    /// Stored directed entries: twice the undirected count.
    pub edges: usize,
    pub directed: bool,
    pub features: usize,
    pub feature_precision: FeaturePrecision,
    /// Dense or sparse.
    pub feature_layout: FeatureLayout,
    /// How many values sparse features have.
    pub feature_values: Option<usize>,
    pub classes: usize,
    pub multi_label: bool,
    pub labelled: usize,
    pub train: usize,
    pub val: usize,
    pub test: usize,
    /// How many splits are stored.
    pub splits: usize,
    /// The one that a run uses unless told otherwise.
    pub metric: Metric,
    pub degree: Degrees,
    pub class_names: Vec<String>,
    /// How many nodes have each class.
    pub class_sizes: Vec<usize>,
    pub feature_names: Option<Vec<String>>,
    pub dropped: Dropped,
    pub notes: Vec<String>,
    pub fingerprint: String,
    pub weighted: bool,
    /// Whether the classes are quantities.
    pub regression: bool,
    /// The nodes of each kind, if there are several.
    pub node_kinds: IndexMap<String, usize>,
    /// The listed edges of each kind, if there are several.
    pub edge_kinds: IndexMap<String, usize>,
    /// Whether the task is links, which `train`, `val` and `test` then count.
    pub links: bool,
}

#[derive(Serialize)]
pub struct Degrees {
    pub mean: f64,
    pub median: usize,
    pub max: usize,
    /// Nodes that receive from no other.
    pub isolated: usize,
}

/// Describes the data set with the stored split of this number.
pub fn describe(dataset: &Dataset, split: usize) -> Result<Description> {
    let [train, val, test] = dataset.split_sizes(split)?;
    let nodes = dataset.graph.nodes();
    let classes = dataset.class_names.len();
    let sparse = dataset.features.sparse();
    Ok(Description {
        nodes,
        edges: dataset.graph.neighbors.len(),
        directed: dataset.is_directed(),
        features: dataset.features.width,
        feature_precision: dataset.feature_precision(),
        feature_layout: sparse.map_or(FeatureLayout::Dense, |_| FeatureLayout::Sparse),
        feature_values: sparse.map(|sparse| sparse.values.len()),
        classes,
        multi_label: dataset.labels.is_multi(),
        labelled: (0..nodes).filter(|&node| dataset.labels.is_known(node, classes)).count(),
        train,
        val,
        test,
        splits: dataset.splits.len(),
        metric: dataset.default_metric(),
        degree: degrees(&dataset.graph),
        class_names: dataset.class_names.clone(),
        class_sizes: dataset.class_sizes(0..nodes as u32),
        feature_names: dataset.feature_names.clone(),
        dropped: dataset.provenance.dropped,
        notes: dataset.provenance.notes.clone(),
        fingerprint: dataset.fingerprint.clone(),
        weighted: dataset.graph.weights.is_some(),
        regression: dataset.labels.are_quantities(),
        node_kinds: dataset.node_kinds.iter().map(|kind| (kind.name.clone(), kind.nodes)).collect(),
        edge_kinds: edge_kinds(&dataset.listing),
        links: dataset.links.is_some(),
    })
}

fn edge_kinds(listing: &Listing) -> IndexMap<String, usize> {
    let mut counts = vec![0; listing.kind_names.len()];
    listing
        .kinds
        .iter()
        .flat_map(|kinds| kinds.iter())
        .for_each(|&kind| counts[usize::from(kind)] += 1);
    listing.kind_names.iter().cloned().zip(counts).collect()
}

fn degrees(graph: &Graph) -> Degrees {
    let max = graph.degrees().max().unwrap_or(0);
    let mut histogram = BTreeMap::new();
    graph.degrees().for_each(|degree| *histogram.entry(degree).or_insert(0) += 1);
    let mut seen = 0;
    let median = histogram.iter().find(|&(_, count)| {
        seen += count;
        2 * seen > graph.nodes()
    });
    let mean = graph.neighbors.len() as f64 / graph.nodes() as f64;
    Degrees {
        mean,
        median: median.map_or(0, |(&degree, _)| degree),
        max,
        isolated: histogram.get(&0).copied().unwrap_or(0),
    }
}

impl Description {
    /// The sizes in one line.
    pub fn summary(&self) -> String {
        let nodes = counted(self.nodes, "node");
        let features = counted_features(self.features, self.feature_values);
        let outputs = counted(self.classes, if self.regression { "target" } else { "class" });
        let outputs = if self.links { String::new() } else { format!(", {outputs}") };
        format!("{nodes}, {}, {features}{outputs}; {}", self.edge_count(), self.split_sizes())
    }

    fn edge_count(&self) -> String {
        counted_edges(self.edges, self.directed) + if self.weighted { " with weights" } else { "" }
    }

    fn split_sizes(&self) -> String {
        let [train, val, test] = [self.train, self.val, self.test].map(count);
        format!("{train} train, {val} val, {test} test{}", if self.links { " links" } else { "" })
    }
}

fn count(number: usize) -> HumanCount {
    HumanCount(number as u64)
}

impl fmt::Display for Description {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let Degrees { mean, median, max, isolated } = self.degree;
        let names = self
            .feature_names
            .iter()
            .map(|names| format!(": {}", listed(names.iter().map(quoted))));
        let mut classes: Vec<_> = self.class_sizes.iter().zip(&self.class_names).collect();
        classes.sort_by_key(|&(size, _)| std::cmp::Reverse(size));
        let share = |size: usize| 100.0 * size as f64 / self.labelled.max(1) as f64;
        let balance = listed(
            classes.iter().map(|&(&size, name)| format!("{} {:.1}%", quoted(name), share(size))),
        );
        let task = if self.multi_label { "several a node" } else { "one a node" };
        let others = if self.splits > 1 {
            format!(" (one of {}; choose with --split)", self.splits)
        } else {
            String::new()
        };
        let precision =
            if self.feature_precision == FeaturePrecision::Bf16 { " in bf16" } else { "" };
        let sparsity = sparsity(self.feature_values);
        let kinds = |counts: &IndexMap<String, usize>| {
            listed(counts.iter().map(|(name, &size)| format!("{} {}", quoted(name), count(size))))
        };
        let rows = [
            ("nodes", format!("{}, of which {} labelled", count(self.nodes), count(self.labelled))),
            ("edges", format!("{} stored: {}", count(self.edges), self.edge_count())),
            ("node kinds", kinds(&self.node_kinds)),
            ("edge kinds", kinds(&self.edge_kinds)),
            (
                "degree",
                format!(
                    "mean {mean:.1}, median {}, max {}; {} isolated",
                    count(median),
                    count(max),
                    count(isolated)
                ),
            ),
            (
                "features",
                format!(
                    "{}{precision}{sparsity}{}",
                    count(self.features),
                    names.collect::<String>()
                ),
            ),
            match self.regression {
                _ if self.links => ("task", "links".to_owned()),
                true => ("targets", listed(self.class_names.iter().map(quoted))),
                false => ("classes", format!("{}, {task}", count(self.classes))),
            },
            ("balance", balance),
            ("split", self.split_sizes() + &others),
            ("metric", self.metric.to_string()),
            ("fingerprint", self.fingerprint.clone()),
        ];
        let notes =
            self.notes.iter().map(|note| ("import", note.replace('\n', &format!("\n{:13}", ""))));
        let rows = rows.into_iter().chain(notes).filter(|(_, text)| !text.is_empty());
        formatter.write_str(
            &rows.map(|(name, text)| format!("{name:12} {text}")).collect::<Vec<_>>().join("\n"),
        )
    }
}
