//! `vrgnn import`: from a source's files to a store.

use std::path::PathBuf;

use anyhow::Result;
use vrgnn::data::{ImportOptions, Source};

use super::args::Terminal;
use crate::cli::Output;

/// Convert a data set, or your own tables, to a memory-mapped store
#[derive(clap::Args)]
#[command(after_help = "Example:\n  vrgnn import graph.npz --directed --out graph")]
pub struct Import {
    /// A file or folder in a known layout, or a public data set's name
    source: PathBuf,
    /// The folder to write
    #[arg(long, value_name = "STORE")]
    out: PathBuf,
    /// Replace the store if it exists
    #[arg(long)]
    force: bool,
    #[command(flatten)]
    options: ImportOptions,
}

pub fn run(Import { source, out, force, options }: Import, output: Output) -> Result<()> {
    let source = Source::resolve(&source, &options)?;
    super::report(&source.import(&out, force, &Terminal::default())?, 0, &out, output)
}
