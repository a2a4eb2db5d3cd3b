//! Each node has some numbers, which the model predicts standardised, under the squared error.

use anyhow::{Result, ensure};
use serde::{Deserialize, Serialize};
use vrgnn_store::wording::quoted;
use vrgnn_store::{Array, Dataset, Labels, Metric};

use super::reordered;
use super::residuals::Residuals;
use super::score::{Tally, mean_score};
use crate::backend::Memory;
use crate::cluster::World;
use crate::model::{ClassScore, Description, Detail, Scores, fill_with};

/// A plot takes up to this many predicted quantities.
const MOST_PAIRS: usize = 1500;

#[derive(Clone)]
pub struct Quantities {
    targets: Array<f32>,
    /// One for each quantity.
    units: Vec<Unit>,
}

/// What takes a standardised quantity back to the user's units.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Unit {
    pub mean: f64,
    pub deviation: f64,
    /// It is added last and in float64, since float32 would lose the differences beside it.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub offset: f64,
}

fn is_zero(number: &f64) -> bool {
    *number == 0.0
}

impl Unit {
    /// The same unit, for quantities from which this offset has been taken.
    pub fn beside(self, offset: f64) -> Self {
        Unit { mean: self.mean + (self.offset - offset), offset, ..self }
    }

    /// The quantity, less the offset.
    pub fn restore(self, output: f32) -> f64 {
        self.mean + self.deviation * f64::from(output)
    }

    /// For each quantity, over the nodes that know it. Empty for classes.
    pub fn fit(dataset: &Dataset, train: &[u32]) -> Result<Vec<Self>> {
        let Labels::Quantities(targets) = &dataset.labels else { return Ok(Vec::new()) };
        let width = dataset.class_names.len();
        let fit = |(column, name): (usize, &String)| {
            let known =
                train.iter().map(|&node| f64::from(targets[node as usize * width + column]));
            let known = known.filter(|target| !target.is_nan());
            let count = known.clone().count() as f64;
            ensure!(
                count > 0.0,
                "no training node has a value for {}; leave that target out of --label",
                quoted(name)
            );
            let mean = known.clone().sum::<f64>() / count;
            let variance = known.map(|target| (target - mean).powi(2)).sum::<f64>() / count;
            let deviation = if variance > 0.0 { variance.sqrt() } else { 1.0 };
            Ok(Unit { mean, deviation, offset: dataset.target_offset(column) })
        };
        dataset.class_names.iter().enumerate().map(fit).collect()
    }
}

impl Quantities {
    pub(super) fn new(targets: Array<f32>, width: usize) -> Self {
        Quantities { targets, units: vec![Unit { mean: 0.0, deviation: 1.0, offset: 0.0 }; width] }
    }

    pub(super) fn matching(
        model: &Description,
        dataset: &Dataset,
        targets: &Array<f32>,
    ) -> Result<Self> {
        let names = &model.class_names;
        // A single quantity is the model's, whatever it is called.
        let found = if names.len() == 1 && dataset.class_names.len() == 1 {
            names
        } else {
            &dataset.class_names
        };
        let unit = |(unit, name): (&Unit, &String)| {
            let column = found.iter().position(|found| found == name).unwrap_or(0);
            unit.beside(dataset.target_offset(column))
        };
        Ok(Quantities {
            targets: reordered(targets, names, found)?,
            units: model.units.iter().zip(names).map(unit).collect(),
        })
    }

    /// Each quantity that is known for a node, with its column.
    fn known_entries(&self, node: u32) -> impl Iterator<Item = (usize, f32)> {
        let row = &self.targets[node as usize * self.units.len()..][..self.units.len()];
        row.iter().copied().enumerate().filter(|(_, target)| !target.is_nan())
    }

    pub(super) fn node_weight(&self, node: u32) -> f64 {
        self.known_entries(node).count() as f64
    }

    pub(super) fn standardised<M: Memory>(&self, memory: &mut M) -> Result<M::Buffer<f32>> {
        let mut standardised = memory.allocate(self.targets.len())?;
        fill_with(memory, &mut standardised, self.targets.len(), |entry| {
            let Unit { mean, deviation, .. } = self.units[entry % self.units.len()];
            ((f64::from(self.targets[entry]) - mean) / deviation) as f32
        })?;
        Ok(standardised)
    }

    pub(super) fn tally(&self, metric: Metric, detail: Detail, nodes: usize) -> impl Tally {
        QuantitiesTally {
            objective: self,
            metric,
            loss: LossSum::default(),
            residuals: vec![Residuals::default(); self.units.len()],
            pairs: Vec::new(),
            pair_step: if detail == Detail::Full { nodes.div_ceil(MOST_PAIRS) as u64 } else { 0 },
        }
    }
}

/// The terms of a loss, added up.
#[derive(Default)]
struct LossSum {
    loss: f64,
    weight: f64,
}

impl LossSum {
    fn add(&mut self, weight: f64, loss: f64) {
        self.loss += weight * loss;
        self.weight += weight;
    }

    fn merge(&mut self, world: World) {
        let sums = world.all_gather(&[self.loss, self.weight]);
        [self.loss, self.weight] = [0, 1].map(|index| sums.iter().map(|sums| sums[index]).sum());
    }

    /// `None` without a term.
    fn mean(&self) -> Option<f64> {
        (self.weight > 0.0).then(|| self.loss / self.weight)
    }
}

struct QuantitiesTally<'a> {
    objective: &'a Quantities,
    metric: Metric,
    loss: LossSum,
    residuals: Vec<Residuals>,
    pairs: Vec<[f64; 2]>,
    /// One node in this many gives a pair; 0 for none.
    pair_step: u64,
}

impl Tally for QuantitiesTally<'_> {
    fn add(&mut self, node: u32, outputs: &[f32]) {
        for (column, target) in self.objective.known_entries(node) {
            let unit = self.objective.units[column];
            let actual = f64::from(target);
            let predicted = unit.restore(outputs[column]);
            self.loss.add(1.0, ((predicted - actual) / unit.deviation).powi(2));
            self.residuals[column].add(actual, predicted);
            if column == 0 && self.residuals[0].count().is_multiple_of(self.pair_step) {
                self.pairs.push([actual + unit.offset, predicted + unit.offset]);
            }
        }
    }

    fn merge(&mut self, world: World) {
        self.loss.merge(world);
        let of_ranks = world.all_gather(&self.residuals);
        for (column, merged) in self.residuals.iter_mut().enumerate() {
            *merged = Residuals::default();
            of_ranks.iter().for_each(|residuals| merged.merge(residuals[column]));
        }
    }

    fn finish(self: Box<Self>) -> Scores {
        let score_of = |residuals: &Residuals| ClassScore {
            support: residuals.count(),
            r2: residuals.r2(),
            mae: residuals.mae(),
            rmse: residuals.rmse(),
            ..ClassScore::default()
        };
        let classes = Vec::from_iter(self.residuals.iter().map(score_of));
        let score = match self.metric {
            Metric::R2 => mean_score(&classes, |class| class.r2),
            Metric::Mae => mean_score(&classes, |class| class.mae),
            Metric::Rmse => mean_score(&classes, |class| class.rmse),
            _ => None,
        };
        Scores { score, loss: self.loss.mean(), classes, pairs: self.pairs, ..Scores::default() }
    }
}
