//! What `compare` and `variance` share.

use std::path::PathBuf;

use anyhow::Result;
use serde::Serialize;

use super::data::DataArgs;
use super::output::{Output, remark};
use super::settings::start_threads;
use super::terminal::Terminal;
use crate::config::Config;
use crate::job::Settings;
use crate::report::Table;
use crate::study::{Label, Proposal, Request, Setup, Variant, ensure_any_ran};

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

impl StudyArgs {
    /// `check` is as [`Request::check`].
    pub fn open(
        self,
        check: &dyn Fn(&Config, &Variant) -> Result<()>,
        terminal: &mut Terminal,
    ) -> Result<Setup> {
        start_threads(&self.settings.resolve()?)?;
        let out = self.out.as_deref().map(|path| (path, self.force));
        let request = Request { settings: &self.settings, proposals: &self.proposals, out, check };
        Setup::new(request, || self.data.named(), terminal)
    }
}

/// Prints a JSON line a record, or else the table and its notes.
pub fn conclude<T: Serialize>(
    setup: &Setup,
    output: Output,
    records: &[T],
    label: fn(&T) -> &Label,
    (table, notes): (Table, Vec<String>),
) -> Result<()> {
    match output.json {
        true => records.iter().try_for_each(|record| output.result(record, ""))?,
        false => output.result(&(), format_args!("\n{table}\n{}", notes.join("\n")))?,
    }
    match &setup.folder {
        Some(folder) => remark(format_args!("the results are in {}", folder.path().display())),
        None => remark("nothing was saved; --out DIR keeps a report with plots"),
    }
    ensure_any_ran(records.iter().map(label))
}
