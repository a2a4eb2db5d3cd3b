//! A data set as the trainer sees it. Whatever builds one has checked every invariant stated here,
//! because kernels index with these values.

use std::borrow::Cow;
use std::ops::Range;

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

use super::{
    Array, FeaturePrecision, Features, IdLookup, ImportOptions, Links, Listing, Metric, Recipe,
    Texts,
};

#[derive(Clone)]
pub struct Dataset {
    pub graph: Graph,
    pub listing: Listing,
    /// The nodes stand kind after kind, and only the first kind has labels. Empty if there is only one.
    pub node_kinds: Vec<NodeKind>,
    /// For each column of text in the recipe, each node's. A model with other words reads them again.
    pub texts: Vec<Texts>,
    pub features: Features,
    pub labels: Labels,
    /// The user's own name for each class, or for each column of a multi-label task or of quantities. Empty if no
    /// node has a label, as in a graph that is only there to be predicted on.
    pub class_names: Vec<String>,
    /// For each column of quantities, what has been taken from it. Empty if that is 0 for all.
    pub target_offsets: Vec<f64>,
    /// At least one.
    pub splits: Vec<Split>,
    /// Set under `--task links`. No node then has a label, and `graph` lacks the held-out links.
    pub links: Option<Links>,
    /// The user's own id for each node. `None` stands for 0, 1, 2 and so on.
    pub ids: Option<Texts>,
    /// One for each feature, where the source names them.
    pub feature_names: Option<Vec<String>>,
    /// The score that the data set is known by, where its name or layout settles that.
    pub metric: Option<Metric>,
    /// A digest of the graph, features, labels, splits, ids and names.
    pub fingerprint: String,
    pub provenance: Provenance,
}

impl Dataset {
    /// A data set in memory, whose classes are named by their numbers.
    ///
    /// # Panics
    /// If the parts break an invariant of this module.
    pub fn new(
        graph: Graph,
        features: Features,
        labels: Labels,
        classes: usize,
        split: Split,
    ) -> Self {
        let mut dataset = Dataset {
            graph,
            features,
            labels,
            class_names: numbered(classes),
            target_offsets: Vec::new(),
            listing: Listing::default(),
            node_kinds: Vec::new(),
            texts: Vec::new(),
            splits: vec![split],
            links: None,
            ids: None,
            feature_names: None,
            metric: None,
            fingerprint: String::new(),
            provenance: Provenance::default(),
        };
        super::validate::validate(&dataset).expect("the parts make no data set");
        dataset.fingerprint =
            super::contents::fingerprint(&dataset, &super::contents::checksums(&dataset));
        dataset
    }

    /// The stored split that `--split` names.
    pub fn split(&self, index: usize) -> Result<&Split> {
        let last = self.splits.len() - 1;
        self.splits
            .get(index)
            .with_context(|| format!("there is no split {index}; give --split from 0 to {last}"))
    }

    /// How many nodes each part of that split has, or how many links.
    pub fn split_sizes(&self, index: usize) -> Result<[usize; 3]> {
        let of_nodes = self.split(index)?.parts().map(<[u32]>::len);
        Ok(self.links.as_ref().map_or(of_nodes, Links::counts))
    }

    /// What the features were rounded to. Sparse ones are held as f32 even if that is bf16.
    pub fn feature_precision(&self) -> FeaturePrecision {
        match self.features.sparse() {
            Some(_) => self.provenance.options.rules.feature_precision.unwrap_or_default(),
            None => self.features.precision(),
        }
    }

    pub fn default_metric(&self) -> Metric {
        /// With fewer positives than one in this many, a model that finds none has the best accuracy.
        const RARE: usize = 10;
        if self.links.is_some() {
            return Metric::OF_LINKS;
        }
        let train = &self.splits[0].train;
        let sizes = self.class_sizes(train.iter().copied());
        let (positives, usual) = match self.labels {
            Labels::Single(_) => (train.len() - sizes.iter().max().unwrap_or(&0), Metric::Accuracy),
            Labels::Multi(_) => (sizes.iter().sum(), Metric::MicroF1),
            Labels::Quantities(_) => (0, Metric::R2),
        };
        let are_rare = positives > 0 && RARE * positives < self.known_entries(train);
        self.metric.unwrap_or(if are_rare { Metric::AveragePrecision } else { usual })
    }

