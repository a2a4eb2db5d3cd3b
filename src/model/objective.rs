//! What a model is trained to predict: its targets, their weights in the loss, and its answers.

use std::collections::HashMap;

use anyhow::{Context, Result, anyhow, ensure};

use super::predict::positions;
use super::{Description, argmax, sigmoid, softmax};
use crate::backend::{Memory, Targets};
use crate::data::wording::quoted;
use crate::data::{Dataset, Labels};

/// The true answers, in a model's numbering of the classes.
#[derive(Clone)]
pub struct Objective {
    pub labels: Labels,
    pub classes: usize,
    /// As [`crate::backend::Loss::class_weights`].
    pub class_weights: Option<Vec<f32>>,
}

/// One cell of a table of predictions.
pub enum Answer<'a> {
    Class(&'a str),
    Probability(f64),
}

impl Objective {
    /// In which every outcome counts the same.
    pub fn new(labels: Labels, classes: usize) -> Self {
        Objective { labels, classes, class_weights: None }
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
        let labels = match &dataset.labels {
            same if names == found => same.clone(),
            Labels::Single(labels) => {
                let known: HashMap<&String, i32> = names.iter().zip(0..).collect();
                let mut renumbered = vec![-1; labels.len()];
                for &node in lists.iter().copied().flatten() {
                    let name = &found[labels[node as usize] as usize];
                    renumbered[node as usize] = *known.get(name).with_context(|| {
                        format!(
                            "node {} has the class {}, which the model does not know; leave its label empty",
                            quoted(&*dataset.node_id(node)),
                            quoted(name)
                        )
                    })?;
                }
                Labels::Single(renumbered.into())
            }
            Labels::Multi(labels) => {
                let columns =
                    positions(names, found, "label column").map_err(|problem| anyhow!(problem))?;
                let rows = labels.chunks(found.len());
                let entries = rows.flat_map(|row| columns.iter().map(|&column| row[column]));
                Labels::Multi(Vec::from_iter(entries).into())
            }
        };
        Ok(Objective::new(labels, names.len()))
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
        })
    }
}

impl Description {
    /// The headings of a table of predictions, after that of the nodes.
    pub fn answer_headings(&self) -> Vec<&str> {
        match self.multi_label {
            true => self.class_names.iter().map(String::as_str).collect(),
            false => vec!["label", "probability"],
        }
    }

    /// The cells under those headings, for one node.
    pub fn answers(&self, logits: &[f32]) -> Vec<Answer<'_>> {
        if self.multi_label {
            return logits.iter().map(|&logit| Answer::Probability(sigmoid(logit))).collect();
        }
        let class = argmax(logits);
        vec![Answer::Class(&self.class_names[class]), Answer::Probability(softmax(logits, class))]
    }
}
