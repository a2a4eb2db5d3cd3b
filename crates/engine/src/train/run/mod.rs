//! The training loop: epochs, validation, checkpoints, and the final scores.

mod saving;
mod scoring;
mod trial;

use std::collections::BTreeMap;
use std::fmt::{self, Display};
use std::time::Instant;

use anyhow::{Result, anyhow, bail, ensure};
use vrgnn_store::wording::counted;

use super::folder::{CHECKPOINT, METRICS, MODEL};
use super::{Checkpoint, Engine, Epoch, Event, Progress, RunFolder, Summary, Task, start};
use crate::backend::Timings;
use crate::machine::{CountingAllocator, Machine, Place, Plan};
use crate::model::{LinkTable, Model, NotFinite, Scores};
use scoring::Occasion;

pub trait RunObserver {
    fn stepped(&mut self, _done: u32, _total: u32) {}

    /// In rows, over all layers.
    fn evaluated(&mut self, _done: usize, _total: usize) {}

    fn epoch(&mut self, _epoch: &Epoch) -> Result<()> {
        Ok(())
    }

    /// Whether to take steps an operation at a time, and hand their times to `profiled`.
    fn profiles(&self) -> bool {
        false
    }

    fn profiled(&mut self, _step: Timings) {}

    /// A file of the run could not be written, and training goes on without it.
    fn could_not_save(&mut self, _error: &anyhow::Error) {}

    /// Whether the user has asked for the run to stop.
    fn interrupted(&self) -> bool {
        false
    }

    /// Whether the run is to end after the epoch just reported, as if that were its last.
    fn has_had_enough(&self) -> bool {
        false
    }
}

impl RunObserver for () {}

pub struct Outcome {
    pub summary: Summary,
    pub epochs: Vec<Epoch>,
    /// The best epoch's.
    pub model: Model,
    pub test_scores: Scores,
    /// Of the test links, or without any of the validation links.
    pub links: Option<LinkTable>,
    /// Why a file of the run is missing or out of date, if one is.
    pub unsaved: Option<anyhow::Error>,
}

#[derive(Debug)]
pub struct Diverged {
    pub epoch: u32,
    /// The epoch whose model was written.
    kept: Option<u32>,
}

impl Display for Diverged {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(
            formatter,
            "training diverged in epoch {}: the loss is NaN or infinite",
            self.epoch
        )?;
        if let Some(epoch) = self.kept {
            write!(formatter, ", and the model of epoch {epoch}, the best so far, is kept")?;
        }
        formatter.write_str("; lower the learning rate (--lr), or use --normalize by-column")
    }
}

#[derive(Debug, Default)]
pub struct Interrupted {
    /// The step after which a checkpoint was written, and its folder.
    kept: Option<(u32, String)>,
}

impl Display for Interrupted {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match &self.kept {
            Some((step, folder)) => write!(
                formatter,
                "interrupted after step {step}; go on with `vrgnn train --resume {folder}`"
            ),
            None => formatter.write_str("interrupted"),
        }
    }
}

impl Interrupted {
    /// After which `--resume` goes on in this folder.
    pub fn with_checkpoint(step: u32, folder: String) -> Self {
        Interrupted { kept: Some((step, folder)) }
    }
}

pub struct Run<'a> {
    task: &'a Task,
    machine: &'a Machine,
    engine: Box<dyn Engine>,
    /// Only the first rank has it.
    folder: Option<&'a mut RunFolder>,
    /// Whether any rank has a folder.
    is_kept: bool,
    /// By file name: why the latest attempt to write it failed.
    unsaved: BTreeMap<&'static str, anyhow::Error>,
    progress: Progress,
    /// The engine keeps its weights.
    best: Option<Epoch>,
    /// Whether the engine's reach is that of the validation nodes.
    has_validation_reach: bool,
    /// Spent on evaluation, and not yet reported.
    eval_seconds: f64,
    /// The next epoch's order, if it was shuffled while the device worked.
    next_order: Option<Vec<u32>>,
    last_checkpoint: Instant,
    /// Whether the final checkpoint is written. It precedes the last epoch's evaluation, so a run
    /// that is resumed with higher limits goes on as if it had never had the lower ones.
    sealed: bool,
    /// It writes no checkpoint before this step, since the folder has a later one.
    saved_steps: u32,
}

