//! `vrgnn evaluate`.

use std::path::PathBuf;

use anyhow::Result;

use super::data::DataArgs;
use super::eval_fanout::EvalFanout;
use super::output::Output;
use super::settings::{MachineSettings, start_threads};
use super::terminal::Terminal;
use crate::data::Metric;
use crate::job::{Applied, Purpose, model_path};
use crate::model::Model;
use crate::report::evaluation::Request;

/// Score a saved model on each split and for each class
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  vrgnn evaluate run graph.store\n  vrgnn evaluate run graph.store --metric roc-auc --json"
)]
pub struct Evaluate {
    /// A run's folder, or a model file
    run: PathBuf,
    /// The score [default: the one that the model was trained with]
    #[arg(long, ignore_case = true)]
    metric: Option<Metric>,
    /// Which of several stored splits [default: the one that the model was trained on]
    #[arg(long, value_name = "N")]
    split: Option<usize>,
    #[command(flatten)]
    sampling: EvalFanout,
    #[command(flatten)]
    machine: MachineSettings,
    #[command(flatten)]
    data: DataArgs,
}

pub fn run(evaluate: Evaluate, output: Output) -> Result<()> {
    let model = Model::load(&model_path(&evaluate.run)?)?;
    let EvalFanout { eval_fanout, seed } = evaluate.sampling;
    let request = Request {
        run: Some(&evaluate.run),
        metric: evaluate.metric,
        split: evaluate.split,
        eval_fanout,
        seed,
    };
    // A wrong flag must not wait for a long import.
    request.metric(&model)?;
    let config = &evaluate.machine.0;
    start_threads(config)?;
    let terminal = &mut Terminal::new(output);
    let applied =
        Applied::new(&model, evaluate.data.named()?, Purpose::Evaluation, config, terminal)?;
    let evaluation = applied.evaluate(&request, terminal)?;
    terminal.clear_bar();
    output.result(&evaluation.record, evaluation.text)
}
