//! `vrgnn predict`.

use std::io::Write;
use std::path::PathBuf;
use std::time::Instant;

use anyhow::{Context, Result, bail, ensure};
use serde_json::json;

use super::Output;
use super::data::DataArgs;
use super::destination::{Destination, Format, Written, has_extension};
use super::eval_fanout::EvalFanout;
use super::link_tables::{write_pairs, write_ranked};
use super::prediction_guard::Guard;
use super::prediction_table::{Answers, Raw, Rows, Top, holds};
use super::settings::{MachineSettings, start_threads};
use super::table_file::{Holds, NODE};
use super::terminal::Terminal;
use crate::config::Usage;
use crate::data::wording::{counted, listed, quoted};
use crate::data::{
    ClassNames, NodeNames, npy_header, read_node_list, read_nodes_like, read_pair_list,
};
use crate::files::{Replacement, resolved};
use crate::job::{Applied, Purpose, Wanted, check_link_model, model_path};
use crate::model::{Description, Model};

/// Write a saved model's predictions, for its training graph or another with the same features
#[derive(clap::Args)]
#[command(mut_arg("out", |out| out.help(
    "A .csv or .parquet file gets a table with ids, and so does `-`, for stdout; a .npy file gets the logits"
)))]
#[command(after_help = "Examples:
  vrgnn predict run graph.store --out predictions.csv
  vrgnn predict run next-week --top 100 --class fraud --out -
  vrgnn predict run graph.store --nodes new.txt --out logits.npy --embeddings embeddings.npy
  vrgnn predict run-of-links graph.store --top 20 --out next.csv")]
pub struct Predict {
    /// A run's folder, or a model file
    run: PathBuf,
    #[command(flatten)]
    destination: Destination,
    /// Predict only the nodes whose ids this file lists, in its order
    #[arg(long, value_name = "FILE")]
    nodes: Option<PathBuf>,
    /// Add a column p_CLASS with the probability of each class
    #[arg(long)]
    probabilities: bool,
    /// Write only the K nodes that are likeliest to have --class; of links, each node's K best new ones
    #[arg(long, value_name = "K", value_parser = clap::value_parser!(u32).range(1..), conflicts_with = "embeddings")]
    top: Option<u32>,
    /// The class or quantity to rank by [default: the model's positive class]
    #[arg(long, value_name = "NAME", requires = "top", allow_negative_numbers = true)]
    class: Option<String>,
    /// Of links: score the pairs that this table lists, as sources and targets
    #[arg(long, value_name = "FILE", conflicts_with_all = ["nodes", "top", "embeddings"])]
    pairs: Option<PathBuf>,
    /// Also write the input of the model's last dense step, a row a node
    #[arg(long, value_name = "FILE.npy")]
    embeddings: Option<PathBuf>,
    #[command(flatten)]
    sampling: EvalFanout,
    #[command(flatten)]
    machine: MachineSettings,
    #[command(flatten)]
    data: DataArgs,
}

pub fn run(predict: Predict, output: Output) -> Result<()> {
    let result = predict.write(output);
    // A closed pipe is a failure if another file was still to come.
    if predict.embeddings.is_some() {
        result
    } else {
        predict.destination.unless_seen_enough(result)
    }
}

impl Predict {
    fn write(&self, output: Output) -> Result<()> {
        let Predict { destination, embeddings, .. } = self;
        let table_flags = [
            ("--top", self.top.is_some()),
            ("--pairs", self.pairs.is_some()),
            ("--probabilities", self.probabilities),
        ];
        let table_flag = table_flags.into_iter().find_map(|(flag, is_set)| is_set.then_some(flag));
        let format = destination.format(output, table_flag)?;
        ensure!(
            embeddings.as_ref().is_none_or(|path| {
                has_extension(path, "npy") && resolved(path) != resolved(&destination.out)
            }),
            Usage("--embeddings needs a .npy file of its own".to_owned())
        );
        let model_file = model_path(&self.run)?;
        let model = Model::load(&model_file)?;
        let guard = Guard {
            model: &model.description,
            run: &self.run,
            source: &self.data.source()?,
            named_inputs: self
                .nodes
                .iter()
                .chain(&self.pairs)
                .chain([&model_file])
                .cloned()
                .collect(),
            force: destination.force,
        };
        destination.file().into_iter().chain(embeddings).try_for_each(|path| guard.check(path))?;
        let ranked_class = self.check_task(&model, format)?;
        let config = &self.machine.0;
        start_threads(config)?;
        let terminal = &mut Terminal::new(output);
        let is_of_some = self.nodes.is_some() || self.pairs.is_some();
        let purpose = if is_of_some { Purpose::PredictionOfSome } else { Purpose::Prediction };
        let applied = &Applied::new(&model, self.data.named()?, purpose, config, terminal)?;
        let written = match model.description.links.is_some() && format != Format::Npy {
            true => self.write_links((applied, terminal), format)?,
            false => {
                self.write_nodes(&model.description, (applied, terminal), format, ranked_class)?
            }
        };
        destination.announce(written, output)
    }

