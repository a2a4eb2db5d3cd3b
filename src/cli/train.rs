//! `vrgnn train`.

use std::path::PathBuf;

use anyhow::{Context, Result, bail, ensure};
use vrgnn::backend::Timings;
use vrgnn::cluster::World;
use vrgnn::config::{Bytes, Config, DeviceChoice, Usage, spelling};
use vrgnn::data::label_warnings;
use vrgnn::data::wording::counted;
use vrgnn::report::Profile;
use vrgnn::train::{Epoch, Event, Observer, Origin, Outcome, Run, RunFolder, Saved, Task};

use super::data::{self, DataArgs};
use super::eval_fanout::caveat;
use super::output::{Output, figure, remark, silence};
use super::progress::Bar;
use super::settings::{Settings, announce_placement, start_machine_among};
use super::signals;
use super::train_warnings::{warn_of_imbalance, warn_of_initial_model};

/// The settings that a resumed run may change, because they leave its past as it was.
const CHANGEABLE: [&str; 9] = [
    "epochs",
    "max-steps",
    "patience",
    "checkpoint-every",
    "device",
    "threads",
    "memory-limit",
    "gpu-memory-limit",
    "placement",
];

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
    /// Replace the run that the folder holds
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
    let (mut folder, mut expected, mut checkpoint) = (None, None, None);
    let config = match &train.resume {
        Some(path) => {
            let saved = Saved::read(path)?;
            folder = world
                .is_first()
                .then(|| RunFolder::reopen(path, saved.origin.clone()))
                .transpose()?;
            (expected, checkpoint) = (Some(saved.origin), saved.checkpoint);
            changed(&saved.config, &train.settings)?
        }
        None => train.settings.resolve()?,
    };
    let out = train.out.as_deref().filter(|_| world.is_first());
    out.map_or(Ok(()), |path| RunFolder::check_way(path, train.force))?;
    let machine = start_machine_among(world, &config)?;
    let source = match &expected {
        Some(origin) if train.data.data.is_none() => origin.source.clone(),
        _ => train.data.source()?,
    };
    let dataset = data::open(&source, config.memory_limit)?;
    ensure!(
        expected.is_none_or(|origin| dataset.has_fingerprint(&origin.fingerprint)),
        "{source} is not the data that this run was trained on: it has changed; give the original as DATA, or start a new run"
    );
    let origin = Origin { source, fingerprint: dataset.fingerprint.clone() };

    let init = config
        .init
        .as_deref()
        .map(std::path::absolute)
        .transpose()
        .context("cannot find the --init file")?;
    let task = Task::among(
        world,
        &dataset,
        &Config { init, ..machine.settle(&config) },
        checkpoint.as_ref(),
    )?;
    let is_new = checkpoint.is_none();
    check_agreement(&task)?;
    let run = Run::new(&task, &machine, checkpoint)?;
    if let Some(folder) = &mut folder {
        folder.origin = origin;
        folder.begin(
            &task.config,
            &Vec::from_iter(run.progress().epochs.iter().copied().map(Event::Epoch)),
        )?;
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
    announce(&task);
    if is_new {
        warn_of_initial_model(&task)?;
    }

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

/// A resumed run's settings under the flags.
fn changed(config: &Config, settings: &Settings) -> Result<Config> {
    let mut changed = settings.flags.resolve_over(config.clone(), settings.config.as_deref())?;
    changed.input_dropout = Some(changed.first_dropout());
    changed.init = changed.init.map(std::path::absolute).transpose()?;
    let (before, after) = (toml::Table::try_from(config)?, toml::Table::try_from(&changed)?);
    if let Some(key) = after
        .keys()
        .find(|&key| before.get(key) != after.get(key) && !CHANGEABLE.contains(&key.as_str()))
    {
        bail!(Usage(format!(
            "a resumed run cannot change --{key}, only --{}; to go on from its weights with other settings, use --init",
            CHANGEABLE.join(", --")
        )));
    }
    Ok(changed)
}

fn announce(task: &Task) {
    let (config, split) = (&task.config, task.split());
    let method = match config.model.reads_edges() {
        true => format!(
            "the {} sampler and the {} estimator",
            spelling(config.sampler),
            spelling(config.estimator)
        ),
        false => "no edges".to_owned(),
    };
    remark(format_args!(
        "training {} with {method} on {}, {} an epoch",
        spelling(config.model),
        counted(split.train.len(), "node"),
        counted(task.steps_per_epoch, "step"),
    ));
    label_warnings(&task.dataset, config.split).iter().for_each(remark);
    if split.val.is_empty() {
        remark("there are no validation nodes, so the last epoch is kept");
    }
    if split.test.is_empty() {
        remark("there are no test nodes, so there is no test score");
    }
    if config.sampler.has_fanout() && config.fanout.0.len() > config.layers {
        let (listed, layers) = (config.fanout.0.len(), counted(config.layers, "layer"));
        remark(format_args!(
            "warning: --fanout lists {listed} numbers, and the model has {layers}; --layers sets its depth"
        ));
    }
    if config.patience.is_some() && (split.val.is_empty() || config.eval_every == 0) {
        remark("warning: --patience does nothing without validation scores along the way");
    }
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
    if summary.val.is_none() && !task.split().val.is_empty() {
        remark(
            "the validation nodes are too few or all of one class, which leaves their score undefined, so the last epoch is kept",
        );
    }
    if outcome.epochs.iter().map(|epoch| epoch.steps).sum::<u32>() < task.total_steps {
        remark(format_args!(
            "stopped early: no better validation score since epoch {}",
            summary.best_epoch
        ));
    }
    warn_of_imbalance(task, summary.val);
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
        folder.map_or(Ok(()), |folder| vrgnn::report::run::write(task, &outcome, profile, folder));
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
