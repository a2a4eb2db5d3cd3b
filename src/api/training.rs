//! Training.

use std::path::Path;

use anyhow::Result;

use super::failure::failure;
use super::fallback::warn_of_unused_gpu;
use super::settings::on_threads;
use super::{Dataset, Epoch, Error, Model, Observer, Settings};
use crate::config::{Config, spelling};
use crate::data::Resources;
use crate::machine::Machine;
use crate::report;
use crate::train::{Origin, Run, RunFolder, Saved, Task, changed, remarks, settled};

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
    settings.run(|config, machine| {
        warn_of_unused_gpu(config, machine, observer);
        let out = match folder {
            Folder::None => None,
            Folder::New(path) => RunFolder::check_way(path, false).map(|()| Some(path))?,
            Folder::Replaced(path) => RunFolder::check_way(path, true).map(|()| Some(path))?,
        };
        let task = Task::new(&dataset.data, &settled(config, machine)?)?;
        let run = Run::new(&task, machine, None)?;
        let origin = Origin::of(dataset.source.clone(), &dataset.data, None)?;
        let folder = out.map(|path| RunFolder::create(path, &task.config, origin)).transpose()?;
        announce(&task, machine, observer);
        finish(run, &task, dataset, folder, observer)
    })
}

/// Does what `vrgnn train --resume` does. It needs the data set only if that has moved, or was made from memory.
pub fn resume(
    folder: &Path,
    dataset: Option<&Dataset>,
    settings: &Settings,
    observer: &mut dyn Observer,
) -> Result<Trained, Error> {
    let saved = Saved::read(folder).map_err(failure)?;
    let config: Config =
        changed(&saved.config, &settings.flags, settings.file.as_deref()).map_err(failure)?;
    on_threads(config.threads, || {
        let mut folder = RunFolder::reopen(folder, saved.origin.clone())?;
        let machine = &Machine::choose(&config)?;
        warn_of_unused_gpu(&config, machine, observer);
        let reopen = || {
            let resources = Resources::within(config.memory_limit);
            let source = saved.source(None)?;
            anyhow::Ok(Dataset { data: source.open(resources)?, source })
        };
        let dataset = dataset.cloned().map_or_else(reopen, Ok)?;
        let origin = Origin::of(dataset.source.clone(), &dataset.data, Some(&saved.origin))?;
        let world = crate::cluster::World::ALONE;
        let task = Task::among(
            world,
            &dataset.data,
            &settled(&config, machine)?,
            saved.checkpoint.as_ref(),
        )?;
        let run = Run::new(&task, machine, saved.checkpoint)?;
        folder.resume(origin, &task.config, run.progress())?;
        announce(&task, machine, observer);
        finish(run, &task, &dataset, Some(folder), observer)
    })
}

fn announce(task: &Task, machine: &Machine, observer: &mut dyn Observer) {
    observer.remark(&machine.explanation);
    remarks::at_start(task).iter().for_each(|text| observer.remark(text));
}

fn finish(
    run: Run,
    task: &Task,
    dataset: &Dataset,
    mut folder: Option<RunFolder>,
    observer: &mut dyn Observer,
) -> Result<Trained> {
    let mut relay = Relay { observer, has_had_enough: false };
    let outcome = run.finish(folder.as_mut(), &mut relay)?;
    remarks::at_end(task, &outcome).iter().for_each(|text| observer.remark(text));
    // The caller gets the model anyway, so a full disk must not cost it the run.
    let reported =
        folder.map_or(Ok(()), |folder| report::run::write(task, &outcome, None, &folder));
    if let Some(error) = outcome.unsaved.as_ref().or(reported.as_ref().err()) {
        observer.remark(&format!(
            "warning: training has finished, and only this is not saved: {error:#}"
        ));
    }
    Ok(Trained {
        report: report::run::page(task, &outcome, None, &dataset.source)?,
        model: Model(outcome.model),
        val: outcome.summary.val,
        test: outcome.summary.test,
        metric: spelling(outcome.summary.metric),
        best_epoch: outcome.summary.best_epoch,
        history: outcome.epochs,
    })
}

struct Relay<'a> {
    observer: &'a mut dyn Observer,
    has_had_enough: bool,
}

impl crate::train::Observer for Relay<'_> {
    fn stepped(&mut self, done: u32, total: u32) {
        self.observer.progress(done.into(), total.into());
    }

    fn epoch(&mut self, epoch: &Epoch) -> Result<()> {
        self.has_had_enough = self.observer.epoch(epoch).is_break();
        Ok(())
    }

    fn could_not_save(&mut self, error: &anyhow::Error) {
        self.observer.remark(&format!("warning: {error:#}; training goes on"));
    }

    fn interrupted(&self) -> bool {
        self.observer.is_interrupted()
    }

    fn has_had_enough(&self) -> bool {
        self.has_had_enough
    }
}
