//! Writes a folder under a hidden name and renames it, so that it appears whole or not at all.

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use tempfile::TempDir;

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
    folder: TempDir,
    /// Tells the folder from one that a killed process left behind.
    _in_use: Option<File>,
    target: PathBuf,
    overwrite: Overwrite,
}

impl Staging {
    pub fn new(target: &Path, overwrite: Overwrite) -> Result<Self> {
        check_way(target, overwrite)?;
        let target = target.canonicalize().or_else(|_| std::path::absolute(target))?;
        let cannot_write = || format!("cannot write {}", target.display());
        let (parent, name) = target.parent().zip(target.file_name()).with_context(cannot_write)?;
        fs::create_dir_all(parent).with_context(cannot_write)?;

        let _turn = lock(parent);
        let prefix = format!(".{}.partial-", name.display());
        for entry in parent.read_dir().with_context(cannot_write)?.flatten() {
            let is_partial = entry.file_name().to_string_lossy().starts_with(&prefix);
            if is_partial && File::open(entry.path()).is_ok_and(|folder| folder.try_lock().is_ok())
            {
                // If this fails, the leftover only takes up room.
                let _ = fs::remove_dir_all(entry.path());
            }
        }
        let folder = TempDir::with_prefix_in(prefix, parent).with_context(cannot_write)?;
        Ok(Staging { _in_use: lock(folder.path()), folder, target, overwrite })
    }

    pub fn path(&self) -> &Path {
        self.folder.path()
    }

    /// Puts the folder in place, unless another process has just put one there that `is_equal`.
    pub fn commit(mut self, is_equal: impl FnOnce(&Path) -> bool) -> Result<()> {
        let cannot_write = || format!("cannot write {}", self.target.display());
        for entry in self.path().read_dir()? {
            File::open(entry?.path())?.sync_all().with_context(cannot_write)?;
        }
        let parent = self.path().parent().with_context(cannot_write)?;
        let _turn = lock(parent);
        if !self.overwrite.force && is_equal(&self.target) {
            return Ok(());
        }
        check_way(&self.target, self.overwrite)?;

        let aside = TempDir::with_prefix_in(".replaced-", parent).with_context(cannot_write)?;
        let old = aside.path().join("old");
        if self.target.exists() {
            fs::rename(&self.target, &old).with_context(cannot_write)?;
        }
        if let Err(error) = fs::rename(self.path(), &self.target) {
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

/// Waits for a folder's lock. Where the file system has no locks, work goes on without.
pub fn lock(folder: &Path) -> Option<File> {
    File::open(folder).ok().filter(|folder| folder.lock().is_ok())
}
