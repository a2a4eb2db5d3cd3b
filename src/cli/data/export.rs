//! `vrgnn export`: from any data set to NumPy arrays.

use std::path::PathBuf;

use anyhow::Result;

use super::{DataArgs, Limits};
use crate::cli::Output;
use crate::data::OpenSource;
use crate::files::refuse_overlap;

/// Write a data set as .npy arrays with PyG's names, as the trainer sees it
#[derive(clap::Args)]
#[command(after_help = "Example:\n  vrgnn export demo --out arrays")]
pub struct Export {
    /// The folder to write
    #[arg(long, value_name = "DIR")]
    out: PathBuf,
    /// Which of several stored splits to write, from 0
    #[arg(long, value_name = "N", default_value_t = 0)]
    split: usize,
    /// Write x_data, x_indices, x_indptr and x_shape, as SciPy holds CSR, in place of a dense x
    #[arg(long)]
    sparse: bool,
    /// Replace an earlier export
    #[arg(long)]
    force: bool,
    #[command(flatten)]
    data: DataArgs,
    #[command(flatten)]
    limits: Limits,
}

pub fn run(
    Export { out, split, sparse, force, data, limits }: Export,
    output: Output,
) -> Result<()> {
    let source = data.source()?;
    refuse_overlap(&out, source.files_read()?)?;
    let dataset = limits.apply(|resources| source.open(resources))?;
    crate::data::export(&dataset, split, sparse, &out, force)?;
    super::report(&dataset, split, &out, output)
}
