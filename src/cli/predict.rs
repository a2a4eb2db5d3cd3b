//! `vrgnn predict`.

use std::io::{ErrorKind, Write};
use std::path::{Path, PathBuf};
use std::time::Instant;

use crate::config::Usage;
use crate::data::wording::{counted, listed, quoted};
use crate::data::{ClassNames, npy_header, read_node_list};
use crate::files::{Replacement, resolved};
use crate::job::{Applied, Purpose, model_path};
use crate::machine::CountingAllocator;
use crate::model::{Description, Model};
use anyhow::{Context, Result, bail, ensure};
use serde_json::json;

use super::data::DataArgs;
use super::eval_fanout::EvalFanout;
use super::prediction_guard::Guard;
use super::prediction_table::{Columns, Csv, Parquet, Raw, Rows, Top};
use super::settings::{MachineSettings, start_threads};
use super::terminal::Terminal;
use super::{Output, remark};
use crate::report::caveat;

/// Write a saved model's predictions, for its training graph or another with the same features
#[derive(clap::Args)]
#[command(after_help = "Examples:
  vrgnn predict run graph.store --out predictions.csv
  vrgnn predict run next-week --top 100 --class fraud --out -
  vrgnn predict run graph.store --nodes new.txt --out logits.npy --embeddings embeddings.npy")]
pub struct Predict {
    /// A run's folder, or a model file
    run: PathBuf,
    /// A .csv or .parquet file gets ids, class names and probabilities, and so does `-`, for stdout; a .npy file gets the logits
    #[arg(long, value_name = "FILE")]
    out: PathBuf,
    /// Predict only the nodes whose ids this file lists, in its order
    #[arg(long, value_name = "FILE")]
    nodes: Option<PathBuf>,
    /// Add a column p_CLASS with the probability of each class
    #[arg(long)]
    probabilities: bool,
    /// Write only the K nodes that are likeliest to have --class, in that order
    #[arg(long, value_name = "K", value_parser = clap::value_parser!(u32).range(1..), conflicts_with = "embeddings")]
    top: Option<u32>,
    /// The class or quantity to rank by [default: the model's positive class]
    #[arg(long, value_name = "NAME", requires = "top", allow_negative_numbers = true)]
    class: Option<String>,
    /// Also write the input of the model's last dense step, a row a node
    #[arg(long, value_name = "FILE.npy")]
    embeddings: Option<PathBuf>,
    /// In CSV, put an apostrophe before ids and names that a spreadsheet would run as formulas; =false keeps their bytes
    #[arg(long, value_name = "BOOL", num_args = 0..=1, require_equals = true, default_missing_value = "true", default_value = "true", action = clap::ArgAction::Set)]
    spreadsheet_safe: bool,
    /// Replace a file that holds something other than earlier predictions
    #[arg(long)]
    force: bool,
    #[command(flatten)]
    sampling: EvalFanout,
    #[command(flatten)]
    machine: MachineSettings,
    #[command(flatten)]
    data: DataArgs,
}

pub(super) fn has_extension(path: &Path, extension: &str) -> bool {
    path.extension().is_some_and(|found| found.eq_ignore_ascii_case(extension))
}

#[derive(Clone, Copy, PartialEq)]
enum Format {
    Stdout,
    Csv,
    Parquet,
    Npy,
}

impl Predict {
    fn format(&self, output: Output) -> Result<Format> {
        let out = &self.out;
        let endings = [("csv", Format::Csv), ("parquet", Format::Parquet), ("npy", Format::Npy)];
        let by_ending = endings
            .into_iter()
            .find(|(ending, _)| has_extension(out, ending))
            .map(|(_, format)| format);
        let problem = match by_ending.or((out == Path::new("-")).then_some(Format::Stdout)) {
            None => format!("--out {} must end in .csv, .parquet or .npy, or be `-`", out.display()),
            Some(Format::Stdout) if output.json => "--json and --out - would both write to stdout; drop one".to_owned(),
            Some(Format::Npy) if self.top.is_some() || self.probabilities => {
                "a .npy file holds each node's logits; --top and --probabilities need .csv, .parquet or `-`".to_owned()
            }
            Some(format) => return Ok(format),
        };
        bail!(Usage(problem))
    }

    /// The one that `--top` ranks by.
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
}

pub fn run(predict: Predict, output: Output) -> Result<()> {
    let is_closed_pipe = |error: &anyhow::Error| {
        let of_csv = error.downcast_ref().and_then(|error: &csv::Error| match error.kind() {
            csv::ErrorKind::Io(error) => Some(error),
            _ => None,
        });
        of_csv
            .or(error.downcast_ref())
            .is_some_and(|error: &std::io::Error| error.kind() == ErrorKind::BrokenPipe)
    };
    // A reader such as `head` has seen enough, unless another file is still to come.
    let is_only_stdout = predict.format(output)? == Format::Stdout && predict.embeddings.is_none();
    write(predict, output)
        .or_else(|error| if is_only_stdout && is_closed_pipe(&error) { Ok(()) } else { Err(error) })
}

