//! Trains a model, from the start or from a run's last checkpoint.

use std::path::{Path, PathBuf};
use std::time::Instant;

use anyhow::{Context, Result};

use super::front::announce_placement;
use super::{Data, Front, Outcome, Prepared, RunObserver, Settings, Task, choose_machine};
use crate::cluster::World;
use crate::config::{Config, DeviceChoice};
use crate::data::{Check, Dataset, Resources, Source, transient};
use crate::machine::{Machine, Plan};
use crate::report;
use crate::train::{
    Checkpoint, Origin, Run, RunFolder, Saved, changed, initial_model, plan, remarks, settled,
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
    /// A resumed run claims its folder at once. Only the first rank has one.
    folder: Option<RunFolder>,
}

pub struct Trained {
    pub task: Task,
    /// Its `unsaved` covers the report too.
    pub outcome: Outcome,
    pub source: Source,
    /// Only the first rank has it.
    pub folder: Option<PathBuf>,
}

impl<'a> Training<'a> {
    pub fn new(world: World, settings: &Settings, keeping: Keeping<'a>) -> Result<Self> {
        let mut saved = None;
        let mut folder = None;
        let config = match keeping {
            Keeping::Resumed(path) => {
                let saved = saved.insert(Saved::read(path)?);
                folder = world
                    .is_first()
                    .then(|| RunFolder::reopen(path, saved.origin.clone()))
                    .transpose()?;
                changed(&saved.config, &settings.flags, settings.file.as_deref())?
            }
            _ => settings.resolve()?,
        };
        if let (Keeping::New { folder, force }, true) = (keeping, world.is_first()) {
            RunFolder::check_way(folder, force)?;
        }
        Ok(Training { config, world, keeping, saved, folder })
    }

    /// A resumed run needs `data` only if its own has moved, or was made from memory.
    pub fn run(mut self, data: Option<Data>, front: &mut dyn Front) -> Result<Trained> {
        let machine = choose_machine(self.world, &self.config, front)?;
        let Prepared { dataset, source } = self.prepare(data, front)?;
        let expected = self.saved.as_ref().map(|saved| saved.origin.clone());
        let origin = Origin::of(source.clone(), &dataset, expected.as_ref())?;
        let checkpoint = self.saved.take().and_then(|saved| saved.checkpoint);

        let task = task_among(
            self.world,
            &dataset,
            &settled(&self.config, &machine)?,
            checkpoint.as_ref(),
        )?;
        let origin = origin.with_wiring(&task.wiring, expected.as_ref())?;
        check_agreement(&task)?;
        let run = Run::new(&task, &machine, checkpoint)?;
        self.begin_folder(origin, &task, &run, front)?;
        if let Some(transport) = run.transport() {
            let ranks = self.world.size;
            front.remark(&format!(
                "{ranks} ranks share each batch, and sum their gradients through {transport}"
            ));
        }
        announce_placement(run.plan().placement, &machine, front);
        remarks::at_start(&task).iter().for_each(|text| front.remark(text));

        front.training_starts(&task, &machine, !matches!(self.keeping, Keeping::Nowhere));
        let mut outcome = run.finish(self.folder.as_mut(), front)?;
        remarks::at_end(&task, &outcome).iter().for_each(|text| front.remark(text));
        // The caller gets the model anyway, so a full disk must not cost it the run.
        if let Some(folder) = &self.folder {
            let reported = report::run::write(&task, &outcome, front.profile(), folder);
            outcome.unsaved = outcome.unsaved.or(reported.err());
        }
        let folder = self.folder.map(|folder| folder.path().to_owned());
        Ok(Trained { task, outcome, source, folder })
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

    fn begin_folder(
        &mut self,
        origin: Origin,
        task: &Task,
        run: &Run,
        front: &mut dyn Front,
    ) -> Result<()> {
        match (&mut self.folder, self.keeping) {
            (Some(folder), _) => {
                folder.resume(origin, &task.config, run.progress())?;
                front.remark(&format!(
                    "resuming after step {} of {}",
                    run.progress().steps,
                    task.total_steps
                ));
            }
            (None, Keeping::New { folder, .. }) if self.world.is_first() => {
                self.folder = Some(RunFolder::create(folder, &task.config, origin)?);
            }
            _ => {}
        }
        Ok(())
    }
}

/// A new run's task, on the features that its `--init` model expects.
pub fn new_task(dataset: &Dataset, config: &Config) -> Result<Task> {
    task_among(World::ALONE, dataset, config, None)
}

fn task_among(
    world: World,
    dataset: &Dataset,
    config: &Config,
    resumed: Option<&Checkpoint>,
) -> Result<Task> {
    let model = resumed
        .map_or_else(|| initial_model(config), |resumed| Ok(resumed.snapshot.model.clone()))?;
    match model {
        Some(model) if !model.suits_training(dataset)? => {
            let recoded = transient::recoded(
                dataset,
                model.expectation(true),
                Resources::within(config.memory_limit),
            )?;
            Task::among(world, &recoded, config, resumed)
        }
        _ => Task::among(world, dataset, config, resumed),
    }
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
