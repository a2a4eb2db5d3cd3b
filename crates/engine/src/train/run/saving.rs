//! What a run writes to its folder, and in which order, so that no failure loses a model.

use std::time::Instant;

use anyhow::{Result, anyhow};
use vrgnn_store::files::{Patient, Replacement};

use super::{Run, RunObserver};
use crate::model::Model;
use crate::train::checkpoint::Snapshot;
use crate::train::folder::{CHECKPOINT, METRICS, MODEL};
use crate::train::{Event, Origin};

impl Run<'_> {
    /// Remembers how writing a file went. A failure ends no run: the disk may have room for the
    /// other files, or for this one later.
    pub(super) fn note_saving(
        &mut self,
        name: &'static str,
        result: Result<()>,
        observer: &mut dyn RunObserver,
    ) {
        match result {
            Ok(()) => drop(self.unsaved.remove(name)),
            Err(error) => {
                if !self.unsaved.contains_key(name) {
                    observer.could_not_save(&error);
                }
                self.unsaved.insert(name, error);
            }
        }
    }

    pub(super) fn log(&mut self, event: Event, observer: &mut dyn RunObserver) {
        let Some(folder) = self.folder.as_mut().filter(|folder| !folder.holds_old_run()) else {
            return;
        };
        let result = match self.unsaved.contains_key(METRICS) {
            false => folder.log(&event),
            // Lines are missing, so the file is written again from the start.
            true => {
                let done = matches!(event, Event::Done(_)).then_some(event);
                let epochs = self.progress.epochs.iter().copied().map(Event::Epoch);
                folder.set_metrics(epochs.chain(done))
            }
        };
        self.note_saving(METRICS, result, observer);
    }

    pub(super) fn save_model(
        &mut self,
        weights: Vec<f32>,
        observer: &mut dyn RunObserver,
    ) -> Model {
        let model = Model { description: self.task.description.clone(), weights: weights.into() };
        if let Some(folder) = &self.folder {
            let bytes = model.description.model_bytes(&model.weights);
            let file = bytes.and_then(|bytes| Replacement::with(&folder.file(MODEL), &bytes));
            let saved = file.and_then(|file| {
                self.replace_old_run(observer)?;
                file.commit()
            });
            self.note_saving(MODEL, saved, observer);
        }
        model
    }

    /// Under `--force` the folder's old run stays until this one has written a model.
    fn replace_old_run(&mut self, observer: &mut dyn RunObserver) -> Result<()> {
        if let Some(folder) = self.folder.as_mut().filter(|folder| folder.holds_old_run()) {
            folder.remove_old_run()?;
            let begun = folder.begin(&self.task.config, &self.progress);
            self.note_saving(METRICS, begun, observer);
        }
        Ok(())
    }

    /// Writes the checkpoint, and the best model so far.
    pub(super) fn checkpoint(&mut self, observer: &mut dyn RunObserver) -> Result<()> {
        if self.is_kept && !self.sealed && self.progress.steps >= self.saved_steps {
            let weights = self.finite_weights()?;
            match &self.folder {
                Some(_) => self.write_checkpoint(weights, observer)?,
                None => self.engine.write_checkpoint(None, &[], &mut std::io::sink())?,
            }
            // No rank goes on, or ends the job, before the first has finished writing.
            self.task.world.any([false]);
        }
        self.last_checkpoint = Instant::now();
        Ok(())
    }

    pub(super) fn snapshot(&self, origin: &Origin) -> Result<Snapshot> {
        Ok(Snapshot {
            data: origin.clone(),
            config: self.task.config.to_toml()?,
            ranks: self.task.world.size,
            progress: self.progress.clone(),
            model: Some(self.task.description.clone()),
            kept_scaling: None,
        })
    }

    fn write_checkpoint(
        &mut self,
        weights: Vec<f32>,
        observer: &mut dyn RunObserver,
    ) -> Result<()> {
        let task = self.task;
        let Some(folder) = &self.folder else { return Ok(()) };
        let snapshot = self.snapshot(&folder.origin)?;
        let (bytes, best_weights) = match self.best {
            None => (task.description.model_bytes(&weights)?, Vec::new()),
            Some(_) => {
                drop(weights);
                let best_weights = self.engine.best_weights()?;
                (task.description.model_bytes(&best_weights)?, best_weights)
            }
        };

        // The model claims its room on the disk first. It appears last, because a model without a
        // checkpoint is a run that cannot be resumed.
        let model = Replacement::with(&folder.file(MODEL), &bytes);
        drop(bytes);
        let mut checkpoint = Patient::new(Replacement::new(&folder.file(CHECKPOINT)));
        self.engine.write_checkpoint(Some(&snapshot), &best_weights, &mut checkpoint)?;
        let model = model.and_then(|model| self.replace_old_run(observer).map(|()| model));
        let saved = match self.folder.as_ref().is_some_and(|folder| folder.holds_old_run()) {
            true => Err(anyhow!("the old run is kept, since the new model cannot be written")),
            false => checkpoint.commit(),
        };
        self.note_saving(CHECKPOINT, saved, observer);
        self.note_saving(MODEL, model.and_then(Replacement::commit), observer);
        Ok(())
    }
}
