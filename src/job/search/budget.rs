//! How much work a search may do, and how that is shared out. No clock has a say.

use super::Request;
use crate::config::Config;
use crate::train::{Task, Work};

/// The budget is this many times the work of one run with the default settings.
const ON_A_SMALL_GRAPH: f64 = 6.0;
/// That is kept within these bounds. The upper is about ten seconds of one core.
const BOUNDS: [f64; 2] = [1e11, 8e11];
/// The budget is this share of that run, where that is more.
const ON_A_LARGE_GRAPH: f64 = 1.0 / 6.0;
/// On links it is at least the first candidate's work in so many steps, and in so many epochs.
const LINK_STEPS: f64 = 480.0;
const LINK_EPOCHS: f64 = 8.0;
/// All trials take at most this share of it, and the first candidates' this share of that.
const SHARE_OF_TRIALS: f64 = 0.65;
const SHARE_OF_OPENERS: f64 = 0.6;
/// Full batches are cheap if the budget pays for this many.
const FULL_BATCHES: f64 = 120.0;
/// A trial's length, where the budget allows: in full batches, and in sampled steps.
const TRIAL_BATCHES: f64 = 100.0;
const TRIAL_STEPS: f64 = 300.0;
/// A step on links takes far more of them.
const TRIAL_LINK_STEPS: f64 = 100.0;
/// A shorter trial would show which candidate starts best, and not which ends best.
const LEAST_TRIAL_SHARE: f64 = 0.5;
const LEAST_TRIAL_EPOCHS: u32 = 2;
/// The winner stops when its best score is this many steps old, and three epochs and two validations.
const PATIENCE_STEPS: u32 = 100;
const MOST_EPOCHS: f64 = 1000.0;
/// Training takes at least this many times the work of validation.
const TRAINING_A_VALIDATION: f64 = 3.0;

pub struct Budget {
    total: f64,
    effort: f64,
    /// The share of their usual length that trials have.
    trial_share: f64,
}

/// A candidate with its work.
pub struct Costed {
    /// With how often it validates, and its patience.
    pub config: Config,
    work: Work,
    steps_per_epoch: u32,
    is_of_links: bool,
    /// The most that the fixed settings allow.
    most_epochs: u32,
}

impl Costed {
    /// `task` is that of `config` on one rank.
    pub fn new(request: &Request, mut config: Config, task: &Task) -> Self {
        let work = task.work();
        let steps_per_epoch = task.steps_per_epoch;
        if !request.fixes("eval-every") {
            let epochs = (TRAINING_A_VALIDATION * work.validation / work.epoch).ceil();
            config.eval_every = epochs.max(1.0) as u32;
        }
        if !request.fixes("patience") {
            let epochs = PATIENCE_STEPS.div_ceil(steps_per_epoch);
            config.patience = Some(epochs.max(3).max(2 * config.eval_every));
        }
        let most_epochs = if request.fixes("epochs") { config.epochs } else { u32::MAX };
        let is_of_links = task.dataset.links.is_some();
        Costed { config, work, steps_per_epoch, is_of_links, most_epochs }
    }

    fn epoch_with_validation(&self) -> f64 {
        self.work.epoch + self.work.validation / f64::from(self.config.eval_every)
    }

    pub fn work_of(&self, epochs: u32) -> f64 {
        self.work.setup + f64::from(epochs) * self.epoch_with_validation()
    }

    fn usual_trial_epochs(&self) -> f64 {
        match self.steps_per_epoch {
            1 => TRIAL_BATCHES,
            steps if self.is_of_links => TRIAL_LINK_STEPS / f64::from(steps),
            steps => (TRIAL_STEPS / f64::from(steps)).min(TRIAL_BATCHES),
        }
    }

    /// So that the last of them is validated.
    fn rounded(&self, epochs: f64) -> u32 {
        let epochs = (epochs.ceil() as u32).max(LEAST_TRIAL_EPOCHS);
        epochs.next_multiple_of(self.config.eval_every).min(self.most_epochs)
    }
}

impl Budget {
    /// `base` is the request as one run on one rank.
    pub fn new(request: &Request, base: &Task) -> Self {
        let Work { epoch, validation, .. } = base.work();
        let one_run = f64::from(Config::default().epochs) * (epoch + validation);
        let effort = request.effort();
        let [least, most] = BOUNDS;
        let share = if base.dataset.links.is_some() { 0.0 } else { ON_A_LARGE_GRAPH };
        let usual = (ON_A_SMALL_GRAPH * one_run).clamp(least, most).max(share * one_run);
        let total = effort * usual;
        Budget { total, effort, trial_share: effort }
    }

    pub fn affords_full_batches(&self, work: Work) -> bool {
        FULL_BATCHES * work.epoch <= self.total
    }

    /// Shortens all trials alike, until those of these candidates fit their share.
    pub fn share_among(&mut self, openers: &[Costed]) {
        if let Some(first) = openers.first().filter(|first| first.is_of_links) {
            let epochs = (LINK_STEPS / f64::from(first.steps_per_epoch)).max(LINK_EPOCHS);
            self.total = self.total.max(self.effort * epochs * first.epoch_with_validation());
        }
        let usual = openers.iter().map(|it| it.usual_trial_epochs() * it.epoch_with_validation());
        let affordable = SHARE_OF_OPENERS * SHARE_OF_TRIALS * self.total / usual.sum::<f64>();
        self.trial_share = affordable.max(LEAST_TRIAL_SHARE).min(self.effort);
    }

    pub fn trial_epochs(&self, candidate: &Costed) -> u32 {
        candidate.rounded(self.trial_share * candidate.usual_trial_epochs())
    }

    pub fn affords_trial(&self, candidate: &Costed, spent: f64) -> bool {
        spent + candidate.work_of(self.trial_epochs(candidate)) <= SHARE_OF_TRIALS * self.total
    }

    /// With those of its trial.
    pub fn winning_epochs(&self, winner: &Costed, spent: f64) -> u32 {
        if winner.most_epochs < u32::MAX {
            return winner.most_epochs;
        }
        let left = (self.total - spent).max((1.0 - SHARE_OF_TRIALS) * self.total);
        let further = (left / winner.epoch_with_validation()).min(self.effort * MOST_EPOCHS);
        winner.rounded(f64::from(self.trial_epochs(winner)) + further)
    }
}
