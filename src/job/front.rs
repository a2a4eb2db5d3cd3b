//! What a job tells whoever started it.

use anyhow::Result;

use super::{Candidate, RunObserver, Task};
use crate::cluster::World;
use crate::config::Config;
use crate::data::ImportObserver;
use crate::machine::{Machine, Placement};
use crate::report::Profile;

/// The command or the library, as a job sees it.
pub trait Front: RunObserver {
    /// The graver remarks start with `warning`.
    fn remark(&mut self, text: &str);

    /// It lives while a source is opened.
    fn import_observer(&self) -> Box<dyn ImportObserver> {
        Box::new(())
    }

    fn machine_is_chosen(&mut self, _config: &Config, _machine: &Machine) {}

    /// The first trial comes next. A search that `is_kept` saves its best so far if it is interrupted.
    fn search_starts(&mut self, _is_kept: bool) {}

    fn trial_starts(&mut self, _candidate: usize, _name: &str) {}

    fn candidate(&mut self, candidate: &Candidate) {
        self.remark(&crate::report::search::line(candidate));
    }

    /// Whether it will ask for the steps' times.
    fn is_profiled(&self) -> bool {
        false
    }

    /// The first step comes next. A run that `is_kept` writes a checkpoint if it is interrupted.
    fn training_starts(&mut self, _task: &Task, _machine: &Machine, _is_kept: bool) {}

    /// The steps' times, for the run's report.
    fn profile(&self) -> Option<&Profile> {
        None
    }

    /// In rows of a prediction or an evaluation, over all layers.
    fn inferred(&mut self, _done: usize, _total: usize) {}
}

/// Chooses the device, and says which and why.
pub fn choose_machine(world: World, config: &Config, front: &mut dyn Front) -> Result<Machine> {
    let machine = Machine::choose_among(world, config)?;
    front.remark(&machine.explanation);
    front.machine_is_chosen(config, &machine);
    Ok(machine)
}

/// Says where the large arrays live, unless that is the CPU's memory as usual.
pub(super) fn announce_placement(placement: Placement, machine: &Machine, front: &mut dyn Front) {
    if machine.gpu().is_some() || placement != Placement::resident(placement.chunk_rows) {
        front.remark(&placement.describe(machine));
    }
}
