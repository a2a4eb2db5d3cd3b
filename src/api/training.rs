//! Training.

use std::path::Path;

use super::failure::failure;
use super::relay::Relay;
use super::settings::on_threads;
use super::{Dataset, Epoch, Error, Model, Observer, Settings};
use crate::cluster::World;
use crate::job::{self, Keeping};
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

/// A new run. Settings that stand alone make one that writes nothing, and that nobody follows.
///
/// ```no_run
/// use vrgnn::{Dataset, Folder, Settings, Training};
///
/// let settings = Settings::default();
/// let training = Training::from(&settings).folder(Folder::New("run".as_ref()));
/// vrgnn::train(&Dataset::open("demo")?, training)?;
/// # Ok::<(), vrgnn::Error>(())
/// ```
pub struct Training<'a> {
    settings: &'a Settings,
    folder: Folder<'a>,
    observer: Option<&'a mut dyn Observer>,
}

impl<'a> From<&'a Settings> for Training<'a> {
    fn from(settings: &'a Settings) -> Self {
        Training { settings, folder: Folder::None, observer: None }
    }
}

impl<'a> Training<'a> {
    pub fn folder(self, folder: Folder<'a>) -> Self {
        Training { folder, ..self }
    }

    pub fn observer(self, observer: &'a mut dyn Observer) -> Self {
        Training { observer: Some(observer), ..self }
    }
}

/// Does what `vrgnn train` does, and prints nothing.
pub fn train<'a>(dataset: &Dataset, training: impl Into<Training<'a>>) -> Result<Trained, Error> {
    let Training { settings, folder, observer } = training.into();
    let keeping = folder
        .with_force()
        .map_or(Keeping::Nowhere, |(folder, force)| Keeping::New { folder, force });
    run(Some(dataset), settings, keeping, observer.unwrap_or(&mut ()))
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
    let training = job::Training::new(World::ALONE, &settings.0, keeping).map_err(failure)?;
    on_threads(training.config.threads, || {
        let job::Trained { task, outcome, source, journal, .. } =
            training.run(dataset.map(Dataset::for_job), &mut Relay::new(observer))?;
        if let Some(error) = &outcome.unsaved {
            observer.remark(&format!(
                "warning: training has finished, and only this is not saved: {error:#}"
            ));
        }
        Ok(Trained {
            report: report::run::page(&task, &outcome, (journal.as_ref(), None), &source)?,
            model: Model(outcome.model),
            val: outcome.summary.val,
            test: outcome.summary.test,
            metric: outcome.summary.metric.to_string(),
            best_epoch: outcome.summary.best_epoch,
            history: outcome.epochs,
        })
    })
}
