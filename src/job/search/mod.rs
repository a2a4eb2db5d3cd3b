//! Finds the settings that validate best, within a budget of work.
//!
//! The candidates take one short trial each, one after another. The leader is then tried deeper,
//! by direction and with other dropout, and the winner goes on from its trial. Every choice follows from counts
//! and validation scores, so a resumed search makes them again from its journal.

mod budget;
mod journal;
mod link_recipes;
mod portfolio;
mod request;
mod trial;

use anyhow::{Context, Result};

pub use journal::{Candidate, Journal, Status, Trial};
pub use request::Request;
pub use trial::WithoutEpochs;

use super::Front;
use super::tasks::BaseTask;
use crate::cluster::World;
use crate::config::{BetaSchedule, Config, Usage};
use crate::data::Metric;
use crate::machine::Machine;
use crate::train::{Checkpoint, Origin, RunFolder};
use budget::{Budget, Costed};
use portfolio::{Change, Portfolio, deeper};

/// Depth has helped if it leaves at most this share of what the shallower models lack.
const GAIN_OF_DEPTH: f64 = 0.92;

pub struct Search<'a> {
    pub request: &'a Request,
    /// The request as one run.
    pub base: &'a BaseTask,
    pub machine: &'a Machine,
    pub origin: &'a Origin,
    /// It holds the best candidate so far. Only the first rank has it.
    pub folder: Option<&'a mut RunFolder>,
    pub journal: Journal,
    /// That of some candidate's trial: the leader's, or the one that a resumed folder had.
    pub checkpoint: Option<Checkpoint>,
}

pub struct Winner {
    /// They give it in one run.
    pub config: Config,
    /// Without one it starts again, to the same bits.
    pub checkpoint: Option<Checkpoint>,
    /// Those of its trial, after which the folder holds it.
    pub steps: u32,
    pub journal: Journal,
}

/// How far a score is from a perfect one, such that a ratio of two means the same under every metric.
fn shortfall(metric: Metric, score: f64) -> f64 {
    match metric {
        Metric::Mae | Metric::Rmse => score,
        // These stay far below 1, so that their own ratio counts. A tenth of one is a large gap.
        _ if metric.is_of_links() => score.powi(-2),
        _ => 1.0 - score,
    }
}

impl Search<'_> {
    pub fn run(mut self, front: &mut dyn Front) -> Result<Winner> {
        let Search { request, base, machine, .. } = self;
        let mut budget = Budget::new(request, &base.candidate(World::ALONE, &request.config)?);
        let portfolio = Portfolio { request, base, machine };
        let openers = portfolio.openers(&budget)?;
        let openers = openers.into_iter().map(|config| self.costed(config));
        let openers = openers.collect::<Result<Vec<_>>>()?;
        budget.share_among(&openers);

        let mut earlier = std::mem::take(&mut self.journal.trials);
        earlier.reverse();
        let mut attempt = |search: &mut Self, candidate: &Costed| {
            search.attempt(candidate, budget.trial_epochs(candidate), &mut earlier, front)
        };
        for candidate in &openers {
            let has_leader = self.journal.leader(self.metric()).is_some();
            // The report needs the MLP, but it must not win because no other model fits.
            let is_tried = match candidate.config.model.reads_edges() {
                true => !has_leader || budget.affords_trial(candidate, self.spent()),
                false => has_leader || self.journal.trials.is_empty(),
            };
            if is_tried {
                attempt(&mut self, candidate)?;
            }
        }
        while self.depth_has_helped()? {
            let Some(candidate) = self.follow_up(deeper, &budget)? else { break };
            if !attempt(&mut self, &candidate)? {
                break;
            }
        }
        for change in portfolio.last_changes() {
            if let Some(candidate) = self.follow_up(change, &budget)? {
                attempt(&mut self, &candidate)?;
            }
        }
        self.winner(&budget, front)
    }

    fn metric(&self) -> Metric {
        self.base.description.metric
    }

    fn spent(&self) -> f64 {
        self.journal.trials.iter().map(|trial| trial.candidate.work).sum()
    }

    fn costed(&self, config: Config) -> Result<Costed> {
        let task = self.base.candidate(World::ALONE, &config)?;
        Ok(Costed::new(self.request, config, &task))
    }

    /// Whether the leader is clearly better than every candidate that looks less far into the graph.
    fn depth_has_helped(&self) -> Result<bool> {
        let metric = self.metric();
        let hops = |config: Config| if config.model.reads_edges() { config.layers } else { 0 };
        let Some(leader) = self.journal.leader(metric) else { return Ok(false) };
        let Some(lacks) = leader.candidate.val.map(|val| shortfall(metric, val)) else {
            return Ok(false);
        };
        for trial in &self.journal.trials {
            let is_close = |val| lacks >= GAIN_OF_DEPTH * shortfall(metric, val);
            if hops(trial.config()?) < hops(leader.config()?)
                && trial.candidate.val.is_some_and(is_close)
            {
                return Ok(false);
            }
        }
        Ok(lacks > 0.0)
    }

    /// The leader with a change, if that has a meaning and the budget pays for its trial.
    fn follow_up(&self, change: Change, budget: &Budget) -> Result<Option<Costed>> {
        let Some(leader) = self.journal.leader(self.metric()) else { return Ok(None) };
        let Some(changed) = change(&leader.config()?) else { return Ok(None) };
        let candidate = self.request.candidate(&changed)?.map(|config| self.costed(config));
        Ok(candidate.transpose()?.filter(|candidate| budget.affords_trial(candidate, self.spent())))
    }

    fn winner(self, budget: &Budget, front: &mut dyn Front) -> Result<Winner> {
        // If all have failed, the first one's own run says why.
        let trial = self.journal.leader(self.metric()).or(self.journal.trials.first());
        let trial = trial.context(Usage(
            "these settings leave a search nothing to try; add --search=false".to_owned(),
        ))?;
        let config =
            self.request.candidate(&trial.config()?)?.context("a trial has passed its checks")?;
        let winner = self.costed(config)?;
        let epochs = budget.winning_epochs(&winner, self.spent());
        let Candidate { candidate, name, .. } = &trial.candidate;
        if !trial.has_failed() {
            front.remark(&format!("the winner is candidate {candidate}, {name}"));
        }
        let steps = trial.epochs.iter().map(|epoch| epoch.steps).sum();
        // The steps at which β halves follow from the epochs.
        let keeps_its_past = winner.config.beta_schedule == BetaSchedule::Constant
            || !winner.config.estimator.has_moving_average()
            || self.request.fixes("epochs");
        let checkpoint = self.checkpoint.filter(|checkpoint| {
            keeps_its_past
                && !front.is_profiled()
                && trial::is_of(checkpoint, &trial.candidate.settings)
        });
        let config = Config { search: None, effort: None, epochs, ..winner.config };
        Ok(Winner { config, checkpoint, steps, journal: self.journal })
    }
}
