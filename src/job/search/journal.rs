//! What a search has tried, and `search.json`, from which it is resumed.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};

use super::Request;
use crate::config::{Config, spelling};
use crate::data::Metric;
use crate::train::folder::SEARCH;
use crate::train::{Epoch, Progress, RunFolder};

const VERSION: u32 = 1;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Status {
    Ok,
    /// It was far behind, and its trial was cut short.
    Dropped,
    DoesNotFit,
    Diverged,
}

/// A candidate's trial, as `vrgnn train --json` prints it. The keys are a promise to scripts: add, never change.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Candidate {
    /// From 1.
    pub candidate: usize,
    pub name: String,
    /// The flags that give its model and its training.
    pub settings: String,
    pub status: Status,
    /// Those of its best epoch.
    pub val: Option<f64>,
    pub val_loss: Option<f64>,
    pub epochs: usize,
    /// In multiply-adds, or what takes as long.
    pub work: f64,
    pub seconds: f64,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Trial {
    pub candidate: Candidate,
    /// As in `config.toml`.
    config: String,
    pub epochs: Vec<Epoch>,
}

/// The best of some epochs.
pub fn best_of(epochs: &[Epoch], metric: Metric) -> Option<Epoch> {
    Progress::new().best_among(epochs, metric)
}

impl Trial {
    /// Its number, its work and its time are left at zero.
    pub fn new(
        config: &Config,
        status: Status,
        epochs: Vec<Epoch>,
        metric: Metric,
    ) -> Result<Self> {
        let best = best_of(&epochs, metric);
        let candidate = Candidate {
            candidate: 0,
            name: name(config),
            settings: flags(config),
            status,
            val: best.and_then(|best| best.val),
            val_loss: best.and_then(|best| best.val_loss),
            epochs: epochs.len(),
            work: 0.0,
            seconds: 0.0,
        };
        Ok(Trial { candidate, config: config.to_toml()?, epochs })
    }

    pub fn config(&self) -> Result<Config> {
        Config::from_toml(&self.config)
    }

    pub fn has_failed(&self) -> bool {
        matches!(self.candidate.status, Status::DoesNotFit | Status::Diverged)
    }
}

/// Such as "residual gcn 4x64, dropout 0.2".
pub fn name(config: &Config) -> String {
    let residual = if config.residual && config.has_effect("residual") { "residual " } else { "" };
    let relations = match config.relations.is_none() {
        true => String::new(),
        false => format!(" by {}", spelling(config.relations)),
    };
    let Config { layers, hidden, dropout, .. } = config;
    let detail = match config.link_score {
        Some(score) => format!("link score {}", spelling(score)),
        None => format!("dropout {dropout}"),
    };
    let rows = if config.node_embeddings == Some(true) { " + embeddings" } else { "" };
    format!("{residual}{} {layers}x{hidden}{relations}{rows}, {detail}", spelling(config.model))
}

/// The settings of the model and its training that are not the defaults.
pub fn flags(config: &Config) -> String {
    let Config { epochs, device, threads, placement, checkpoint_every, .. } = Config::default();
    let portable = Config {
        search: None,
        effort: None,
        epochs,
        checkpoint_every,
        init: None,
        device,
        precision: None,
        threads,
        memory_limit: None,
        gpu_memory_limit: None,
        placement,
        ..config.clone()
    };
    let defaults = toml::Table::try_from(Config::default()).unwrap_or_default();
    let own = toml::Table::try_from(&portable).unwrap_or_default();
    let changed =
        portable.in_effect().into_iter().filter(|(key, _)| own.get(key) != defaults.get(key));
    Vec::from_iter(changed.map(|(key, value)| format!("--{key}={value}"))).join(" ")
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Journal {
    version: u32,
    /// The request's parts. Its settings are as in `config.toml`.
    config: String,
    fixed: Vec<String>,
    is_candidate: bool,
    pub trials: Vec<Trial>,
    /// The validation score of a model that sees neither features nor edges.
    pub blind_score: Option<f64>,
}

impl Journal {
    pub fn new(request: &Request, blind_score: Option<f64>) -> Result<Self> {
        Ok(Journal {
            version: VERSION,
            config: request.config.to_toml()?,
            fixed: request.fixed.clone(),
            is_candidate: request.is_candidate,
            trials: Vec::new(),
            blind_score,
        })
    }

    pub fn request(&self) -> Result<Request> {
        let config = Config::from_toml(&self.config)?;
        Ok(Request { config, fixed: self.fixed.clone(), is_candidate: self.is_candidate })
    }

    pub fn read(folder: &Path) -> Result<Self> {
        let path = folder.join(SEARCH);
        let read = || -> Result<Self> {
            let journal: Self = serde_json::from_slice(&std::fs::read(&path)?)?;
            ensure!(journal.version == VERSION, "a later release of vrgnn wrote it");
            Ok(journal)
        };
        read().with_context(|| {
            format!("cannot read {}; start the search again with --force", path.display())
        })
    }

    pub fn write(&self, folder: &mut RunFolder) -> Result<()> {
        folder.set_journal(serde_json::to_string(self)? + "\n")
    }

    /// The trial that validated best, the earliest on a tie. `None` if all have failed.
    pub fn leader(&self, metric: Metric) -> Option<&Trial> {
        let sound = self.trials.iter().filter(|trial| !trial.has_failed());
        sound.reduce(
            |leader, trial| if beats(&trial.epochs, leader, metric) { trial } else { leader },
        )
    }
}

pub fn beats(epochs: &[Epoch], leader: &Trial, metric: Metric) -> bool {
    let to_beat = best_of(&leader.epochs, metric);
    best_of(epochs, metric)
        .is_some_and(|best| Progress::new().is_better(&best, to_beat.as_ref(), metric))
}
