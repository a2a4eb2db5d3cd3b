//! The commands that make and convert data sets, and the DATA argument of all the others.

mod args;
mod export;
mod generate;
mod import;

use std::path::Path;

use crate::config::{Bytes, Config};
use crate::data::{Dataset, Description, Resources, describe};
use crate::machine::CountingAllocator;
use anyhow::Result;
use serde::Serialize;

use super::Output;
use super::output::remark;
use super::settings::start_threads;
pub use args::{DataArgs, ImportBar, open};

#[derive(clap::Subcommand)]
pub enum Command {
    Import(import::Import),
    Export(export::Export),
    Generate(generate::Generate),
}

pub fn run(command: Command, output: Output) -> Result<()> {
    match command {
        Command::Import(import) => import::run(import, output),
        Command::Export(export) => export::run(export, output),
        Command::Generate(generate) => generate::run(generate, output),
    }
}

/// What a command that writes a data set may use.
#[derive(Clone, Copy, clap::Args)]
#[command(next_help_heading = "Machine")]
struct Limits {
    /// The most memory to allocate, such as 2GiB; what does not fit goes through files
    #[arg(long, value_name = "SIZE", value_parser = memory_limit)]
    memory_limit: Option<Bytes>,
    /// Threads to use [default: all]
    #[arg(long, value_name = "N")]
    threads: Option<u16>,
}

fn memory_limit(text: &str) -> Result<Bytes, String> {
    let (limit, least) = (text.parse::<Bytes>()?, Bytes(Resources::LEAST_MEMORY));
    if limit >= least { Ok(limit) } else { Err(format!("give at least {least}")) }
}

impl Limits {
    fn apply<T>(self, work: impl FnOnce(Resources) -> Result<T>) -> Result<T> {
        start_threads(&Config { threads: self.threads.unwrap_or(0), ..Config::default() })?;
        let result = args::with_terminal(self.memory_limit, work)?;
        let peak = Bytes(CountingAllocator::peak());
        if let Some(limit) = self.memory_limit.filter(|&limit| peak > limit) {
            remark(format_args!(
                "warning: this took {peak}, above the limit of {limit}; only arrays, OGB and \
                 text tables stream in full"
            ));
        }
        Ok(result)
    }
}

/// Says that a data set, with its split of this number, has been written to `out`.
fn report(dataset: &Dataset, split: usize, out: &Path, output: Output) -> Result<()> {
    #[derive(Serialize)]
    struct Written {
        out: String,
        #[serde(flatten)]
        description: Description,
        peak_bytes: u64,
    }
    let description = describe(dataset, split)?;
    let written = Written {
        out: out.display().to_string(),
        description,
        peak_bytes: CountingAllocator::peak(),
    };
    output
        .result(&written, format_args!("wrote {}: {}", written.out, written.description.summary()))
}
