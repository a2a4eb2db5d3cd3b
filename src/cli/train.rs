//! `vrgnn train`.

use std::path::PathBuf;

use anyhow::{Result, bail};

use super::data::DataArgs;
use super::output::{Output, remark, silence};
use super::settings::start_threads_among;
use super::terminal::Terminal;
use crate::cluster::World;
use crate::config::Bytes;
use crate::job::{Event, Keeping, Settings, Trained, Training};
use crate::report::{Profile, caveat, figure};

/// What `-h` shows in place of all the flags, so that it fits one screen.
const SHORT_HELP: &str = "Most used:
  <DATA>            A store, a folder of tables, a file of arrays, or a name
  --label <COLUMN>  The column of the node table to predict
  --task links      Predict links, and no labels
  --out <RUN>       Keep the model, a report and checkpoints in this folder
  --resume <RUN>    Go on with the run in this folder
  --effort <N>      Multiply the work of the search for the best model
  --metric <NAME>   The score to go by, such as accuracy or roc-auc
  --preset <NAME>   Train one model, as do --model, --epochs and the like

Example: vrgnn train tables --label churned --out run";

/// Find and train the best model, and keep the run in a folder
#[derive(clap::Args)]
#[command(override_usage = "vrgnn train [OPTIONS] <DATA>\n       vrgnn train --resume <RUN>")]
#[command(mut_arg("data", |data| data.required(false).required_unless_present("resume")))]
#[command(mut_args = |argument| argument.hide_short_help(true), after_help = SHORT_HELP)]
#[command(after_long_help = "Examples:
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
    let keeping = match (&train.resume, &train.out) {
        (Some(folder), _) => Keeping::Resumed(folder),
        (None, Some(folder)) => Keeping::New { folder, force: train.force },
        (None, None) => Keeping::Nowhere,
    };
    let training = Training::new(world, &train.settings, keeping)?;
    start_threads_among(world, &training.config)?;
    let data = train.data.data.is_some().then(|| train.data.named()).transpose()?;
    let mut terminal = Terminal::new(output);
    terminal.shows_epochs = true;
    terminal.wants_profile = train.profile;
    let trained = training.run(data, &mut terminal);
    terminal.clear_bar();
    if let (Err(error), Some(failure)) = (&trained, &terminal.failure) {
        bail!("{failure:#}; {error:#}");
    }
    let profiled =
        terminal.profile.as_ref().map_or(Ok(()), |profile| print_profile(profile, output));
    conclude(trained?, output)?;
    terminal.failure.map_or(profiled, Err)
}

fn print_profile(profile: &Profile, output: Output) -> Result<()> {
    match output.json {
        true => profile.records()?.iter().try_for_each(|record| output.result(record, "")),
        false => output.result(&(), format_args!("{}\n{}", profile.setup(), profile.table())),
    }
}

fn conclude(Trained { outcome, folder, .. }: Trained, output: Output) -> Result<()> {
    let summary = outcome.summary;
    let loss = match summary.metric.is_of_links() {
        true => String::new(),
        false => format!("final training loss {}, ", figure(summary.train_loss)),
    };
    let printed = output.result(
        &Event::Done(summary),
        format_args!(
            "{} at epoch {}: val {}, test {}\n{loss}peak memory {}{}",
            summary.metric,
            summary.best_epoch,
            figure(summary.val),
            figure(summary.test),
            Bytes(summary.peak_bytes),
            caveat(summary.eval_fanout),
        ),
    );
    if let Some(error) = outcome.unsaved {
        return Err(error.context("training has finished, and only this is not saved"));
    }
    printed?;
    match folder {
        Some(folder) => remark(format_args!("the run is in {}", folder.display())),
        None => remark("nothing was saved; --out RUN keeps the model"),
    }
    Ok(())
}
