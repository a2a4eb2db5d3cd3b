//! Scores and the exact loss, gathered from logits as they arrive.

use rayon::prelude::*;
use serde::Serialize;

use super::{Objective, Outputs};
use crate::cluster::World;
use crate::data::{Labels, Metric};

/// The first of the largest.
pub fn argmax(logits: &[f32]) -> usize {
    (0..logits.len()).fold(0, |best, class| if logits[class] > logits[best] { class } else { best })
}

fn log_sum_exp(logits: &[f32]) -> f64 {
    let largest = logits[argmax(logits)];
    f64::from(largest)
        + logits.iter().map(|logit| f64::from((logit - largest).exp())).sum::<f64>().ln()
}

pub fn softmax(logits: &[f32], class: usize) -> f64 {
    (f64::from(logits[class]) - log_sum_exp(logits)).exp()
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
}

#[derive(Clone, Debug, Serialize)]
pub struct ClassScore {
    /// The nodes that have this class.
    pub support: u64,
    pub precision: Option<f64>,
    pub recall: Option<f64>,
    pub f1: Option<f64>,
    /// Only under that metric.
    pub roc_auc: Option<f64>,
}

/// Scores several lists of nodes in one inference, whose targets are the lists one after another.
pub struct Scorer<'a> {
    /// With the number of nodes that each still expects.
    lists: Vec<(Tally<'a>, usize)>,
}

impl<'a> Scorer<'a> {
    pub fn new(objective: &'a Objective, metric: Metric, lists: &[&[u32]]) -> Self {
        let tally = |nodes| Tally::new(objective, metric, nodes);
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
            let counters: Vec<&mut u64> =
                counters.chain([&mut tally.right, &mut tally.known]).collect();
            let all = world.all_gather(&Vec::from_iter(counters.iter().map(|counter| **counter)));
            for (index, counter) in counters.into_iter().enumerate() {
                *counter = all.iter().map(|counters| counters[index]).sum();
            }
            for ranked in &mut tally.ranked {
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
    loss: f64,
    weight: f64,
    /// For ROC-AUC: by class, each node's score and whether it has the class.
    ranked: Vec<Vec<(f32, bool)>>,
}

impl<'a> Tally<'a> {
    fn new(objective: &'a Objective, metric: Metric, nodes: usize) -> Self {
        let classes = objective.classes;
        let ranked = (0..if metric == Metric::RocAuc { classes } else { 0 })
            .map(|_| Vec::with_capacity(nodes))
            .collect();
        let counts = vec![Counts::default(); classes];
        Tally { objective, metric, counts, right: 0, known: 0, loss: 0.0, weight: 0.0, ranked }
    }

    fn add_term(&mut self, outcome: usize, loss: f64, is_right: bool) {
        let weight = self.objective.outcome_weight(outcome);
        self.loss += weight * loss;
        self.weight += weight;
        self.right += u64::from(is_right);
        self.known += 1;
    }

    fn add(&mut self, node: u32, logits: &[f32]) {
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
        }
    }

    fn finish(mut self) -> Scores {
        let areas: Vec<Option<f64>> =
            self.ranked.par_iter_mut().map(|ranked| roc_auc(ranked)).collect();
        let score = match self.metric {
            Metric::Accuracy => ratio(self.right, self.known),
            Metric::MicroF1 => {
                let sum = |count: fn(&Counts) -> u64| self.counts.iter().map(count).sum();
                let all = Counts {
                    hits: sum(|c| c.hits),
                    predicted: sum(|c| c.predicted),
                    actual: sum(|c| c.actual),
                };
                (self.known > 0).then(|| all.f1().unwrap_or(0.0))
            }
            Metric::RocAuc => {
                let defined = areas.iter().flatten().count();
                (defined > 0).then(|| areas.iter().flatten().sum::<f64>() / defined as f64)
            }
        };
        let classes = self.counts.iter().enumerate().map(|(class, counts)| ClassScore {
            support: counts.actual,
            precision: ratio(counts.hits, counts.predicted),
            recall: ratio(counts.hits, counts.actual),
            f1: counts.f1(),
            roc_auc: areas.get(class).copied().flatten(),
        });
        Scores {
            score,
            loss: (self.known > 0).then(|| self.loss / self.weight),
            classes: classes.collect(),
        }
    }
}

/// The chance that a positive outranks a negative, a tie counting half; `None` without both.
fn roc_auc(ranked: &mut [(f32, bool)]) -> Option<f64> {
    ranked.sort_unstable_by(|a, b| a.0.total_cmp(&b.0));
    let (mut positives, mut negatives, mut wins) = (0.0, 0.0, 0.0);
    for tied in ranked.chunk_by(|a, b| a.0 == b.0) {
        let tied_positives = tied.iter().filter(|(_, positive)| *positive).count() as f64;
        let tied_negatives = tied.len() as f64 - tied_positives;
        wins += tied_positives * (negatives + tied_negatives / 2.0);
        positives += tied_positives;
        negatives += tied_negatives;
    }
    (positives * negatives > 0.0).then(|| wins / (positives * negatives))
}
