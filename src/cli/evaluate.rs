//! `vrgnn evaluate`.

use std::path::PathBuf;

use anyhow::Result;

use super::data::DataArgs;
use super::eval_fanout::EvalFanout;
use super::output::{Output, remark};
use super::progress::Bar;
use super::settings::{MachineSettings, announce_placement, start_machine};
use crate::data::{Check, Metric};
use crate::model::Model;
use crate::report::evaluation::Request;
use crate::train::folder::model_path;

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
    let machine = start_machine(&evaluate.machine.0)?;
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
    let dataset = evaluate.data.open_for(&model, true, Check::Always, machine.memory_limit)?;
    let evaluation = request.evaluate(model, &dataset, &machine, &mut Bar::of_rows())?;
    announce_placement(evaluation.placement, &machine);
    evaluation.doubt.iter().for_each(remark);
    output.result(&evaluation.record, evaluation.text)
}