impl<'a> Run<'a> {
    /// Readies the device, at the initial weights or at the checkpoint.
    pub fn new(
        task: &'a Task,
        machine: &'a Machine,
        checkpoint: Option<Checkpoint>,
    ) -> Result<Self> {
        if checkpoint.is_none() {
            task.check_scorable()?;
        }
        let mut engine = start(task, machine)?;
        let architecture = task.architecture();
        let mut progress = Progress::new();
        match (&checkpoint, &task.initial) {
            (Some(checkpoint), _) => {
                let (before, now) = (checkpoint.snapshot.ranks, task.world.size);
                ensure!(
                    before == now,
                    "the checkpoint holds the state of {}, and this run has {now}; resume with {before}, \
                     or go on from its weights with --init",
                    counted(before, "rank")
                );
                progress = checkpoint.snapshot.progress.clone();
                let (steps, reported) = (
                    progress.steps,
                    progress.epochs.len() as u64 * u64::from(task.steps_per_epoch),
                );
                let in_epoch =
                    (reported..=reported + u64::from(task.steps_per_epoch)).contains(&steps.into());
                ensure!(in_epoch, checkpoint.damage("its steps and epochs disagree"));
                ensure!(
                    steps <= task.total_steps,
                    "the run has already taken {steps} steps; raise --epochs or --max-steps"
                );
                if let Some(weights) = checkpoint.best_weights(architecture)? {
                    engine.set_best_weights(&weights)?;
                }
                engine.restore(checkpoint)?;
            }
            (None, Some(initial)) => {
                engine.set_weights(&initial.weights(&task.description, task.config.seed)?)?
            }
            (None, None) => engine.set_weights(&architecture.initial_weights(task.config.seed))?,
        }
        if task.world.size > 1 {
            let mut checksum = flate2::Crc::new();
            checksum.update(bytemuck::cast_slice(&engine.weights()?));
            task.world.agree(
                "weights",
                &format!("checksum {:08x} after step {}", checksum.sum(), progress.steps),
            )?;
        }
        let last_checkpoint = Instant::now();
        Ok(Run {
            task,
            machine,
            engine,
            folder: None,
            is_kept: false,
            unsaved: BTreeMap::new(),
            best: progress.best(task.description.metric),
            progress,
            has_validation_reach: false,
            eval_seconds: 0.0,
            next_order: None,
            last_checkpoint,
            sealed: false,
            saved_steps: 0,
        })
    }

    pub fn plan(&self) -> &Plan {
        self.engine.plan()
    }

    pub fn progress(&self) -> &Progress {
        &self.progress
    }

    /// What carries the gradients between the ranks, if there are several.
    pub fn transport(&self) -> Option<&str> {
        self.engine.transport()
    }

    /// Trains to the end, and keeps the run in `folder`.
    pub fn finish(
        mut self,
        folder: Option<&'a mut RunFolder>,
        observer: &mut dyn RunObserver,
    ) -> Result<Outcome> {
        [self.is_kept] = self.task.world.any([folder.is_some()]);
        self.folder = folder;
        let error = match self.train(observer) {
            Ok(outcome) => return Ok(outcome),
            Err(error) => error,
        };
        if error.is::<NotFinite>() {
            let kept = self.best.map(|best| best.epoch).filter(|_| self.folder.is_some());
            if kept.is_some() {
                let weights = self.engine.best_weights()?;
                self.save_model(weights, observer);
            }
            if let Some(cause) = self.task.subject().overflow_cause().or(self.unsaved.remove(MODEL))
            {
                return Err(cause);
            }
            bail!(Diverged {
                epoch: self.progress.steps.div_ceil(self.task.steps_per_epoch),
                kept
            });
        }
        if error.is::<Interrupted>() && self.is_kept {
            self.checkpoint(observer)?;
            if let Some(error) = self.unsaved.remove(CHECKPOINT) {
                return Err(error.context("interrupted, with no new checkpoint"));
            }
            let folder =
                self.folder.map(|folder| folder.path().display().to_string()).unwrap_or_default();
            bail!(Interrupted::with_checkpoint(self.progress.steps, folder));
        }
        Err(error)
    }

    fn is_over(&self) -> bool {
        let (config, epochs) = (&self.task.config, &self.progress.epochs);
        let stale = self.best.zip(epochs.last().filter(|last| last.val.is_some()));
        let out_of_patience = stale.zip(config.patience).is_some_and(|((best, last), patience)| {
            last.epoch.saturating_sub(best.epoch) >= patience
        });
        out_of_patience
            || epochs.len() as u64 * u64::from(self.task.steps_per_epoch)
                >= self.task.total_steps.into()
    }

