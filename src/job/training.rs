//! Trains a model, from the start or from a run's last checkpoint.

use std::path::{Path, PathBuf};
use std::time::Instant;

use anyhow::{Context, Result};

use super::front::announce_placement;
use super::inference::progress;
use super::search::{Journal, Request, Search, Winner, WithoutEpochs};
use super::tasks::{BaseTask, new_task, task_among};
use super::{Data, Epoch, Front, Outcome, Prepared, RunObserver, Settings, Task, choose_machine};
use crate::cluster::World;
use crate::config::{Config, DeviceChoice};
use crate::data::{Check, Dataset, Source};
use crate::machine::{Machine, Plan};
use crate::model::Shelf;
use crate::report;
use crate::train::{
    Checkpoint, Origin, Progress, Run, RunFolder, Saved, changed, plan, remarks, settled,
};

/// Where a run is kept.
#[derive(Clone, Copy)]
pub enum Keeping<'a> {
    Nowhere,
    /// With `force`, in place of any run that the folder holds.
    New {
        folder: &'a Path,
        force: bool,
    },
    /// The folder holds the run so far.
    Resumed(&'a Path),
}

/// A run that has passed the checks which need no data.
pub struct Training<'a> {
    pub config: Config,
    world: World,
    keeping: Keeping<'a>,
    saved: Option<Saved>,
    /// `Some` if a search comes first.
    request: Option<Request>,
    /// That of the search which found the settings, or is still to find them.
    journal: Option<Journal>,
    /// A resumed run claims its folder at once. Only the first rank has one.
    folder: Option<RunFolder>,
}

pub struct Trained {
    pub task: Task,
    /// Its `unsaved` covers the report too.
    pub outcome: Outcome,
    pub source: Source,
    pub journal: Option<Journal>,
    /// Only the first rank has it.
    pub folder: Option<PathBuf>,
}

impl<'a> Training<'a> {
    pub fn new(world: World, settings: &Settings, keeping: Keeping<'a>) -> Result<Self> {
        let mut training = match keeping {
            Keeping::Resumed(path) => Self::resumed(world, settings, path)?,
            _ => {
                let config = settings.resolve()?;
                let request = Request::of(settings, &config)?;
                Training {
                    config,
                    world,
                    keeping,
                    saved: None,
                    request,
                    journal: None,
                    folder: None,
                }
            }
        };
        if let (Keeping::New { folder, force }, true) = (keeping, world.is_first()) {
            RunFolder::check_way(folder, force)?;
        }
        training.config.search = None;
        Ok(training)
    }

    fn resumed(world: World, settings: &Settings, path: &'a Path) -> Result<Self> {
        let saved = Saved::read(path)?;
        let folder = world.is_first().then(|| RunFolder::reopen(path, saved.origin.clone()));
        let folder = folder.transpose()?;
        let mut request = None;
        let journal = Journal::read(path);
        // Until the winner has written a checkpoint, the folder's settings ask for a search.
        let (config, journal) = if saved.config.search == Some(true) {
            let journal = journal?;
            let request = request.insert(journal.request()?);
            request.change_machine(settings)?;
            (request.config.clone(), Some(journal))
        } else {
            (changed(&saved.config, &settings.flags, settings.file.as_ref())?, journal.ok())
        };
        let keeping = Keeping::Resumed(path);
        Ok(Training { config, world, keeping, saved: Some(saved), request, journal, folder })
    }

