//! Results go to stdout, as text or as JSON lines; remarks and progress go to stderr.

use std::fmt::Display;
use std::io::{ErrorKind, Write};
use std::sync::atomic::{AtomicBool, Ordering};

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
        if is_silent() {
            return Ok(());
        }
        let line = if self.json { serde_json::to_string(record)? } else { text.to_string() };
        match writeln!(std::io::stdout(), "{line}") {
            // A reader that has seen enough must not cost the user a run.
            Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(()),
            result => result.context("cannot write to standard output"),
        }
    }
}

static SILENT: AtomicBool = AtomicBool::new(false);

/// From now on this process shows nothing but its failure. For all ranks but the first.
pub fn silence() {
    SILENT.store(true, Ordering::Relaxed);
}

pub fn is_silent() -> bool {
    SILENT.load(Ordering::Relaxed)
}

/// Tells the user something on stderr. Unlike `eprintln!` it survives a closed stream.
pub fn remark(text: impl Display) {
    if !is_silent() {
        let _ = writeln!(std::io::stderr(), "{text}");
    }
}

pub fn report(error: &anyhow::Error) {
    let _ = std::io::stderr().write_all(format!("error: {error:#}\n").as_bytes());
}

/// A fraction to four places, or a dash if it was not computed.
pub fn figure(value: Option<f64>) -> String {
    value.map_or("-".to_owned(), |value| format!("{value:.4}"))
}
