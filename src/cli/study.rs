//! What `compare` and `variance` share.

use std::path::PathBuf;

use crate::config::Config;
use crate::data::{Dataset, Source, label_warning};
use crate::machine::Machine;
use crate::report::{Report, ResultFolder, Subject, Table};
use crate::study::{Label, Proposal, Variant, ensure_any_ran};
use crate::train::{Observer, initial_expectation};
use anyhow::Result;
use serde::Serialize;

use super::data::{self, DataArgs};
use super::output::{Output, remark};
use super::progress::Bar;
use super::settings::{Settings, start_machine};

#[derive(clap::Args)]
pub struct StudyArgs {
    /// A name and the settings that differ, or a name from the papers' line-up; repeat it [default:
    /// Exact, NS, NS+PP, IS+PP, CV+PP, CVD+PP, LADIES, SCO, SpSC, SCSC]
    #[arg(long = "variant", value_name = "NAME:KEY=VALUE,…")]
    pub proposals: Vec<Proposal>,
    /// Keep the results in this folder, as a report, plots, CSV and JSON lines
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    /// Replace the results that the folder holds
    #[arg(long)]
    force: bool,
    #[command(flatten)]
    pub settings: Settings,
    #[command(flatten)]
    data: DataArgs,
}

/// A study that is ready to start.
pub struct Setup {
    pub config: Config,
    pub variants: Vec<Variant>,
    pub machine: Machine,
    pub dataset: Dataset,
    source: Source,
    pub folder: Option<ResultFolder>,
}

impl StudyArgs {
    /// Makes the quick checks before the data is opened. `check` takes the shared settings.
    pub fn open(self, check: impl Fn(&Config, &Variant) -> Result<()>) -> Result<Setup> {
        let config = self.settings.resolve()?;
        let Settings { flags, config: file } = &self.settings;
        let variants = Variant::runnable(&self.proposals, flags, file.as_deref(), remark)?;
        variants.iter().try_for_each(|variant| check(&config, variant))?;
        self.out.iter().try_for_each(|out| ResultFolder::check_way(out, self.force))?;
        let machine = start_machine(&config)?;
        let source = self.data.source()?.expecting(initial_expectation(&config)?);
        let folder = self.out.as_deref().map(ResultFolder::create).transpose()?;
        let config = machine.settle(&config);
        let dataset = data::open(&source, config.memory_limit)?;
        label_warning(&dataset, config.split).iter().for_each(remark);
        Ok(Setup { config, variants, machine, dataset, source, folder })
    }
}

impl Setup {
    /// Follows each variant: says why it failed if it did, and saves the results so far, so that
    /// an interrupted study keeps its finished variants.
    pub fn record(
        &self,
        label: &Label,
        terminal: &Terminal,
        report: impl FnOnce(Subject) -> Result<Report>,
    ) -> Result<()> {
        if let Some(warning) = label.warning() {
            terminal.bar.above(|| remark(warning));
        }
        let subject =
            Subject { source: &self.source, dataset: &self.dataset, config: &self.config };
        self.folder.as_ref().map_or(Ok(()), |folder| folder.write(report(subject)?))
    }

    /// Prints a JSON line a record, or else the table and its notes.
    pub fn conclude<T: Serialize>(
        &self,
        Terminal { output, bar }: Terminal,
        records: &[T],
        label: fn(&T) -> &Label,
        (table, notes): (Table, Vec<String>),
    ) -> Result<()> {
        drop(bar);
        match output.json {
            true => records.iter().try_for_each(|record| output.result(record, ""))?,
            false => output.result(&(), format_args!("\n{table}\n{}", notes.join("\n")))?,
        }
        match &self.folder {
            Some(folder) => remark(format_args!("the results are in {}", folder.path().display())),
            None => remark("nothing was saved; --out DIR keeps a report with plots"),
        }
        ensure_any_ran(records.iter().map(label))
    }
}

pub struct Terminal {
    pub output: Output,
    pub bar: Bar,
}

impl Terminal {
    pub fn new(output: Output) -> Self {
        Terminal { output, bar: Bar::new("steps") }
    }

    pub fn announce(&self, variants: &[Variant], index: usize) {
        let name = &variants[index].name;
        self.bar.set_message(format!("({name}, variant {} of {})", index + 1, variants.len()));
    }
}

impl Observer for Terminal {
    fn stepped(&mut self, done: u32, total: u32) {
        self.bar.set(done.into(), total.into());
    }
}