    /// A resumed run needs `data` only if its own has moved, or was made from memory.
    pub fn run(mut self, data: Option<Data>, front: &mut dyn Front) -> Result<Trained> {
        let machine = choose_machine(self.world, &self.config, front)?;
        let Prepared { dataset, source } = self.prepare(data, front)?;
        let mut expected = self.saved.as_ref().map(|saved| saved.origin.clone());
        let origin = Origin::of(source.clone(), &dataset, expected.as_ref())?;
        let mut checkpoint = self.saved.take().and_then(|saved| saved.checkpoint);
        let mut config = settled(&self.config, &machine)?;
        let request = self.take_request(&dataset, &config, front)?;
        config.effort = None;

        let has_searched = request.is_some();
        let mut has_had_enough = false;
        let mut saved_steps = 0;
        let task = if let Some((request, base)) = request {
            let winner = self.search(&request, (&base, &origin), checkpoint, &machine, front)?;
            config = winner.config;
            checkpoint = winner.checkpoint;
            saved_steps = winner.steps;
            expected = None;
            self.journal = Some(winner.journal);
            let trial = checkpoint.as_ref().map(|checkpoint| &checkpoint.snapshot.progress.epochs);
            if let Some(last) = report_epochs(trial.map_or(&[], Vec::as_slice), front)? {
                // The trial has gone past that epoch, so the run starts again and ends there.
                config.epochs = last;
                checkpoint = None;
                has_had_enough = true;
            }
            base.candidate(self.world, &config)?
        } else {
            task_among(self.world, &dataset, &config, checkpoint.as_ref(), Shelf::NONE)?
        };

        let origin = origin.with_wiring(&task.wiring, expected.as_ref())?;
        check_agreement(&task)?;
        let mut run = Run::new(&task, &machine, checkpoint)?;
        // The run holds what it needs, and no other follows.
        task.shelf.clear();
        run.catch_up_to(saved_steps);
        self.begin_folder(origin, &task.config, run.progress())?;
        if matches!(self.keeping, Keeping::Resumed(_)) && !has_searched {
            let steps = run.progress().steps;
            front.remark(&format!("resuming after step {steps} of {}", task.total_steps));
        }
        if let Some(transport) = run.transport() {
            let ranks = self.world.size;
            front.remark(&format!(
                "{ranks} ranks share each batch, and sum their gradients through {transport}"
            ));
        }
        announce_placement(run.plan().placement, &machine, front);
        remarks::at_start(&task).iter().for_each(|text| front.remark(text));

        front.training_starts(&task, &machine, self.is_kept());
        let mut outcome = match has_had_enough {
            true => run.finish(self.folder.as_mut(), &mut WithoutEpochs(front))?,
            false => run.finish(self.folder.as_mut(), front)?,
        };
        if let Some((table, links)) = outcome.links.as_mut().zip(task.objective.links())
            && self.world.is_first()
        {
            // The model is saved, so a user who will not wait loses only these figures.
            let added = table.add_baselines(links, &mut progress(front));
            added.err().iter().for_each(|error| front.remark(&format!("no baselines: {error:#}")));
        }
        remarks::at_end(&task, &outcome).iter().for_each(|text| front.remark(text));
        // The caller gets the model anyway, so a full disk must not cost it the run.
        let journal = self.journal;
        if let Some(folder) = &self.folder {
            let reported =
                report::run::write(&task, &outcome, (journal.as_ref(), front.profile()), folder);
            outcome.unsaved = outcome.unsaved.or(reported.err());
        }
        let folder = self.folder.map(|folder| folder.path().to_owned());
        Ok(Trained { task, outcome, source, journal, folder })
    }

    fn is_kept(&self) -> bool {
        !matches!(self.keeping, Keeping::Nowhere)
    }

    /// The request with these settled settings, and as one run, if the data allows a search.
    fn take_request(
        &mut self,
        dataset: &Dataset,
        config: &Config,
        front: &mut dyn Front,
    ) -> Result<Option<(Request, BaseTask)>> {
        let Some(request) = self.request.take() else {
            if config.effort.is_some() {
                front.remark("warning: --effort does nothing in one run; add --search");
            }
            return Ok(None);
        };
        let config = Config { search: Some(true), ..config.clone() };
        let base = BaseTask::new(self.world, dataset, &config)?;
        if base.blind_score().is_none() {
            front.remark("there is no validation score, so there is one run and no search");
            return Ok(None);
        }
        Ok(Some((Request { config, ..request }, base)))
    }

