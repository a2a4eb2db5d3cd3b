//! A saved model's scores on each part of a split and for each class, as JSON and as text.

use std::fmt::Write;
use std::path::Path;
use std::time::Instant;

use anyhow::Result;
use serde_json::{Value, json};

use super::{caveat, figure, links};
use crate::data::{Dataset, Metric, Split};
use crate::machine::{CountingAllocator, Machine, Placement};
use crate::model::{
    ClassScore, LinkEvaluation, Model, Progress, Scores, Thinning, TrainingNodes, Unseen,
    rarer_class,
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
        let description = &model.description;
        check_metric(metric, !description.units.is_empty(), description.links.is_some())?;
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
        model.description.metric = metric;
        if model.description.links.is_some() {
            return self.evaluate_links(&model, (dataset, machine), progress);
        }
        let (unseen, own_split) = self.unseen(&model, dataset, split);
        let parts = unseen.split.parts();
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
        let mut record = self.record(metric, machine, plan.placement, start);
        record["own_split"] = json!(own_split);
        let names = &model.description.class_names;
        let width = (metric.to_string().len() + 2).max(10);
        let mut text = format!("{:<6}{:>10}{:>width$}{:>10}", "", "nodes", metric, "loss");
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

    /// What every evaluation says of itself.
    fn record(
        &self,
        metric: Metric,
        machine: &Machine,
        placement: Placement,
        start: Instant,
    ) -> Value {
        json!({
            "event": "done",
            "metric": metric,
            "device": machine.device,
            "placement": placement,
            "eval_fanout": self.eval_fanout,
            "eval_seconds": start.elapsed().as_secs_f64(),
            "peak_bytes": CountingAllocator::peak(),
        })
    }

    fn evaluate_links(
        &self,
        model: &Model,
        on: (&Dataset, &Machine),
        progress: Progress,
    ) -> Result<Evaluation> {
        let start = Instant::now();
        let LinkEvaluation { scores, remark, plan } =
            model.evaluate_links(on, Thinning::new(self.eval_fanout, self.seed), progress)?;
        let mut record = self.record(model.description.metric, on.1, plan.placement, start);
        record["train"] = Value::Null;
        let mut tables = Vec::new();
        for (part, scores) in Split::PARTS[1..].iter().zip(&scores) {
            let table = scores.links.as_ref().expect("it was asked for every detail");
            record[part] = json!(scores.score);
            record[format!("{part}_links")] = json!(table.links);
            record[format!("{part}_nodes")] = json!(table.ranked_nodes);
            record["scores"][part] = links::record(table);
            tables.push(match table.links {
                0 => format!("{part}: no links\n"),
                _ => format!("{}:\n{}", links::caption(table), links::table(table)),
            });
        }
        let text = tables.join("\n").trim_end().to_owned() + &caveat(self.eval_fanout);
        Ok(Evaluation { record, text, doubt: remark, placement: plan.placement })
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
