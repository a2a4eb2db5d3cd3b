//! `vrgnn similar`.

use std::path::PathBuf;

use anyhow::Result;

use super::Output;
use super::data::DataArgs;
use super::destination::Destination;
use super::eval_fanout::EvalFanout;
use super::link_tables::write_ranked;
use super::prediction_guard::Guard;
use super::settings::{MachineSettings, start_threads};
use super::terminal::Terminal;
use crate::data::read_nodes_like;
use crate::job::{Applied, Purpose, Wanted, model_path, nodes_of_kind};
use crate::model::Model;

/// Write the nodes that are most like each node, by the cosine of any model's embeddings
#[derive(clap::Args)]
#[command(after_help = "Examples:
  vrgnn similar run graph.store --top 10 --out similar.csv
  vrgnn similar run visits --kind place --nodes places.txt --top 5 --out -")]
pub struct Similar {
    /// A run's folder, or a model file
    run: PathBuf,
    /// How many to find for each node
    #[arg(long, value_name = "K", value_parser = clap::value_parser!(u32).range(1..))]
    top: u32,
    /// Find them only for the nodes whose ids this file lists, in its order
    #[arg(long, value_name = "FILE")]
    nodes: Option<PathBuf>,
    /// Among several kinds of node, the one to compare [default: the first]
    #[arg(long, value_name = "NAME")]
    kind: Option<String>,
    #[command(flatten)]
    destination: Destination,
    #[command(flatten)]
    sampling: EvalFanout,
    #[command(flatten)]
    machine: MachineSettings,
    #[command(flatten)]
    data: DataArgs,
}

pub fn run(similar: Similar, output: Output) -> Result<()> {
    similar.destination.unless_seen_enough(write(&similar, output))
}

fn write(similar: &Similar, output: Output) -> Result<()> {
    let Similar { run, destination, data, .. } = similar;
    let format = destination.format(output, Some("similar"))?;
    let model_file = model_path(run)?;
    let model = Model::load(&model_file)?;
    let guard = Guard {
        model: &model.description,
        run,
        source: &data.source()?,
        named_inputs: similar.nodes.iter().chain([&model_file]).cloned().collect(),
        force: destination.force,
    };
    destination.file().map_or(Ok(()), |path| guard.check(path))?;
    let config = &similar.machine.0;
    start_threads(config)?;
    let terminal = &mut Terminal::new(output);
    let applied = Applied::new(&model, data.named()?, Purpose::Prediction, config, terminal)?;
    let kind = nodes_of_kind(&applied.dataset, similar.kind.as_deref())?;
    let nodes = &match &similar.nodes {
        Some(path) => read_nodes_like(kind.start, path, &applied.dataset, &data.options.tables)?,
        None => kind.clone().collect(),
    };
    let written = write_ranked(
        (&applied, terminal),
        destination.open(format)?,
        ([&kind; 2], "similar node"),
        Wanted { nodes, count: similar.top as usize, thinning: similar.sampling.thinning() },
        |wanted, front, found| applied.similar(wanted, kind.clone(), front, found),
    )?;
    destination.announce(written, output)
}
