//! What a model is trained to predict: its targets, and their weights in the loss.

use anyhow::{Context, Result, anyhow, ensure};
use serde::{Deserialize, Serialize};

use super::{Description, fill_with};
use crate::backend::{Memory, Targets};
use crate::data::wording::quoted;
use crate::data::{ClassNames, Dataset, Labels, positions};

/// The true answers, in a model's numbering of the classes.
#[derive(Clone)]
pub struct Objective {
    pub labels: Labels,
    pub classes: usize,
    /// As [`crate::backend::Loss::class_weights`].
    pub class_weights: Option<Vec<f32>>,
    /// One for each quantity, which the model predicts standardised. Empty for classes.
    pub units: Vec<Unit>,
    /// Of two classes, the one that precision and thresholds are about.
    pub positive_class: Option<usize>,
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

/// Of exactly two classes, the one with fewer of these nodes; the second on a tie.
pub fn rarer_class(dataset: &Dataset, train: &[u32]) -> Option<usize> {
    let is_binary = matches!(dataset.labels, Labels::Single(_)) && dataset.class_names.len() == 2;
    is_binary
        .then(|| dataset.class_sizes(train.iter().copied()))
        .map(|sizes| usize::from(sizes[1] <= sizes[0]))
}

impl Objective {
    /// In which every outcome counts the same.
    pub fn new(labels: Labels, classes: usize) -> Self {
        let positive_class = (matches!(labels, Labels::Single(_)) && classes == 2).then_some(1);
        Objective { labels, classes, class_weights: None, units: Vec::new(), positive_class }
    }

    /// The objective of a model on another data set, for these lists of labelled nodes.
    pub fn matching(model: &Description, dataset: &Dataset, lists: &[&[u32]]) -> Result<Self> {
        let names = &model.class_names;
        let found = &dataset.class_names;
        ensure!(
            !found.is_empty(),
            "the data set has no labels to score against; import it with --label, or use `vrgnn predict`"
        );
        ensure!(
            model.multi_label == dataset.labels.is_multi(),
            "one of the model and the data set is multi-label and the other is not; import the data as for training"
        );
        ensure!(
            model.units.is_empty() != dataset.labels.are_quantities(),
            "one of the model and the data set has quantities and the other has classes; import the data as for training"
        );
        let labels = match &dataset.labels {
            same if names == found
                || (same.are_quantities() && names.len() == 1 && found.len() == 1) =>
            {
                same.clone()
            }
            Labels::Single(labels) => {
                let known = ClassNames::of(names);
                let mut renumbered = vec![-1; labels.len()];
                for &node in lists.iter().copied().flatten() {
                    let name = &found[labels[node as usize] as usize];
                    renumbered[node as usize] = known.find(name).map(|class| class as i32).with_context(|| {
                        format!(
                            "node {} has the class {}, which the model does not know; leave its label empty",
                            quoted(&*dataset.node_id(node)),
                            quoted(name)
                        )
                    })?;
                }
                Labels::Single(renumbered.into())
            }
            Labels::Multi(labels) => Labels::Multi(reordered(labels, names, found)?.into()),
            Labels::Quantities(targets) => {
                Labels::Quantities(reordered(targets, names, found)?.into())
            }
        };
        let mut objective = Objective::new(labels, names.len());
        let unit = |(unit, name): (&Unit, &String)| {
            let column = found.iter().position(|found| found == name).unwrap_or(0);
            unit.beside(dataset.target_offset(column))
        };
        objective.units = model.units.iter().zip(names).map(unit).collect();
        objective.positive_class = model.positive_class.or(objective.positive_class);
        Ok(objective)
    }

    /// Visits each term of a node's loss, by its index in the class weights.
    fn for_each_outcome(&self, node: u32, mut visit: impl FnMut(usize)) {
        match &self.labels {
            Labels::Single(labels) => visit(labels[node as usize] as usize),
            Labels::Multi(labels) => {
                let entries =
                    labels[node as usize * self.classes..][..self.classes].iter().enumerate();
                let known = entries.filter(|&(_, &label)| label >= 0);
                known.for_each(|(class, &label)| visit(2 * class + label as usize));
            }
            Labels::Quantities(targets) => {
                let entries =
                    targets[node as usize * self.classes..][..self.classes].iter().enumerate();
                entries
                    .filter(|(_, target)| !target.is_nan())
                    .for_each(|(column, _)| visit(column));
            }
        }
    }

    /// Gives each class, or each outcome of a multi-label column, the same total weight over these nodes.
    pub fn balance(&mut self, train: &[u32]) {
        let rivals = if self.labels.is_multi() { 2 } else { self.classes };
        let mut counts =
            vec![0u32; if self.labels.is_multi() { 2 * self.classes } else { self.classes }];
        train.iter().for_each(|&node| self.for_each_outcome(node, |outcome| counts[outcome] += 1));
        let mut weights = Vec::new();
        for counts in counts.chunks(rivals) {
            let total = counts.iter().sum::<u32>() as f32;
            let present = counts.iter().filter(|&&count| count > 0).count() as f32;
            let weight =
                |&count: &u32| if count == 0 { 1.0 } else { total / (present * count as f32) };
            weights.extend(counts.iter().map(weight));
        }
        self.class_weights = Some(weights);
    }

    pub fn outcome_weight(&self, outcome: usize) -> f64 {
        self.class_weights.as_ref().map_or(1.0, |weights| weights[outcome].into())
    }

    /// The weight of all of a node's terms in the loss.
    pub fn node_weight(&self, node: u32) -> f64 {
        let mut total = 0.0;
        self.for_each_outcome(node, |outcome| total += self.outcome_weight(outcome));
        total
    }

    pub fn targets<M: Memory>(&self, memory: &mut M) -> Result<Targets<M>> {
        Ok(match &self.labels {
            Labels::Single(labels) => Targets::Single(memory.share(labels)?),
            Labels::Multi(labels) => Targets::Multi(memory.share(labels)?),
            Labels::Quantities(targets) => {
                let mut standardised = memory.allocate(targets.len())?;
                fill_with(memory, &mut standardised, targets.len(), |entry| {
                    let Unit { mean, deviation, .. } = self.units[entry % self.classes];
                    ((f64::from(targets[entry]) - mean) / deviation) as f32
                })?;
                Targets::Quantities(standardised)
            }
        })
    }
}

/// Rows with a column for each name that was found, in the order of those that are wanted.
fn reordered<T: Copy>(entries: &[T], wanted: &[String], found: &[String]) -> Result<Vec<T>> {
    let columns = positions(wanted, found, "label column").map_err(|problem| anyhow!(problem))?;
    Ok(entries
        .chunks(found.len())
        .flat_map(|row| columns.iter().map(|&column| row[column]))
        .collect())
}
