//! A model's record of the nodes that it was trained on, so that none is scored as unseen.

use std::collections::{BinaryHeap, HashMap, HashSet};

use serde::{Deserialize, Serialize};
use vrgnn_store::random::Key;
use vrgnn_store::wording::counted;
use vrgnn_store::{Dataset, Split};

use crate::model::file::id_filter::{FILTER_BYTES, IdFilter};

/// How many nodes of a run stand witness to which graph it was trained on.
const WITNESSES: usize = 32;
/// A graph is the same if one witness in this many has kept its features or its neighbours.
const WITNESSES_A_MATCH: usize = 4;

/// One cohort for the model's own run, and one for each run that it descends from by `--init`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct TrainingNodes(Vec<Cohort>);

/// One run's training nodes. They are known by their ids, so the order of a table's rows does not count.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
struct Cohort {
    /// The sum of the hashes of all their ids.
    digest: u64,
    /// The witnesses, which have the ids with the smallest hashes: that hash, and that of the features.
    sample: Vec<[u64; 2]>,
    /// For each witness, the hash of its neighbours.
    #[serde(default)]
    neighborhoods: Vec<u64>,
    /// Whether the ids only counted rows, as they do in every graph.
    #[serde(default)]
    by_row: bool,
    /// All of them. A model of version 2 knows only its witnesses.
    #[serde(default)]
    filter: Option<IdFilter>,
}

/// A split without the validation and test nodes that a model was trained on.
#[derive(Clone)]
pub struct Unseen {
    pub split: Split,
    /// Whether the model was trained on the split's training nodes and no others.
    pub is_own: bool,
    /// Whether all were left out, because an older model cannot say which of them it was trained on.
    pub is_withheld: bool,
    /// Whether the model descends from one that does not say which nodes it was trained on.
    is_doubtful: bool,
    left_out: usize,
}

/// Which of a data set's nodes are in a cohort.
enum Members<'a> {
    None,
    Filtered(&'a IdFilter),
    Listed(HashSet<u32>),
    Unknown,
}

fn id_hash(dataset: &Dataset, node: u32) -> u64 {
    dataset.node_names().hash(node)
}

fn digest(dataset: &Dataset, nodes: &[u32]) -> u64 {
    nodes.iter().map(|&node| id_hash(dataset, node)).fold(0, u64::wrapping_add)
}

/// Neither the order of the columns nor a column of zeros counts.
fn feature_hash(dataset: &Dataset, node: u32) -> u64 {
    let values = dataset.features.row(node).into_iter().filter(|&value| value != 0.0);
    values.map(|value| Key(0).at(value.to_bits()).0).fold(0, u64::wrapping_add)
}

fn neighborhood_hash(dataset: &Dataset, node: u32) -> u64 {
    digest(dataset, dataset.graph.neighbors_of(node))
}

impl Cohort {
    fn of(dataset: &Dataset, train: &[u32], filter_bytes: usize) -> Self {
        let hashes = || train.iter().map(|&node| id_hash(dataset, node));
        let mut smallest = BinaryHeap::new();
        for witness in hashes().zip(train.iter().copied()) {
            smallest.push(witness);
            if smallest.len() > WITNESSES {
                smallest.pop();
            }
        }
        let witnesses = smallest.into_sorted_vec();
        Cohort {
            digest: digest(dataset, train),
            sample: witnesses
                .iter()
                .map(|&(hash, node)| [hash, feature_hash(dataset, node)])
                .collect(),
            neighborhoods: witnesses
                .iter()
                .map(|&(_, node)| neighborhood_hash(dataset, node))
                .collect(),
            by_row: !dataset.has_own_ids(),
            filter: Some(IdFilter::of(hashes(), filter_bytes)),
        }
    }

