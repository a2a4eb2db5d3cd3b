//! Trains each variant from several seeds, and sums the runs up.

use anyhow::{Context, Result, ensure};
use serde::Serialize;

use super::statistics::{deviation, mean, median};
use super::{Label, Setup, StudyFront, Variant, flops_of_epoch};
use crate::backend::Flops;
use crate::config::{Config, Usage};
use crate::data::{Dataset, Metric};
use crate::job::{Epoch, Outcome, new_task, train_in_memory};
use crate::machine::{CountingAllocator, Machine};
use crate::report::compare::report;
use crate::train::Summary;

/// The default target falls short of the best mean validation score by this share of it.
const TARGET_SLACK: f64 = 0.01;

/// One run. The keys are a promise to scripts: add, never change.
#[derive(Clone, Serialize)]
#[serde(tag = "event", rename = "run")]
pub struct Trial {
    pub variant: String,
    pub seed: u64,
    #[serde(flatten)]
    pub summary: Summary,
    /// Before the first step: scaling, preaggregating and loading.
    pub setup_seconds: f64,
    pub split: usize,
    #[serde(skip)]
    pub epochs: Vec<Epoch>,
}

impl Trial {
    /// Each epoch, with the seconds of training up to its end.
    pub fn timeline(&self) -> impl Iterator<Item = (&Epoch, f64)> {
        self.epochs.iter().scan(0.0, |seconds, epoch| {
            *seconds += epoch.train_seconds;
            Some((epoch, *seconds))
        })
    }

    /// The epoch and the second at which validation first met the target: infinite if it never did.
    fn arrival(&self, target: f64) -> (f64, f64) {
        let merit = |score| self.summary.metric.merit(score);
        let first = self.timeline().find(|(epoch, _)| epoch.val.map(merit) >= Some(merit(target)));
        first.map_or((f64::INFINITY, f64::INFINITY), |(epoch, at)| (epoch.epoch.into(), at))
    }
}

/// A variant's runs. One that failed on any seed has none, since the rest would flatter it.
pub struct Entry {
    pub label: Label,
    pub trials: Vec<Trial>,
    config: Config,
    flops: Option<Flops>,
    steps_per_epoch: u32,
}

/// A variant in sum. The keys are a promise to scripts: add, never change.
#[derive(Serialize)]
#[serde(tag = "event", rename = "variant")]
pub struct Standing {
    #[serde(flatten)]
    pub label: Label,
    pub metric: Metric,
    /// One for each seed and split.
    pub runs: usize,
    pub seeds: usize,
    pub test: Option<f64>,
    pub test_deviation: Option<f64>,
    pub val: Option<f64>,
    pub train_loss: Option<f64>,
    pub train_loss_deviation: Option<f64>,
    pub epoch_seconds: Option<f64>,
    pub setup_seconds: Option<f64>,
    pub target: Option<f64>,
    /// The runs that met the target.
    pub reached: usize,
    pub epochs_to_target: Option<u32>,
    pub seconds_to_target: Option<f64>,
    pub sparse_flops: Option<f64>,
    pub dense_flops: Option<f64>,
    pub peak_bytes: Option<u64>,
    pub device_bytes: Option<u64>,
    pub val_deviation: Option<f64>,
}

/// An epoch's means over the seeds.
pub struct Point {
    pub epoch: u32,
    pub seconds: f64,
    pub loss: f64,
    pub val: Option<f64>,
}

impl Entry {
    fn values(&self, value: impl Fn(&Trial) -> Option<f64>) -> Vec<f64> {
        self.trials.iter().filter_map(value).collect()
    }

    /// As far as every seed went.
    pub fn curve(&self) -> Vec<Point> {
        let mut timelines: Vec<_> = self.trials.iter().map(Trial::timeline).collect();
        let next = || {
            let at: Vec<_> = timelines.iter_mut().map(Iterator::next).collect::<Option<_>>()?;
            let mean_of = |value: fn(&(&Epoch, f64)) -> Option<f64>| {
                mean(&at.iter().filter_map(value).collect::<Vec<_>>())
            };
            Some(Point {
                epoch: at.first()?.0.epoch,
                seconds: mean_of(|&(_, seconds)| Some(seconds))?,
                loss: mean_of(|(epoch, _)| Some(epoch.loss))?,
                val: mean_of(|(epoch, _)| epoch.val),
            })
        };
        std::iter::from_fn(next).collect()
    }