    /// How many answers these labelled nodes have: one each, unless they have several labels.
    pub fn known_entries(&self, nodes: &[u32]) -> usize {
        let Labels::Multi(labels) = &self.labels else { return nodes.len() };
        let classes = self.class_names.len();
        let entries = nodes.iter().flat_map(|&node| &labels[node as usize * classes..][..classes]);
        entries.filter(|&&entry| entry >= 0).count()
    }

    pub fn target_offset(&self, column: usize) -> f64 {
        self.target_offsets.get(column).copied().unwrap_or(0.0)
    }

    /// What has been taken from each of the first features. Empty if that is 0 for all.
    pub fn feature_offsets(&self) -> &[f64] {
        self.provenance.recipe.as_ref().map_or(&[], |recipe| &recipe.encoding.offsets)
    }

    /// How many nodes are of the first kind, which predictions are for.
    pub fn predicted_nodes(&self) -> usize {
        self.node_kinds.first().map_or(self.graph.nodes(), |kind| kind.nodes)
    }

    /// Each kind of node with its nodes, if there are several.
    pub fn kind_ranges(&self) -> impl Iterator<Item = (&str, Range<u32>)> {
        self.node_names().kind_ranges()
    }

    /// Unlike the listing's, these include a kind that the source gave to all edges.
    pub fn edge_kind_names(&self) -> &[String] {
        match &self.listing.kind_names[..] {
            [] => self.provenance.only_edge_kind.as_slice(),
            names => names,
        }
    }

    /// The name that an only table of edges would have as a kind among others.
    pub fn edge_table_name(&self) -> Option<String> {
        let [only] = &self.provenance.recipe.as_ref()?.schema.edges[..] else { return None };
        only.file.as_deref().map(super::files::stem)
    }

    pub fn is_directed(&self) -> bool {
        self.provenance.options.rules.is_directed()
    }

    /// Whether the user named the nodes, even if only 0, 1, 2 and so on.
    pub fn has_own_ids(&self) -> bool {
        self.ids.is_some() || self.provenance.id_column.is_some()
    }

    /// How many of these nodes have each class.
    pub fn class_sizes(&self, nodes: impl Iterator<Item = u32>) -> Vec<usize> {
        let classes = self.class_names.len();
        let mut sizes = vec![0; classes];
        match &self.labels {
            Labels::Single(labels) => {
                let known = nodes.filter_map(|node| usize::try_from(labels[node as usize]).ok());
                known.for_each(|class| sizes[class] += 1);
            }
            Labels::Multi(labels) => nodes.for_each(|node| {
                let row = &labels[node as usize * classes..][..classes];
                sizes
                    .iter_mut()
                    .zip(row)
                    .for_each(|(size, &entry)| *size += usize::from(entry == 1));
            }),
            Labels::Quantities(_) => sizes.clear(),
        }
        sizes
    }

    pub fn node_id(&self, node: u32) -> Cow<'_, str> {
        node_id(self.ids.as_ref(), node as usize)
    }

    /// The inverse of [`Dataset::node_id`]. It builds no table, and searches the ids for each request.
    pub fn id_lookup(&self) -> IdLookup {
        IdLookup::new(self.ids.as_ref(), self.graph.nodes())
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct NodeKind {
    pub name: String,
    pub nodes: usize,
}

/// The names "0", "1" and so on.
pub fn numbered(count: usize) -> Vec<String> {
    (0..count).map(|number| number.to_string()).collect()
}

pub(super) fn node_id(ids: Option<&Texts>, node: usize) -> Cow<'_, str> {
    ids.map_or_else(|| node.to_string().into(), |ids| ids.get(node))
}

