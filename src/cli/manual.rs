//! `vrgnn completions` and `vrgnn man`, which a release archive is filled from.

use std::path::PathBuf;

use anyhow::{Context, Result};
use clap::CommandFactory;
use serde_json::json;

use super::{Cli, Output};

/// Print the completion script for a shell
#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  vrgnn completions bash > ~/.local/share/bash-completion/completions/vrgnn"
)]
pub struct Completions {
    shell: clap_complete::Shell,
}

pub fn completions(Completions { shell }: Completions, output: Output) -> Result<()> {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), "vrgnn", &mut script);
    let script = String::from_utf8(script)?;
    output.result(&json!({"shell": shell.to_string(), "script": script}), script.trim_end())
}

/// Write the manual pages
#[derive(clap::Args)]
#[command(after_help = "Example:\n  vrgnn man --out ~/.local/share/man/man1")]
pub struct Man {
    /// The folder to write them to
    #[arg(long, value_name = "DIR")]
    out: PathBuf,
}

pub fn man(Man { out }: Man, output: Output) -> Result<()> {
    let written =
        std::fs::create_dir_all(&out).and_then(|()| clap_mangen::generate_to(Cli::command(), &out));
    let out = out.display().to_string();
    written.with_context(|| format!("cannot write to {out}"))?;
    output.result(&json!({"out": out}), format_args!("wrote the manual pages to {out}"))
}
