//! Each node has one class, under a softmax and its cross-entropy.

use anyhow::{Context, Result};
use vrgnn_store::wording::quoted;
use vrgnn_store::{Array, ClassNames, Dataset, Labels, Metric};

use super::class_tally::{ClassTally, Ranked, merge_ranked};
use super::logits::softmax;
use super::outcome_weights::OutcomeWeights;
use super::score::{Tally, mean_score};
use crate::backend::{Counters, log_sum_exp};
use crate::cluster::World;
use crate::model::{Description, Detail, Ranking, Scores};

/// A confusion matrix of more classes could not be read.
const MOST_CONFUSED: usize = 30;

#[derive(Clone)]
pub struct OneClass {
    pub(super) labels: Array<i32>,
    classes: usize,
    pub(super) weights: OutcomeWeights,
    /// Of two classes, the one that precision and thresholds are about.
    positive_class: Option<usize>,
}

/// Of exactly two classes, the one with fewer of these nodes; the second on a tie.
pub fn rarer_class(dataset: &Dataset, train: &[u32]) -> Option<usize> {
    let is_binary = matches!(dataset.labels, Labels::Single(_)) && dataset.class_names.len() == 2;
    is_binary
        .then(|| dataset.class_sizes(train.iter().copied()))
        .map(|sizes| usize::from(sizes[1] <= sizes[0]))
}

impl OneClass {
    pub(super) fn new(labels: Array<i32>, classes: usize) -> Self {
        OneClass {
            labels,
            classes,
            weights: OutcomeWeights::default(),
            positive_class: (classes == 2).then_some(1),
        }
    }

    /// Only the nodes of `lists` are sure to keep their labels.
    pub(super) fn matching(
        model: &Description,
        dataset: &Dataset,
        labels: &Array<i32>,
        lists: &[&[u32]],
    ) -> Result<Self> {
        let labels = match model.class_names == dataset.class_names {
            true => labels.clone(),
            false => renumbered(model, dataset, labels, lists)?,
        };
        let own = OneClass::new(labels, model.class_names.len());
        Ok(OneClass { positive_class: model.positive_class.or(own.positive_class), ..own })
    }

    fn class_of(&self, node: u32) -> usize {
        self.labels[node as usize] as usize
    }

    pub(super) fn balance(&mut self, train: &[u32]) {
        let outcomes = train.iter().map(|&node| self.class_of(node));
        self.weights = OutcomeWeights::balanced(outcomes, self.classes, self.classes);
    }

    pub(super) fn node_weight(&self, node: u32) -> f64 {
        self.weights.of(self.class_of(node))
    }

    pub(super) fn tally(&self, metric: Metric, detail: Detail, nodes: usize) -> impl Tally {
        let is_full = detail == Detail::Full;
        let has_threshold = is_full && self.positive_class.is_some();
        let has_confusion = is_full && self.classes <= MOST_CONFUSED;
        let shape = Counters { classes: self.classes, has_confusion };
        OneClassTally {
            objective: self,
            classes: ClassTally::new(metric, shape, true, metric.ranks() || has_threshold, nodes),
            probabilities: has_threshold.then(|| Vec::with_capacity(nodes)),
        }
    }
}

fn renumbered(
    model: &Description,
    dataset: &Dataset,
    labels: &[i32],
    lists: &[&[u32]],
) -> Result<Array<i32>> {
    let known = ClassNames::of(&model.class_names);
    let mut renumbered = vec![-1; labels.len()];
    for &node in lists.iter().copied().flatten() {
        let name = &dataset.class_names[labels[node as usize] as usize];
        let class = known.find(name).with_context(|| {
            format!(
                "node {} has the class {}, which the model does not know; leave its label empty",
                quoted(&*dataset.node_id(node)),
                quoted(name)
            )
        })?;
        renumbered[node as usize] = class as i32;
    }
    Ok(renumbered.into())
}

struct OneClassTally<'a> {
    objective: &'a OneClass,
    classes: ClassTally,
    /// By the positive class's probability, as predictions give it.
    probabilities: Option<Ranked>,
}

impl Tally for OneClassTally<'_> {
    fn add(&mut self, node: u32, logits: &[f32]) {
        let label = self.objective.class_of(node);
        let ClassTally { shape, counters, ranked, .. } = &mut self.classes;
        shape.add_one_class(counters, logits, label, self.objective.weights.listed());
        let total = if ranked.len() > 2 { log_sum_exp(logits) } else { 0.0 };
        for (class, ranked) in ranked.iter_mut().enumerate() {
            let rival = if logits.len() == 2 { logits[1 - class].into() } else { total };
            ranked.push(((f64::from(logits[class]) - rival) as f32, class == label));
        }
        if let Some((probabilities, class)) =
            self.probabilities.as_mut().zip(self.objective.positive_class)
        {
            probabilities.push((softmax(logits, class) as f32, class == label));
        }
    }

    fn counters(&mut self) -> Option<(Counters, &mut [u64])> {
        self.classes.counters()
    }

    fn merge(&mut self, world: World) {
        self.classes.merge(world);
        self.probabilities.iter_mut().for_each(|ranked| merge_ranked(world, ranked));
    }

    fn finish(self: Box<Self>) -> Scores {
        let OneClass { weights, positive_class, .. } = self.objective;
        let scores = self.classes.finish(weights, mean_score, *positive_class);
        Scores { ranking: self.probabilities.map(Ranking::new), ..scores }
    }
}
