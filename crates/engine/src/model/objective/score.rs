//! Scores and the exact loss, gathered from logits as they arrive.

use serde::Serialize;
use vrgnn_store::Metric;

use crate::cluster::World;
use crate::model::{Objective, Outputs, Ranking};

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

    /// Takes in what the other ranks have gathered.
    fn merge(&mut self, world: World);

    fn finish(self: Box<Self>) -> Scores;
}

/// The terms of a loss, added up.
#[derive(Default)]
pub(super) struct LossSum {
    loss: f64,
    weight: f64,
}

impl LossSum {
    pub fn add(&mut self, weight: f64, loss: f64) {
        self.loss += weight * loss;
        self.weight += weight;
    }

    pub fn merge(&mut self, world: World) {
        let sums = world.all_gather(&[self.loss, self.weight]);
        [self.loss, self.weight] = [0, 1].map(|index| sums.iter().map(|sums| sums[index]).sum());
    }

    /// `None` without a term.
    pub fn mean(&self) -> Option<f64> {
        (self.weight > 0.0).then(|| self.loss / self.weight)
    }
}

/// Over the classes or the quantities for which the score is defined.
pub(super) fn mean_score(
    classes: &[ClassScore],
    score: fn(&ClassScore) -> Option<f64>,
) -> Option<f64> {
    let defined = classes.iter().filter_map(score).count();
    (defined > 0).then(|| classes.iter().filter_map(score).sum::<f64>() / defined as f64)
}
