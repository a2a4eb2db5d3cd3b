//! Keeps one converted store for each source and set of options, under `VRGNN_HOME`.

use std::fmt::Write;
use std::fs::{self, File};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use super::contents::digest;
use super::workspace::Workspace;
use super::{Check, Dataset, FeaturePrecision, ImportObserver, Resources, lock, store};
use crate::files::resolved;

/// A file in the store that says which state of the source it was made from.
const STAMP: &str = "source.stamp";

/// A folder of the cache, created if need be.
pub fn folder(name: &str) -> Result<PathBuf> {
    let home = std::env::var_os("VRGNN_HOME").filter(|home| !home.is_empty()).map(PathBuf::from);
    let home = home
        .or_else(|| Some(dirs::cache_dir()?.join("vrgnn")))
        .context("there is no cache folder; set VRGNN_HOME")?;
    let folder = home.join(name);
    fs::create_dir_all(&folder).with_context(|| {
        format!(
            "cannot create {}; set VRGNN_HOME to a folder that you can write to",
            folder.display()
        )
    })?;
    Ok(folder)
}

/// Keeps other processes, on any machine, from the work of this name until the result is dropped.
pub fn reserve(name: &str, work: &str, observer: &dyn ImportObserver) -> Result<Option<File>> {
    let path = folder("locks")?.join(format!("{name}.lock"));
    let announce = || observer.remark(&format!("waiting for another process that is {work}"));
    Ok(lock::wait_for(&path, announce))
}

/// The store for this key, which `convert` makes unless a sound one has been made from these very files.
pub fn open(
    key: &str,
    files: &[PathBuf],
    precision: FeaturePrecision,
    check: Check,
    resources: Resources,
    convert: impl FnOnce(&Workspace) -> Result<Dataset>,
) -> Result<Dataset> {
    let key = digest(key.as_bytes());
    // A second process waits here, and then finds the first one's store.
    let _turn = reserve(&key, "preparing this data set", resources.observer)?;
    let path = folder("stores")?.join(key);
    let stamp = stamp(files)?;
    if has_stamp(&path, &stamp)
        && let Ok(dataset) = store::open_with(&path, check)
    {
        return Ok(dataset);
    }
    // All that is here is the cache's own, and a process that has it mapped keeps its copy.
    if path.exists() {
        fs::remove_dir_all(&path).with_context(|| format!("cannot clear {}", path.display()))?;
    }
    store::create(&path, true, precision, resources, |workspace| {
        let dataset = convert(workspace)?;
        fs::write(workspace.spill.folder.join(STAMP), stamp)
            .with_context(|| format!("cannot write {}", path.display()))?;
        Ok(dataset)
    })?;
    // Mapped, the arrays no longer count against the run's memory.
    store::open(&path)
}

/// A digest of the versions of vrgnn and of its stores, and of the files as they are now.
fn stamp(files: &[PathBuf]) -> Result<String> {
    let mut state = format!("{} {}\n", env!("CARGO_PKG_VERSION"), store::VERSION);
    files.iter().try_for_each(|file| describe_file(file, &mut state))?;
    Ok(digest(state.as_bytes()))
}

fn has_stamp(store: &Path, stamp: &str) -> bool {
    fs::read_to_string(store.join(STAMP)).is_ok_and(|found| found == stamp)
}

/// Adds what tells this file, as it is now, from any other. Copies and archives carry a file's size
/// and time of modification over, but not its inode or its time of change. The device is left out,
/// since machines that share a cache number their mounts differently.
fn describe_file(path: &Path, state: &mut String) -> Result<()> {
    let file = path.metadata().with_context(|| format!("cannot read {}", path.display()))?;
    let identity = (resolved(path), file.ino());
    let version = (file.len(), file.modified()?, file.ctime(), file.ctime_nsec());
    Ok(writeln!(state, "{path:?} {identity:?} {version:?}")?)
}