    fn members(&self, dataset: &Dataset) -> Members<'_> {
        let by_id = !self.by_row && dataset.has_own_ids();
        match &self.filter {
            Some(filter) if by_id => Members::Filtered(filter),
            _ if !self.is_witnessed_in(dataset, by_id) => Members::None,
            Some(filter) => Members::Filtered(filter),
            None => {
                let mut splits = dataset.splits.iter();
                let own = splits.find(|split| digest(dataset, &split.train) == self.digest);
                own.map_or(Members::Unknown, |own| {
                    Members::Listed(own.train.iter().copied().collect())
                })
            }
        }
    }

    /// Whether the data set has these nodes, and not only namesakes of theirs.
    fn is_witnessed_in(&self, dataset: &Dataset, by_id: bool) -> bool {
        let places: HashMap<u64, usize> =
            self.sample.iter().map(|witness| witness[0]).zip(0..).collect();
        let mut found = 0;
        let mut unchanged = 0;
        let mut changed = 0;
        for node in 0..dataset.graph.nodes() as u32 {
            let Some(&place) = places.get(&id_hash(dataset, node)) else { continue };
            found += 1;
            let has_same_neighbors =
                self.neighborhoods.get(place) == Some(&neighborhood_hash(dataset, node));
            // To have no neighbours in either graph says nothing.
            let is_alone = dataset.graph.neighbors_of(node).is_empty();
            if by_id || self.sample[place][1] == feature_hash(dataset, node) {
                unchanged += 1;
            } else if !has_same_neighbors {
                changed += 1;
            } else if !is_alone {
                unchanged += 1;
            }
        }
        found > 0 && WITNESSES_A_MATCH * unchanged >= unchanged + changed
    }
}

impl TrainingNodes {
    /// Those of a model that has no record of them.
    pub fn unrecorded() -> Self {
        TrainingNodes(vec![Cohort::default()])
    }

    /// With these nodes too.
    pub fn and(mut self, dataset: &Dataset, train: &[u32]) -> Self {
        let cohort = Cohort::of(dataset, train, FILTER_BYTES.saturating_sub(self.bytes()) / 2);
        self.0.retain(|earlier| {
            earlier.digest != cohort.digest || (cohort.by_row && earlier.sample != cohort.sample)
        });
        self.0.push(cohort);
        self
    }

    pub fn bytes(&self) -> usize {
        self.0.iter().filter_map(|cohort| cohort.filter.as_ref()).map(IdFilter::bytes).sum()
    }

    pub fn unseen(&self, dataset: &Dataset, split: &Split) -> Unseen {
        let own_digest = digest(dataset, &split.train);
        // Rows have the same numbers in every graph.
        let is_own = |cohort: &Cohort| {
            cohort.digest == own_digest
                && (!cohort.by_row || cohort.is_witnessed_in(dataset, false))
        };
        let others = self.0.iter().filter(|cohort| !is_own(cohort));
        let others = Vec::from_iter(others.map(|cohort| cohort.members(dataset)));
        let was_trained_on = |node: u32| {
            others.iter().any(|members| match members {
                Members::None => false,
                Members::Filtered(filter) => filter.contains(id_hash(dataset, node)),
                Members::Listed(nodes) => nodes.contains(&node),
                Members::Unknown => true,
            })
        };
        let mut unseen = split.clone();
        for part in [&mut unseen.val, &mut unseen.test].into_iter().filter(|_| !others.is_empty()) {
            *part =
                Vec::from_iter(part.iter().copied().filter(|&node| !was_trained_on(node))).into();
        }
        Unseen {
            is_own: others.is_empty(),
            is_doubtful: self.0.iter().any(|cohort| cohort.sample.is_empty()),
            is_withheld: others.iter().any(|members| matches!(members, Members::Unknown)),
            left_out: split.val.len() + split.test.len() - unseen.val.len() - unseen.test.len(),
            split: unseen,
        }
    }
}

impl Unseen {
    /// A whole split, of which nothing is known.
    pub fn whole(split: &Split) -> Self {
        Unseen {
            split: split.clone(),
            is_own: false,
            is_withheld: false,
            is_doubtful: false,
            left_out: 0,
        }
    }

    /// What the user should hear of the nodes that are left out, if any are.
    pub fn remark(&self) -> Option<String> {
        if self.is_withheld {
            return Some(
                "warning: there are no validation and test scores: this is another split than the \
                 model's, and a model of an earlier release does not know all the nodes that it was \
                 trained on; `vrgnn train --resume RUN` writes it again with them"
                    .to_owned(),
            );
        }
        if self.is_doubtful {
            return Some(
                "warning: the model started from one that does not record its training nodes, so its scores are \
                 fair only if that was trained on none of these validation and test nodes"
                    .to_owned(),
            );
        }
        let scored = self.split.val.len() + self.split.test.len();
        (self.left_out > 0).then(|| {
            format!(
                "{}left out of the validation and test scores {} that the model was trained on, which \
                 leaves {scored}; a split column in the node table keeps each node's part",
                if self.split.test.is_empty() { "warning: " } else { "" },
                counted(self.left_out, "node"),
            )
        })
    }
}
