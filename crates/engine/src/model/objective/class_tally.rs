//! The counts and the rankings that score classes, whether a node has one or several.

use rayon::prelude::*;
use vrgnn_store::Metric;

use super::outcome_weights::OutcomeWeights;
use super::score::mean_score;
use crate::backend::{ClassCount, Counters};
use crate::cluster::World;
use crate::model::{ClassScore, Ranking, Scores};

/// Each node's score for a class, and whether it has that class.
pub type Ranked = Vec<(f32, bool)>;

#[derive(Clone, Copy)]
struct Counts {
    hits: u64,
    predicted: u64,
    actual: u64,
    known: u64,
}

impl Counts {
    fn total(all: &[Counts]) -> Counts {
        let sum = |count: fn(&Counts) -> u64| all.iter().map(count).sum();
        Counts {
            hits: sum(|it| it.hits),
            predicted: sum(|it| it.predicted),
            actual: sum(|it| it.actual),
            known: sum(|it| it.known),
        }
    }

    fn f1(self) -> Option<f64> {
        ratio(2 * self.hits, self.predicted + self.actual)
    }
}

fn ratio(part: u64, whole: u64) -> Option<f64> {
    (whole > 0).then(|| part as f64 / whole as f64)
}

/// A mean of the classes' scores.
pub type Mean = fn(&[ClassScore], fn(&ClassScore) -> Option<f64>) -> Option<f64>;

pub struct ClassTally {
    metric: Metric,
    has_one_class: bool,
    /// All that it is to be given.
    nodes: u64,
    pub shape: Counters,
    pub counters: Vec<u64>,
    /// By class, or empty where nothing needs them.
    pub ranked: Vec<Ranked>,
}

impl ClassTally {
    pub fn new(
        metric: Metric,
        shape: Counters,
        has_one_class: bool,
        ranks: bool,
        nodes: usize,
    ) -> Self {
        ClassTally {
            metric,
            has_one_class,
            nodes: nodes as u64,
            shape,
            counters: vec![0; shape.count()],
            ranked: (0..if ranks { shape.classes } else { 0 })
                .map(|_| Vec::with_capacity(nodes))
                .collect(),
        }
    }

    /// As [`super::score::Tally::counters`].
    pub fn counters(&mut self) -> Option<(Counters, &mut [u64])> {
        self.ranked.is_empty().then_some((self.shape, &mut self.counters[..]))
    }

    pub fn merge(&mut self, world: World) {
        merge_counters(world, self.counters.iter_mut().chain([&mut self.nodes]));
        self.ranked.iter_mut().for_each(|ranked| merge_ranked(world, ranked));
    }

    fn counts(&self, class: usize) -> Counts {
        let counted = |count| self.counters[Counters::of_class(class, count)];
        Counts {
            hits: counted(ClassCount::Hits),
            predicted: counted(ClassCount::Predicted),
            actual: counted(ClassCount::Actual),
            known: self.nodes - counted(ClassCount::Unknown),
        }
    }

    /// The weight of all the terms of the loss.
    fn total_weight(&self, counts: &[Counts], weights: &OutcomeWeights) -> f64 {
        let of_class = |(class, counts): (usize, &Counts)| match self.has_one_class {
            true => weights.of(class) * counts.actual as f64,
            false => {
                weights.of(2 * class) * (counts.known - counts.actual) as f64
                    + weights.of(2 * class + 1) * counts.actual as f64
            }
        };
        counts.iter().enumerate().map(of_class).sum()
    }

    /// `mean` is that of macro-F1 and of average precision, which is the `positive_class`'s own if there is one.
    pub fn finish(
        mut self,
        weights: &OutcomeWeights,
        mean: Mean,
        positive_class: Option<usize>,
    ) -> Scores {
        let counts = Vec::from_iter((0..self.shape.classes).map(|class| self.counts(class)));
        let total = Counts::total(&counts);
        let right_nodes = self.counters[Counters::RIGHT_NODES];
        let (right_entries, entries) = match self.has_one_class {
            true => (right_nodes, self.nodes),
            false => (total.known + 2 * total.hits - total.predicted - total.actual, total.known),
        };
        let rankings = std::mem::take(&mut self.ranked).into_par_iter().map(Ranking::new);
        let areas: Vec<_> =
            rankings.map(|ranking| (ranking.roc_auc(), ranking.average_precision())).collect();
        let class_score = |(class, counts): (usize, &Counts)| ClassScore {
            support: counts.actual,
            precision: ratio(counts.hits, counts.predicted),
            recall: ratio(counts.hits, counts.actual),
            f1: counts.f1(),
            roc_auc: areas.get(class).and_then(|areas| areas.0),
            average_precision: areas.get(class).and_then(|areas| areas.1),
            ..ClassScore::default()
        };
        let classes = Vec::from_iter(counts.iter().enumerate().map(class_score));
        let score = match (self.metric, positive_class) {
            (Metric::Accuracy, _) => ratio(right_nodes, self.nodes),
            (Metric::EntryAccuracy, _) => ratio(right_entries, entries),
            (Metric::MicroF1, _) => Some(total.f1().unwrap_or(0.0)),
            (Metric::MacroF1, _) => mean(&classes, |class| class.f1),
            (Metric::RocAuc, _) => mean_score(&classes, |class| class.roc_auc),
            (Metric::AveragePrecision, Some(class)) => classes[class].average_precision,
            (Metric::AveragePrecision, None) => mean(&classes, |class| class.average_precision),
            // The others are of quantities or of links.
            _ => None,
        };
        let weight = self.total_weight(&counts, weights);
        Scores {
            score: score.filter(|_| entries > 0),
            loss: (weight > 0.0).then(|| Counters::loss(&self.counters) / weight),
            classes,
            confusion: self.counters.split_off(self.shape.confusion()),
            ..Scores::default()
        }
    }
}

fn merge_counters<'a>(world: World, counters: impl Iterator<Item = &'a mut u64>) {
    let counters = Vec::from_iter(counters);
    let all = world.all_gather(&Vec::from_iter(counters.iter().map(|counter| **counter)));
    for (index, counter) in counters.into_iter().enumerate() {
        *counter = all.iter().map(|counters| counters[index]).sum();
    }
}

pub fn merge_ranked(world: World, ranked: &mut Ranked) {
    let own =
        Vec::from_iter(ranked.iter().map(|&(score, has_class)| [score, f32::from(has_class)]));
    let all = world.all_gather(&own).concat();
    *ranked = all.iter().map(|&[score, has_class]| (score, has_class > 0.0)).collect();
}
