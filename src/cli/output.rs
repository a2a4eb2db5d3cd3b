//! Results go to stdout, as text or as JSON lines; remarks and progress go to stderr.

use std::fmt::Display;
use std::io::{ErrorKind, Write};

use anyhow::{Context, Result};
use serde::Serialize;

#[derive(Clone, Copy, clap::Args)]
pub struct Output {
    /// Print one JSON object a line
    #[arg(long, global = true, help_heading = "Output")]
    pub json: bool,
}

impl Output {
    /// Prints `record` under `--json`, and `text` otherwise.
    pub fn result(self, record: &impl Serialize, text: impl Display) -> Result<()> {
        let line = if self.json { serde_json::to_string(record)? } else { text.to_string() };
        match writeln!(std::io::stdout(), "{line}") {
            // A reader that has seen enough must not cost the user a run.
            Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(()),
            result => result.context("cannot write to standard output"),
        }
    }
}

/// Tells the user something on stderr. Unlike `eprintln!` it survives a closed stream.
pub fn remark(text: impl Display) {
    let _ = writeln!(std::io::stderr(), "{text}");
}

/// A fraction to four places, or a dash if it was not computed.
pub fn figure(value: Option<f64>) -> String {
    value.map_or("-".to_owned(), |value| format!("{value:.4}"))
}
