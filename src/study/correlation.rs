//! Measures how much hidden activations move together under dropout, which CVD assumes they do not.
//!
//! A correlation is the mean product of two standardised values. So one pass over the masks finds
//! each value's mean and deviation, and a second, over the same masks, sums the products. A running
//! sum gives those of all pairs in a group without visiting any pair.

use anyhow::{Result, ensure};
use serde::Serialize;

use super::stepper::Stepper;
use crate::config::{Config, Usage};
use crate::data::padded;
use crate::sampler::HopPlan;
use crate::train::{RunObserver, Task};

/// The keys are a promise to scripts: add, never change.
#[derive(Clone, Copy, Debug, Serialize)]
#[serde(tag = "event", rename = "correlation")]
pub struct Correlation {
    /// From 1.
    pub layer: usize,
    pub masks: u32,
    /// Between two columns of a node's row. `None` if no two vary.
    pub feature: Option<f64>,
    /// Between two of the rows that one node aggregates, its own among them.
    pub neighbor: Option<f64>,
}

/// Refuses settings that leave nothing to measure.
pub fn check(config: &Config) -> Result<(), Usage> {
    let problem = if config.layers < 2 || !config.model.reads_edges() {
        "--correlation looks at the rows that one layer gives the next to aggregate; use --layers 2 or more, and a model that reads edges"
    } else if config.first_dropout() == 0.0 && config.dropout == 0.0 {
        "--correlation is over dropout's masks, and there are none; set --dropout above 0"
    } else {
        return Ok(());
    };
    Err(Usage(problem.to_owned()))
}

/// Of one value over the masks, by Welford's method, which leaves a constant's squares at 0.
#[derive(Clone, Copy, Default)]
struct Spread {
    mean: f64,
    squares: f64,
}

/// Sums over groups of values, and over masks.
#[derive(Default)]
struct Pairs {
    products: f64,
    count: f64,
}

impl Pairs {
    /// Takes a group's standardised values, of which the constant ones are `None`.
    fn add(&mut self, values: impl Iterator<Item = Option<f64>>) {
        let mut sum = 0.0;
        let mut count = 0.0;
        for value in values.flatten() {
            self.products += sum * value;
            self.count += count;
            sum += value;
            count += 1.0;
        }
    }

    fn correlation(&self) -> Option<f64> {
        (self.count > 0.0).then(|| self.products / self.count)
    }
}

/// One layer's rows, over all masks.
struct Tally {
    stride: usize,
    /// For each node of the next layer, the rows that it aggregates beside its own.
    kept_sources: Vec<Vec<u32>>,
    spreads: Vec<Spread>,
    feature: Pairs,
    neighbor: Pairs,
}

impl Tally {
    fn new(stride: usize, kept_sources: Vec<Vec<u32>>) -> Self {
        Tally {
            stride,
            kept_sources,
            spreads: Vec::new(),
            feature: Pairs::default(),
            neighbor: Pairs::default(),
        }
    }

    /// The first pass, in which this mask has this number, from 1.
    fn add_spreads(&mut self, rows: &[f32], number: u32) {
        self.spreads.resize(rows.len(), Spread::default());
        for (spread, &value) in self.spreads.iter_mut().zip(rows) {
            let change = f64::from(value) - spread.mean;
            spread.mean += change / f64::from(number);
            spread.squares += change * (f64::from(value) - spread.mean);
        }
    }

    /// The second pass. Padding is constant, and so drops out.
    fn add_pairs(&mut self, rows: &[f32], masks: u32) {
        let standardize = |(spread, &value): (&Spread, &f32)| {
            let deviation = (spread.squares / f64::from(masks)).sqrt();
            (deviation > 0.0).then(|| (f64::from(value) - spread.mean) / deviation)
        };
        let standardized = Vec::from_iter(self.spreads.iter().zip(rows).map(standardize));
        standardized.chunks(self.stride).for_each(|row| self.feature.add(row.iter().copied()));
        for (own, sources) in (0..).zip(&self.kept_sources) {
            for column in 0..self.stride {
                let group = sources.iter().chain([&own]);
                self.neighbor
                    .add(group.map(|&row| standardized[row as usize * self.stride + column]));
            }
        }
    }
}

/// A bound on what [`measure`] allocates: for each value, its spread, its copy and its standard form.
pub(super) fn working_bytes(task: &Task) -> usize {
    let hops = &task.shape.hops[..task.config.layers - 1];
    let of_hop = |hop: &HopPlan| {
        let values = hop.capacity.sources.saturating_mul(padded(task.config.hidden));
        values.saturating_mul(36).saturating_add(8 * hop.capacity.edges + 32 * hop.capacity.rows)
    };
    hops.iter().map(of_hop).fold(0, usize::saturating_add)
}

/// Over the blocks of the stepper's next step, for each layer whose output the next aggregates.
pub(super) fn measure(
    task: &Task,
    mut stepper: Stepper,
    masks: u32,
    observer: &mut dyn RunObserver,
) -> Result<Vec<Correlation>> {
    stepper.step()?;
    let engine = &mut stepper.engine;
    let tally = |next_layer| {
        let kept_sources = engine.kept_sources(task.shape.hop_of(next_layer))?;
        Ok(Tally::new(padded(task.config.hidden), kept_sources))
    };
    let projections = usize::from(task.architecture().project.is_some());
    let later_layers = projections + 1..projections + task.config.layers;
    let mut tallies = later_layers.map(tally).collect::<Result<Vec<_>>>()?;
    for turn in 0..2 * masks {
        let hidden_rows = engine.hidden_rows(turn % masks)?.into_iter().skip(projections);
        for (tally, rows) in tallies.iter_mut().zip(hidden_rows) {
            ensure!(
                rows.iter().all(|value| value.is_finite()),
                "an activation is NaN or infinite; lower --lr, or use --normalize standardize"
            );
            if turn < masks {
                tally.add_spreads(&rows, turn + 1)
            } else {
                tally.add_pairs(&rows, masks)
            }
        }
        observer.stepped(turn + 1, 2 * masks);
    }
    let correlation = |(layer, tally): (usize, Tally)| Correlation {
        layer,
        masks,
        feature: tally.feature.correlation(),
        neighbor: tally.neighbor.correlation(),
    };
    Ok((1..).zip(tallies).map(correlation).collect())
}
