//! Scores and the exact loss, gathered from logits as they arrive.

use rayon::prelude::*;
use serde::Serialize;

use super::residuals::Residuals;
use super::{Objective, Outputs, Ranking};
use crate::cluster::World;
use crate::data::{Labels, Metric};

/// A confusion matrix of more classes could not be read.
const MOST_CONFUSED: usize = 30;
/// A plot takes up to this many predicted quantities.
const MOST_PAIRS: usize = 1500;

/// The first of the largest.
pub fn argmax(logits: &[f32]) -> usize {
    (0..logits.len()).fold(0, |best, class| if logits[class] > logits[best] { class } else { best })
}

pub(super) fn log_sum_exp(logits: &[f32]) -> f64 {
    let largest = logits[argmax(logits)];
    f64::from(largest)
        + logits.iter().map(|logit| f64::from((logit - largest).exp())).sum::<f64>().ln()
}

pub fn softmax(logits: &[f32], class: usize) -> f64 {
    (f64::from(logits[class]) - log_sum_exp(logits)).exp()
}

/// The logarithm of a class's odds against the rest.
pub(super) fn log_odds(logits: &[f32], class: usize) -> f32 {
    let rivals = || {
        logits
            .iter()
            .enumerate()
            .filter(|&(other, _)| other != class)
            .map(|(_, &logit)| f64::from(logit))
    };
    let largest = rivals().fold(f64::MIN, f64::max);
    (f64::from(logits[class])
        - largest
        - rivals().map(|logit| (logit - largest).exp()).sum::<f64>().ln()) as f32
}

pub fn sigmoid(logit: f32) -> f64 {
    1.0 / (1.0 + (-f64::from(logit)).exp())
}

#[derive(Clone, Copy, Default)]
struct Counts {
    hits: u64,
    predicted: u64,
    actual: u64,
}

impl Counts {
    fn f1(self) -> Option<f64> {
        ratio(2 * self.hits, self.predicted + self.actual)
    }
}

fn ratio(part: u64, whole: u64) -> Option<f64> {
    (whole > 0).then(|| part as f64 / whole as f64)
}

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
    lists: Vec<(Tally<'a>, usize)>,
}

impl<'a> Scorer<'a> {
    pub fn new(objective: &'a Objective, metric: Metric, detail: Detail, lists: &[&[u32]]) -> Self {
        let tally = |nodes| Tally::new(objective, metric, detail, nodes);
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
            let sums = world.all_gather(&[tally.loss, tally.weight]);
            [tally.loss, tally.weight] =
                [0, 1].map(|index| sums.iter().map(|sums| sums[index]).sum());
            let counters = tally
                .counts
                .iter_mut()
                .flat_map(|c| [&mut c.hits, &mut c.predicted, &mut c.actual]);
            let counters: Vec<&mut u64> = counters
                .chain([
                    &mut tally.right,
                    &mut tally.known,
                    &mut tally.right_nodes,
                    &mut tally.nodes,
                ])
                .chain(&mut tally.confusion)
                .collect();
            let all = world.all_gather(&Vec::from_iter(counters.iter().map(|counter| **counter)));
            for (index, counter) in counters.into_iter().enumerate() {
                *counter = all.iter().map(|counters| counters[index]).sum();
            }
            let residuals = world.all_gather(&tally.residuals);
            for (column, merged) in tally.residuals.iter_mut().enumerate() {
                *merged = Residuals::default();
                residuals.iter().for_each(|residuals| merged.merge(residuals[column]));
            }
            for ranked in tally.ranked.iter_mut().chain(&mut tally.probabilities) {
                let own = Vec::from_iter(
                    ranked.iter().map(|&(score, positive)| [score, f32::from(positive)]),
                );
                *ranked = world
                    .all_gather(&own)
                    .concat()
                    .iter()
                    .map(|&[score, positive]| (score, positive > 0.0))
                    .collect();
            }
        }
    }

    pub fn finish(self) -> Vec<Scores> {
        self.lists.into_iter().map(|(tally, _)| tally.finish()).collect()
    }
}