    fn search(
        &mut self,
        request: &Request,
        (base, origin): (&BaseTask, &Origin),
        checkpoint: Option<Checkpoint>,
        machine: &Machine,
        front: &mut dyn Front,
    ) -> Result<Winner> {
        base.check_scorable()?;
        check_agreement(base)?;
        if self.folder.is_none() {
            self.begin_folder(origin.clone(), &request.config, &Progress::new())?;
        }
        front.search_starts(self.is_kept());
        let new = || Journal::new(request, base.blind_score());
        let journal = self.journal.take().map_or_else(new, Ok)?;
        let folder = self.folder.as_mut();
        let mut search = Search { request, base, machine, origin, folder, journal, checkpoint };
        search.write_journal(front);
        search.run(front)
    }

    fn prepare(&self, data: Option<Data>, front: &dyn Front) -> Result<Prepared> {
        let Some(saved) = &self.saved else {
            return data.context("DATA is missing")?.for_training(&self.config, front);
        };
        let moved = match data {
            Some(Data::Prepared(prepared)) => return Ok(*prepared),
            Some(Data::Named(source)) => Some(*source),
            None => None,
        };
        Prepared::open(saved.source(moved)?, Check::Always, &self.config, front)
    }

    fn begin_folder(&mut self, origin: Origin, config: &Config, progress: &Progress) -> Result<()> {
        match (&mut self.folder, self.keeping) {
            (Some(folder), _) => folder.resume(origin, config, progress)?,
            (None, Keeping::New { folder, .. }) if self.world.is_first() => {
                self.folder = Some(RunFolder::create(folder, config, origin)?);
            }
            _ => {}
        }
        Ok(())
    }
}

/// Reports the epochs of the winner's trial. Gives the one after which the front has had enough, if any.
fn report_epochs(epochs: &[Epoch], front: &mut dyn Front) -> Result<Option<u32>> {
    for epoch in epochs {
        front.epoch(epoch)?;
        if front.has_had_enough() {
            return Ok(Some(epoch.epoch));
        }
    }
    Ok(None)
}

/// Ranks that differ in any of this would hang, or train nonsense.
fn check_agreement(task: &Task) -> Result<()> {
    let device = if task.config.device == DeviceChoice::Cpu {
        DeviceChoice::Cpu
    } else {
        DeviceChoice::Cuda(None)
    };
    let shared =
        Config { device, init: None, threads: 0, memory_limit: None, ..task.config.clone() };
    task.world.agree("software", concat!("vrgnn ", env!("CARGO_PKG_VERSION")))?;
    let wiring = task.wiring.fingerprint().unwrap_or_default();
    task.world.agree("data", &format!("fingerprint {}{wiring}", task.dataset.fingerprint))?;
    task.world.agree("settings", &shared.to_toml()?)
}

/// One of a study's many runs, which has no folder and makes no remarks. It also gives the seconds
/// before the first step.
pub fn train_in_memory(
    dataset: &Dataset,
    config: &Config,
    machine: &Machine,
    observer: &mut dyn RunObserver,
) -> Result<(Outcome, f64)> {
    let start = Instant::now();
    let task = new_task(dataset, config)?;
    let run = Run::new(&task, machine, None)?;
    let setup_seconds = start.elapsed().as_secs_f64();
    Ok((run.finish(None, observer)?, setup_seconds))
}

/// What a run would take under the fastest placement that fits, or else under the nearest miss.
pub fn memory_plan(dataset: &Dataset, config: &Config, machine: &Machine) -> Result<Plan> {
    plan(&new_task(dataset, config)?, machine)
}

/// The data that the run in this folder was trained on.
pub fn training_source(folder: &Path) -> Result<Source> {
    Ok(Origin::read(folder)?.source)
}