fn write(predict: Predict, output: Output) -> Result<()> {
    let format = predict.format(output)?;
    let Predict { out, embeddings, .. } = &predict;
    ensure!(
        embeddings
            .as_ref()
            .is_none_or(|path| has_extension(path, "npy") && resolved(path) != resolved(out)),
        Usage("--embeddings needs a .npy file of its own".to_owned())
    );
    let model_file = model_path(&predict.run)?;
    let model = Model::load(&model_file)?;
    let description = &model.description;
    let guard = Guard {
        model: description,
        run: &predict.run,
        source: &predict.data.source()?,
        named_inputs: predict.nodes.iter().chain([&model_file]).cloned().collect(),
        force: predict.force,
    };
    let mut files = [out].into_iter().filter(|_| format != Format::Stdout).chain(embeddings);
    files.try_for_each(|path| guard.check(path))?;
    let ranked_class = predict.top.map(|_| predict.ranked_class(description)).transpose()?;
    let config = &predict.machine.0;
    start_threads(config)?;
    let terminal = &mut Terminal::new(output);
    let purpose =
        if predict.nodes.is_some() { Purpose::PredictionOfSome } else { Purpose::Prediction };
    let applied = Applied::new(&model, predict.data.named()?, purpose, config, terminal)?;
    let Applied { dataset, machine, .. } = &applied;
    let nodes: Vec<u32> = match &predict.nodes {
        Some(path) => read_node_list(path, dataset, &predict.data.options.tables)?,
        None => (0..dataset.predicted_nodes() as u32).collect(),
    };

    let architecture = &description.architecture;
    let count = predict.top.map_or(nodes.len(), |top| nodes.len().min(top as usize));
    let array = |path: &Path, dtype: &str, width: usize| -> Result<Replacement> {
        let mut file = Replacement::new(path)?;
        file.write_all(&npy_header(dtype, &[count, width]))?;
        Ok(file)
    };
    let embedding_width = architecture.plan().embedding_width();
    let mut embeddings = predict
        .embeddings
        .as_deref()
        .map(|path| array(path, "<f4", embedding_width))
        .transpose()?;
    let mut file = match format {
        Format::Stdout => None,
        Format::Npy => {
            let dtype = if description.needs_float64() { "<f8" } else { "<f4" };
            Some(array(&predict.out, dtype, architecture.classes)?)
        }
        Format::Csv | Format::Parquet => Some(Replacement::new(&predict.out)?),
    };
    let mut stdout = std::io::stdout();
    let sink: &mut (dyn Write + Send) = match &mut file {
        Some(file) => file,
        None => &mut stdout,
    };
    let is_shown = |&class: &usize| predict.probabilities || ranked_class == Some(class);
    let answers = description.answers((0..architecture.classes).filter(is_shown));
    let columns = Columns { model: description, dataset, answers };
    let mut formulas = 0;
    let mut rows: Box<dyn Rows> = match format {
        Format::Stdout | Format::Csv => {
            Box::new(Csv::new(columns, sink, predict.spreadsheet_safe.then_some(&mut formulas))?)
        }
        Format::Parquet => Box::new(Parquet::new(columns, sink)?),
        Format::Npy => Box::new(Raw { model: description, sink }),
    };
    if let Some(class) = ranked_class {
        rows = Box::new(Top { model: description, class, count, held: Vec::new(), rest: rows });
    }
    let start = Instant::now();
    let plan = applied.predict(
        nodes,
        predict.sampling.thinning(),
        embeddings.is_some(),
        terminal,
        &mut |outputs| {
            embeddings
                .as_mut()
                .map_or(Ok(()), |file| file.write_all(bytemuck::cast_slice(outputs.embeddings)))?;
            outputs.rows().try_for_each(|(node, outputs)| rows.push(node, outputs))
        },
    )?;
    let eval_seconds = start.elapsed().as_secs_f64();
    terminal.clear_bar();
    rows.finish()?;
    // Both are complete before either replaces an old file.
    file.as_mut().map_or(Ok(()), Write::flush)?;
    embeddings.into_iter().chain(file).try_for_each(Replacement::commit)?;

    let out = predict.out.display().to_string();
    let mut record = json!({"event": "done", "nodes": count, "out": out, "device": machine.device});
    if formulas > 0 {
        remark(format_args!(
            "put an apostrophe before {} that a spreadsheet would run as a formula; Parquet and \
             --spreadsheet-safe=false keep the bytes",
            counted(formulas, "cell")
        ));
    }
    record["escaped_cells"] = json!(formulas);
    record["placement"] = json!(plan.placement);
    record["eval_fanout"] = json!(predict.sampling.eval_fanout);
    record["eval_seconds"] = json!(eval_seconds);
    record["peak_bytes"] = json!(CountingAllocator::peak());
    let written = format!("wrote the predictions for {}", counted(count, "node"));
    let caveat = caveat(predict.sampling.eval_fanout);
    if format == Format::Stdout {
        remark(written + &caveat);
        return Ok(());
    }
    output.result(&record, format_args!("{written} to {out}{caveat}"))
}
