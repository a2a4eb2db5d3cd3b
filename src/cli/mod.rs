//! Flags in, results out: one file a command.

mod bench;
mod compare;
mod data;
mod destination;
mod doctor;
mod eval_fanout;
mod evaluate;
mod info;
mod link_tables;
mod manual;
mod output;
mod predict;
mod prediction_guard;
mod prediction_table;
mod progress;
mod settings;
mod signals;
mod similar;
mod study;
mod table_file;
mod terminal;
mod train;
mod variance;

use std::ffi::OsString;

use crate::cluster::World;
use crate::config::Usage;
use anyhow::Result;
use clap::{Parser, Subcommand};

use output::{Output, remark};

/// Trains graph neural networks to predict labels and links, on CUDA or the CPU
#[derive(Parser)]
#[command(name = "vrgnn", version = version(), args_override_self = true, max_term_width = 110)]
#[command(
    after_help = "Example:\n  vrgnn train demo --out run\n  vrgnn predict run demo --out predictions.csv"
)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    output: Output,
}

#[derive(Subcommand)]
enum Command {
    Train(train::Train),
    Predict(predict::Predict),
    Similar(similar::Similar),
    Evaluate(evaluate::Evaluate),
    #[command(flatten)]
    Data(data::Command),
    Info(info::Info),
    Bench(bench::Bench),
    Compare(compare::Compare),
    Variance(variance::Variance),
    Doctor(doctor::Doctor),
    Completions(manual::Completions),
    Man(manual::Man),
}

fn version() -> String {
    #[cfg(feature = "cuda")]
    let cuda = match crate::backend::cuda::architectures() {
        "" => "; built without nvcc".to_owned(),
        architectures => format!(", cuda for {architectures}"),
    };
    #[cfg(not(feature = "cuda"))]
    let cuda = "";
    let mpi = if cfg!(feature = "mpi") { "; with MPI" } else { "" };
    format!("{} (back ends: cpu{cuda}{mpi})", env!("CARGO_PKG_VERSION"))
}

/// Runs the command, as the only work of this process, and gives its exit status.
pub fn main(arguments: Vec<OsString>) -> u8 {
    crate::data::hush_parquet_panics();
    let cli = Cli::try_parse_from(&arguments).unwrap_or_else(|error| {
        let json = error.use_stderr() && arguments.iter().any(|argument| argument == "--json");
        let text = error.to_string();
        let cause = text.split("\n\n").next().unwrap_or_default();
        Output { json, quiet: false }.failure(cause.trim_start_matches("error: "));
        error.exit()
    });
    let output = cli.output;
    if output.quiet {
        output::quieten();
    }
    let report = |error: &anyhow::Error| {
        output.failure(format_args!("{error:#}"));
        output::report(error);
        if error.is::<Usage>() { 2 } else { 1 }
    };
    match cli.command {
        Command::Train(_) => World::run(|world| run(cli, world), report),
        _ => run(cli, World::ALONE).map_or_else(|error| report(&error), |()| 0),
    }
}

fn run(Cli { command, output }: Cli, world: World) -> Result<()> {
    signals::watch()?;
    match command {
        Command::Train(train) => train::run(train, world, output),
        Command::Predict(predict) => predict::run(predict, output),
        Command::Similar(similar) => similar::run(similar, output),
        Command::Evaluate(evaluate) => evaluate::run(evaluate, output),
        Command::Data(command) => data::run(command, output),
        Command::Info(info) => info::run(info, output),
        Command::Bench(bench) => bench::run(bench, output),
        Command::Compare(compare) => compare::run(compare, output),
        Command::Variance(variance) => variance::run(variance, output),
        Command::Doctor(doctor) => doctor::run(doctor, output),
        Command::Completions(completions) => manual::completions(completions, output),
        Command::Man(man) => manual::man(man, output),
    }
}