    fn standing(&self, metric: Metric, splits: usize, target: Option<f64>) -> Standing {
        let tests = self.values(|trial| trial.summary.test);
        let vals = self.values(|trial| trial.summary.val);
        let losses = self.values(|trial| trial.summary.train_loss);
        let epochs = self.trials.iter().flat_map(|trial| &trial.epochs);
        let whole = |epoch: &Epoch| {
            epoch.train_seconds * f64::from(self.steps_per_epoch) / f64::from(epoch.steps)
        };
        let (arrival_epochs, arrival_seconds): (Vec<_>, Vec<_>) =
            self.trials.iter().filter_map(|trial| Some(trial.arrival(target?))).unzip();
        let summaries = || self.trials.iter().map(|trial| trial.summary);
        Standing {
            label: self.label.clone(),
            metric,
            runs: self.trials.len(),
            seeds: self.trials.len() / splits,
            test: mean(&tests),
            test_deviation: deviation(&tests),
            val: mean(&vals),
            val_deviation: deviation(&vals),
            train_loss: mean(&losses),
            train_loss_deviation: deviation(&losses),
            epoch_seconds: median(epochs.map(whole).collect()),
            setup_seconds: median(self.values(|trial| Some(trial.setup_seconds))),
            target,
            reached: arrival_epochs.iter().filter(|epoch| epoch.is_finite()).count(),
            epochs_to_target: median(arrival_epochs).map(|epoch| epoch as u32),
            seconds_to_target: median(arrival_seconds),
            sparse_flops: self.flops.map(|flops| flops.sparse),
            dense_flops: self.flops.map(|flops| flops.dense),
            peak_bytes: summaries().map(|summary| summary.peak_bytes).max(),
            device_bytes: summaries().map(|summary| summary.device_bytes).max(),
        }
    }
}

/// What the user asks of a comparison, beside its variants.
#[derive(Clone, Copy)]
pub struct Scope {
    pub seeds: Option<u32>,
    pub takes_all_splits: bool,
    /// Whether it is a search, whose point is the winner.
    pub is_ranked: bool,
    pub target: Option<f64>,
}

pub struct Comparison<'a> {
    dataset: &'a Dataset,
    pub metric: Metric,
    pub seeds: u32,
    /// Those that each seed runs on.
    pub splits: Vec<usize>,
    is_ranked: bool,
    target: Option<f64>,
    pub entries: Vec<Entry>,
}

impl<'a> Comparison<'a> {
    /// Trains every variant, and saves the results after each.
    pub fn run(setup: &'a Setup, scope: Scope, front: &mut impl StudyFront) -> Result<Self> {
        let mut comparison =
            Comparison::new(&setup.data.dataset, &setup.config, &setup.variants, scope)?;
        for (index, variant) in setup.variants.iter().enumerate() {
            front.variant_starts(&setup.variants, index);
            comparison.add(variant, front)?;
            setup.record(&comparison.entries[index].label, front, |subject| {
                report(&comparison, subject)
            })?;
        }
        Ok(comparison)
    }

    /// Checks every variant first, so that a mistake in the last does not wait for the others' runs.
    fn new(
        dataset: &'a Dataset,
        shared: &Config,
        variants: &[Variant],
        Scope { seeds, takes_all_splits, is_ranked, target }: Scope,
    ) -> Result<Self> {
        for variant in variants {
            Machine::choose(&variant.config).with_context(|| variant.to_string())?;
            new_task(dataset, &variant.config).with_context(|| variant.to_string())?;
        }
        let metric = shared.metric.unwrap_or(dataset.default_metric());
        ensure!(
            metric.is_of_quantities() || target.is_none_or(|target| (0.0..=1.0).contains(&target)),
            Usage("--target takes a score from 0 to 1, such as 0.9".to_owned())
        );
        let splits = match takes_all_splits {
            true => Vec::from_iter(0..dataset.splits.len()),
            false => vec![shared.split],
        };
        let seeds = seeds.unwrap_or(if splits.len() > 1 { 1 } else { 3 });
        Ok(Comparison { dataset, metric, seeds, splits, is_ranked, target, entries: Vec::new() })
    }

