//! One candidate's trial, and what a search keeps of it.

use std::time::Instant;

use anyhow::{Result, anyhow};

use super::budget::Costed;
use super::journal::{Status, Trial, beats, best_of, flags, name};
use super::portfolio::Portfolio;
use super::{Search, shortfall};
use crate::config::Config;
use crate::job::Front;
use crate::model::NotFinite;
use crate::train::{Checkpoint, Epoch, Interrupted, Run, RunFolder, RunObserver};

/// From half of its trial on, a candidate is dropped if it lacks this many times what the leader did by then.
const FAR_BEHIND: f64 = 1.25;

/// Passes on all of a run's news but its epochs.
pub struct WithoutEpochs<'a>(pub &'a mut dyn Front);

impl RunObserver for WithoutEpochs<'_> {
    fn stepped(&mut self, done: u32, total: u32) {
        self.0.stepped(done, total);
    }

    fn could_not_save(&mut self, error: &anyhow::Error) {
        self.0.could_not_save(error);
    }

    fn interrupted(&self) -> bool {
        self.0.interrupted()
    }
}

/// Whether a checkpoint is from the trial of the candidate with these flags.
pub fn is_of(checkpoint: &Checkpoint, settings: &str) -> bool {
    checkpoint.snapshot.data.candidate.as_deref() == Some(settings)
}

impl Search<'_> {
    /// Gives a candidate its trial, and says whether it was new. `earlier` has a resumed search's
    /// trials, the last first.
    pub(super) fn attempt(
        &mut self,
        candidate: &Costed,
        epochs: u32,
        earlier: &mut Vec<Trial>,
        front: &mut dyn Front,
    ) -> Result<bool> {
        let settings = flags(&candidate.config);
        if self.journal.trials.iter().any(|trial| trial.candidate.settings == settings) {
            return Ok(false);
        }
        let number = self.journal.trials.len() + 1;
        let trial = match earlier.pop_if(|trial| trial.candidate.settings == settings) {
            Some(trial) => trial,
            None => {
                earlier.clear();
                front.trial_starts(number, &name(&candidate.config));
                let start = Instant::now();
                let mut folder = self.folder.take();
                let trial =
                    self.take_trial(&candidate.config, epochs, folder.as_deref_mut(), front);
                self.folder = folder;
                let mut trial = trial?;
                trial.candidate.candidate = number;
                trial.candidate.work = candidate.work_of(trial.epochs.len() as u32);
                trial.candidate.seconds = start.elapsed().as_secs_f64();
                trial
            }
        };
        self.journal.trials.push(trial);
        if earlier.is_empty() {
            self.write_journal(front);
        }
        front.candidate(&self.journal.trials[number - 1].candidate);
        Ok(true)
    }

    /// A failure loses no model, and so ends no search.
    pub fn write_journal(&mut self, front: &mut dyn Front) {
        if let Some(Err(error)) = self.folder.as_mut().map(|folder| self.journal.write(folder)) {
            front.could_not_save(&error);
        }
    }

    fn is_far_behind(&self, epochs: &[Epoch]) -> bool {
        let metric = self.metric();
        let lacks = |epochs: &[Epoch]| Some(shortfall(metric, best_of(epochs, metric)?.val?));
        let leader = self.journal.leader(metric).map_or(&[][..], |leader| &leader.epochs);
        let by_then = &leader[..leader.len().min(epochs.len())];
        lacks(epochs).zip(lacks(by_then)).is_some_and(|(own, leader)| own > FAR_BEHIND * leader)
    }

    fn take_trial(
        &mut self,
        config: &Config,
        epochs: u32,
        mut folder: Option<&mut RunFolder>,
        front: &mut dyn Front,
    ) -> Result<Trial> {
        let Search { request, base, machine, .. } = *self;
        let metric = self.metric();
        let settings = flags(config);
        // A run scores the test nodes in its last epoch, which a trial is spared unless --epochs is fixed.
        let planned = if request.fixes("epochs") { config.epochs } else { epochs + 1 };
        let task = base.candidate(base.world, &Config { epochs: planned, ..config.clone() })?;
        if (Portfolio { request, base, machine }).fitting_plan(&task)?.is_none() {
            return Trial::new(config, Status::DoesNotFit, Vec::new(), metric);
        }
        let resumed = self.checkpoint.take_if(|checkpoint| is_of(checkpoint, &settings));
        let origin = self.origin.clone().with_wiring(&task.wiring, None)?.of_candidate(settings);
        let path = folder.as_ref().map(|folder| folder.path().display().to_string());
        let mut run = Run::new(&task, machine, resumed)?;
        let observer = &mut WithoutEpochs(front);

        // The report sets the winner against the MLP, which is therefore never cut short.
        let is_dropped = |done: &[Epoch]| {
            let has_news = done.last().is_some_and(|last| last.val.is_some());
            let has_had_a_chance = done.len() > 1 && 2 * done.len() >= epochs as usize;
            config.model.reads_edges() && has_news && has_had_a_chance && self.is_far_behind(done)
        };
        let goes_on = |done: &[Epoch]| done.len() < epochs as usize && !is_dropped(done);
        let leader = self.journal.leader(metric);
        let leads = |done: &[Epoch]| leader.is_none_or(|leader| beats(done, leader, metric));
        let mut ending = run.train_while(observer, |done| goes_on(done) && !leads(done));
        let is_leader = leads(&run.progress().epochs);
        if is_leader {
            folder.iter_mut().for_each(|folder| folder.origin = origin.clone());
            run.take_over(folder, observer);
            ending = ending.and_then(|()| run.train_while(observer, goes_on));
        }

        let done = run.progress().epochs.clone();
        let was_dropped = done.len() < epochs as usize && is_dropped(&done);
        let is_interrupted = match ending {
            Ok(()) => false,
            Err(error) if error.is::<Interrupted>() => true,
            Err(error) if error.is::<NotFinite>() => {
                return Trial::new(config, Status::Diverged, done, metric);
            }
            Err(error) => return Err(error),
        };
        let unsaved = if is_leader { run.save(observer)? } else { None };
        if is_interrupted {
            let steps = run.progress().steps;
            let kept = path.map(|path| Interrupted::with_checkpoint(steps, path));
            let failure = unsaved.map(|error| error.context("interrupted, with no new checkpoint"));
            return Err(failure.unwrap_or_else(|| anyhow!(kept.unwrap_or_default())));
        }
        if is_leader {
            let set_aside = (base.world.size == 1).then(|| run.set_aside(&origin)).transpose();
            self.checkpoint = set_aside.unwrap_or_else(|error| {
                front.remark(&format!("warning: {error:#}; the winner may have to train again"));
                None
            });
        }
        Trial::new(config, if was_dropped { Status::Dropped } else { Status::Ok }, done, metric)
    }
}
