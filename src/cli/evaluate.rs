//! `vrgnn evaluate`.

use std::fmt::Write;
use std::path::{Path, PathBuf};
use std::time::Instant;

use anyhow::Result;
use serde_json::{Value, json};
use vrgnn::config::spelling;
use vrgnn::data::{Dataset, Metric, Split};
use vrgnn::machine::CountingAllocator;
use vrgnn::model::{ClassScore, Model, Scores, SplitMatch, rarer_class};
use vrgnn::train::folder::model_path;
use vrgnn::train::{Origin, check_metric};

use super::data::DataArgs;
use super::eval_fanout::{EvalFanout, caveat};
use super::output::{Output, figure, remark};
use super::predict::warn_of_other_edges;
use super::progress::Bar;
use super::settings::{MachineSettings, announce_placement, start_machine};

/// Score a saved model on each split and for each class
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  vrgnn evaluate run graph.store\n  vrgnn evaluate run graph.store --metric roc-auc --json"
)]
pub struct Evaluate {
    /// A run's folder, or a model file
    run: PathBuf,
    /// The score [default: the one that the model was trained with]
    #[arg(long, ignore_case = true)]
    metric: Option<Metric>,
    /// Which of several stored splits [default: the one that the model was trained on]
    #[arg(long, value_name = "N")]
    split: Option<usize>,
    #[command(flatten)]
    sampling: EvalFanout,
    #[command(flatten)]
    machine: MachineSettings,
    #[command(flatten)]
    data: DataArgs,
}

pub fn run(mut evaluate: Evaluate, output: Output) -> Result<()> {
    let mut model = Model::load(&model_path(&evaluate.run)?)?;
    let machine = start_machine(&evaluate.machine.0)?;
    let metric = evaluate.metric.unwrap_or(model.description.metric);
    check_metric(metric, !model.description.units.is_empty())?;
    evaluate.data.expect(&model, true);
    let dataset = evaluate.data.open(machine.memory_limit)?;
    warn_of_other_edges(&model, &dataset);
    let trained_on = if dataset.splits.len() > 1 { model.description.split } else { 0 };
    let split = dataset.split(evaluate.split.unwrap_or(trained_on))?;
    let parts = split.parts();
    let split_match = match_split(&evaluate.run, &model, &dataset, split);
    // Whoever names a split knows that it is another one.
    let is_withheld = split_match == Some(SplitMatch::Leaking) && evaluate.split.is_none();
    model.description.metric = metric;
    // A model of version 1 does not say which class is the positive one.
    if model.description.positive_class.is_none()
        && model.description.class_names == dataset.class_names
    {
        model.description.positive_class = rarer_class(&dataset, &split.train);
    }
    let start = Instant::now();
    let (mut scores, plan) = model.evaluate(
        (&dataset, &machine),
        evaluate.sampling.thinning(),
        &parts,
        &mut Bar::of_rows(),
    )?;
    let eval_seconds = start.elapsed().as_secs_f64();

    announce_placement(plan.placement, &machine);
    warn_of_split(split_match, is_withheld);
    if is_withheld {
        scores[1..].fill(Scores::default());
    }
    let is_other = split_match.is_some_and(|found| found != SplitMatch::Same);
    let names = &model.description.class_names;
    let mut record = json!({"event": "done", "metric": metric, "device": machine.device});
    record["placement"] = json!(plan.placement);
    record["own_split"] = json!(split_match.map(|found| found == SplitMatch::Same));
    record["eval_fanout"] = json!(evaluate.sampling.eval_fanout);
    record["eval_seconds"] = json!(eval_seconds);
    record["peak_bytes"] = json!(CountingAllocator::peak());
    let width = (spelling(metric).len() + 2).max(10);
    let mut text = format!("{:<6}{:>10}{:>width$}{:>10}", "", "nodes", spelling(metric), "loss");
    for ((part, nodes), scores) in Split::PARTS.iter().zip(parts).zip(&scores) {
        record[part] = json!(scores.score);
        record[format!("{part}_loss")] = json!(scores.loss);
        record["classes"][part] = names.iter().zip(&scores.classes).map(named).collect();
        let of_split = if is_other { "  (not the run's split)" } else { "" };
        write!(
            text,
            "\n{part:<6}{:>10}{:>width$}{:>10}{of_split}",
            nodes.len(),
            figure(scores.score),
            figure(scores.loss)
        )?;
    }
    text += &caveat(evaluate.sampling.eval_fanout);
    if let Some((part, scores)) =
        Split::PARTS.iter().zip(&scores).rfind(|(_, scores)| scores.loss.is_some())
    {
        let kind = if metric.is_of_quantities() { "target" } else { "class" };
        write!(text, "\n\nby {kind}, on {part}:{}", class_table(names, kind, scores, metric)?)?;
    }
    if let Some(class) = model.description.positive_class {
        text += &super::thresholds::describe(&scores, class, &names[class], &mut record)?;
    }
    output.result(&record, text)
}

/// `None` if nothing says what the model was trained on.
fn match_split(run: &Path, model: &Model, dataset: &Dataset, split: &Split) -> Option<SplitMatch> {
    let description = &model.description;
    if let Some(trained) = &description.training_nodes {
        return Some(trained.compare(dataset, split));
    }
    // A model of version 1 has no record of its own, but its run's folder has the data's fingerprint.
    let is_same = dataset.has_fingerprint(&Origin::read(run).ok()?.fingerprint)
        && dataset.split(description.split).is_ok_and(|own| *own.train == *split.train);
    Some(if is_same { SplitMatch::Same } else { SplitMatch::Other })
}

fn warn_of_split(split_match: Option<SplitMatch>, is_withheld: bool) {
    const REMEDY: &str = "a split column in the node table keeps each node's part";
    match split_match {
        Some(SplitMatch::Same) => {}
        Some(SplitMatch::Leaking) => remark(format_args!(
            "warning: this is another split than the run's, and the model was trained on some of its \
             validation and test nodes, so their scores {}; {REMEDY}",
            if is_withheld { "are left out" } else { "are too high" }
        )),
        Some(SplitMatch::Other) => remark(format_args!(
            "warning: this is another split than the run's, so its scores are fair only if the model \
             was trained on none of its validation and test nodes; {REMEDY}"
        )),
        None => remark(
            "this model does not record its split, so these test nodes may have been training nodes",
        ),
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
