//! A model's record of the links that it was trained on, so that none is scored as unseen.

use anyhow::Result;
use rayon::prelude::*;
use serde::{Deserialize, Serialize};
use vrgnn_store::graph::Edge;
use vrgnn_store::{Dataset, Links};

use crate::model::file::id_filter::{FILTER_BYTES, IdFilter};
use crate::model::spill::spill_for;

/// One cohort for the model's own run, and one for each run that it descends from by `--init`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct TrainingLinks(Vec<Cohort>);

/// One run's training links, known by the ids of their ends, in either order.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Cohort {
    /// The sum of their hashes.
    digest: u64,
    filter: IdFilter,
}

/// The hash of each node's id.
struct NodeHashes(Vec<u64>);

impl NodeHashes {
    fn of(dataset: &Dataset) -> Self {
        let names = dataset.node_names();
        NodeHashes((0..names.nodes as u32).into_par_iter().map(|node| names.hash(node)).collect())
    }

    fn of_link(&self, link: Edge) -> u64 {
        Links::pair_hash(link.map(|node| self.0[node as usize]))
    }

    fn of_training<'a>(&'a self, links: &'a Links) -> impl Iterator<Item = u64> + Clone {
        links.pairs_of_part(0).map(|link| self.of_link(link))
    }

    fn digest(&self, links: &Links) -> u64 {
        self.of_training(links).fold(0, u64::wrapping_add)
    }
}

impl TrainingLinks {
    /// With those of this data set too. `taken` are the bytes of the model's other filters.
    pub fn and(mut self, dataset: &Dataset, links: &Links, taken: usize) -> Self {
        let hashes = NodeHashes::of(dataset);
        let digest = hashes.digest(links);
        self.0.retain(|earlier| earlier.digest != digest);
        let room = FILTER_BYTES.saturating_sub(taken + self.bytes()) / 2;
        self.0.push(Cohort { digest, filter: IdFilter::of(hashes.of_training(links), room) });
        self
    }

    pub fn bytes(&self) -> usize {
        self.0.iter().map(|cohort| cohort.filter.bytes()).sum()
    }

    /// The data set's links, but that a held-out one which the model was trained on counts as a
    /// training link. It is then neither scored nor a candidate.
    pub fn unseen(&self, dataset: &Dataset, links: &Links) -> Result<Links> {
        let hashes = NodeHashes::of(dataset);
        let digest = hashes.digest(links);
        let others = Vec::from_iter(self.0.iter().filter(|cohort| cohort.digest != digest));
        let was_trained_on =
            |link: &Edge| others.iter().any(|cohort| cohort.filter.contains(hashes.of_link(*link)));
        let seen = || links.of_part(1).chain(links.of_part(2)).filter(was_trained_on);
        if seen().next().is_none() {
            return Ok(links.clone());
        }
        let nodes = dataset.graph.nodes();
        let spill = spill_for(8 * (links.counts().iter().sum::<usize>() + nodes))?;
        let mut training = spill.collect(links.of_part(0).chain(seen()))?;
        training.par_sort_unstable();
        let held_out = |part| {
            let unseen = spill.collect(links.of_part(part).filter(|link| !was_trained_on(link)))?;
            Links::part_of(nodes, &unseen, &spill)
        };
        let parts = [Links::part_of(nodes, &training, &spill)?, held_out(1)?, held_out(2)?];
        Ok(Links { parts, ..links.clone() })
    }

    /// What the user should hear, if [`TrainingLinks::unseen`] has left some out.
    pub fn remark(all: &Links, unseen: &Links) -> Option<String> {
        let [trained_on, val, test] = unseen.counts();
        let left_out = trained_on - all.counts()[0];
        (left_out > 0).then(|| {
            format!(
                "{}left out of the validation and test scores {} that the model was trained on, which leaves {}",
                if test == 0 { "warning: " } else { "" },
                vrgnn_store::wording::counted(left_out, "link"),
                val + test,
            )
        })
    }
}
