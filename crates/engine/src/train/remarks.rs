//! What a user should hear of a run, above all if it works but probably not as they mean.

use vrgnn_store::wording::{counted, listed, quoted};
use vrgnn_store::{Labels, Metric, label_warning};

use super::{Outcome, Task};
use crate::config::spelling;
use crate::model::TrainingLinks;

pub fn at_start(task: &Task) -> Vec<String> {
    let mut remarks = Vec::new();
    let config = &task.config;
    let [train, val, test] = task.part_sizes();
    let example = if task.dataset.links.is_some() { "link" } else { "node" };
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
        counted(train, example),
        counted(task.steps_per_epoch, "step"),
    ));
    remarks.extend(task.architecture().remarks());
    remarks.extend(label_warning(&task.dataset, config.split));
    if val == 0 {
        remarks.push(format!("there are no validation {example}s, so the last epoch is kept"));
    }
    if test == 0 {
        remarks.push(format!("there are no test {example}s, so there is no test score"));
    }
    if config.sampler.has_fanout() && config.fanout.0.len() > config.layers {
        let (listed, layers) = (config.fanout.0.len(), counted(config.layers, "layer"));
        remarks.push(format!(
            "warning: --fanout lists {listed} numbers, and the model has {layers}; --layers sets its depth"
        ));
    }
    if config.patience.is_some() && (val == 0 || config.eval_every == 0) {
        remarks.push(
            "warning: --patience does nothing without validation scores along the way".to_owned(),
        );
    }
    remarks.extend(lazy_update(task).map(str::to_owned));
    remarks.extend(task.unseen.remark());
    let links = task.dataset.links.as_ref().zip(task.objective.links());
    remarks.extend(links.and_then(|(all, unseen)| TrainingLinks::remark(all, unseen)));
    remarks.extend(new_classes(task).filter(|_| links.is_none()));
    remarks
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
    match &outcome.links {
        Some(table) => remarks.extend(table.verdict()),
        None if task.dataset.links.is_some() => {}
        None => warn_of_imbalance(task, summary.val, &mut remarks),
    }
    remarks
}

fn lazy_update(task: &Task) -> Option<&'static str> {
    let remark = match task.lazy_rows() {
        None => "warning: --lazy-adam does nothing, since the first layer multiplies dense rows",
        Some(_) if task.config.weight_decay > 0.0 => {
            "warning: under --lazy-adam only the features that a step uses decay; --lazy-adam=false decays them all"
        }
        Some(_) => "a step updates only the weights of the features that it uses (--lazy-adam)",
    };
    (task.config.lazy_adam == Some(true)).then_some(remark)
}

/// Names the classes that the `--init` model has no weights for.
fn new_classes(task: &Task) -> Option<String> {
    let names = &task.description.class_names;
    let classes = names.iter().zip(task.initial.as_ref()?.own_classes(&task.description));
    let new = listed(classes.filter(|(_, own)| own.is_none()).map(|(name, _)| quoted(name)));
    (!new.is_empty())
        .then(|| format!("the --init model has no output for {new}, which start afresh"))
}

/// Says when accuracy is as high for a model that always gives the commonest class.
fn warn_of_imbalance(task: &Task, val: Option<f64>, remarks: &mut Vec<String>) {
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
    if matches!(task.description.metric, Metric::Accuracy | Metric::MicroF1) && is_no_better {
        remarks.push(format!(
            "warning: always predicting {} would score {share:.4}, and the model does no better; \
             --metric roc-auc shows whether it has learnt anything",
            quoted(&task.dataset.class_names[class])
        ));
    }
}
