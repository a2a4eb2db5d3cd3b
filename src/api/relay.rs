//! Passes what a job says on to a program's observer.

use anyhow::Result;

use super::fallback::warn_of_unused_gpu;
use super::{Epoch, Observer};
use crate::config::Config;
use crate::job::{Front, RunObserver};
use crate::machine::Machine;
use crate::report::compare::trial_line;
use crate::study::StudyFront;
use crate::study::compare::Trial;

pub(super) struct Relay<'a> {
    observer: &'a mut dyn Observer,
    /// A study's epochs belong to many runs, so its observer hears of none.
    passes_epochs: bool,
    has_had_enough: bool,
}

impl<'a> Relay<'a> {
    pub fn new(observer: &'a mut dyn Observer) -> Self {
        Relay { observer, passes_epochs: true, has_had_enough: false }
    }

    pub fn for_study(observer: &'a mut dyn Observer) -> Self {
        Relay { passes_epochs: false, ..Relay::new(observer) }
    }
}

impl RunObserver for Relay<'_> {
    fn stepped(&mut self, done: u32, total: u32) {
        self.observer.progress(done.into(), total.into());
    }

    fn epoch(&mut self, epoch: &Epoch) -> Result<()> {
        self.has_had_enough = self.passes_epochs && self.observer.epoch(epoch).is_break();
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

impl Front for Relay<'_> {
    fn remark(&mut self, text: &str) {
        self.observer.remark(text);
    }

    fn machine_is_chosen(&mut self, config: &Config, machine: &Machine) {
        warn_of_unused_gpu(config, machine, self.observer);
    }

    fn inferred(&mut self, done: usize, total: usize) {
        self.observer.progress(done as u64, total as u64);
    }
}

impl StudyFront for Relay<'_> {
    fn trial(&mut self, trial: &Trial) -> Result<()> {
        self.observer.remark(&trial_line(trial));
        Ok(())
    }
}