struct Tally<'a> {
    objective: &'a Objective,
    metric: Metric,
    counts: Vec<Counts>,
    /// Of nodes, or of multi-label entries.
    right: u64,
    known: u64,
    /// Those of which every known entry is right, and all.
    right_nodes: u64,
    nodes: u64,
    loss: f64,
    weight: f64,
    /// By class, each node's score and whether it has the class.
    ranked: Vec<Vec<(f32, bool)>>,
    /// The same with the positive class's probability, as predictions give it.
    probabilities: Option<Vec<(f32, bool)>>,
    confusion: Vec<u64>,
    residuals: Vec<Residuals>,
    pairs: Vec<[f64; 2]>,
    /// One node in this many gives a pair; 0 for none.
    pair_step: u64,
}

impl<'a> Tally<'a> {
    fn new(objective: &'a Objective, metric: Metric, detail: Detail, nodes: usize) -> Self {
        let classes = objective.classes;
        let is_full = detail == Detail::Full;
        let has_threshold = is_full && objective.positive_class.is_some();
        let ranked = if metric.ranks() || has_threshold { classes } else { 0 };
        let has_confusion =
            is_full && matches!(objective.labels, Labels::Single(_)) && classes <= MOST_CONFUSED;
        Tally {
            objective,
            metric,
            counts: vec![Counts::default(); classes],
            right: 0,
            known: 0,
            right_nodes: 0,
            nodes: 0,
            loss: 0.0,
            weight: 0.0,
            ranked: (0..ranked).map(|_| Vec::with_capacity(nodes)).collect(),
            probabilities: has_threshold.then(|| Vec::with_capacity(nodes)),
            confusion: vec![0; if has_confusion { classes * classes } else { 0 }],
            residuals: vec![Residuals::default(); objective.units.len()],
            pairs: Vec::new(),
            pair_step: if is_full { nodes.div_ceil(MOST_PAIRS) as u64 } else { 0 },
        }
    }

    fn add_term(&mut self, outcome: usize, loss: f64, is_right: bool) {
        let weight = self.objective.outcome_weight(outcome);
        self.loss += weight * loss;
        self.weight += weight;
        self.right += u64::from(is_right);
        self.known += 1;
    }

    fn add(&mut self, node: u32, logits: &[f32]) {
        let wrong_before = self.known - self.right;
        self.add_terms(node, logits);
        self.right_nodes += u64::from(self.known - self.right == wrong_before);
        self.nodes += 1;
    }

    fn add_terms(&mut self, node: u32, logits: &[f32]) {
        match &self.objective.labels {
            Labels::Single(labels) => {
                let (label, predicted, total) =
                    (labels[node as usize] as usize, argmax(logits), log_sum_exp(logits));
                self.add_term(label, total - f64::from(logits[label]), predicted == label);
                self.counts[label].actual += 1;
                self.counts[label].hits += u64::from(predicted == label);
                self.counts[predicted].predicted += 1;
                for (class, ranked) in self.ranked.iter_mut().enumerate() {
                    let rival = if logits.len() == 2 { logits[1 - class].into() } else { total };
                    ranked.push(((f64::from(logits[class]) - rival) as f32, class == label));
                }
                if let Some((probabilities, class)) =
                    self.probabilities.as_mut().zip(self.objective.positive_class)
                {
                    probabilities.push((softmax(logits, class) as f32, class == label));
                }
                if let Some(count) = self.confusion.get_mut(label * logits.len() + predicted) {
                    *count += 1;
                }
            }
            Labels::Multi(labels) => {
                let entries =
                    logits.iter().zip(&labels[node as usize * logits.len()..]).enumerate();
                for (class, (&logit, &label)) in entries.filter(|(_, (_, label))| **label >= 0) {
                    let (actual, predicted) = (label == 1, logit > 0.0);
                    let wrong_side = if actual == predicted { 0.0 } else { logit.abs() };
                    let loss = f64::from(wrong_side) + f64::from((-logit.abs()).exp().ln_1p());
                    self.add_term(2 * class + usize::from(actual), loss, actual == predicted);
                    self.counts[class].actual += u64::from(actual);
                    self.counts[class].predicted += u64::from(predicted);
                    self.counts[class].hits += u64::from(actual && predicted);
                    if let Some(ranked) = self.ranked.get_mut(class) {
                        ranked.push((logit, actual));
                    }
                }
            }
            Labels::Quantities(targets) => {
                let entries =
                    logits.iter().zip(&targets[node as usize * logits.len()..]).enumerate();
                for (column, (&output, &target)) in
                    entries.filter(|(_, (_, target))| !target.is_nan())
                {
                    let unit = self.objective.units[column];
                    let pair = [f64::from(target), unit.restore(output)];
                    self.add_term(column, ((pair[1] - pair[0]) / unit.deviation).powi(2), false);
                    self.residuals[column].add(pair[0], pair[1]);
                    if column == 0 && self.residuals[0].count().is_multiple_of(self.pair_step) {
                        self.pairs.push(pair.map(|quantity| quantity + unit.offset));
                    }
                }
            }
        }
    }

