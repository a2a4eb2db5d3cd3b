//! Remembers which large stores have passed the full check, so that a command that reads a few rows
//! need not read them all first.

use std::fmt::Write;
use std::fs::{self, Metadata};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use anyhow::Result;

use super::contents::digest;
use super::{cache, store};
use crate::files::resolved;

/// A smaller store is checked in a few milliseconds.
const LARGE_BYTES: u64 = 64 << 20;

/// File systems keep coarse times, so a file that changed more recently than this could change
/// again and keep its time.
const SETTLING_TIME: Duration = Duration::from_secs(2);

/// When a store gets the full check of its contents.
#[derive(Clone, Copy, PartialEq)]
pub enum Check {
    Always,
    /// Unless it is large, has passed before, and no file of it has been touched since.
    IfChanged,
}

/// The files of a store, each as it was before it was read.
pub(super) struct FileStates {
    opened_at: SystemTime,
    files: Vec<Metadata>,
}

impl FileStates {
    pub fn new() -> Self {
        FileStates { opened_at: SystemTime::now(), files: Vec::new() }
    }

    pub fn add(&mut self, file: Metadata) {
        self.files.push(file);
    }

    /// Runs `verify` on the store at `path` if `check` calls for it, and remembers the outcome.
    pub fn check(
        &self,
        path: &Path,
        check: Check,
        verify: impl FnOnce() -> Result<()>,
    ) -> Result<()> {
        let Some(record) = self.record(path) else { return verify() };
        let stamp = self.stamp();
        if check == Check::IfChanged && fs::read_to_string(&record).is_ok_and(|old| old == stamp) {
            return Ok(());
        }
        let outcome = verify();
        // A record that cannot be written only costs the next check.
        let _ = if outcome.is_ok() && self.have_settled() {
            fs::write(record, stamp)
        } else {
            fs::remove_file(record)
        };
        outcome
    }

    /// Where the outcome is kept, if it is worth keeping and there is a cache.
    fn record(&self, path: &Path) -> Option<PathBuf> {
        if self.files.iter().map(Metadata::len).sum::<u64>() <= LARGE_BYTES {
            return None;
        }
        let name = digest(resolved(path).as_os_str().as_encoded_bytes());
        Some(cache::folder("checked-stores").ok()?.join(name))
    }

    /// Any write to a file moves its time of change, which no program can set back.
    fn stamp(&self) -> String {
        let mut state = format!("{} {}\n", env!("CARGO_PKG_VERSION"), store::VERSION);
        for file in &self.files {
            let identity = (file.dev(), file.ino(), file.len());
            let times = (file.mtime(), file.mtime_nsec(), file.ctime(), file.ctime_nsec());
            writeln!(state, "{identity:?} {times:?}").expect("a string takes any text");
        }
        digest(state.as_bytes())
    }

    fn have_settled(&self) -> bool {
        self.files.iter().all(|file| {
            let changed = Duration::new(file.ctime().max(0) as u64, file.ctime_nsec() as u32);
            let now = self.opened_at.duration_since(UNIX_EPOCH).unwrap_or_default();
            now.saturating_sub(changed) >= SETTLING_TIME
        })
    }
}