    fn train(&mut self, observer: &mut dyn RunObserver) -> Result<Outcome> {
        let task = self.task;
        // The last epoch scores every part in one pass, which is the only one if that epoch is the best.
        let mut final_scores = None;
        let holds_old_run = self.folder.as_ref().is_some_and(|folder| folder.holds_old_run());
        if task.initial.is_some() && task.world.any([holds_old_run]) == [false] {
            // The file may be gone by the time that the run is resumed.
            self.checkpoint(observer)?;
        }
        while !self.is_over() && !observer.has_had_enough() {
            final_scores = self.take_epoch(observer)?;
        }
        self.checkpoint(observer)?;

        let last = self.progress.epochs.len() as u32;
        let best = self.best.filter(|best| best.epoch != last);
        // Of weights that are not kept, only the training loss is wanted.
        let wanted = if best.is_some() { 0..1 } else { 0..3 };
        let mut final_scores = final_scores
            .map_or_else(|| self.evaluate(None, wanted, Occasion::End, observer), Ok)?;
        let kept =
            if best.is_some() { self.engine.best_weights()? } else { self.finite_weights()? };
        let model = self.save_model(kept, observer);
        let (best_epoch, val, test_scores) = match best {
            Some(best) => (
                best.epoch,
                best.val,
                self.evaluate(Some(&model.weights), 2..3, Occasion::End, observer)?.remove(0),
            ),
            None => (last, final_scores[1].score, final_scores.remove(2)),
        };
        let links = match &test_scores.links {
            None if task.dataset.links.is_some() => {
                self.evaluate(Some(&model.weights), 1..2, Occasion::End, observer)?.remove(0).links
            }
            table => table.clone(),
        };
        let summary = Summary {
            metric: task.description.metric,
            val,
            test: test_scores.score,
            best_epoch,
            train_loss: final_scores[0].loss,
            device: self.machine.device,
            peak_bytes: CountingAllocator::peak(),
            device_bytes: self.plan().total(Place::Gpu),
            placement: self.plan().placement,
            precision: self.machine.precision,
            epochs: last,
            ranks: task.world.size,
            eval_fanout: task.config.eval_fanout,
            eval_seconds: self.eval_seconds
                + self.progress.epochs.iter().map(|epoch| epoch.eval_seconds).sum::<f64>(),
        };
        self.log(Event::Done(summary), observer);
        let epochs = std::mem::take(&mut self.progress.epochs);
        let unsaved =
            [MODEL, METRICS, CHECKPOINT].iter().find_map(|name| self.unsaved.remove(name));
        Ok(Outcome { summary, epochs, model, test_scores, links, unsaved })
    }

    /// Trains, validates and reports an epoch. The last that is planned gives the scores of every part.
    fn take_epoch(&mut self, observer: &mut dyn RunObserver) -> Result<Option<Vec<Scores>>> {
        let task = self.task;
        let (steps, loss) = self.train_epoch(observer)?;
        let epoch = self.progress.epochs.len() as u32 + 1;
        let figures = |scores: &Scores| (scores.score, scores.loss);
        let mut final_scores = None;
        let (val, val_loss) = if self.progress.steps == task.total_steps {
            self.checkpoint(observer)?;
            self.sealed = true;
            figures(&final_scores.insert(self.evaluate(None, 0..3, Occasion::End, observer)?)[1])
        } else if task.config.eval_every > 0 && epoch.is_multiple_of(task.config.eval_every) {
            figures(&self.evaluate(None, 1..2, Occasion::Validation, observer)?[0])
        } else {
            (None, None)
        };
        let record = Epoch {
            epoch,
            steps,
            loss,
            val,
            val_loss,
            train_seconds: std::mem::take(&mut self.progress.seconds),
            eval_seconds: std::mem::take(&mut self.eval_seconds),
        };
        self.progress.epochs.push(record);
        if self.progress.is_better(&record, self.best.as_ref(), task.description.metric) {
            self.best = Some(record);
            self.engine.keep_as_best();
        }
        self.log(Event::Epoch(record), observer);
        observer.epoch(&record)?;
        Ok(final_scores)
    }

    /// Takes the epoch's remaining steps, and gives their number and mean loss, earlier ones included.
    fn train_epoch(&mut self, observer: &mut dyn RunObserver) -> Result<(u32, f64)> {
        let (task, epoch) = (self.task, self.progress.epochs.len() as u32);
        let first = epoch * task.steps_per_epoch;
        let end = task.total_steps.min(first.saturating_add(task.steps_per_epoch));
        let mut since = Instant::now();
        self.engine.set_order(&self.next_order.take().unwrap_or_else(|| task.order(epoch)))?;
        loop {
            let [mut due, mut interrupted] = [false; 2];
            while self.progress.steps < end && !due && !interrupted {
                if observer.profiles() {
                    observer.profiled(self.engine.profile_step()?);
                } else {
                    self.engine.step()?;
                }
                self.progress.steps += 1;
                observer.stepped(self.progress.steps, task.total_steps);
                let waited = self.last_checkpoint.elapsed().as_secs_f64();
                [due, interrupted] = task
                    .world
                    .any([waited >= task.config.checkpoint_every, observer.interrupted()]);
            }
            if self.machine.gpu().is_some() && self.progress.steps == end && end < task.total_steps
            {
                self.next_order = Some(task.order(epoch + 1));
            }
            // This waits for the device.
            let losses = self.engine.losses((self.progress.steps - first) as usize)?;
            self.progress.seconds += since.elapsed().as_secs_f64();
            ensure!(losses.iter().all(|loss| loss.is_finite()), NotFinite);
            ensure!(!interrupted, Interrupted::default());
            if due {
                self.checkpoint(observer)?;
            }
            if self.progress.steps == end {
                return Ok((
                    end - first,
                    losses.iter().copied().map(f64::from).sum::<f64>() / losses.len() as f64,
                ));
            }
            since = Instant::now();
        }
    }

    fn finite_weights(&mut self) -> Result<Vec<f32>> {
        let weights = self.engine.weights()?;
        weights
            .iter()
            .all(|weight| weight.is_finite())
            .then_some(weights)
            .ok_or_else(|| anyhow!(NotFinite))
    }
}
