//! Measures how far each variant's gradient lies from the exact one, at frozen weights.
//!
//! Batches and dropout masks depend on the seed and the step alone. So step t of a variant and
//! step t of exact training differ in nothing but the estimate, and their difference is its error.
//! The batches follow each other as in training: one batch over and over would flatter the moving
//! averages, which would never miss.

use anyhow::{Context, Result, bail, ensure};
use serde::Serialize;

use super::correlation::{self, Correlation};
use super::stepper::Stepper;
use super::{Label, Moments, Variant};
use crate::backend::Part;
use crate::config::{BetaSchedule, Config, EstimatorKind, InputDropout, SamplerKind, Usage};
use crate::data::Dataset;
use crate::job::{RunObserver, new_task, train_in_memory};
use crate::machine::Machine;
use crate::train::plan;

/// The settings that leave the exact gradient of a batch as it is.
const CHANGEABLE: [&str; 8] =
    ["sampler", "fanout", "layer-size", "estimator", "preaggregate", "beta", "chunks", "debias"];
const MOST_DEFAULT_TRAIN_STEPS: u32 = 100;
const LEAST_DEFAULT_WARMUP_STEPS: u32 = 100;

/// How long each phase is.
#[derive(Clone, Copy, Debug, clap::Args)]
#[command(about = None, long_about = None)]
pub struct Schedule {
    /// Steps of training that give the weights [default: a fifth of the run, at most 100]
    #[arg(long, value_name = "N")]
    pub train_steps: Option<u32>,
    /// Epochs at those weights that fill the histories [default: one a layer, and at least 100 steps]
    #[arg(long, value_name = "N")]
    pub warmup_epochs: Option<u32>,
    /// Gradients to measure of each variant
    #[arg(long, value_name = "N", default_value_t = 64)]
    #[arg(value_parser = clap::value_parser!(u32).range(2..=1_000_000))]
    pub samples: u32,
}

/// What the variants are held against. The keys are a promise to scripts: add, never change.
#[derive(Clone, Copy, Debug, Serialize)]
#[serde(tag = "event", rename = "reference")]
pub struct Reference {
    pub train_steps: u32,
    pub warmup_epochs: u32,
    pub samples: u32,
    /// Of the exact gradient over all training nodes, without dropout: the unit of all the rest.
    pub gradient_norm: f64,
    /// The deviation of the exact gradient from batch to batch.
    pub batch_noise: f64,
    /// The deviation that dropout alone adds to it, if the model has dropout.
    pub dropout_noise: Option<f64>,
}

/// A variant's error. The keys are a promise to scripts: add, never change.
#[derive(Clone, Debug, Serialize)]
#[serde(tag = "event", rename = "variant")]
pub struct Finding {
    #[serde(flatten)]
    pub label: Label,
    pub bias: Option<f64>,
    pub noise: Option<f64>,
    /// Against exact training with the same masks.
    pub bias_with_dropout: Option<f64>,
    /// Dropout's own is part of it, since CVD replaces that noise rather than adding to it.
    pub noise_with_dropout: Option<f64>,
}

/// Refuses a variant whose exact gradient would not be that of the shared settings.
pub fn check(shared: &Config, variant: &Variant) -> Result<()> {
    let (before, after) = (toml::Table::try_from(shared)?, toml::Table::try_from(&variant.config)?);
    let mut keys = after.keys().chain(before.keys()).map(String::as_str);
    match keys.find(|&key| before.get(key) != after.get(key) && !CHANGEABLE.contains(&key)) {
        Some(key) => bail!(Usage(format!(
            "{variant} changes `{key}`, but all are measured on one model and the same batches; give it as --{key}, and vary only {}",
            CHANGEABLE.join(", ")
        ))),
        None => Ok(()),
    }
}

/// The weights, and the steps at which their gradient is taken.
struct Probe<'a> {
    dataset: &'a Dataset,
    machine: &'a Machine,
    weights: Vec<f32>,
    warmup_epochs: u32,
}

