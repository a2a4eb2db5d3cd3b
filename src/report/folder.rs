//! The folder that keeps a study's results.

use std::fs::File;
use std::io::{ErrorKind, Read};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use serde_json::Value;

use super::chart::Figure;
use super::table::csv;
use crate::files::{Replacement, replace, resolved};
use crate::train::folder::REPORT;

const LINES: &str = "results.jsonl";
const TABLE: &str = "results.csv";
const CURVES: &str = "curves.csv";
pub const WINNER: &str = "best.toml";
const WINNER_HEADING: &str = "# The settings that validated best in `vrgnn compare`.";
pub(super) const VAL_BY_EPOCH: &str = "val-by-epoch.svg";
pub(super) const VAL_BY_TIME: &str = "val-by-time.svg";
pub(super) const LOSS_BY_EPOCH: &str = "loss-by-epoch.svg";
pub(super) const LOSS_BY_TIME: &str = "loss-by-time.svg";
pub(super) const ERROR: &str = "error.svg";
pub(super) const ERROR_WITH_DROPOUT: &str = "error-with-dropout.svg";
pub(super) const CORRELATION: &str = "correlation.svg";
/// All that either study writes.
const FILES: [&str; 12] = [
    WINNER,
    REPORT,
    LINES,
    TABLE,
    CURVES,
    VAL_BY_EPOCH,
    VAL_BY_TIME,
    LOSS_BY_EPOCH,
    LOSS_BY_TIME,
    ERROR,
    ERROR_WITH_DROPOUT,
    CORRELATION,
];

/// Whether a study wrote this file, judged by how a study's file of that name starts.
fn is_from_study(folder: &Path, name: &str) -> bool {
    let marks: &[&str] = match name {
        REPORT => &["<title>Comparison on ", "<title>Gradient variance on "],
        LINES => &[r#"{"event":"run","#, r#"{"event":"variant","#, r#"{"event":"reference","#],
        TABLE => &["variant,settings,status,problem,"],
        CURVES => &["variant,seed,epoch,seconds,"],
        WINNER => &[WINNER_HEADING],
        // Every plot starts with its title, in this colour.
        _ => &[r##"fill="#767D87" font-weight="bold">"##],
    };
    let mut start = Vec::new();
    File::open(folder.join(name)).and_then(|file| file.take(512).read_to_end(&mut start)).is_ok()
        && marks.iter().any(|mark| String::from_utf8_lossy(&start).contains(mark))
}

/// A study's results in every form.
pub struct Report {
    pub page: String,
    pub(super) figures: Vec<Figure>,
    /// The JSON lines that precede the variants'.
    pub(super) preamble: Vec<Value>,
    pub(super) variants: Vec<Value>,
    pub(super) curves: Vec<Value>,
    /// As a file for `--config`.
    pub(super) winner: Option<String>,
}

pub struct ResultFolder {
    path: PathBuf,
}

impl ResultFolder {
    /// Refuses a folder in which results would overwrite something. With `force`, earlier results
    /// may go, but nothing else that has one of their names.
    pub fn check_way(path: &Path, force: bool) -> Result<()> {
        let folder = resolved(path);
        let held = Vec::from_iter(FILES.into_iter().filter(|name| folder.join(name).exists()));
        if let Some(name) = held.iter().find(|name| !is_from_study(&folder, name)) {
            bail!(
                "{} is no result of `compare` or `variance`, so not even --force replaces it; \
                 move it, or choose another --out",
                path.join(name).display()
            );
        }
        if let Some(name) = held.first().filter(|_| !force) {
            bail!(
                "{} already holds {name}; replace the results with --force, or choose another --out",
                path.display()
            );
        }
        Ok(())
    }

    /// Fails now, not after the work, if nothing can be written. Old results stay until then.
    pub fn create(path: &Path) -> Result<Self> {
        FILES.iter().try_for_each(|name| Replacement::new(&path.join(name)).map(drop))?;
        Ok(ResultFolder { path: path.to_owned() })
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Replaces whatever results the folder holds.
    pub fn write(&self, report: Report) -> Result<()> {
        let lines = report.preamble.iter().chain(&report.variants).map(|line| format!("{line}\n"));
        let mut files = vec![
            (LINES, lines.collect::<String>().into_bytes()),
            (TABLE, csv(&report.variants)?),
            (REPORT, report.page.into_bytes()),
        ];
        if !report.curves.is_empty() {
            files.push((CURVES, csv(&report.curves)?));
        }
        files.extend(
            report.winner.map(|settings| (WINNER, format!("{WINNER_HEADING}\n{settings}").into())),
        );
        files.extend(report.figures.into_iter().map(|figure| (figure.file, figure.svg.into())));
        files.iter().try_for_each(|(name, bytes)| replace(&self.path.join(name), bytes))?;
        for stale in FILES.into_iter().filter(|name| files.iter().all(|(kept, _)| kept != name)) {
            match std::fs::remove_file(self.path.join(stale)) {
                Err(error) if error.kind() == ErrorKind::NotFound => {}
                result => result.with_context(|| {
                    format!("cannot remove the old {}", self.path.join(stale).display())
                })?,
            }
        }
        Ok(())
    }
}