    /// Refuses the flags that are for the other task. Gives the class that `--top` ranks by, if any.
    fn check_task(&self, model: &Model, format: Format) -> Result<Option<usize>> {
        let description = &model.description;
        if description.links.is_none() {
            self.pairs.iter().try_for_each(|_| check_link_model(model, "--pairs"))?;
            return self.top.map(|_| self.ranked_class(description)).transpose();
        }
        let problem = if self.probabilities || self.class.is_some() {
            "a model of links has no classes; drop --probabilities and --class"
        } else if format != Format::Npy && self.top.is_none() && self.pairs.is_none() {
            "a model of links needs --top K for each node's best new links, --pairs FILE for their \
             scores, or --out FILE.npy for its embeddings"
        } else {
            return Ok(None);
        };
        bail!(Usage(problem.to_owned()))
    }

    fn ranked_class(&self, model: &Description) -> Result<usize> {
        let names = &model.class_names;
        let found = match &self.class {
            Some(name) => ClassNames::of(names).find(name),
            None => model.positive_class.or((names.len() == 1).then_some(0)),
        };
        found.with_context(|| {
            Usage(format!("--top needs --class, with one of {}", listed(names.iter().map(quoted))))
        })
    }

    fn write_links<'a>(
        &self,
        on: (&'a Applied, &mut Terminal),
        format: Format,
    ) -> Result<Written<'a>> {
        let applied = on.0;
        let ends = &applied.links().ends;
        let flags = &self.data.options.tables;
        let thinning = self.sampling.thinning();
        if let Some(path) = &self.pairs {
            let pairs = read_pair_list(path, &applied.dataset, ends, flags)?;
            return write_pairs(on, self.destination.open(format)?, &pairs, thinning);
        }
        let nodes = &match &self.nodes {
            Some(path) => read_nodes_like(ends.sources.start, path, &applied.dataset, flags)?,
            None => ends.sources.clone().collect(),
        };
        write_ranked(
            on,
            self.destination.open(format)?,
            ([&ends.sources, &ends.targets], "new link"),
            Wanted { nodes, count: self.top.expect("it has --top or --pairs") as usize, thinning },
            |wanted, front, found| applied.top_links(wanted, front, found),
        )
    }

    fn write_nodes<'a>(
        &self,
        model: &Description,
        (applied, terminal): (&'a Applied, &mut Terminal),
        format: Format,
        ranked_class: Option<usize>,
    ) -> Result<Written<'a>> {
        let Applied { dataset, machine, .. } = applied;
        let nodes: Vec<u32> = match &self.nodes {
            Some(path) => read_node_list(path, dataset, &self.data.options.tables)?,
            None => (0..model.predicted_nodes(dataset) as u32).collect(),
        };
        let count = self.top.map_or(nodes.len(), |top| nodes.len().min(top as usize));
        let mut embeddings = self.embeddings.as_deref().map(Replacement::new).transpose()?;
        if let Some(file) = &mut embeddings {
            file.write_all(&npy_header("<f4", &[count, model.embedding_width()]))?;
        }

        let classes = model.architecture.classes;
        let is_shown = |&class: &usize| self.probabilities || ranked_class == Some(class);
        let answers = &model.answers((0..classes).filter(is_shown));
        let mut opened = self.destination.open(format)?;
        // A list may name a node of any kind, by the id that sets it apart.
        let all_nodes = 0..dataset.graph.nodes() as u32;
        let names = NodeNames { kinds: &[], ..dataset.node_names() };
        let mut rows: Box<dyn Rows> = if format == Format::Npy {
            let dtype = if model.needs_float64() { "<f8" } else { "<f4" };
            opened.sink().write_all(&npy_header(dtype, &[count, classes]))?;
            Box::new(Raw { model, sink: opened.sink() })
        } else {
            let columns =
                answers.iter().map(|(heading, answer)| (&**heading, holds(model, *answer)));
            let columns = [(NODE, Holds::Ids(names, &all_nodes))].into_iter().chain(columns);
            Box::new(Answers { model, dataset, answers, file: opened.table(columns.collect())? })
        };
        if let Some(class) = ranked_class {
            rows = Box::new(Top { model, class, count, held: Vec::new(), rest: rows });
        }
        let start = Instant::now();
        let thinning = self.sampling.thinning();
        let plan =
            applied.predict(nodes, thinning, embeddings.is_some(), terminal, &mut |outputs| {
                if let Some(file) = &mut embeddings {
                    file.write_all(bytemuck::cast_slice(outputs.embeddings))?;
                }
                outputs.rows().try_for_each(|(node, outputs)| rows.push(node, outputs))
            })?;
        terminal.clear_bar();
        let escaped_cells = rows.finish()?;
        opened.commit(embeddings)?;
        Ok(Written {
            what: format!("the predictions for {}", counted(count, "node")),
            record: json!({"event": "done", "nodes": count}),
            escaped_cells,
            machine,
            plan,
            eval_fanout: self.sampling.eval_fanout,
            start,
        })
    }
}
