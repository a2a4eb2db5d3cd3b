//! Writes files so that no crash, signal, full disk or mistaken path costs the user one.

use std::fs::File;
use std::io::{BufWriter, Write};
use std::path::{Component, Path, PathBuf};
use std::sync::{Mutex, PoisonError};

use anyhow::{Context, Result, ensure};
use tempfile::NamedTempFile;

const PARTIAL: &str = ".partial";

/// A file under a temporary name, which is removed unless it is committed.
pub struct Replacement {
    file: BufWriter<NamedTempFile>,
    target: PathBuf,
    _partial: Partial,
}

impl Replacement {
    pub fn new(target: &Path) -> Result<Self> {
        let failure = || format!("cannot write {}", target.display());
        ensure!(!target.is_dir(), "{}: it is a folder", failure());
        let folder = folder_of(target);
        std::fs::create_dir_all(folder).with_context(failure)?;
        // Not `tempfile_in`, whose files only their owner may read.
        let create = |path: &Path| File::options().write(true).create_new(true).open(path);
        let file =
            tempfile::Builder::new().prefix(".vrgnn-").suffix(PARTIAL).make_in(folder, create);
        let file = file.with_context(failure)?;
        Ok(Replacement {
            _partial: Partial::register(file.path()),
            file: BufWriter::new(file),
            target: target.to_owned(),
        })
    }

    /// With all its bytes written, so that it has claimed its room on the disk.
    pub fn with(target: &Path, bytes: &[u8]) -> Result<Self> {
        let mut file = Replacement::new(target)?;
        file.write_all(bytes)?;
        file.flush()?;
        Ok(file)
    }

    pub fn commit(mut self) -> Result<()> {
        self.flush()?;
        let (file, target) = (self.file.into_parts().0, self.target);
        let failure = || format!("cannot write {}", target.display());
        file.as_file().sync_all().with_context(failure)?;
        file.persist(&target).map_err(|error| error.error).with_context(failure)?;
        // The rename is only safe from a power cut once the folder is synced; not every system can.
        let _ = File::open(folder_of(&target)).and_then(|folder| folder.sync_all());
        Ok(())
    }

    fn naming_target(&self, error: std::io::Error) -> std::io::Error {
        let remedy =
            if error.kind() == std::io::ErrorKind::StorageFull { "; free some space" } else { "" };
        std::io::Error::new(
            error.kind(),
            format!("cannot write {}: {}{remedy}", self.target.display(), error.kind()),
        )
    }
}

impl Write for Replacement {
    fn write(&mut self, bytes: &[u8]) -> std::io::Result<usize> {
        self.file.write(bytes).map_err(|error| self.naming_target(error))
    }

    fn flush(&mut self) -> std::io::Result<()> {
        self.file.flush().map_err(|error| self.naming_target(error))
    }
}

/// Takes every byte even after a failure, which only `commit` reports. Other ranks that are sending
/// their parts of a file would otherwise wait for good.
pub struct Patient(Result<Replacement>);

impl Patient {
    pub fn new(file: Result<Replacement>) -> Self {
        Patient(file)
    }

    pub fn commit(self) -> Result<()> {
        self.0?.commit()
    }

    fn attempt(&mut self, action: impl FnOnce(&mut Replacement) -> std::io::Result<()>) {
        if let Ok(Err(error)) = self.0.as_mut().map(action) {
            self.0 = Err(error.into());
        }
    }
}

impl Write for Patient {
    fn write(&mut self, bytes: &[u8]) -> std::io::Result<usize> {
        self.attempt(|file| file.write_all(bytes));
        Ok(bytes.len())
    }

    fn flush(&mut self) -> std::io::Result<()> {
        self.attempt(Replacement::flush);
        Ok(())
    }
}

