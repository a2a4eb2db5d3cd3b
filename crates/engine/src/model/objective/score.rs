//! Scores and the exact loss, gathered from logits as they arrive.

use serde::Serialize;
use vrgnn_store::Metric;

use crate::backend::Counters;
use crate::cluster::World;
use crate::model::{LinkTable, Objective, Outputs, Ranking};

/// A score is `None` where it is not defined.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Scores {
    pub score: Option<f64>,
    pub loss: Option<f64>,
    pub classes: Vec<ClassScore>,
    /// The rest is only in full detail. This is of two classes: by the positive one's probability.
    #[serde(skip)]
    pub ranking: Option<Ranking>,
    /// For each true class, how often each class was predicted.
    #[serde(skip)]
    pub confusion: Vec<u64>,
    /// Some nodes' true and predicted values of the first quantity.
    #[serde(skip)]
    pub pairs: Vec<[f64; 2]>,
    /// Of links: the other metrics.
    #[serde(skip)]
    pub links: Option<LinkTable>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Detail {
    Scores,
    /// With what thresholds and plots need.
    Full,
}

/// Of a class or of a quantity.
#[derive(Clone, Debug, Default, Serialize)]
pub struct ClassScore {
    /// The nodes that have this class.
    pub support: u64,
    pub precision: Option<f64>,
    pub recall: Option<f64>,
    pub f1: Option<f64>,
    /// These two only under a metric that ranks, or of two classes in full detail.
    pub roc_auc: Option<f64>,
    pub average_precision: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub r2: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub mae: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rmse: Option<f64>,
}

/// Scores several lists of nodes in one inference, whose targets are the lists one after another.
pub struct Scorer<'a> {
    /// With the number of nodes that each still expects.
    lists: Vec<(Box<dyn Tally + 'a>, usize)>,
}

impl<'a> Scorer<'a> {
    pub fn new(objective: &'a Objective, metric: Metric, detail: Detail, lists: &[&[u32]]) -> Self {
        let tally = |nodes| objective.tally(metric, detail, nodes);
        Scorer { lists: lists.iter().map(|list| (tally(list.len()), list.len())).collect() }
    }

    pub fn add(&mut self, outputs: &Outputs) {
        for (node, logits) in outputs.rows() {
            let (tally, expected) = self
                .lists
                .iter_mut()
                .find(|(_, expected)| *expected > 0)
                .expect("every target is listed");
            *expected -= 1;
            tally.add(node, logits);
        }
    }

    /// Each list's counters, if the scores follow from those alone, so that no logits need be given.
    pub fn counters(&mut self) -> Option<Counters> {
        self.lists.first_mut()?.0.counters().map(|(shape, _)| shape)
    }

    /// Takes the counters of one list after another, in place of all the logits.
    pub fn set_counters(&mut self, mut counted: &[u64]) {
        for (shape, counters) in self.lists.iter_mut().filter_map(|(tally, _)| tally.counters()) {
            let (own, later) = counted.split_at(shape.count());
            counters.copy_from_slice(own);
            counted = later;
        }
    }

    /// Takes in what the other ranks have scored.
    pub fn merge(&mut self, world: World) {
        for (tally, _) in self.lists.iter_mut().filter(|_| world.size > 1) {
            tally.merge(world);
        }
    }

    pub fn finish(self) -> Vec<Scores> {
        self.lists.into_iter().map(|(tally, _)| tally.finish()).collect()
    }
}

/// Gathers the scores of one list of nodes, for one kind of target.
pub(super) trait Tally {
    fn add(&mut self, node: u32, logits: &[f32]);

    /// Its counters, if those are all that it gathers.
    fn counters(&mut self) -> Option<(Counters, &mut [u64])> {
        None
    }

    /// Takes in what the other ranks have gathered.
    fn merge(&mut self, world: World);

    fn finish(self: Box<Self>) -> Scores;
}

/// Over the classes or the quantities for which the score is defined.
pub(super) fn mean_score(
    classes: &[ClassScore],
    score: fn(&ClassScore) -> Option<f64>,
) -> Option<f64> {
    let defined = classes.iter().filter_map(score).count();
    (defined > 0).then(|| classes.iter().filter_map(score).sum::<f64>() / defined as f64)
}
