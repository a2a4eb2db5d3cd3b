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
    /// Show only results, warnings and errors
    #[arg(long, global = true, help_heading = "Output")]
    pub quiet: bool,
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

    /// A result along the way, which `--quiet` leaves to JSON.
    pub fn progress(self, record: &impl Serialize, text: impl Display) -> Result<()> {
        if self.quiet && !self.json { Ok(()) } else { self.result(record, text) }
    }

    /// Tells a script of a failure, whose message goes to stderr too.
    pub fn failure(self, message: impl Display) {
        if self.json {
            let record = serde_json::json!({"event": "error", "message": message.to_string()});
            let _ = writeln!(std::io::stdout(), "{record}");
        }
    }
}

static SILENT: AtomicBool = AtomicBool::new(false);
static QUIET: AtomicBool = AtomicBool::new(false);

/// From now on the only remarks are warnings.
pub fn quieten() {
    QUIET.store(true, Ordering::Relaxed);
}

pub fn shows_progress() -> bool {
    !is_silent() && !QUIET.load(Ordering::Relaxed)
}

/// From now on this process shows nothing but its failure. For all ranks but the first.
pub fn silence() {
    SILENT.store(true, Ordering::Relaxed);
}

fn is_silent() -> bool {
    SILENT.load(Ordering::Relaxed)
}

/// Tells the user something on stderr. Unlike `eprintln!` it survives a closed stream.
pub fn remark(text: impl Display) {
    let text = text.to_string();
    if shows_progress() || (!is_silent() && text.starts_with("warning")) {
        let _ = writeln!(std::io::stderr(), "{text}");
    }
}

pub fn report(error: &anyhow::Error) {
    let _ = std::io::stderr().write_all(format!("error: {error:#}\n").as_bytes());
}
