//! Keeps one converted store for each source and set of options, under `VRGNN_HOME`.

use std::fmt::Write;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use super::contents::digest;
use super::npz::file_names;
use super::workspace::Workspace;
use super::{Dataset, FeaturePrecision, Resources, staging, store};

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

/// The store for this key, which `convert` makes unless a sound one has been made from these very files.
pub fn open(
    key: &str,
    files: &[PathBuf],
    precision: FeaturePrecision,
    resources: Resources,
    convert: impl FnOnce(&Workspace) -> Result<Dataset>,
) -> Result<Dataset> {
    let key = digest(key.as_bytes());
    // A second process waits here, and then finds the first one's store.
    let _turn = staging::lock(&folder(&format!("locks/{key}"))?);
    let path = folder("stores")?.join(key);
    let mut state = format!("{} {}\n", env!("CARGO_PKG_VERSION"), store::VERSION);
    files.iter().try_for_each(|file| describe_files(file, 0, &mut state))?;
    let stamp = digest(state.as_bytes());
    if fs::read_to_string(path.join(STAMP)).is_ok_and(|old| old == stamp)
        && let Ok(dataset) = store::open(&path)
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

/// Adds the size and time of each file that a reader might take. Only OGB has folders within its
/// own, so a run that is kept beside the data does not count as a change to it.
fn describe_files(path: &Path, depth: usize, state: &mut String) -> Result<()> {
    let Ok(metadata) = path.metadata() else { return Ok(()) };
    if !metadata.is_dir() {
        writeln!(state, "{path:?} {} {:?}", metadata.len(), metadata.modified()?)?;
    } else if depth == 0
        || depth == 2
        || (depth == 1 && (path.ends_with("raw") || path.ends_with("split")))
    {
        file_names(path)?
            .iter()
            .try_for_each(|name| describe_files(&path.join(name), depth + 1, state))?;
    }
    Ok(())
}
