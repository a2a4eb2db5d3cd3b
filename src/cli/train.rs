//! `vrgnn train`.

use std::path::PathBuf;

use anyhow::{Result, bail};

use super::data::{self, DataArgs};
use super::output::{Output, remark, silence};
use super::progress::Bar;
use super::settings::{Settings, announce_placement, start_machine_among};
use super::signals;
use crate::backend::Timings;
use crate::cluster::World;
use crate::config::{Bytes, Config, DeviceChoice, spelling};
use crate::report::{Profile, caveat, figure};
use crate::train::{
    Epoch, Event, Observer, Origin, Outcome, Run, RunFolder, Saved, Task, changed,
    initial_expectation, remarks, settled,
};

/// Train a model, evaluate it, and keep the run in a folder
#[derive(clap::Args)]
#[command(override_usage = "vrgnn train [OPTIONS] <DATA>\n       vrgnn train --resume <RUN>")]
#[command(mut_arg("data", |data| data.required(false).required_unless_present("resume")))]
#[command(after_help = "Examples:
  vrgnn train demo
  vrgnn train cora --preset vrgcn-citation --out run
  vrgnn train graph.store --sampler ladies --estimator spsc --layers 3 --out run
  vrgnn train --resume run")]
pub struct Train {
    /// Keep the model, the metrics, a report and checkpoints in this folder
    #[arg(long, value_name = "RUN")]
    out: Option<PathBuf>,
    /// Replace the run that the folder holds, once the new one has a model
    #[arg(long)]
    force: bool,
    /// Go on with the run in this folder, from its last checkpoint; give DATA only if it has moved
    #[arg(long, value_name = "RUN", conflicts_with_all = ["out", "force"])]
    resume: Option<PathBuf>,
    /// Show where a step's time goes, by kernel and layer; this runs the kernels one at a time
    #[arg(long)]
    profile: bool,
    #[command(flatten)]
    settings: Settings,
    #[command(flatten)]
    data: DataArgs,
}

pub fn run(train: Train, world: World, output: Output) -> Result<()> {
    if !world.is_first() {
        silence();
    }
    let saved = train.resume.as_deref().map(Saved::read).transpose()?;
    let kept = train.resume.as_ref().zip(saved.as_ref()).filter(|_| world.is_first());
    let mut folder =
        kept.map(|(path, saved)| RunFolder::reopen(path, saved.origin.clone())).transpose()?;
    let config = match &saved {
        Some(saved) => {
            changed(&saved.config, &train.settings.flags, train.settings.config.as_deref())?
        }
        None => train.settings.resolve()?,
    };
    let out = train.out.as_deref().filter(|_| world.is_first());
    out.map_or(Ok(()), |path| RunFolder::check_way(path, train.force))?;
    let machine = start_machine_among(world, &config)?;
    let expected = saved.as_ref().map(|saved| &saved.origin);
    let source = match &saved {
        Some(saved) => {
            saved.source(train.data.data.as_ref().map(|_| train.data.source()).transpose()?)?
        }
        None => train.data.source()?.expecting(initial_expectation(&config)?),
    };
    let dataset = data::open(&source, config.memory_limit)?;
    let origin = Origin::of(source, &dataset, expected)?;
    let checkpoint = saved.and_then(|saved| saved.checkpoint);

    let task = Task::among(world, &dataset, &settled(&config, &machine)?, checkpoint.as_ref())?;
    check_agreement(&task)?;
    let run = Run::new(&task, &machine, checkpoint)?;
    if let Some(folder) = &mut folder {
        folder.resume(origin, &task.config, run.progress())?;
        remark(format_args!(
            "resuming after step {} of {}",
            run.progress().steps,
            task.total_steps
        ));
    } else if let Some(path) = out {
        folder = Some(RunFolder::create(path, &task.config, origin)?);
    }
    if let Some(transport) = run.transport() {
        remark(format_args!(
            "{} ranks share each batch, and sum their gradients through {transport}",
            world.size
        ));
    }
    announce_placement(run.plan().placement, &machine);
    remarks::at_start(&task).iter().for_each(remark);

    let profile = train.profile.then(|| Profile::new(&machine, task.shape.model.layers.len()));
    let mut terminal = Terminal { output, bar: Bar::new("steps"), profile, failure: None };
    if train.out.is_some() || train.resume.is_some() {
        signals::listen();
    }
    let outcome = run.finish(folder.as_mut(), &mut terminal);
    drop(terminal.bar);
    let outcome = match (outcome, &terminal.failure) {
        (Err(error), Some(failure)) => bail!("{failure:#}; {error:#}"),
        (outcome, _) => outcome,
    };
    let profiled =
        terminal.profile.as_ref().map_or(Ok(()), |profile| print_profile(profile, output));
    conclude(&task, outcome?, terminal.profile.as_ref(), folder.as_ref(), output)?;
    terminal.failure.map_or(profiled, Err)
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
    task.world.agree("data", &format!("fingerprint {}", task.dataset.fingerprint))?;
    task.world.agree("settings", &shared.to_toml()?)
}

