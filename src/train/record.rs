//! What a run reports. The keys are a promise to scripts: add, never change.

use serde::{Deserialize, Serialize};

use crate::backend::Precision;
use crate::config::DeviceChoice;
use crate::data::Metric;
use crate::machine::Placement;

#[derive(Clone, Debug, Serialize)]
#[serde(tag = "event", rename_all = "lowercase")]
pub enum Event {
    Epoch(Epoch),
    Done(Summary),
}

/// An epoch's figures, as `vrgnn train --json` prints them.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Epoch {
    /// From 1.
    pub epoch: u32,
    pub steps: u32,
    /// The mean of the steps' losses.
    pub loss: f64,
    pub val: Option<f64>,
    /// Without evaluation and checkpoints.
    pub train_seconds: f64,
    /// Spent on its validation.
    // Release 1's checkpoints lack it.
    #[serde(default)]
    pub eval_seconds: f64,
    #[serde(default)]
    pub val_loss: Option<f64>,
}

#[derive(Clone, Copy, Debug, Serialize)]
pub struct Summary {
    pub metric: Metric,
    pub val: Option<f64>,
    pub test: Option<f64>,
    /// The epoch whose weights are kept: the last, if nothing could be validated.
    pub best_epoch: u32,
    /// In the whole graph, at the final weights.
    pub train_loss: Option<f64>,
    pub device: DeviceChoice,
    /// Of host memory that the process (the first rank) allocated.
    pub peak_bytes: u64,
    /// Planned on the GPU; 0 on the CPU.
    pub device_bytes: u64,
    pub placement: Placement,
    pub precision: Precision,
    pub epochs: u32,
    pub ranks: usize,
    /// The most neighbours of a node that the scores and `train_loss` saw; `None` if they are exact.
    pub eval_fanout: Option<u32>,
    /// The epochs', and that of any pass after them.
    pub eval_seconds: f64,
}

/// How far a run has come.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Progress {
    pub steps: u32,
    /// Those that have been reported.
    pub epochs: Epochs,
    /// Spent on the steps since.
    pub seconds: f64,
}

impl Progress {
    /// The earliest of the epochs with the best validation score.
    pub fn best(&self, metric: Metric) -> Option<&Epoch> {
        let is_higher_better = metric.merit(1.0) > 0.0;
        if is_higher_better { self.epochs.highest.as_ref() } else { self.epochs.lowest.as_ref() }
    }
}

/// A list that knows its extreme epochs, so that a long run does not search for them again and again.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(from = "Vec<Epoch>", into = "Vec<Epoch>")]
pub struct Epochs {
    all: Vec<Epoch>,
    highest: Option<Epoch>,
    lowest: Option<Epoch>,
}

impl Epochs {
    pub fn push(&mut self, epoch: Epoch) {
        if epoch.val > self.highest.and_then(|highest| highest.val) {
            self.highest = Some(epoch);
        }
        if epoch.val.is_some() && self.lowest.is_none_or(|lowest| epoch.val < lowest.val) {
            self.lowest = Some(epoch);
        }
        self.all.push(epoch);
    }
}

impl std::ops::Deref for Epochs {
    type Target = [Epoch];

    fn deref(&self) -> &[Epoch] {
        &self.all
    }
}

impl From<Vec<Epoch>> for Epochs {
    fn from(all: Vec<Epoch>) -> Self {
        let mut epochs = Epochs::default();
        all.into_iter().for_each(|epoch| epochs.push(epoch));
        epochs
    }
}

impl From<Epochs> for Vec<Epoch> {
    fn from(epochs: Epochs) -> Self {
        epochs.all
    }
}
