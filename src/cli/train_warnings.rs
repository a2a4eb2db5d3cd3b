//! Points out runs that work, but probably not as their user means.

use anyhow::Result;
use vrgnn::config::spelling;
use vrgnn::data::wording::quoted;
use vrgnn::data::{Labels, Metric};
use vrgnn::model::InitialWeights;
use vrgnn::train::Task;

use super::output::remark;

/// Says how the run differs from the one that made its `--init` model.
pub fn warn_of_initial_model(task: &Task) -> Result<()> {
    let initial = task.config.init.as_deref().map(InitialWeights::read).transpose()?;
    // Any other file of weights has nothing to compare.
    let Some(initial) = initial.and_then(|weights| weights.description) else { return Ok(()) };
    let current = &task.description;
    let features = initial.feature_names.as_ref().zip(current.feature_names.as_ref());
    if initial.class_names != current.class_names || features.is_some_and(|(a, b)| a != b) {
        remark(
            "warning: the --init model has other class or feature names, or another order; its weights are taken by position",
        );
    }
    for difference in initial.architecture.differences(&current.architecture) {
        remark(format_args!(
            "warning: the --init model has {difference}; its weights are taken as they are"
        ));
    }
    if initial.scaling != current.scaling {
        remark(format_args!(
            "warning: the features are scaled afresh ({}), and not as for the --init model ({}); \
             --keep-scaling keeps the model's scaling",
            spelling(current.scaling.kind()),
            spelling(initial.scaling.kind())
        ));
    }
    Ok(())
}

/// Says when accuracy would be as high for a model that always gives the commonest class.
pub fn warn_of_imbalance(task: &Task, val: Option<f64>) {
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
        remark(format_args!(
            "warning: always predicting {} would score {share:.4}, so this score says little of the \
             other classes; use --class-weights balanced and --metric roc-auc or average-precision",
            quoted(&task.dataset.class_names[class])
        ));
    }
}
