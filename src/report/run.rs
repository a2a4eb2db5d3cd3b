//! The report of one training run.

use anyhow::Result;
use maud::html;

use super::Profile;
use super::chart::{Across, Curves};
use super::folder::{LOSS_BY_EPOCH, VAL_BY_EPOCH};
use super::page::{Subject, columns_left_out, plots};
use super::table::{ABSENT, duration, score};
use crate::config::Bytes;
use crate::data::Source;
use crate::files::replace;
use crate::job::Journal;
use crate::train::folder::{PROFILE, REPORT};
use crate::train::{Epoch, Outcome, RunFolder, Task};

/// Writes `report.html` into the run's folder, and the profile if there is one.
pub fn write(
    task: &Task,
    outcome: &Outcome,
    (journal, profile): (Option<&Journal>, Option<&Profile>),
    folder: &RunFolder,
) -> Result<()> {
    // The new run could not write its model, so the old one keeps its report.
    if folder.holds_old_run() {
        return Ok(());
    }
    if let Some(profile) = profile {
        let lines = profile.records()?.into_iter().map(|record| format!("{record}\n"));
        replace(&folder.file(PROFILE), lines.collect::<String>())?;
    }
    replace(&folder.file(REPORT), page(task, outcome, (journal, profile), &folder.origin.source)?)
}

pub fn page(
    task: &Task,
    outcome: &Outcome,
    (journal, profile): (Option<&Journal>, Option<&Profile>),
    source: &Source,
) -> Result<String> {
    let Outcome { summary, epochs, .. } = outcome;
    let metric = summary.metric.to_string();
    let curve = |name, value: fn(&Epoch) -> Option<f64>| {
        let points = epochs.iter().filter_map(|epoch| Some((epoch.epoch.into(), value(epoch)?)));
        let series = vec![("", points.collect())];
        Curves { across: Across::Epochs, series, level: None, zoom: false }.draw(name)
    };
    let figures = [
        curve((VAL_BY_EPOCH, &format!("Validation {metric}")), |epoch| epoch.val)?,
        curve((LOSS_BY_EPOCH, "Mean loss of the epoch's steps"), |epoch| Some(epoch.loss))?,
        curve(("val-loss-by-epoch.svg", "Validation loss"), |epoch| epoch.val_loss)?,
    ];
    let figure = |value: Option<f64>| value.map_or(ABSENT.to_owned(), score);
    let mut cards = vec![
        (format!("test {metric}"), figure(summary.test)),
        (format!("validation {metric}"), figure(summary.val)),
        ("best epoch".to_owned(), format!("{} of {}", summary.best_epoch, summary.epochs)),
        ("final training loss".to_owned(), figure(summary.train_loss)),
        ("training time".to_owned(), duration(epochs.iter().map(|e| e.train_seconds).sum())),
        ("evaluation time".to_owned(), duration(summary.eval_seconds)),
        ("peak host memory".to_owned(), Bytes(summary.peak_bytes).to_string()),
    ];
    cards.retain(|(name, _)| !(summary.metric.is_of_links() && name.ends_with("training loss")));
    if summary.device_bytes > 0 {
        cards.push(("GPU memory".to_owned(), Bytes(summary.device_bytes).to_string()));
    }
    let body = html! {
        dl.cards { @for (name, value) in &cards { div { dt { (name) } dd { (value) } } } }
        (plots(&Vec::from_iter(figures.into_iter().flatten())))
        p.note {
            "Scores are those of the best epoch, whose model is kept. They "
            @if !summary.metric.is_of_links() { "and the final loss " }
            @match summary.eval_fanout {
                None => "are exact",
                Some(fanout) => { "come from a sample of at most " (fanout) " of each node's neighbours" }
            }
            "; a step's loss comes with sampling and dropout."
        }
        @if let Some(journal) = journal { (super::search::section(journal, summary.metric, summary.val)?) }
        @if let Some(links) = &outcome.links { (super::links::section(links)) }
        (super::test_nodes::section(&task.description, &outcome.test_scores)?)
        (columns_left_out(&task.dataset))
        @if let Some(profile) = profile {
            h2 { "Where a step's time goes" }
            p.note { (profile.setup().to_string()) }
            (profile.table())
        }
    };
    let subject = Subject { source, dataset: &task.dataset, config: &task.config };
    subject.page_with("Training", body, &task.config.in_effect())
}
