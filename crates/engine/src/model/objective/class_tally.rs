//! The counts and the rankings that score classes, whether a node has one or several.

use rayon::prelude::*;
use vrgnn_store::Metric;

use super::score::{LossSum, mean_score};
use crate::cluster::World;
use crate::model::{ClassScore, Ranking, Scores};

/// Each node's score for a class, and whether it has that class.
pub type Ranked = Vec<(f32, bool)>;

#[derive(Clone, Copy, Default)]
pub struct Counts {
    pub hits: u64,
    pub predicted: u64,
    pub actual: u64,
}

impl Counts {
    fn f1(self) -> Option<f64> {
        ratio(2 * self.hits, self.predicted + self.actual)
    }
}

fn ratio(part: u64, whole: u64) -> Option<f64> {
    (whole > 0).then(|| part as f64 / whole as f64)
}

#[derive(Default)]
pub struct Answers {
    right: u64,
    all: u64,
}

impl Answers {
    pub fn add(&mut self, is_right: bool) {
        self.right += u64::from(is_right);
        self.all += 1;
    }
}

/// A mean of the classes' scores.
pub type Mean = fn(&[ClassScore], fn(&ClassScore) -> Option<f64>) -> Option<f64>;

pub struct ClassTally {
    metric: Metric,
    pub loss: LossSum,
    /// By class.
    pub counts: Vec<Counts>,
    /// By class, or empty where nothing needs them.
    pub ranked: Vec<Ranked>,
    pub entries: Answers,
    /// A node is right if all its known entries are.
    pub nodes: Answers,
}

impl ClassTally {
    pub fn new(metric: Metric, classes: usize, ranks: bool, nodes: usize) -> Self {
        ClassTally {
            metric,
            loss: LossSum::default(),
            counts: vec![Counts::default(); classes],
            ranked: (0..if ranks { classes } else { 0 })
                .map(|_| Vec::with_capacity(nodes))
                .collect(),
            entries: Answers::default(),
            nodes: Answers::default(),
        }
    }

    pub fn merge(&mut self, world: World) {
        self.loss.merge(world);
        let of_classes =
            self.counts.iter_mut().flat_map(|it| [&mut it.hits, &mut it.predicted, &mut it.actual]);
        let of_answers = [&mut self.entries, &mut self.nodes]
            .into_iter()
            .flat_map(|it| [&mut it.right, &mut it.all]);
        merge_counters(world, of_classes.chain(of_answers));
        self.ranked.iter_mut().for_each(|ranked| merge_ranked(world, ranked));
    }

    /// `mean` is that of macro-F1 and of average precision, which is the `positive_class`'s own if there is one.
    pub fn finish(mut self, mean: Mean, positive_class: Option<usize>) -> Scores {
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
        let classes = Vec::from_iter(self.counts.iter().enumerate().map(class_score));
        let score = match (self.metric, positive_class) {
            (Metric::Accuracy, _) => ratio(self.nodes.right, self.nodes.all),
            (Metric::EntryAccuracy, _) => ratio(self.entries.right, self.entries.all),
            (Metric::MicroF1, _) => Some(self.total().f1().unwrap_or(0.0)),
            (Metric::MacroF1, _) => mean(&classes, |class| class.f1),
            (Metric::RocAuc, _) => mean_score(&classes, |class| class.roc_auc),
            (Metric::AveragePrecision, Some(class)) => classes[class].average_precision,
            (Metric::AveragePrecision, None) => mean(&classes, |class| class.average_precision),
            (Metric::R2 | Metric::Mae | Metric::Rmse, _) => None,
        };
        Scores {
            score: score.filter(|_| self.entries.all > 0),
            loss: self.loss.mean(),
            classes,
            ..Scores::default()
        }
    }

    fn total(&self) -> Counts {
        let sum = |count: fn(&Counts) -> u64| self.counts.iter().map(count).sum();
        Counts {
            hits: sum(|it| it.hits),
            predicted: sum(|it| it.predicted),
            actual: sum(|it| it.actual),
        }
    }
}

pub fn merge_counters<'a>(world: World, counters: impl Iterator<Item = &'a mut u64>) {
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