impl Probe<'_> {
    /// Gives `receive` the number, the batch size and the gradient of each step after the warm-up.
    fn gradients(
        &self,
        config: &Config,
        steps: u32,
        observer: &mut dyn RunObserver,
        mut receive: impl FnMut(usize, usize, Vec<f32>),
    ) -> Result<()> {
        let frozen = Config { lr: 0.0, beta_schedule: BetaSchedule::Constant, ..config.clone() };
        let task = new_task(self.dataset, &frozen)?;
        let warmup = if config.estimator == EstimatorKind::Plain { 0 } else { self.warmup_epochs };
        let mut stepper =
            Stepper::new(&task, self.machine, &self.weights, self.warmup_epochs - warmup)?;
        let first = warmup * task.steps_per_epoch;
        for step in 0..first + steps {
            let batch = stepper.step()?;
            if step >= first {
                let gradient = stepper.engine.gradients()?;
                ensure!(
                    gradient.iter().all(|value| value.is_finite()),
                    "a gradient is NaN or infinite; lower --lr"
                );
                receive((step - first) as usize, batch, gradient);
            }
            observer.stepped(step + 1, first + steps);
        }
        Ok(())
    }
}

fn without_dropout(config: &Config) -> Config {
    Config { dropout: 0.0, input_dropout: InputDropout::Same, ..config.clone() }
}

fn difference<'a>(a: &'a [f32], b: &'a [f32]) -> impl Iterator<Item = f32> + 'a {
    a.iter().zip(b).map(|(a, b)| a - b)
}

pub struct Study<'a> {
    probe: Probe<'a>,
    pub reference: Reference,
    /// By sample.
    exact: Vec<Vec<f32>>,
    /// Empty if the model has no dropout.
    exact_with_dropout: Vec<Vec<f32>>,
}

impl<'a> Study<'a> {
    /// Trains with the shared settings, and takes the exact gradients there.
    pub fn new(
        dataset: &'a Dataset,
        shared: &Config,
        machine: &'a Machine,
        Schedule { train_steps, warmup_epochs, samples }: Schedule,
        observer: &mut dyn RunObserver,
    ) -> Result<Self> {
        let config = Config {
            sampler: SamplerKind::Full,
            estimator: EstimatorKind::Plain,
            preaggregate: shared.bars_preaggregation().is_none(),
            ..shared.clone()
        };
        let task = new_task(dataset, &config)?;
        let (len, steps_per_epoch) = (task.architecture().flat_len(), task.steps_per_epoch);
        let has_dropout = task.config.first_dropout() > 0.0 || config.dropout > 0.0;
        let mut needed = plan(&task, machine)?;
        // Beside the exact gradients: the weights, and three running means in float64.
        let vectors = (samples as usize * (1 + usize::from(has_dropout))) + 7;
        needed.add(Part::Working, vectors.saturating_mul(len).saturating_mul(4));
        needed.check(machine).context("cannot take the exact gradients; lower --samples")?;

        let train_steps =
            train_steps.unwrap_or(task.total_steps.div_ceil(5).min(MOST_DEFAULT_TRAIN_STEPS));
        let warmup_epochs = warmup_epochs.unwrap_or(
            LEAST_DEFAULT_WARMUP_STEPS.div_ceil(steps_per_epoch).max(config.layers as u32),
        );
        let steps = (u64::from(warmup_epochs) + 1) * u64::from(steps_per_epoch);
        ensure!(
            steps + u64::from(samples) < u32::MAX.into(),
            Usage("these are more steps than a run can count; lower --warmup-epochs".to_owned())
        );
        drop(task);
        let weights = train(dataset, shared, machine, train_steps, observer)?;
        let probe = Probe { dataset, machine, weights, warmup_epochs };

        let (mut exact, mut whole, mut batches) = (Vec::new(), vec![0.0; len], Moments::new(len));
        let nodes = dataset.split_sizes(config.split)?[0] as f64;
        let (calm, steps) = (without_dropout(&config), samples.max(steps_per_epoch));
        probe.gradients(&calm, steps, observer, |step, batch, gradient| {
            if step < steps_per_epoch as usize {
                let share = batch as f64 / nodes;
                whole.iter_mut().zip(&gradient).for_each(|(sum, &g)| *sum += share * f64::from(g));
            }
            batches.add(gradient.iter().copied());
            exact.extend((step < samples as usize).then_some(gradient));
        })?;
        let gradient_norm = whole.iter().map(|value| value * value).sum::<f64>().sqrt();
        ensure!(
            gradient_norm > 0.0,
            "the exact gradient is 0, so no error is relative to it; lower --train-steps, and check that the labels have two classes or more"
        );

        let (mut exact_with_dropout, mut masks) = (Vec::new(), Moments::new(len));
        if has_dropout {
            probe.gradients(&config, samples, observer, |step, _, gradient| {
                masks.add(difference(&gradient, &exact[step]));
                exact_with_dropout.push(gradient);
            })?;
        }
        let reference = Reference {
            train_steps,
            warmup_epochs,
            samples,
            gradient_norm,
            batch_noise: batches.deviation() / gradient_norm,
            dropout_noise: has_dropout.then(|| masks.deviation() / gradient_norm),
        };
        Ok(Study { probe, reference, exact, exact_with_dropout })
    }