    fn finish(mut self) -> Scores {
        let areas = std::mem::take(&mut self.ranked).into_par_iter().map(Ranking::new);
        let areas: Vec<_> =
            areas.map(|ranking| (ranking.roc_auc(), ranking.average_precision())).collect();
        let class_score = |(class, counts): (usize, &Counts)| match self.residuals.get(class) {
            Some(residuals) => ClassScore {
                support: residuals.count(),
                r2: residuals.r2(),
                mae: residuals.mae(),
                rmse: residuals.rmse(),
                ..ClassScore::default()
            },
            None => ClassScore {
                support: counts.actual,
                precision: ratio(counts.hits, counts.predicted),
                recall: ratio(counts.hits, counts.actual),
                f1: counts.f1(),
                roc_auc: areas.get(class).and_then(|areas| areas.0),
                average_precision: areas.get(class).and_then(|areas| areas.1),
                ..ClassScore::default()
            },
        };
        let classes = Vec::from_iter(self.counts.iter().enumerate().map(class_score));
        Scores {
            score: self.score(&classes).filter(|_| self.known > 0),
            loss: (self.known > 0).then(|| self.loss / self.weight),
            classes,
            ranking: self.probabilities.map(Ranking::new),
            confusion: self.confusion,
            pairs: self.pairs,
        }
    }

    fn score(&self, classes: &[ClassScore]) -> Option<f64> {
        let mean = |score: fn(&ClassScore) -> Option<f64>| {
            let defined = classes.iter().filter_map(score).count();
            (defined > 0).then(|| classes.iter().filter_map(score).sum::<f64>() / defined as f64)
        };
        // As in scikit-learn, a label's column counts as 0 where its score is not defined.
        let mean_of_all =
            |score: fn(&ClassScore) -> Option<f64>| match self.objective.labels.is_multi() {
                true => Some(classes.iter().filter_map(score).sum::<f64>() / classes.len() as f64),
                false => mean(score),
            };
        match self.metric {
            Metric::Accuracy => ratio(self.right_nodes, self.nodes),
            Metric::EntryAccuracy => ratio(self.right, self.known),
            Metric::MicroF1 => {
                let sum = |count: fn(&Counts) -> u64| self.counts.iter().map(count).sum();
                let all = Counts {
                    hits: sum(|c| c.hits),
                    predicted: sum(|c| c.predicted),
                    actual: sum(|c| c.actual),
                };
                Some(all.f1().unwrap_or(0.0))
            }
            Metric::MacroF1 => mean_of_all(|class| class.f1),
            Metric::RocAuc => mean(|class| class.roc_auc),
            Metric::AveragePrecision => match self.objective.positive_class {
                Some(class) => classes[class].average_precision,
                None => mean_of_all(|class| class.average_precision),
            },
            Metric::R2 => mean(|class| class.r2),
            Metric::Mae => mean(|class| class.mae),
            Metric::Rmse => mean(|class| class.rmse),
        }
    }
}
