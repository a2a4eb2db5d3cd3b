//! Each class is a yes or a no of its own, under a sigmoid and its cross-entropy.

use anyhow::Result;
use vrgnn_store::{Array, Dataset, Metric};

use super::class_tally::ClassTally;
use super::outcome_weights::OutcomeWeights;
use super::reordered;
use super::score::Tally;
use crate::backend::Counters;
use crate::cluster::World;
use crate::model::{ClassScore, Description, Scores};

#[derive(Clone)]
pub struct SeveralClasses {
    pub(super) labels: Array<i8>,
    classes: usize,
    pub(super) weights: OutcomeWeights,
}

/// Its index among the weights.
fn outcome((class, has_class): (usize, bool)) -> usize {
    2 * class + usize::from(has_class)
}

impl SeveralClasses {
    pub(super) fn new(labels: Array<i8>, classes: usize) -> Self {
        SeveralClasses { labels, classes, weights: OutcomeWeights::default() }
    }

    pub(super) fn matching(
        model: &Description,
        dataset: &Dataset,
        labels: &Array<i8>,
    ) -> Result<Self> {
        let labels = reordered(labels, &model.class_names, &dataset.class_names)?;
        Ok(SeveralClasses::new(labels, model.class_names.len()))
    }

    fn flags_of(&self, node: u32) -> &[i8] {
        &self.labels[node as usize * self.classes..][..self.classes]
    }

    /// Each class that is known for a node, and whether the node has it.
    fn known_entries(&self, node: u32) -> impl Iterator<Item = (usize, bool)> {
        self.flags_of(node)
            .iter()
            .enumerate()
            .filter(|&(_, &label)| label >= 0)
            .map(|(class, &label)| (class, label == 1))
    }

    pub(super) fn balance(&mut self, train: &[u32]) {
        let outcomes = train.iter().flat_map(|&node| self.known_entries(node)).map(outcome);
        self.weights = OutcomeWeights::balanced(outcomes, 2 * self.classes, 2);
    }

    pub(super) fn node_weight(&self, node: u32) -> f64 {
        self.known_entries(node).fold(0.0, |total, entry| total + self.weights.of(outcome(entry)))
    }

    pub(super) fn tally(&self, metric: Metric, nodes: usize) -> impl Tally {
        let shape = Counters { classes: self.classes, has_confusion: false };
        SeveralClassesTally {
            objective: self,
            classes: ClassTally::new(metric, shape, false, metric.ranks(), nodes),
        }
    }
}

struct SeveralClassesTally<'a> {
    objective: &'a SeveralClasses,
    classes: ClassTally,
}

impl Tally for SeveralClassesTally<'_> {
    fn add(&mut self, node: u32, logits: &[f32]) {
        let ClassTally { shape, counters, ranked, .. } = &mut self.classes;
        let weights = self.objective.weights.listed();
        shape.add_several_classes(counters, logits, self.objective.flags_of(node), weights);
        if !ranked.is_empty() {
            for (class, actual) in self.objective.known_entries(node) {
                ranked[class].push((logits[class], actual));
            }
        }
    }

    fn counters(&mut self) -> Option<(Counters, &mut [u64])> {
        self.classes.counters()
    }

    fn merge(&mut self, world: World) {
        self.classes.merge(world);
    }

    fn finish(self: Box<Self>) -> Scores {
        self.classes.finish(&self.objective.weights, mean_of_all, None)
    }
}

/// As in scikit-learn, a label's column counts as 0 where its score is not defined.
fn mean_of_all(classes: &[ClassScore], score: fn(&ClassScore) -> Option<f64>) -> Option<f64> {
    Some(classes.iter().filter_map(score).sum::<f64>() / classes.len() as f64)
}
