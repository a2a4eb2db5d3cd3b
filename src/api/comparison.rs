//! Variants of one run, side by side.

use std::path::Path;

use anyhow::Result;
use serde_json::json;

use super::failure::failure;
use super::fallback::warn_of_unused_gpu;
use super::{Dataset, Error, Folder, Observer, Settings};
use crate::data::label_warning;
use crate::report::compare::{notes, report, table};
use crate::report::{ResultFolder, Subject};
use crate::study::compare::{Comparison, Scope, Trial, TrialObserver};
use crate::study::{Axis, Proposal, Variant, ensure_any_ran};

/// What [`compare`] tries. By default that is the papers' line-up, from three seeds.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Study {
    /// Each as `--variant` spells it.
    pub variants: Vec<String>,
    /// Each as `--grid` spells it.
    pub grid: Vec<String>,
    pub seeds: Option<std::num::NonZeroU32>,
    pub target: Option<f64>,
    /// As `--split all`.
    pub takes_all_splits: bool,
}

/// What [`compare`] gives.
#[non_exhaustive]
pub struct Compared {
    /// For each variant, its line of `vrgnn compare --json`.
    pub variants: Vec<String>,
    /// The same for each run.
    pub runs: Vec<String>,
    /// The settings of the variant of a grid that validates best, as TOML.
    pub best: Option<String>,
    /// The table that the command prints, and the notes below it.
    pub table: String,
    /// A whole HTML page.
    pub report: String,
}

/// Does what `vrgnn compare` does.
pub fn compare(
    dataset: &Dataset,
    settings: &Settings,
    study: &Study,
    folder: Folder,
    observer: &mut dyn Observer,
) -> Result<Compared, Error> {
    let variants = study.resolve(settings, observer).map_err(failure)?;
    let scope = Scope {
        seeds: study.seeds.map(u32::from),
        takes_all_splits: study.takes_all_splits,
        is_ranked: !study.grid.is_empty(),
        target: study.target,
    };
    settings.run(|config, machine| {
        observer.remark(&machine.explanation);
        warn_of_unused_gpu(config, machine, observer);
        let config = &machine.settle(config);
        let subject = Subject { source: &dataset.source, dataset: &dataset.data, config };
        let mut comparison = Comparison::new(&dataset.data, config, &variants, scope)?;
        let folder = match folder {
            Folder::None => None,
            Folder::New(path) => Some(result_folder(path, false)?),
            Folder::Replaced(path) => Some(result_folder(path, true)?),
        };
        label_warning(&dataset.data, config.split).iter().for_each(|text| observer.remark(text));

        for (index, variant) in variants.iter().enumerate() {
            comparison.add(variant, &mut Relay(observer))?;
            comparison.entries[index].label.warning().inspect(|text| observer.remark(text));
            // So an interrupted study keeps its finished variants.
            if let Some(folder) = &folder {
                folder.write(report(&comparison, subject)?)?;
            }
        }
        ensure_any_ran(comparison.entries.iter().map(|entry| &entry.label))?;
        Compared::of(&comparison, subject)
    })
}

fn result_folder(path: &Path, force: bool) -> Result<ResultFolder> {
    ResultFolder::check_way(path, force)?;
    ResultFolder::create(path)
}

impl Study {
    fn resolve(&self, settings: &Settings, observer: &mut dyn Observer) -> Result<Vec<Variant>> {
        let named: Vec<Proposal> =
            self.variants.iter().map(|text| text.parse()).collect::<Result<_, _>>()?;
        let axes: Vec<Axis> =
            self.grid.iter().map(|text| text.parse()).collect::<Result<_, _>>()?;
        let proposals = Proposal::crossed(named, &axes)?;
        let file = settings.file.as_deref();
        Variant::runnable(&proposals, &settings.flags, file, |text| observer.remark(&text))
    }
}

impl Compared {
    fn of(comparison: &Comparison, subject: Subject) -> Result<Self> {
        let standings = comparison.standings();
        let trials = comparison.entries.iter().flat_map(|entry| &entry.trials);
        Ok(Compared {
            variants: standings.iter().map(|standing| json!(standing).to_string()).collect(),
            runs: trials.map(|trial| json!(trial).to_string()).collect(),
            best: comparison.winner().map(|(_, config)| config.to_toml()).transpose()?,
            table: format!("{}\n{}", table(&standings), notes(comparison, &standings).join("\n")),
            report: report(comparison, subject)?.page,
        })
    }
}

struct Relay<'a>(&'a mut dyn Observer);

impl crate::train::Observer for Relay<'_> {
    fn stepped(&mut self, done: u32, total: u32) {
        self.0.progress(done.into(), total.into());
    }

    fn interrupted(&self) -> bool {
        self.0.is_interrupted()
    }
}

impl TrialObserver for Relay<'_> {
    fn trial(&mut self, trial: &Trial) -> Result<()> {
        self.0.remark(&crate::report::compare::trial_line(trial));
        Ok(())
    }
}
