//! A model's record of the nodes that it was trained on, so that none is scored as unseen.

use std::collections::{BTreeMap, BinaryHeap};

use serde::{Deserialize, Serialize};

use crate::data::{Dataset, Split};
use crate::random::Key;

/// A split that is drawn again leaves all of this many in training once in ten million times.
const SAMPLE_SIZE: usize = 32;

/// Nodes are known by their ids, so the order of a table's rows does not count.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TrainingNodes {
    /// The sum of the hashes of all their ids.
    digest: u64,
    /// For the ids with the smallest hashes: that hash, and the hash of the node's features.
    sample: Vec<[u64; 2]>,
}

/// How a split stands to the one that a model was trained on.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum SplitMatch {
    Same,
    Other,
    /// Some of its validation or test nodes were training nodes.
    Leaking,
}

fn id_hash(dataset: &Dataset, node: u32) -> u64 {
    dataset.node_id(node).bytes().fold(Key(0), Key::at).0
}

/// Ids that only count rows recur in every graph, so the features tell a node from a namesake.
/// Neither the order of the columns nor a column of zeros counts.
fn feature_hash(dataset: &Dataset, node: u32) -> u64 {
    let values = dataset.features.row(node).into_iter().filter(|&value| value != 0.0);
    values.map(|value| Key(0).at(value.to_bits()).0).fold(0, u64::wrapping_add)
}

impl TrainingNodes {
    pub fn of(dataset: &Dataset, train: &[u32]) -> Self {
        let mut digest = 0u64;
        let mut smallest = BinaryHeap::new();
        for &node in train {
            let hash = id_hash(dataset, node);
            digest = digest.wrapping_add(hash);
            smallest.push((hash, node));
            if smallest.len() > SAMPLE_SIZE {
                smallest.pop();
            }
        }
        let sample = smallest.into_sorted_vec().into_iter();
        let sample = sample.map(|(hash, node)| [hash, feature_hash(dataset, node)]);
        TrainingNodes { digest, sample: sample.collect() }
    }

    pub fn compare(&self, dataset: &Dataset, split: &Split) -> SplitMatch {
        if Self::of(dataset, &split.train).digest == self.digest {
            return SplitMatch::Same;
        }
        let sample: BTreeMap<u64, u64> = self.sample.iter().map(|&pair| pair.into()).collect();
        let was_trained_on = |&node: &u32| {
            let features = sample.get(&id_hash(dataset, node));
            features.is_some_and(|&features| features == feature_hash(dataset, node))
        };
        let leaks = split.val.iter().chain(&*split.test).any(was_trained_on);
        if leaks { SplitMatch::Leaking } else { SplitMatch::Other }
    }
}
