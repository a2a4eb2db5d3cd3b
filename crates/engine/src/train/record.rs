//! What a run reports. The keys are a promise to scripts: add, never change.

use serde::{Deserialize, Serialize};
use vrgnn_store::Metric;

use crate::backend::Precision;
use crate::config::DeviceChoice;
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
    pub epochs: Vec<Epoch>,
    /// Spent on the steps since.
    pub seconds: f64,
    /// A run from a checkpoint before version 3 keeps the earliest of the epochs that tie.
    #[serde(default)]
    pub loss_breaks_ties: bool,
}

impl Progress {
    pub fn new() -> Self {
        Progress { loss_breaks_ties: true, ..Progress::default() }
    }

    /// Whether an epoch validates better than the best before it.
    pub fn is_better(&self, epoch: &Epoch, best: Option<&Epoch>, metric: Metric) -> bool {
        let merit = |epoch: &Epoch| {
            let loss = epoch.val_loss.filter(|_| self.loss_breaks_ties);
            Some((metric.merit(epoch.val?), loss.map(|loss| -loss)))
        };
        merit(epoch) > best.and_then(merit)
    }

    /// It takes a pass over the epochs.
    pub fn best(&self, metric: Metric) -> Option<Epoch> {
        self.best_among(&self.epochs, metric)
    }

    pub fn best_among(&self, epochs: &[Epoch], metric: Metric) -> Option<Epoch> {
        epochs.iter().fold(None, |best, epoch| {
            if self.is_better(epoch, best.as_ref(), metric) { Some(*epoch) } else { best }
        })
    }
}