fn print_profile(profile: &Profile, output: Output) -> Result<()> {
    match output.json {
        true => profile.records()?.iter().try_for_each(|record| output.result(record, "")),
        false => output.result(&(), format_args!("{}\n{}", profile.setup(), profile.table())),
    }
}

fn conclude(
    task: &Task,
    outcome: Outcome,
    profile: Option<&Profile>,
    folder: Option<&RunFolder>,
    output: Output,
) -> Result<()> {
    let summary = outcome.summary;
    remarks::at_end(task, &outcome).iter().for_each(remark);
    let printed = output.result(
        &Event::Done(summary),
        format_args!(
            "{} at epoch {}: val {}, test {}\nfinal training loss {}, peak memory {}{}",
            spelling(summary.metric),
            summary.best_epoch,
            figure(summary.val),
            figure(summary.test),
            figure(summary.train_loss),
            Bytes(summary.peak_bytes),
            caveat(summary.eval_fanout),
        ),
    );
    let reported =
        folder.map_or(Ok(()), |folder| crate::report::run::write(task, &outcome, profile, folder));
    if let Some(error) = outcome.unsaved {
        return Err(error.context("training has finished, and only this is not saved"));
    }
    printed.and(reported)?;
    match folder {
        Some(folder) => remark(format_args!("the run is in {}", folder.path().display())),
        None => remark("nothing was saved; --out RUN keeps the model"),
    }
    Ok(())
}

struct Terminal {
    output: Output,
    bar: Bar,
    profile: Option<Profile>,
    /// Why results cannot be printed. It stops the run as Ctrl-C does, with a checkpoint.
    failure: Option<anyhow::Error>,
}

impl Observer for Terminal {
    fn stepped(&mut self, done: u32, total: u32) {
        self.bar.set(done.into(), total.into());
    }

    fn evaluated(&mut self, done: usize, total: usize) {
        self.bar.set_message(if done < total {
            format!("(evaluating, {}%)", 100 * done / total)
        } else {
            String::new()
        });
    }

    fn epoch(&mut self, record: &Epoch) -> Result<()> {
        let Epoch { epoch, loss, val, train_seconds, .. } = *record;
        let text =
            format!("epoch {epoch:>3}  loss {loss:.4}  val {}  {train_seconds:.3} s", figure(val));
        let printed = self.bar.above(|| self.output.progress(&Event::Epoch(*record), text));
        self.failure = self.failure.take().or(printed.err());
        Ok(())
    }

    fn could_not_save(&mut self, error: &anyhow::Error) {
        self.bar.above(|| remark(format_args!("warning: {error:#}; training goes on")));
    }

    fn profiles(&self) -> bool {
        self.profile.is_some()
    }

    fn profiled(&mut self, step: Timings) {
        if let Some(profile) = &mut self.profile {
            profile.add(step);
        }
    }

    fn interrupted(&self) -> bool {
        signals::stop_requested() || self.failure.is_some()
    }
}