/// How a data set came to be.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Provenance {
    /// Unless these say `directed`, the graph is symmetric.
    pub options: ImportOptions,
    pub dropped: Dropped,
    /// What import took, left and assumed, a sentence each.
    pub notes: Vec<String>,
    /// The heading that the ids had in the node table.
    pub id_column: Option<String>,
    /// The checksum of the dense rows that sparse features were made from, if those held a −0.
    /// The sign of a zero is lost, so that checksum could not be worked out again.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub dense_checksum: Option<String>,
    /// Tables have one, and so has any source whose features or edges were prepared.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub recipe: Option<Recipe>,
    /// The number that stood for each class in `y`, where the classes' names would suggest others.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub class_numbers: Option<Vec<i64>>,
    /// The kind that the source gave to all its edges, if it gave one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub only_edge_kind: Option<String>,
    /// Whether edges were mirrored in a store of version 1 or 2, which does not say which.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub has_lost_directions: bool,
}

/// How the stored edges differ from the listed ones.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Dropped {
    pub self_loops: u64,
    /// Edges that had been listed before, in the same direction.
    pub repeated_edges: u64,
    /// Edges with an end that is no node.
    pub dangling_edges: u64,
    /// Edges listed one way only, whose reverse was added.
    pub mirrored_edges: u64,
}

/// For each node, the nodes that it receives from: ascending, distinct, and never itself.
#[derive(Clone)]
pub struct Graph {
    /// One more than there are nodes, which are fewer than `u32::MAX`.
    pub offsets: Array<u64>,
    pub neighbors: Array<u32>,
    /// By edge, within [`super::limits::WEIGHTS`]. `None` stands for ones.
    pub weights: Option<Array<f32>>,
}

impl Graph {
    #[inline]
    pub fn nodes(&self) -> usize {
        self.offsets.len() - 1
    }

    #[inline]
    pub fn neighbors_of(&self, node: u32) -> &[u32] {
        &self.neighbors[self.edges_of(node)]
    }

    /// Where a node's edges stand among all.
    #[inline]
    pub fn edges_of(&self, node: u32) -> std::ops::Range<usize> {
        let bounds = &self.offsets[node as usize..][..2];
        bounds[0] as usize..bounds[1] as usize
    }

    /// Whether every edge has a reverse of the same weight.
    pub fn is_symmetric(&self) -> bool {
        (0..self.nodes() as u32).all(|node| {
            self.weighted_neighbors_of(node).all(|(neighbor, weight)| {
                self.neighbors_of(neighbor).binary_search(&node).is_ok()
                    && self.weight(node, neighbor) == weight
            })
        })
    }

    pub fn degrees(&self) -> impl Iterator<Item = usize> {
        self.offsets.windows(2).map(|bounds| (bounds[1] - bounds[0]) as usize)
    }
}

#[derive(Clone)]
pub enum Labels {
    /// Each node's index into the class names, or -1 if it has none.
    Single(Array<i32>),
    /// One unpadded row a node with an entry for each class: 0, 1, or -1 if unknown.
    Multi(Array<i8>),
    /// The same with quantities, which are finite, or NaN if unknown.
    Quantities(Array<f32>),
}

impl Labels {
    pub fn is_multi(&self) -> bool {
        matches!(self, Labels::Multi(_))
    }

    pub fn are_quantities(&self) -> bool {
        matches!(self, Labels::Quantities(_))
    }

    /// Whether anything is known of this node, in a task with this many classes.
    #[inline]
    pub fn is_known(&self, node: usize, classes: usize) -> bool {
        match self {
            Labels::Single(labels) => labels[node] >= 0,
            Labels::Multi(labels) => {
                labels[node * classes..][..classes].iter().any(|&entry| entry >= 0)
            }
            Labels::Quantities(targets) => {
                targets[node * classes..][..classes].iter().any(|target| !target.is_nan())
            }
        }
    }
}

/// Disjoint lists of distinct, labelled nodes. Any may be empty, so training has to check `train`.
#[derive(Clone)]
pub struct Split {
    pub train: Array<u32>,
    pub val: Array<u32>,
    pub test: Array<u32>,
}

impl Split {
    pub const PARTS: [&str; 3] = ["train", "val", "test"];

    pub fn parts(&self) -> [&[u32]; 3] {
        [&self.train, &self.val, &self.test]
    }
}

impl From<[Vec<u32>; 3]> for Split {
    fn from([train, val, test]: [Vec<u32>; 3]) -> Self {
        Split { train: train.into(), val: val.into(), test: test.into() }
    }
}
