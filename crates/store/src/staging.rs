//! Writes a folder under a hidden name and renames it, so that it appears whole or not at all.

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use rayon::prelude::*;
use tempfile::TempDir;

use super::lock::{self, Turn};
use crate::files::{Partial, resolved};

/// A locked file in the hidden folder, which tells it from one that a killed process left behind.
const IN_USE: &str = ".in-use";

/// What may happen to a folder that is in the way.
#[derive(Clone, Copy)]
pub struct Overwrite {
    pub force: bool,
    /// What is being written, such as "store".
    pub kind: &'static str,
    /// Whether a folder is of that kind. No other is ever replaced, since it may be anybody's work.
    pub is_of_kind: fn(&Path) -> bool,
}

pub struct Staging {
    /// It is first so that it is closed first: NFS cannot remove a folder with an open file.
    in_use: Option<File>,
    folder: TempDir,
    partial: Partial,
    target: PathBuf,
    /// The lock that those who write to this target take turns by.
    turn: PathBuf,
    overwrite: Overwrite,
}

impl Staging {
    pub fn new(target: &Path, overwrite: Overwrite) -> Result<Self> {
        check_way(target, overwrite)?;
        let target = resolved(target);
        let cannot_write = || format!("cannot write {}", target.display());
        let (parent, name) = target.parent().zip(target.file_name()).with_context(cannot_write)?;
        fs::create_dir_all(parent).with_context(cannot_write)?;

        let turn = parent.join(format!(".{}.vrgnn-lock", name.display()));
        let _turn = Turn::wait_for(turn.clone());
        let prefix = format!(".{}.partial-", name.display());
        for entry in parent.read_dir().with_context(cannot_write)?.flatten() {
            let is_partial = entry.file_name().to_string_lossy().starts_with(&prefix);
            if is_partial && lock::is_free(&entry.path().join(IN_USE)) {
                // If this fails, the leftover only takes up room.
                let _ = fs::remove_dir_all(entry.path());
            }
        }
        let folder = TempDir::with_prefix_in(prefix, parent).with_context(cannot_write)?;
        let partial = Partial::register(folder.path());
        let in_use = lock::wait_for(&folder.path().join(IN_USE), || ());
        Ok(Staging { in_use, folder, partial, target, turn, overwrite })
    }

    pub fn path(&self) -> &Path {
        self.folder.path()
    }

    /// Puts the folder in place, unless another process has just put one there that `is_equal`.
    pub fn commit(mut self, is_equal: impl FnOnce(&Path) -> bool) -> Result<()> {
        let cannot_write = || format!("cannot write {}", self.target.display());
        let files = self.path().read_dir()?.map(|entry| File::open(entry?.path()));
        files.par_bridge().try_for_each(|file| file?.sync_all()).with_context(cannot_write)?;
        let parent = self.target.parent().with_context(cannot_write)?;
        let _turn = Turn::wait_for(self.turn);
        if !self.overwrite.force && is_equal(&self.target) {
            return Ok(());
        }
        check_way(&self.target, self.overwrite)?;

        self.in_use = None;
        fs::remove_file(self.folder.path().join(IN_USE)).with_context(cannot_write)?;
        // From here on a signal must not empty the folder, which may already be in its place.
        drop(self.partial);
        let aside = TempDir::with_prefix_in(".replaced-", parent).with_context(cannot_write)?;
        let old = aside.path().join("old");
        if self.target.exists() {
            fs::rename(&self.target, &old).with_context(cannot_write)?;
        }
        if let Err(error) = fs::rename(self.folder.path(), &self.target) {
            if old.exists() && fs::rename(&old, &self.target).is_err() {
                bail!(
                    "{}: {error}; what was there is now in {}",
                    cannot_write(),
                    aside.keep().display()
                );
            }
            return Err(error).with_context(cannot_write);
        }
        self.folder.disable_cleanup(true);
        let _replaced = Partial::register(aside.path());
        drop(aside);
        Ok(())
    }
}

fn check_way(target: &Path, Overwrite { force, kind, is_of_kind }: Overwrite) -> Result<()> {
    if !target.exists() || target.read_dir().is_ok_and(|mut entries| entries.next().is_none()) {
        return Ok(());
    }
    let path = target.display();
    ensure!(
        is_of_kind(target),
        "{path} exists and is no {kind}, so not even --force replaces it; choose another --out"
    );
    ensure!(force, "the {kind} {path} exists; replace it with --force, or choose another --out");
    Ok(())
}
