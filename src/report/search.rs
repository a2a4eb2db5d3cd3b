//! A search's candidates, on the terminal and in a run's report.

use anyhow::Result;
use maud::{Markup, html};
use serde::Serialize;

use super::table::{duration, score};
use super::{Table, figure};
use crate::data::Metric;
use crate::job::{Candidate, CandidateStatus, Journal, Trial};

#[derive(Serialize)]
#[serde(tag = "event", rename_all = "lowercase")]
pub enum Event<'a> {
    Candidate(&'a Candidate),
}

fn fate(candidate: &Candidate) -> &'static str {
    match candidate.status {
        CandidateStatus::Ok => "",
        CandidateStatus::Dropped => "dropped",
        CandidateStatus::DoesNotFit => "does not fit in memory",
        CandidateStatus::Diverged => "diverged",
    }
}

pub fn line(candidate: &Candidate) -> String {
    let Candidate { candidate: number, name, val, epochs, seconds, .. } = candidate;
    let val = figure(*val);
    let line = format!(
        "candidate {number}  {name:<36}  val {val}  {epochs:>3} epochs  {seconds:.2} s  {}",
        fate(candidate)
    );
    line.trim_end().to_owned()
}

/// `val` is the winner's final validation score.
pub fn section(journal: &Journal, metric: Metric, val: Option<f64>) -> Result<Markup> {
    let mut ranked = Vec::from_iter(&journal.trials);
    ranked.sort_by(|a, b| {
        let merit = |trial: &Trial| {
            let Candidate { val, val_loss, .. } = trial.candidate;
            let val = val.filter(|_| !trial.has_failed());
            val.map(|val| (metric.merit(val), val_loss.map(|loss| -loss)))
        };
        merit(b).partial_cmp(&merit(a)).unwrap_or(std::cmp::Ordering::Equal)
    });
    let mut mlp = None;
    for trial in ranked.iter().rev().filter(|trial| !trial.has_failed()) {
        if !trial.config()?.model.reads_edges() {
            mlp = trial.candidate.val;
        }
    }
    let row = |candidate: &Candidate| {
        let cells = [
            candidate.val.map(score),
            candidate.val_loss.map(score),
            Some(candidate.epochs.to_string()),
            Some(duration(candidate.seconds)),
            Some(fate(candidate).to_owned()),
        ];
        (candidate.name.clone(), cells.to_vec())
    };
    let headings = [&format!("validation {metric}"), "loss", "epochs", "time", ""];
    let table =
        Table::of_rows("candidate", &headings, ranked.iter().map(|trial| row(&trial.candidate)));
    let blind = match metric.is_of_quantities() {
        true => "Always predicting the mean",
        false if metric.is_of_links() => "Ranking the targets by their number of links",
        false => "Always predicting the commonest class",
    };
    let baselines = [("The MLP, which sees no edges,", mlp), (blind, journal.blind_score)];
    Ok(html! {
        h2 { "The search" }
        p.note { "Each candidate had a short trial, and the first of these went on to be the model." }
        (table)
        @for (name, baseline) in baselines {
            @if let Some((val, baseline)) = val.zip(baseline) {
                p { (name) " validates at " (score(baseline)) ". This model gains "
                    (score(metric.merit(val) - metric.merit(baseline))) " over that." }
            }
        }
    })
}
