//! `vrgnn completions` and `vrgnn man`, which a release archive is filled from.

use std::path::{Path, PathBuf};

use crate::files::{replace, resolved};
use anyhow::{Result, ensure};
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
    let mut top = Cli::command().disable_help_subcommand(true);
    top.build();
    let commands = top.get_subcommands().filter(|command| !command.is_hide_set()).chain([&top]);
    let pages = Vec::from_iter(commands.cloned().map(clap_mangen::Man::new));
    for path in pages.iter().map(|page| resolved(&out.join(page.get_filename()))) {
        ensure!(
            !path.exists() || is_our_page(&path),
            "{} exists and is no page that vrgnn wrote; move it, or choose another --out",
            path.display()
        );
    }
    for page in pages {
        let mut text = Vec::new();
        page.render(&mut text)?;
        replace(&out.join(page.get_filename()), text)?;
    }
    let out = out.display().to_string();
    output.result(&json!({"out": out}), format_args!("wrote the manual pages to {out}"))
}

fn is_our_page(path: &Path) -> bool {
    std::fs::read_to_string(path).is_ok_and(|page| page.contains("\n.TH vrgnn"))
}