    fn add(&mut self, variant: &Variant, front: &mut impl StudyFront) -> Result<()> {
        let (label, measured) = Label::of(variant, self.train(variant, front))?;
        let (trials, flops, steps_per_epoch) = measured.unwrap_or_default();
        self.entries.push(Entry {
            label,
            trials,
            config: variant.config.clone(),
            flops,
            steps_per_epoch,
        });
        Ok(())
    }

    fn train(
        &self,
        variant: &Variant,
        front: &mut impl StudyFront,
    ) -> Result<(Vec<Trial>, Option<Flops>, u32)> {
        let machine = Machine::choose(&variant.config)?;
        let config = |seed, split| Config { seed, split, ..variant.config.clone() };
        let (flops, steps_per_epoch) =
            new_task(self.dataset, &config(variant.config.seed, self.splits[0]))
                .and_then(|task| Ok((flops_of_epoch(&task, &machine)?, task.steps_per_epoch)))?;
        let mut trials = Vec::new();
        let seeds = (variant.config.seed..).take(self.seeds as usize);
        for (seed, &split) in
            seeds.flat_map(|seed| self.splits.iter().map(move |split| (seed, split)))
        {
            CountingAllocator::reset_peak();
            let (Outcome { summary, epochs, .. }, setup_seconds) =
                train_in_memory(self.dataset, &config(seed, split), &machine, front)
                    .with_context(|| format!("seed {seed}"))?;
            let trial = Trial {
                variant: variant.name.clone(),
                seed,
                summary,
                setup_seconds,
                split,
                epochs,
            };
            front.trial(&trial)?;
            trials.push(trial);
        }
        Ok((trials, Some(flops), steps_per_epoch))
    }

    /// `None` if none was given and nothing has a validation score.
    pub fn target(&self) -> Option<f64> {
        let scores = self.entries.iter().map(|entry| entry.values(|trial| trial.summary.val));
        let merits =
            scores.filter_map(|scores| mean(&scores)).map(|score| self.metric.merit(score));
        let near = |best: f64| best * (1.0 - TARGET_SLACK.copysign(best));
        // `merit` at most changes the sign, so it also turns a merit back into a score.
        self.target.or(merits.reduce(f64::max).map(|best| self.metric.merit(near(best))))
    }

    /// In the variants' order, unless they are to be ranked.
    pub fn standings(&self) -> Vec<Standing> {
        let target = self.target();
        let mut standings = Vec::from_iter(
            self.entries.iter().map(|entry| entry.standing(self.metric, self.splits.len(), target)),
        );
        if self.is_ranked {
            rank(&mut standings);
        }
        standings
    }

    /// The settings of the variant that validates best, if they are ranked and one has a score.
    pub fn winner(&self) -> Option<(&str, &Config)> {
        let first = self
            .standings()
            .into_iter()
            .next()
            .filter(|first| self.is_ranked && first.val.is_some())?;
        let entry = self.entries.iter().find(|entry| entry.label.variant == first.label.variant)?;
        Some((&entry.label.variant, &entry.config))
    }
}

/// Puts the best mean validation score first, and those that have none last.
fn rank(standings: &mut [Standing]) {
    let merit = |standing: &Standing| {
        standing.val.map_or(f64::NEG_INFINITY, |val| standing.metric.merit(val))
    };
    standings.sort_by(|a, b| merit(b).total_cmp(&merit(a)));
}

/// The variant with the best mean validation score, and then those that trail it by at most two
/// standard errors of the difference. Empty with one seed, which gives no error. The test score has
/// no say, since choosing by it would make it too high an estimate.
pub fn leaders(standings: &[Standing]) -> Vec<&Standing> {
    let scored = |standing: &Standing| {
        Some((
            standing.metric.merit(standing.val?),
            standing.val_deviation?.powi(2) / standing.runs as f64,
        ))
    };
    let mut ranked: Vec<_> =
        standings.iter().filter_map(|standing| Some((standing, scored(standing)?))).collect();
    ranked.sort_by(|(_, (a, _)), (_, (b, _))| b.total_cmp(a));
    let Some(&(_, (top, top_variance))) = ranked.first() else { return Vec::new() };
    ranked.retain(|(_, (val, variance))| top - val <= 2.0 * (top_variance + variance).sqrt());
    ranked.into_iter().map(|(standing, _)| standing).collect()
}
