//! Where `predict` and `similar` write, and what they say when they have.

use std::io::{ErrorKind, Stdout};
use std::path::{Path, PathBuf};
use std::time::Instant;

use anyhow::{Result, bail};
use serde_json::{Value, json};

use super::table_file::{Columns, Csv, Parquet, Sink, TableFile};
use super::{Output, remark};
use crate::config::Usage;
use crate::data::wording::counted;
use crate::files::Replacement;
use crate::machine::{CountingAllocator, Machine, Plan};
use crate::report::caveat;

#[derive(clap::Args)]
#[command(about = None, long_about = None)]
pub struct Destination {
    /// A .csv or .parquet file, or `-` for CSV on stdout
    #[arg(long, value_name = "FILE")]
    pub out: PathBuf,
    /// In CSV, put an apostrophe before ids and names that a spreadsheet would run as formulas; =false keeps their bytes
    #[arg(long, value_name = "BOOL", num_args = 0..=1, require_equals = true, default_missing_value = "true", default_value = "true", action = clap::ArgAction::Set)]
    spreadsheet_safe: bool,
    /// Replace a file that holds something other than earlier predictions
    #[arg(long)]
    pub force: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Format {
    Stdout,
    Csv,
    Parquet,
    Npy,
}

pub fn has_extension(path: &Path, extension: &str) -> bool {
    path.extension().is_some_and(|found| found.eq_ignore_ascii_case(extension))
}

/// An open destination. A file replaces the old one only when it is committed.
pub struct Opened {
    format: Format,
    escapes: bool,
    pub file: Option<Replacement>,
    stdout: Stdout,
}

/// What a command has written.
pub struct Written<'a> {
    /// Such as "the predictions for 20 nodes".
    pub what: String,
    /// The keys that are the command's own.
    pub record: Value,
    pub escaped_cells: usize,
    pub machine: &'a Machine,
    pub plan: Plan,
    pub eval_fanout: Option<u32>,
    pub start: Instant,
}

impl Destination {
    /// `table` names the flags that need one, if any were given.
    pub fn format(&self, output: Output, table: Option<&str>) -> Result<Format> {
        let out = &self.out;
        let endings = [("csv", Format::Csv), ("parquet", Format::Parquet), ("npy", Format::Npy)];
        let by_ending = endings.into_iter().find(|(ending, _)| has_extension(out, ending));
        let format = by_ending.map(|(_, format)| format);
        let problem = match (format.or((out == Path::new("-")).then_some(Format::Stdout)), table) {
            (None | Some(Format::Npy), Some(flags)) => {
                format!("{flags} writes a table, so --out must end in .csv or .parquet, or be `-`")
            }
            (None, None) => {
                format!("--out {} must end in .csv, .parquet or .npy, or be `-`", out.display())
            }
            (Some(Format::Stdout), _) if output.json => {
                "--json and --out - would both write to stdout; drop one".to_owned()
            }
            (Some(format), _) => return Ok(format),
        };
        bail!(Usage(problem))
    }

    pub fn file(&self) -> Option<&PathBuf> {
        Some(&self.out).filter(|&out| out != Path::new("-"))
    }

    pub fn open(&self, format: Format) -> Result<Opened> {
        let file = self.file().map(|path| Replacement::new(path)).transpose()?;
        Ok(Opened { format, escapes: self.spreadsheet_safe, file, stdout: std::io::stdout() })
    }

    /// A reader of stdout, such as `head`, may have seen enough.
    pub fn unless_seen_enough(&self, result: Result<()>) -> Result<()> {
        let is_closed_pipe = |error: &anyhow::Error| {
            let of_csv = error.downcast_ref().and_then(|error: &csv::Error| match error.kind() {
                csv::ErrorKind::Io(error) => Some(error),
                _ => None,
            });
            let error: Option<&std::io::Error> = of_csv.or(error.downcast_ref());
            error.is_some_and(|error| error.kind() == ErrorKind::BrokenPipe)
        };
        result.or_else(|error| {
            if self.file().is_none() && is_closed_pipe(&error) { Ok(()) } else { Err(error) }
        })
    }

    pub fn announce(&self, written: Written, output: Output) -> Result<()> {
        let Written { what, mut record, escaped_cells, eval_fanout, .. } = written;
        if escaped_cells > 0 {
            remark(format_args!(
                "put an apostrophe before {} that a spreadsheet would run as a formula; Parquet and \
                 --spreadsheet-safe=false keep the bytes",
                counted(escaped_cells, "cell")
            ));
        }
        let out = self.out.display().to_string();
        record["out"] = json!(out);
        record["device"] = json!(written.machine.device);
        record["escaped_cells"] = json!(escaped_cells);
        record["placement"] = json!(written.plan.placement);
        record["eval_fanout"] = json!(eval_fanout);
        record["eval_seconds"] = json!(written.start.elapsed().as_secs_f64());
        record["peak_bytes"] = json!(CountingAllocator::peak());
        let caveat = caveat(eval_fanout);
        if self.file().is_none() {
            remark(format_args!("wrote {what}{caveat}"));
            return Ok(());
        }
        output.result(&record, format_args!("wrote {what} to {out}{caveat}"))
    }
}

impl Opened {
    pub fn sink(&mut self) -> Sink<'_> {
        match &mut self.file {
            Some(file) => file,
            None => &mut self.stdout,
        }
    }

    pub fn table<'a>(&'a mut self, columns: Columns<'a>) -> Result<Box<dyn TableFile + 'a>> {
        let Opened { format, escapes, .. } = *self;
        Ok(match format {
            Format::Parquet => Box::new(Parquet::new(columns, self.sink())?),
            _ => Box::new(Csv::new(columns, self.sink(), escapes)?),
        })
    }

    /// Both are complete before either replaces an old file.
    pub fn commit(mut self, other: Option<Replacement>) -> Result<()> {
        self.sink().flush()?;
        other.into_iter().chain(self.file).try_for_each(Replacement::commit)
    }
}
