//! Training.

use std::path::Path;

use super::failure::failure;
use super::relay::Relay;
use super::settings::on_threads;
use super::{Dataset, Epoch, Error, Model, Observer, Settings};
use crate::cluster::World;
use crate::config::spelling;
use crate::job::{self, Keeping, Training};
use crate::report;

/// What [`train`] gives.
#[non_exhaustive]
pub struct Trained {
    /// That of the epoch with the best validation score.
    pub model: Model,
    /// The model's scores, where the data set has such nodes.
    pub val: Option<f64>,
    pub test: Option<f64>,
    /// What those scores are, as `--metric` spells it.
    pub metric: String,
    pub best_epoch: u32,
    pub history: Vec<Epoch>,
    /// A whole HTML page.
    pub report: String,
}

/// Where a new run is kept.
#[derive(Clone, Copy)]
#[non_exhaustive]
pub enum Folder<'a> {
    None,
    /// As `--out`.
    New(&'a Path),
    /// As `--out` with `--force`.
    Replaced(&'a Path),
}

impl<'a> Folder<'a> {
    /// Its path, and whether it may replace what is there.
    pub(super) fn with_force(self) -> Option<(&'a Path, bool)> {
        match self {
            Folder::None => None,
            Folder::New(path) => Some((path, false)),
            Folder::Replaced(path) => Some((path, true)),
        }
    }
}

/// Does what `vrgnn train` does, and prints and writes nothing.
pub fn train(dataset: &Dataset, settings: &Settings) -> Result<Trained, Error> {
    train_with(dataset, settings, Folder::None, &mut ())
}

/// The same with a folder, and with a hook.
pub fn train_with(
    dataset: &Dataset,
    settings: &Settings,
    folder: Folder,
    observer: &mut dyn Observer,
) -> Result<Trained, Error> {
    let keeping = folder
        .with_force()
        .map_or(Keeping::Nowhere, |(folder, force)| Keeping::New { folder, force });
    run(Some(dataset), settings, keeping, observer)
}

/// Does what `vrgnn train --resume` does. It needs the data set only if that has moved, or was made from memory.
pub fn resume(
    folder: &Path,
    dataset: Option<&Dataset>,
    settings: &Settings,
    observer: &mut dyn Observer,
) -> Result<Trained, Error> {
    run(dataset, settings, Keeping::Resumed(folder), observer)
}

fn run(
    dataset: Option<&Dataset>,
    settings: &Settings,
    keeping: Keeping,
    observer: &mut dyn Observer,
) -> Result<Trained, Error> {
    let training = Training::new(World::ALONE, &settings.0, keeping).map_err(failure)?;
    on_threads(training.config.threads, || {
        let job::Trained { task, outcome, source, .. } =
            training.run(dataset.map(Dataset::for_job), &mut Relay::new(observer))?;
        if let Some(error) = &outcome.unsaved {
            observer.remark(&format!(
                "warning: training has finished, and only this is not saved: {error:#}"
            ));
        }
        Ok(Trained {
            report: report::run::page(&task, &outcome, None, &source)?,
            model: Model(outcome.model),
            val: outcome.summary.val,
            test: outcome.summary.test,
            metric: spelling(outcome.summary.metric),
            best_epoch: outcome.summary.best_epoch,
            history: outcome.epochs,
        })
    })
}