fn folder_of(path: &Path) -> &Path {
    path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

pub fn replace(target: &Path, bytes: impl AsRef<[u8]>) -> Result<()> {
    Replacement::with(target, bytes.as_ref())?.commit()
}

/// Refuses to replace a file that holds anything, unless it is an earlier output of this `kind`.
pub fn refuse_foreign(target: &Path, kind: &str, is_of_kind: impl Fn(&Path) -> bool) -> Result<()> {
    let Ok(found) = target.metadata() else { return Ok(()) };
    // Writing says what is wrong with a folder, and reading a pipe would wait.
    ensure!(
        found.is_dir() || (found.is_file() && (found.len() == 0 || is_of_kind(target))),
        "{} exists, and is no earlier {kind}; choose another name, or replace it with --force",
        target.display()
    );
    Ok(())
}

/// Removes what killed processes left in a folder that nobody else is writing to.
pub fn remove_partial_files(folder: &Path) -> std::io::Result<()> {
    for entry in std::fs::read_dir(folder)? {
        let (name, path) = entry.map(|entry| (entry.file_name(), entry.path()))?;
        if name.to_str().is_some_and(|name| name.starts_with(".vrgnn-") && name.ends_with(PARTIAL))
            && path.is_file()
        {
            std::fs::remove_file(path)?;
        }
    }
    Ok(())
}

static PARTIALS: Mutex<Vec<PathBuf>> = Mutex::new(Vec::new());

/// Marks a file or folder as unfinished for as long as this lives.
pub struct Partial(PathBuf);

impl Partial {
    pub fn register(path: &Path) -> Self {
        PARTIALS.lock().unwrap_or_else(PoisonError::into_inner).push(path.to_owned());
        Partial(path.to_owned())
    }

    /// Removes everything that is unfinished, and calls `end` before anything else can be marked.
    /// It is for a process that a signal ends, which runs no destructor.
    pub fn remove_all_and(end: impl FnOnce()) {
        let partials = PARTIALS.lock().unwrap_or_else(PoisonError::into_inner);
        for path in partials.iter() {
            // Nothing is left to do about a failure.
            let _ = std::fs::remove_file(path).or_else(|_| std::fs::remove_dir_all(path));
        }
        end();
    }
}

impl Drop for Partial {
    fn drop(&mut self) {
        PARTIALS.lock().unwrap_or_else(PoisonError::into_inner).retain(|path| *path != self.0);
    }
}

/// The one spelling of a path, without links, `.` or `..`. The path need not exist yet.
pub fn resolved(path: &Path) -> PathBuf {
    let absolute = std::path::absolute(path).unwrap_or_else(|_| path.to_owned());
    let mut resolved = PathBuf::new();
    for component in absolute.components() {
        if component == Component::ParentDir {
            resolved.pop();
        } else {
            resolved.push(component);
            resolved = resolved.canonicalize().unwrap_or(resolved);
        }
    }
    resolved
}

/// Refuses to replace something that is an input, holds one, or lies inside one.
pub fn refuse_overlap(
    output: &Path,
    inputs: impl IntoIterator<Item = impl AsRef<Path>>,
) -> Result<()> {
    let target = resolved(output);
    for input in inputs.into_iter().filter(|_| target.exists()) {
        let source = resolved(input.as_ref());
        ensure!(
            !target.starts_with(&source) && !source.starts_with(&target),
            "{} is among the inputs ({}), and would be lost; write somewhere else",
            output.display(),
            input.as_ref().display()
        );
    }
    Ok(())
}

/// A message about a file that is not there.
#[derive(Debug)]
pub struct Missing(pub String);

impl std::fmt::Display for Missing {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        formatter.write_str(&self.0)
    }
}

/// `orders` for `exports/orders.csv.gz`.
pub fn stem(path: &Path) -> String {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let name = name.strip_suffix(".gz").or(name.strip_suffix(".gzip")).unwrap_or(&name);
    name.rsplit_once('.').map_or(name, |(stem, _)| stem).to_owned()
}
