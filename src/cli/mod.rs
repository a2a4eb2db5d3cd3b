//! Flags in, results out: one file a command.

mod data;
mod doctor;
mod output;

use std::process::ExitCode;

use anyhow::Result;
use clap::{Parser, Subcommand};

use output::{Output, remark};

/// Trains GCN and GraphSAGE on large graphs, on CUDA or the CPU
#[derive(Parser)]
#[command(name = "vrgnn", version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    output: Output,
}

#[derive(Subcommand)]
enum Command {
    #[command(flatten)]
    Data(data::Command),
    Doctor(doctor::Doctor),
}

pub fn main() -> ExitCode {
    match run(Cli::parse()) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            remark(format_args!("error: {error:#}"));
            ExitCode::FAILURE
        }
    }
}

fn run(Cli { command, output }: Cli) -> Result<()> {
    match command {
        Command::Data(command) => data::run(command, output),
        Command::Doctor(doctor) => doctor::run(doctor, output),
    }
}
