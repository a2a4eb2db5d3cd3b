//! The commands that make and convert data sets, and the DATA argument of all the others.

mod args;
mod export;
mod generate;
mod import;

use std::path::Path;

use anyhow::Result;
use serde::Serialize;
use vrgnn::data::{Dataset, Description, describe};

use super::Output;
pub use args::{DataArgs, open};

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

/// Says that a data set, with its split of this number, has been written to `out`.
fn report(dataset: &Dataset, split: usize, out: &Path, output: Output) -> Result<()> {
    #[derive(Serialize)]
    struct Written {
        out: String,
        #[serde(flatten)]
        description: Description,
    }
    let written =
        Written { out: out.display().to_string(), description: describe(dataset, split)? };
    output
        .result(&written, format_args!("wrote {}: {}", written.out, written.description.summary()))
}
