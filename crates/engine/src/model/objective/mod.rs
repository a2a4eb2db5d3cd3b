//! What a model is trained to predict: its targets, their weights in the loss, and their scores.
//! Each kind of target has a file.

pub(super) mod answers;
mod class_tally;
mod link_baselines;
pub(super) mod links;
pub(super) mod logits;
pub(super) mod one_class;
mod outcome_weights;
pub(super) mod quantities;
pub(super) mod ranking;
mod residuals;
pub(super) mod score;
mod several_classes;

use anyhow::{Result, anyhow, ensure};
use vrgnn_store::{Array, Dataset, Labels, Links, Metric, positions};

use crate::backend::{Memory, Targets};
use crate::model::{Description, Detail};
use one_class::OneClass;
use quantities::Quantities;
use score::Tally;
use several_classes::SeveralClasses;

/// The true answers, in a model's numbering of the classes.
#[derive(Clone)]
pub enum Objective {
    OneClass(OneClass),
    SeveralClasses(SeveralClasses),
    Quantities(Quantities),
    /// No held-out link is one that the model was trained on.
    Links(Box<Links>),
}

impl Objective {
    /// In which every outcome counts the same, and quantities are predicted as they are.
    pub fn new(labels: Labels, width: usize) -> Self {
        match labels {
            Labels::Single(labels) => Objective::OneClass(OneClass::new(labels, width)),
            Labels::Multi(labels) => Objective::SeveralClasses(SeveralClasses::new(labels, width)),
            Labels::Quantities(targets) => Objective::Quantities(Quantities::new(targets, width)),
        }
    }

    /// The objective of a model on another data set, for these lists of labelled nodes.
    pub fn matching(model: &Description, dataset: &Dataset, lists: &[&[u32]]) -> Result<Self> {
        if let Some((model, links)) = model.links.as_ref().zip(dataset.links.as_ref()) {
            return Ok(Objective::Links(model.training_links.unseen(dataset, links)?.into()));
        }
        ensure!(
            !dataset.class_names.is_empty(),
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
        Ok(match &dataset.labels {
            Labels::Single(labels) => {
                Objective::OneClass(OneClass::matching(model, dataset, labels, lists)?)
            }
            Labels::Multi(labels) => {
                Objective::SeveralClasses(SeveralClasses::matching(model, dataset, labels)?)
            }
            Labels::Quantities(targets) => {
                Objective::Quantities(Quantities::matching(model, dataset, targets)?)
            }
        })
    }

    /// Gives each class, or each outcome of a multi-label column, the same total weight over these nodes.
    pub fn balance(&mut self, train: &[u32]) {
        match self {
            Objective::OneClass(objective) => objective.balance(train),
            Objective::SeveralClasses(objective) => objective.balance(train),
            Objective::Quantities(_) | Objective::Links(_) => {}
        }
    }

    /// As [`crate::backend::Loss::class_weights`].
    pub fn class_weights(&self) -> Option<&[f32]> {
        match self {
            Objective::OneClass(objective) => objective.weights.listed(),
            Objective::SeveralClasses(objective) => objective.weights.listed(),
            Objective::Quantities(_) | Objective::Links(_) => None,
        }
    }

    /// The weight of all of a node's terms in the loss.
    pub fn node_weight(&self, node: u32) -> f64 {
        match self {
            Objective::OneClass(objective) => objective.node_weight(node),
            Objective::SeveralClasses(objective) => objective.node_weight(node),
            Objective::Quantities(objective) => objective.node_weight(node),
            Objective::Links(_) => 0.0,
        }
    }

    pub fn links(&self) -> Option<&Links> {
        if let Objective::Links(links) = self { Some(links) } else { None }
    }

    /// `None` for links, which are no answers of single nodes.
    pub fn targets<M: Memory>(&self, memory: &mut M) -> Result<Option<Targets<M>>> {
        Ok(Some(match self {
            Objective::OneClass(objective) => Targets::Single(memory.share(&objective.labels)?),
            Objective::SeveralClasses(objective) => {
                Targets::Multi(memory.share(&objective.labels)?)
            }
            Objective::Quantities(objective) => {
                Targets::Quantities(objective.standardised(memory)?)
            }
            Objective::Links(_) => return Ok(None),
        }))
    }

    /// For a list of this many nodes.
    fn tally(&self, metric: Metric, detail: Detail, nodes: usize) -> Box<dyn Tally + '_> {
        match self {
            Objective::OneClass(objective) => Box::new(objective.tally(metric, detail, nodes)),
            Objective::SeveralClasses(objective) => Box::new(objective.tally(metric, nodes)),
            Objective::Quantities(objective) => Box::new(objective.tally(metric, detail, nodes)),
            Objective::Links(_) => unreachable!("an exam scores links"),
        }
    }
}

/// Rows with a column for each name that was found, in the order of those that are wanted.
fn reordered<T: bytemuck::Pod + Send + Sync>(
    entries: &Array<T>,
    wanted: &[String],
    found: &[String],
) -> Result<Array<T>> {
    if wanted == found {
        return Ok(entries.clone());
    }
    let columns = positions(wanted, found, "label column").map_err(|problem| anyhow!(problem))?;
    let rows = entries.chunks(found.len());
    Ok(Vec::from_iter(rows.flat_map(|row| columns.iter().map(|&column| row[column]))).into())
}
