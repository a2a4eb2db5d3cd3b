//! A run as one of a search's candidates: it trains for a while, has the folder only if it leads,
//! and may go on later.

use std::io::{BufWriter, Write};

use anyhow::Result;
use memmap2::Mmap;
use vrgnn_store::Array;

use super::{Run, RunObserver};
use crate::backend::cpu::spill_folder;
use crate::model::TensorFile;
use crate::train::folder::{CHECKPOINT, METRICS};
use crate::train::{Checkpoint, Epoch, Origin, RunFolder};

impl<'a> Run<'a> {
    /// Trains until it is over, or `goes_on` says otherwise.
    pub fn train_while(
        &mut self,
        observer: &mut dyn RunObserver,
        goes_on: impl Fn(&[Epoch]) -> bool,
    ) -> Result<()> {
        while !self.is_over() && goes_on(&self.progress.epochs) {
            self.take_epoch(observer)?;
        }
        Ok(())
    }

    /// A checkpoint in a file without a name. Only a rank that is alone can make one.
    pub fn set_aside(&mut self, origin: &Origin) -> Result<Checkpoint> {
        assert_eq!(self.task.world.size, 1);
        let folder = spill_folder()?;
        let file = tempfile::tempfile_in(&folder)?;
        let best_weights = self.best.map(|_| self.engine.best_weights()).transpose()?;
        let snapshot = self.snapshot(origin)?;
        let mut writer = BufWriter::new(&file);
        self.engine.write_checkpoint(
            Some(&snapshot),
            &best_weights.unwrap_or_default(),
            &mut writer,
        )?;
        writer.flush()?;
        // SAFETY: no other process can open the file, and this one has finished writing.
        let bytes =
            Array::mapped(unsafe { Mmap::map(&file) }?, 0).expect("bytes need no alignment");
        Checkpoint::of(TensorFile::new(&folder.join(CHECKPOINT), Ok(bytes))?)
    }

    /// Makes it the folder's run from now on. Every rank calls this.
    pub fn take_over(
        &mut self,
        mut folder: Option<&'a mut RunFolder>,
        observer: &mut dyn RunObserver,
    ) {
        [self.is_kept] = self.task.world.any([folder.is_some()]);
        if let Some(folder) = folder.as_mut().filter(|folder| !folder.holds_old_run()) {
            let begun = folder.begin(&self.task.config, &self.progress);
            self.note_saving(METRICS, begun, observer);
        }
        self.folder = folder;
    }

    /// Writes its checkpoint and its best model. Gives why the checkpoint is missing, if it is.
    pub fn save(&mut self, observer: &mut dyn RunObserver) -> Result<Option<anyhow::Error>> {
        self.sealed = false;
        self.checkpoint(observer)?;
        Ok(self.unsaved.remove(CHECKPOINT))
    }

    /// The folder holds this run as it was after so many steps, and keeps that until the run is there again.
    pub fn catch_up_to(&mut self, steps: u32) {
        self.saved_steps = steps.min(self.task.total_steps);
    }
}
