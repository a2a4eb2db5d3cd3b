//! A saved model's scores on each part of a split and for each class, as JSON and as text.

use std::fmt::Write;
use std::path::Path;
use std::time::Instant;

use anyhow::Result;
use serde_json::{Value, json};

use super::{caveat, figure};
use crate::config::spelling;
use crate::data::{Dataset, Metric, Split};
use crate::machine::{CountingAllocator, Machine, Placement};
use crate::model::{
    ClassScore, Model, Progress, Scores, Thinning, TrainingNodes, Unseen, rarer_class,
};
use crate::train::{Origin, check_metric};

const UNRECORDED: &str = "warning: this model does not record its training nodes, so its scores are \
    fair only if it was trained on none of these validation and test nodes";

/// What is `None` is as in the model's training, or exact.
pub struct Request<'a> {
    /// The folder that the model came from.
    pub run: Option<&'a Path>,
    pub metric: Option<Metric>,
    pub split: Option<usize>,
    pub eval_fanout: Option<u32>,
    pub seed: u64,
}

pub struct Evaluation {
    pub record: Value,
    pub text: String,
    /// Which nodes the scores leave out, or why they may not be fair.
    pub doubt: Option<String>,
    pub placement: Placement,
}

impl Request<'_> {
    /// Refuses one that does not suit the model.
    pub fn metric(&self, model: &Model) -> Result<Metric> {
        let metric = self.metric.unwrap_or(model.description.metric);
        check_metric(metric, !model.description.units.is_empty())?;
        Ok(metric)
    }

    pub fn evaluate(
        &self,
        mut model: Model,
        dataset: &Dataset,
        machine: &Machine,
        progress: Progress,
    ) -> Result<Evaluation> {
        let metric = self.metric(&model)?;
        model.description.check_cutoff(dataset)?;
        let trained_on = if dataset.splits.len() > 1 { model.description.split } else { 0 };
        let split = dataset.split(self.split.unwrap_or(trained_on))?;
        let (unseen, own_split) = self.unseen(&model, dataset, split);
        let parts = unseen.split.parts();
        model.description.metric = metric;
        // A model of version 1 does not say which class is the positive one.
        if model.description.positive_class.is_none()
            && model.description.class_names == dataset.class_names
        {
            model.description.positive_class = rarer_class(dataset, &split.train);
        }
        let start = Instant::now();
        let (scores, plan) = model.evaluate(
            (dataset, machine),
            Thinning::new(self.eval_fanout, self.seed),
            &parts,
            progress,
        )?;
        let eval_seconds = start.elapsed().as_secs_f64();

        let names = &model.description.class_names;
        let mut record = json!({"event": "done", "metric": metric, "device": machine.device});
        record["placement"] = json!(plan.placement);
        record["own_split"] = json!(own_split);
        record["eval_fanout"] = json!(self.eval_fanout);
        record["eval_seconds"] = json!(eval_seconds);
        record["peak_bytes"] = json!(CountingAllocator::peak());
        let width = (spelling(metric).len() + 2).max(10);
        let mut text =
            format!("{:<6}{:>10}{:>width$}{:>10}", "", "nodes", spelling(metric), "loss");
        for ((part, nodes), scores) in Split::PARTS.iter().zip(parts).zip(&scores) {
            record[part] = json!(scores.score);
            record[format!("{part}_loss")] = json!(scores.loss);
            record[format!("{part}_nodes")] = json!(nodes.len());
            record["classes"][part] = names.iter().zip(&scores.classes).map(named).collect();
            let of_split = if own_split == Some(false) { "  (not the run's split)" } else { "" };
            write!(
                text,
                "\n{part:<6}{:>10}{:>width$}{:>10}{of_split}",
                nodes.len(),
                figure(scores.score),
                figure(scores.loss)
            )?;
        }
        text += &caveat(self.eval_fanout);
        if let Some((part, scores)) =
            Split::PARTS.iter().zip(&scores).rfind(|(_, scores)| scores.loss.is_some())
        {
            let kind = if metric.is_of_quantities() { "target" } else { "class" };
            write!(text, "\n\nby {kind}, on {part}:{}", class_table(names, kind, scores, metric)?)?;
        }
        if let Some(class) = model.description.positive_class {
            text += &super::thresholds::describe(&scores, class, &names[class], &mut record)?;
        }
        let is_unrecorded = model.description.training_nodes.is_none() && own_split != Some(true);
        let doubt = unseen.remark().or(is_unrecorded.then(|| UNRECORDED.to_owned()));
        Ok(Evaluation { record, text, doubt, placement: plan.placement })
    }

    /// The nodes to score, and whether the split is the model's own, if anything says.
    fn unseen(&self, model: &Model, dataset: &Dataset, split: &Split) -> (Unseen, Option<bool>) {
        let description = &model.description;
        if let Some(training_nodes) = &description.training_nodes {
            let unseen = training_nodes.unseen(dataset, split);
            let is_own = unseen.is_own;
            return (unseen, Some(is_own));
        }
        // A model of version 1 has no record of its own, but its run's folder has the data's fingerprint.
        let origin = self.run.and_then(|run| Origin::read(run).ok());
        let is_same_data = origin.map(|origin| dataset.has_fingerprint(&origin.fingerprint));
        match dataset.split(description.split).ok().filter(|_| is_same_data == Some(true)) {
            Some(own) => {
                let unseen =
                    TrainingNodes::default().and(dataset, &own.train).unseen(dataset, split);
                let is_own = unseen.is_own;
                (unseen, Some(is_own))
            }
            None => (Unseen::whole(split), is_same_data),
        }
    }
}

fn named((name, score): (&String, &ClassScore)) -> Value {
    let mut record = json!(score);
    record["class"] = json!(name);
    record
}

fn class_table(names: &[String], kind: &str, scores: &Scores, metric: Metric) -> Result<String> {
    type Column = (&'static str, fn(&ClassScore) -> Option<f64>);
    let mut columns: Vec<Column> = match metric.is_of_quantities() {
        true => {
            vec![("r2", |class| class.r2), ("mae", |class| class.mae), ("rmse", |class| class.rmse)]
        }
        false => vec![
            ("precision", |class| class.precision),
            ("recall", |class| class.recall),
            ("f1", |class| class.f1),
        ],
    };
    match metric {
        Metric::RocAuc => columns.push(("roc-auc", |class| class.roc_auc)),
        Metric::AveragePrecision => columns.push(("av. prec.", |class| class.average_precision)),
        _ => {}
    }
    let mut table = String::new();
    let mut add_row = |nodes: &str, cells: Vec<String>, name: &str| {
        write!(table, "\n{nodes:>10}")?;
        cells.iter().try_for_each(|cell| write!(table, " {cell:>9}"))?;
        // Escaped so that a terminal obeys nothing in a class's name.
        let visible =
            |c: char| if c.is_control() { c.escape_default().to_string() } else { c.to_string() };
        write!(table, "  {}", name.chars().map(visible).collect::<String>())
    };
    add_row("nodes", columns.iter().map(|(heading, _)| (*heading).to_owned()).collect(), kind)?;
    for (name, class) in names.iter().zip(&scores.classes) {
        add_row(
            &class.support.to_string(),
            columns.iter().map(|(_, score)| figure(score(class))).collect(),
            name,
        )?;
    }
    Ok(table)
}
