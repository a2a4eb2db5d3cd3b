//! `vrgnn predict`.

use std::borrow::Cow;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::time::Instant;

use anyhow::{Result, bail, ensure};
use serde_json::json;
use vrgnn::config::Usage;
use vrgnn::data::wording::counted;
use vrgnn::data::{Check, Dataset, npy_header, read_node_list};
use vrgnn::files::{Replacement, refuse_overlap, resolved};
use vrgnn::machine::CountingAllocator;
use vrgnn::model::{Answer, Description, Model, Outputs};
use vrgnn::train::folder::model_path;

use super::data::DataArgs;
use super::eval_fanout::{EvalFanout, caveat};
use super::progress::Bar;
use super::settings::{MachineSettings, announce_placement, start_machine};
use super::{Output, remark};

/// Write a saved model's predictions, for its training graph or another with the same features
#[derive(clap::Args)]
#[command(after_help = "Examples:
  vrgnn predict run graph.store --out predictions.csv
  vrgnn predict run graph.store --nodes new.txt --out logits.npy --embeddings embeddings.npy")]
pub struct Predict {
    /// A run's folder, or a model file
    run: PathBuf,
    /// A .csv file gets ids, class names and probabilities; a .npy file gets the logits
    #[arg(long, value_name = "FILE")]
    out: PathBuf,
    /// Predict only the nodes whose ids this file lists, in its order
    #[arg(long, value_name = "FILE")]
    nodes: Option<PathBuf>,
    /// Also write the input of the model's last dense step, a row a node
    #[arg(long, value_name = "FILE.npy")]
    embeddings: Option<PathBuf>,
    /// Put an apostrophe before ids and names that a spreadsheet would run as formulas
    #[arg(long)]
    spreadsheet_safe: bool,
    #[command(flatten)]
    sampling: EvalFanout,
    #[command(flatten)]
    machine: MachineSettings,
    #[command(flatten)]
    data: DataArgs,
}

fn has_extension(path: &Path, extension: &str) -> bool {
    path.extension().is_some_and(|found| found.eq_ignore_ascii_case(extension))
}

pub fn warn_of_direction(model: &Model, dataset: &Dataset) {
    if model.description.directed != dataset.provenance.options.is_directed() {
        let (trained, imported) =
            if model.description.directed { ("with", "without") } else { ("without", "with") };
        remark(format_args!(
            "warning: the model's graph was imported {trained} --directed, and this one {imported}"
        ));
    }
}

pub fn run(predict: Predict, output: Output) -> Result<()> {
    let Predict { out, embeddings, .. } = &predict;
    let is_csv = has_extension(out, "csv");
    ensure!(
        is_csv || has_extension(out, "npy"),
        Usage(format!("--out {} must end in .csv or .npy", out.display()))
    );
    if embeddings
        .as_ref()
        .is_some_and(|path| !has_extension(path, "npy") || resolved(path) == resolved(out))
    {
        bail!(Usage("--embeddings needs a .npy file of its own".to_owned()));
    }
    let model_file = model_path(&predict.run)?;
    let mut inputs = predict.data.source()?.files();
    inputs.extend(predict.nodes.iter().chain([&model_file]).cloned());
    [out].into_iter().chain(embeddings).try_for_each(|path| refuse_overlap(path, &inputs))?;
    let model = Model::load(&model_file)?;
    let machine = start_machine(&predict.machine.0)?;
    // A few nodes take far less time than a check of the whole store.
    let check = if predict.nodes.is_some() { Check::IfChanged } else { Check::Always };
    let dataset = predict.data.open_with(check, machine.memory_limit)?;
    warn_of_direction(&model, &dataset);
    let nodes: Vec<u32> = match &predict.nodes {
        Some(path) => read_node_list(path, &dataset, &predict.data.options)?,
        None => (0..dataset.graph.nodes() as u32).collect(),
    };

    let (count, architecture) = (nodes.len(), &model.description.architecture);
    let array = |path: &Path, width: usize| -> Result<Replacement> {
        let mut file = Replacement::new(path)?;
        file.write_all(&npy_header("<f4", &[count, width]))?;
        Ok(file)
    };
    let table = Table {
        model: &model.description,
        dataset: &dataset,
        spreadsheet_safe: predict.spreadsheet_safe,
    };
    let mut file = if is_csv { table.create(out)? } else { array(out, architecture.classes)? };
    let embedding_width = architecture.plan().last_step().inputs();
    let mut embeddings =
        embeddings.as_deref().map(|path| array(path, embedding_width)).transpose()?;
    let start = Instant::now();
    let plan = model.predict(
        (&dataset, &machine),
        predict.sampling.thinning(),
        nodes,
        embeddings.is_some(),
        &mut Bar::of_rows(),
        &mut |outputs| {
            embeddings
                .as_mut()
                .map_or(Ok(()), |file| file.write_all(bytemuck::cast_slice(outputs.embeddings)))?;
            if is_csv {
                table.append(&outputs, &mut file)
            } else {
                Ok(file.write_all(bytemuck::cast_slice(outputs.logits))?)
            }
        },
    )?;
    let eval_seconds = start.elapsed().as_secs_f64();
    // Both are complete before either replaces an old file.
    file.flush()?;
    embeddings.map_or(Ok(()), Replacement::commit)?;
    file.commit()?;

    let out = out.display().to_string();
    announce_placement(plan.placement, &machine);
    let mut record = json!({"event": "done", "nodes": count, "out": out, "device": machine.device});
    record["placement"] = json!(plan.placement);
    record["eval_fanout"] = json!(predict.sampling.eval_fanout);
    record["eval_seconds"] = json!(eval_seconds);
    record["peak_bytes"] = json!(CountingAllocator::peak());
    output.result(
        &record,
        format_args!(
            "wrote the predictions for {} to {out}{}",
            counted(count, "node"),
            caveat(predict.sampling.eval_fanout)
        ),
    )
}

struct Table<'a> {
    model: &'a Description,
    dataset: &'a Dataset,
    spreadsheet_safe: bool,
}

impl Table<'_> {
    fn cell<'a>(&self, text: &'a str) -> Cow<'a, str> {
        if self.spreadsheet_safe { vrgnn::report::spreadsheet_text(text) } else { text.into() }
    }

    fn create(&self, path: &Path) -> Result<Replacement> {
        let columns =
            self.model.answer_headings().into_iter().map(|name| self.cell(name).into_owned());
        let mut file = Replacement::new(path)?;
        let mut table = csv::Writer::from_writer(&mut file);
        table.write_field("node")?;
        table.write_record(columns)?;
        table.flush()?;
        drop(table);
        Ok(file)
    }

    fn append(&self, outputs: &Outputs, file: &mut Replacement) -> Result<()> {
        let mut table = csv::Writer::from_writer(file);
        let text = |answer| match answer {
            Answer::Class(name) => self.cell(name).into_owned(),
            Answer::Probability(probability) => (probability as f32).to_string(),
        };
        for (node, logits) in outputs.rows() {
            table.write_field(&*self.cell(&self.dataset.node_id(node)))?;
            table.write_record(self.model.answers(logits).into_iter().map(text))?;
        }
        Ok(table.flush()?)
    }
}
