//! A run's folder. It holds a run from the moment that `config.toml` exists.

use std::fs::{self, File, TryLockError};
use std::io::{ErrorKind, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use serde::{Deserialize, Serialize};
use vrgnn_store::files::{Missing, remove_partial_files, replace};
use vrgnn_store::{Dataset, Expectation, Source};

use super::{Checkpoint, Event, Progress, initial_expectation};
use crate::config::{Config, Overlay};
use crate::model::Wiring;
use crate::model::{Model, TensorFile};

pub const CONFIG: &str = "config.toml";
pub const DATA: &str = "data.json";
pub const MODEL: &str = "model.safetensors";
pub const METRICS: &str = "metrics.jsonl";
pub const CHECKPOINT: &str = "checkpoint.safetensors";
pub const REPORT: &str = "report.html";
pub const SEARCH: &str = "search.json";
pub const PROFILE: &str = "profile.jsonl";

/// The data that a run trains on.
#[derive(Clone, Serialize, Deserialize)]
pub struct Origin {
    pub source: Source,
    pub fingerprint: String,
    /// Whether it was read as a model's own data was, and so has to be again.
    #[serde(default)]
    pub follows_model: bool,
    /// As [`Wiring::fingerprint`].
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub wiring: Option<String>,
    /// While a search lasts: the flags of the candidate that the folder holds.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub candidate: Option<String>,
}

impl Origin {
    /// Refuses data that is not the `expected` of a resumed run.
    pub fn of(source: Source, dataset: &Dataset, expected: Option<&Origin>) -> Result<Self> {
        ensure!(
            expected.is_none_or(|origin| dataset.has_fingerprint(&origin.fingerprint)),
            "{source} is not the data that this run was trained on: it has changed; give the original as DATA, or start a new run"
        );
        let follows_model = source.has_expectation();
        Ok(Origin {
            source,
            fingerprint: dataset.fingerprint.clone(),
            follows_model,
            wiring: None,
            candidate: None,
        })
    }

    /// The same for the lists that the model sums, which are known only once it is.
    pub fn with_wiring(self, wiring: &Wiring, expected: Option<&Origin>) -> Result<Self> {
        let wiring = wiring.fingerprint();
        ensure!(
            expected.is_none_or(|origin| origin.wiring == wiring),
            "{} is not the data that this run was trained on: its edges have changed; give the original as DATA, or start a new run",
            self.source
        );
        Ok(Origin { wiring, ..self })
    }

    pub fn of_candidate(self, flags: String) -> Self {
        Origin { candidate: Some(flags), ..self }
    }

    /// From a run's folder.
    pub fn read(folder: &Path) -> Result<Self> {
        let file = std::io::BufReader::new(File::open(folder.join(DATA))?);
        Ok(serde_json::from_reader(file)?)
    }
}

/// What a folder says of its run.
pub struct Saved {
    pub config: Config,
    pub origin: Origin,
    pub checkpoint: Option<Checkpoint>,
    /// Import's defaults have changed since checkpoints of version 2. Their run's model says how its data was read.
    earlier_expectation: Option<Expectation>,
}

impl Saved {
    /// The run's source, or the one that it has moved to, read as it was at the start.
    pub fn source(&self, moved: Option<Source>) -> Result<Source> {
        let source = moved.unwrap_or_else(|| self.origin.source.clone());
        let expectation =
            match self.checkpoint.as_ref().map(|checkpoint| &checkpoint.snapshot.model) {
                Some(None) => self.earlier_expectation.clone(),
                _ if !self.origin.follows_model => None,
                Some(Some(model)) => Some(model.expectation(true)),
                None => initial_expectation(&self.config)?,
            };
        Ok(source.expecting(expectation))
    }

    pub fn read(path: &Path) -> Result<Self> {
        if path.join(CHECKPOINT).exists() {
            let checkpoint = Checkpoint::open(&path.join(CHECKPOINT))?;
            let (config, origin) =
                (Config::from_toml(&checkpoint.snapshot.config)?, checkpoint.snapshot.data.clone());
            let model = checkpoint
                .snapshot
                .model
                .is_none()
                .then(|| Model::load(&path.join(MODEL)).ok())
                .flatten();
            let earlier_expectation = model.map(|model| Expectation {
                is_plain: false,
                ..model.description.expectation(true)
            });
            return Ok(Saved { config, origin, checkpoint: Some(checkpoint), earlier_expectation });
        }
        ensure!(
            path.join(CONFIG).exists(),
            "{} holds no run to resume; start one with `vrgnn train DATA --out RUN`",
            path.display()
        );
        ensure!(
            !path.join(MODEL).exists(),
            "{0} has no checkpoint, so resuming would start again and replace its model; go on from \
             the weights with `--init {1} --out NEW`",
            path.display(),
            path.join(MODEL).display()
        );
        let failure = || {
            format!("cannot read {}; start the run again with --force", path.join(DATA).display())
        };
        let origin = Origin::read(path).with_context(failure)?;
        Ok(Saved {
            config: Overlay::from_file(&path.join(CONFIG))?.resolve(None)?,
            origin,
            checkpoint: None,
            earlier_expectation: None,
        })
    }
}

pub struct RunFolder {
    path: PathBuf,
    /// Locked, which keeps a second process out of the folder.
    metrics: File,
    pub origin: Origin,
    holds_old_run: bool,
    /// The text of [`SEARCH`], which waits here while the folder holds an old run.
    journal: Option<String>,
}

impl RunFolder {
    /// Refuses a folder in which a new run would overwrite something. With `force` that may be
    /// another run, but never a file of the user's that happens to have one of a run's names.
    pub fn check_way(path: &Path, force: bool) -> Result<()> {
        let has_origin = Origin::read(path).is_ok();
        let is_ours =
            |name| TensorFile::map(&path.join(name)).is_ok_and(|file| file.has_envelope());
        let is_run = has_origin || is_ours(MODEL) || is_ours(CHECKPOINT);
        let is_there = |name: &&str| fs::metadata(path.join(name)).is_ok_and(|file| file.len() > 0);
        // A run killed before it wrote its settings has left nothing worth keeping.
        let in_the_way = [CONFIG, MODEL, CHECKPOINT, REPORT, METRICS, PROFILE, SEARCH]
            .into_iter()
            .find(is_there);
        let foreign_origin = Some(DATA).filter(|name| !has_origin && is_there(name));
        if let Some(name) = foreign_origin.or(in_the_way.filter(|_| !is_run)) {
            bail!(
                "{} is no part of a run, so not even --force replaces it; move it, or choose another --out",
                path.join(name).display()
            );
        }
        ensure!(
            force || in_the_way.is_none(),
            "{0} already holds a run; go on with it by `vrgnn train --resume {0}`, replace it with --force, or choose another --out",
            path.display()
        );
        Ok(())
    }

    /// Starts a run. If the folder holds one that has a model, that stays whole for now.
    pub fn create(path: &Path, config: &Config, origin: Origin) -> Result<Self> {
        fs::create_dir_all(path)
            .with_context(|| format!("cannot keep a run in {}", path.display()))?;
        let mut folder = Self::reopen(path, origin)?;
        folder.holds_old_run = [MODEL, CHECKPOINT].iter().any(|name| path.join(name).exists());
        if !folder.holds_old_run {
            folder.remove_old_run()?;
            folder.begin(config, &Progress::new())?;
        }
        Ok(folder)
    }

    /// Takes hold of a folder whose run is to be resumed.
    pub fn reopen(path: &Path, origin: Origin) -> Result<Self> {
        Ok(RunFolder {
            path: path.to_owned(),
            metrics: lock(path)?,
            origin,
            holds_old_run: false,
            journal: None,
        })
    }

    /// Whether its files are still those of the run that `--force` is to replace.
    pub fn holds_old_run(&self) -> bool {
        self.holds_old_run
    }

    /// The model is left for the new one to replace, so that there is one at every moment.
    pub fn remove_old_run(&mut self) -> Result<()> {
        for path in [CONFIG, CHECKPOINT, REPORT, PROFILE, SEARCH].map(|name| self.file(name)) {
            match fs::remove_file(&path) {
                Err(error) if error.kind() != ErrorKind::NotFound => {
                    return Err(error).with_context(|| format!("cannot remove {}", path.display()));
                }
                _ => {}
            }
        }
        self.holds_old_run = false;
        Ok(())
    }

    /// Cuts the metrics back to the checkpoint's.
    pub fn resume(&mut self, origin: Origin, config: &Config, progress: &Progress) -> Result<()> {
        self.origin = origin;
        if self.holds_old_run { Ok(()) } else { self.begin(config, progress) }
    }

    /// Records the settings, and makes these epochs the only lines of the metrics.
    pub fn begin(&mut self, config: &Config, progress: &Progress) -> Result<()> {
        self.write_journal()?;
        replace(&self.file(DATA), serde_json::to_string_pretty(&self.origin)? + "\n")?;
        replace(&self.file(CONFIG), config.to_toml()?)?;
        self.set_metrics(progress.epochs.iter().copied().map(Event::Epoch))
    }

    /// Takes what a search has tried so far.
    pub fn set_journal(&mut self, text: String) -> Result<()> {
        self.journal = Some(text);
        self.write_journal()
    }

    fn write_journal(&self) -> Result<()> {
        let text = self.journal.as_ref().filter(|_| !self.holds_old_run);
        text.map_or(Ok(()), |text| replace(&self.file(SEARCH), text))
    }

    pub fn set_metrics(&mut self, mut events: impl Iterator<Item = Event>) -> Result<()> {
        self.metrics.set_len(0).with_context(|| self.metrics_failure())?;
        events.try_for_each(|event| self.log(&event))
    }

    pub fn log(&mut self, event: &Event) -> Result<()> {
        let line = serde_json::to_string(event)? + "\n";
        self.metrics.write_all(line.as_bytes()).with_context(|| self.metrics_failure())
    }

    fn metrics_failure(&self) -> String {
        format!("cannot write {}", self.file(METRICS).display())
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn file(&self, name: &str) -> PathBuf {
        self.path.join(name)
    }
}

fn lock(folder: &Path) -> Result<File> {
    let failure = || format!("cannot keep a run in {}", folder.display());
    let metrics = File::options()
        .create(true)
        .append(true)
        .open(folder.join(METRICS))
        .with_context(failure)?;
    // Where the file system has no locks, the run goes on without.
    if let Err(TryLockError::WouldBlock) = metrics.try_lock() {
        bail!(
            "another process is training in {}; wait for it, or choose another --out",
            folder.display()
        );
    }
    remove_partial_files(folder).with_context(failure)?;
    Ok(metrics)
}

/// The model of a run's folder, or the file itself.
pub fn model_path(run: &Path) -> Result<PathBuf> {
    let path = if run.is_dir() { run.join(MODEL) } else { run.to_owned() };
    ensure!(
        path.exists(),
        Missing(format!(
            "there is no model at {}; train one with `vrgnn train DATA --out RUN`",
            path.display()
        ))
    );
    Ok(path)
}