    pub fn measure(&self, variant: &Variant, observer: &mut dyn RunObserver) -> Result<Finding> {
        let mut errors = || {
            let calm = self.errors(&without_dropout(&variant.config), &self.exact, observer)?;
            let masked = (self.reference.dropout_noise)
                .map(|_| self.errors(&variant.config, &self.exact_with_dropout, observer));
            Ok((Some(calm), masked.transpose()?))
        };
        let (label, errors) = Label::of(variant, errors())?;
        let (calm, masked) = errors.unwrap_or_default();
        let ((bias, noise), (bias_with_dropout, noise_with_dropout)) =
            (calm.unzip(), masked.unzip());
        Ok(Finding { label, bias, noise, bias_with_dropout, noise_with_dropout })
    }

    /// At the same weights, on the first batch after the warm-up.
    pub fn correlations(
        &self,
        shared: &Config,
        masks: u32,
        observer: &mut dyn RunObserver,
    ) -> Result<Vec<Correlation>> {
        let Probe { dataset, machine, ref weights, warmup_epochs } = self.probe;
        let config = Config { lr: 0.0, estimator: EstimatorKind::Plain, ..shared.clone() };
        let task = new_task(dataset, &config)?;
        let mut needed = plan(&task, machine)?;
        let gradients = (self.exact.len() + self.exact_with_dropout.len() + 1) * 4 * weights.len();
        needed.add(Part::Working, correlation::working_bytes(&task).saturating_add(gradients));
        needed.check(machine).context("cannot measure the correlations")?;
        correlation::measure(
            &task,
            Stepper::new(&task, machine, weights, warmup_epochs)?,
            masks,
            observer,
        )
    }

    /// The bias against `twins`, and the noise around the exact gradients without dropout.
    fn errors(
        &self,
        config: &Config,
        twins: &[Vec<f32>],
        observer: &mut dyn RunObserver,
    ) -> Result<(f64, f64)> {
        let Reference { samples, gradient_norm, .. } = self.reference;
        let [mut paired, mut spread] = [(); 2].map(|()| Moments::new(self.probe.weights.len()));
        self.probe.gradients(config, samples, observer, |step, _, gradient| {
            paired.add(difference(&gradient, &twins[step]));
            spread.add(difference(&gradient, &self.exact[step]));
        })?;
        Ok((paired.bias() / gradient_norm, spread.deviation() / gradient_norm))
    }
}

/// The weights after exactly this many steps.
fn train(
    dataset: &Dataset,
    shared: &Config,
    machine: &Machine,
    steps: u32,
    observer: &mut dyn RunObserver,
) -> Result<Vec<f32>> {
    let config = Config { max_steps: Some(steps), eval_every: 0, ..shared.clone() };
    let task = new_task(dataset, &config)?;
    ensure!(
        task.total_steps == steps,
        Usage(format!(
            "the run has only {} steps; lower --train-steps, or raise --epochs",
            task.total_steps
        ))
    );
    Ok(train_in_memory(dataset, &config, machine, observer)?.0.model.weights.to_vec())
}
