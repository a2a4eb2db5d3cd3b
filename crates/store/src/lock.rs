//! Locks between processes. Each is on a file that is open for writing, because NFS passes no other
//! lock on to other machines. Where the file system has no locks, work goes on without.

use std::fs::{self, File, TryLockError};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use crate::files::Partial;

fn open(path: &Path) -> Option<File> {
    File::options().create(true).append(true).open(path).ok()
}

/// Takes the lock at `path` until the result is dropped, and calls `before_waiting` if it is held.
pub fn wait_for(path: &Path, before_waiting: impl FnOnce()) -> Option<File> {
    let file = open(path)?;
    if let Err(TryLockError::WouldBlock) = file.try_lock() {
        before_waiting();
    }
    file.lock().ok().map(|()| file)
}

/// Whether it is certain that no process holds the lock at `path`.
pub fn is_free(path: &Path) -> bool {
    open(path).is_some_and(|file| file.try_lock().is_ok())
}

/// A lock whose file goes away with it, for use in the user's own folders.
pub struct Turn {
    path: PathBuf,
    _partial: Partial,
    _file: Option<File>,
}

impl Turn {
    pub fn wait_for(path: PathBuf) -> Self {
        let inode = |file: &File| file.metadata().ok().map(|metadata| metadata.ino());
        loop {
            let file = wait_for(&path, || ());
            // The last holder has removed the file that it held, and a lock on that keeps nobody out.
            let is_current = |file| open(&path).is_none_or(|now| inode(&now) == inode(file));
            if file.as_ref().is_none_or(is_current) {
                return Turn { _partial: Partial::register(&path), _file: file, path };
            }
        }
    }
}

impl Drop for Turn {
    fn drop(&mut self) {
        // If this fails, the next turn takes the file over.
        let _ = fs::remove_file(&self.path);
    }
}
