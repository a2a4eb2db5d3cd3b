//! The commands that make, convert and describe data sets.

use anyhow::Result;

use super::Output;

#[derive(clap::Subcommand)]
pub enum Command {}

pub fn run(command: Command, _output: Output) -> Result<()> {
    match command {}
}
