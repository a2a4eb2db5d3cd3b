//! How the commands show a job: remarks and a bar on stderr, and results along the way on stdout.

use anyhow::Result;

use super::data::ImportBar;
use super::output::{Output, remark};
use super::progress::Bar;
use super::signals;
use crate::backend::Timings;
use crate::data::ImportObserver;
use crate::job::{Candidate, Epoch, Event, Front, RunObserver, Task};
use crate::machine::Machine;
use crate::report::compare::trial_line;
use crate::report::{Profile, figure, search};
use crate::study::compare::Trial;
use crate::study::{StudyFront, Variant};

pub struct Terminal {
    output: Output,
    /// It is there only while there is progress to show.
    bar: Option<Bar>,
    pub shows_epochs: bool,
    pub wants_profile: bool,
    pub profile: Option<Profile>,
    /// Why results cannot be printed. It stops the run as Ctrl-C does, with a checkpoint.
    pub failure: Option<anyhow::Error>,
}

impl Terminal {
    pub fn new(output: Output) -> Self {
        Terminal {
            output,
            bar: None,
            shows_epochs: false,
            wants_profile: false,
            profile: None,
            failure: None,
        }
    }

    /// Writes beside the bar of steps.
    pub fn show_stage(&mut self, stage: String) {
        self.bar.get_or_insert_with(|| Bar::new("steps")).set_message(stage);
    }

    /// Takes the bar off the screen while `print` runs.
    pub fn above_bar<T>(&self, print: impl FnOnce() -> T) -> T {
        match &self.bar {
            Some(bar) => bar.above(print),
            None => print(),
        }
    }

    pub fn clear_bar(&mut self) {
        self.bar = None;
    }
}

impl RunObserver for Terminal {
    fn stepped(&mut self, done: u32, total: u32) {
        self.bar.get_or_insert_with(|| Bar::new("steps")).set(done.into(), total.into());
    }

    fn evaluated(&mut self, done: usize, total: usize) {
        if self.shows_epochs {
            let stage = (done < total).then(|| format!("(evaluating, {}%)", 100 * done / total));
            self.show_stage(stage.unwrap_or_default());
        }
    }

    fn epoch(&mut self, record: &Epoch) -> Result<()> {
        if self.shows_epochs {
            let Epoch { epoch, loss, val, train_seconds, .. } = *record;
            let text = format!(
                "epoch {epoch:>3}  loss {loss:.4}  val {}  {train_seconds:.3} s",
                figure(val)
            );
            let printed = self.above_bar(|| self.output.progress(&Event::Epoch(*record), text));
            self.failure = self.failure.take().or(printed.err());
        }
        Ok(())
    }

    fn could_not_save(&mut self, error: &anyhow::Error) {
        self.remark(&format!("warning: {error:#}; training goes on"));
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

impl Front for Terminal {
    fn remark(&mut self, text: &str) {
        self.above_bar(|| remark(text));
    }

    fn import_observer(&self) -> Box<dyn ImportObserver> {
        Box::new(ImportBar::default())
    }

    fn search_starts(&mut self, is_kept: bool) {
        self.remark("trying several models; --search=false trains one");
        if is_kept {
            signals::listen();
        }
    }

    fn trial_starts(&mut self, candidate: usize, name: &str) {
        self.clear_bar();
        self.show_stage(format!("(candidate {candidate}, {name})"));
    }

    fn candidate(&mut self, candidate: &Candidate) {
        self.clear_bar();
        let printed =
            self.output.progress(&search::Event::Candidate(candidate), search::line(candidate));
        self.failure = self.failure.take().or(printed.err());
    }

    fn is_profiled(&self) -> bool {
        self.wants_profile
    }

    fn training_starts(&mut self, task: &Task, machine: &Machine, is_kept: bool) {
        self.profile =
            self.wants_profile.then(|| Profile::new(machine, task.shape.model.layers.len()));
        if is_kept {
            signals::listen();
        }
    }

    fn profile(&self) -> Option<&Profile> {
        self.profile.as_ref()
    }

    fn inferred(&mut self, done: usize, total: usize) {
        self.bar.get_or_insert_with(|| Bar::new("rows")).set(done as u64, total as u64);
    }
}

impl StudyFront for Terminal {
    fn variant_starts(&mut self, variants: &[Variant], index: usize) {
        self.show_stage(format!(
            "({}, variant {} of {})",
            variants[index].name,
            index + 1,
            variants.len()
        ));
    }

    fn trial(&mut self, trial: &Trial) -> Result<()> {
        self.above_bar(|| self.output.progress(trial, trial_line(trial)))
    }
}
