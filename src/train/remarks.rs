//! What a user should hear of a run, above all if it works but probably not as they mean.

use anyhow::Result;

use super::{Outcome, Task};
use crate::config::spelling;
use crate::data::wording::{counted, quoted};
use crate::data::{Labels, Metric, label_warnings};
use crate::model::InitialWeights;

pub fn at_start(task: &Task, is_new: bool) -> Result<Vec<String>> {
    let mut remarks = Vec::new();
    let (config, split) = (&task.config, task.split());
    let method = match config.model.reads_edges() {
        true => format!(
            "the {} sampler and the {} estimator",
            spelling(config.sampler),
            spelling(config.estimator)
        ),
        false => "no edges".to_owned(),
    };
    remarks.push(format!(
        "training {} with {method} on {}, {} an epoch",
        spelling(config.model),
        counted(split.train.len(), "node"),
        counted(task.steps_per_epoch, "step"),
    ));
    remarks.extend(label_warnings(&task.dataset, config.split));
    if split.val.is_empty() {
        remarks.push("there are no validation nodes, so the last epoch is kept".to_owned());
    }
    if split.test.is_empty() {
        remarks.push("there are no test nodes, so there is no test score".to_owned());
    }
    if config.sampler.has_fanout() && config.fanout.0.len() > config.layers {
        let (listed, layers) = (config.fanout.0.len(), counted(config.layers, "layer"));
        remarks.push(format!(
            "warning: --fanout lists {listed} numbers, and the model has {layers}; --layers sets its depth"
        ));
    }
    if config.patience.is_some() && (split.val.is_empty() || config.eval_every == 0) {
        remarks.push(
            "warning: --patience does nothing without validation scores along the way".to_owned(),
        );
    }
    if is_new {
        warn_of_initial_model(task, &mut remarks)?;
    }
    Ok(remarks)
}

pub fn at_end(task: &Task, outcome: &Outcome) -> Vec<String> {
    let summary = &outcome.summary;
    let mut remarks = Vec::new();
    if summary.val.is_none() && !task.split().val.is_empty() {
        remarks.push("the validation nodes are too few or all of one class, which leaves their score undefined, so the last epoch is kept".to_owned());
    }
    let steps = outcome.epochs.iter().map(|epoch| epoch.steps).sum::<u32>();
    if steps < task.total_steps && task.config.patience.is_some() {
        remarks.push(format!(
            "stopped early: no better validation score since epoch {}",
            summary.best_epoch
        ));
    }
    warn_of_imbalance(task, summary.val, &mut remarks);
    remarks
}

/// Says how the run differs from the one that made its `--init` model.
fn warn_of_initial_model(task: &Task, remarks: &mut Vec<String>) -> Result<()> {
    let initial = task.config.init.as_deref().map(InitialWeights::read).transpose()?;
    // Any other file of weights has nothing to compare.
    let Some(initial) = initial.and_then(|weights| weights.description) else { return Ok(()) };
    let current = &task.description;
    let features = initial.feature_names.as_ref().zip(current.feature_names.as_ref());
    if initial.class_names != current.class_names || features.is_some_and(|(a, b)| a != b) {
        remarks.push("warning: the --init model has other class or feature names, or another order; its weights are taken by position".to_owned());
    }
    for difference in initial.architecture.differences(&current.architecture) {
        remarks.push(format!(
            "warning: the --init model has {difference}; its weights are taken as they are"
        ));
    }
    if initial.scaling != current.scaling {
        remarks.push(format!(
            "warning: the features are scaled afresh ({}), and not as for the --init model ({}); \
             --keep-scaling keeps the model's scaling",
            spelling(current.scaling.kind()),
            spelling(initial.scaling.kind())
        ));
    }
    Ok(())
}

/// Says when accuracy would be as high for a model that always gives the commonest class.
fn warn_of_imbalance(task: &Task, val: Option<f64>, remarks: &mut Vec<String>) {
    /// Above this share of one class, accuracy hides the others however well the model does.
    const DOMINANT: f64 = 0.9;
    let Labels::Single(labels) = &task.dataset.labels else { return };
    let split = task.split();
    let nodes = if split.val.is_empty() { &split.train } else { &split.val };
    let mut counts = vec![0usize; task.dataset.class_names.len()];
    nodes.iter().for_each(|&node| counts[labels[node as usize] as usize] += 1);
    let Some((class, &count)) = counts.iter().enumerate().max_by_key(|&(_, count)| count) else {
        return;
    };
    let share = count as f64 / nodes.len() as f64;
    let is_no_better = share > 0.5 && val.is_some_and(|val| val <= share);
    if matches!(task.description.metric, Metric::Accuracy | Metric::MicroF1)
        && (share >= DOMINANT || is_no_better)
    {
        remarks.push(format!(
            "warning: always predicting {} would score {share:.4}, so this score says little of the \
             other classes; use --class-weights balanced and --metric roc-auc or average-precision",
            quoted(&task.dataset.class_names[class])
        ));
    }
}
