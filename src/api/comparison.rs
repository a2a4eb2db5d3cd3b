//! Variants of one run, side by side.

use anyhow::Result;
use serde_json::json;

use super::failure::failure;
use super::relay::Relay;
use super::{Dataset, Error, Folder, Observer, Settings};
use crate::report::Subject;
use crate::report::compare::{notes, report, table};
use crate::study::compare::{Comparison, Scope};
use crate::study::{Axis, Proposal, Request, Setup, ensure_any_ran};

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
    let proposals = &study.proposals().map_err(failure)?;
    let scope = Scope {
        seeds: study.seeds.map(u32::from),
        takes_all_splits: study.takes_all_splits,
        is_ranked: !study.grid.is_empty(),
        target: study.target,
    };
    settings.run(|_| {
        let relay = &mut Relay::for_study(observer);
        let request = Request {
            settings: &settings.0,
            proposals,
            out: folder.with_force(),
            check: &|_, _| Ok(()),
        };
        let setup = Setup::new(request, || Ok(dataset.for_job()), relay)?;
        let comparison = Comparison::run(&setup, scope, relay)?;
        ensure_any_ran(comparison.entries.iter().map(|entry| &entry.label))?;
        Compared::of(&comparison, setup.subject())
    })
}

impl Study {
    fn proposals(&self) -> Result<Vec<Proposal>> {
        let named: Vec<Proposal> =
            self.variants.iter().map(|text| text.parse()).collect::<Result<_, _>>()?;
        let axes: Vec<Axis> =
            self.grid.iter().map(|text| text.parse()).collect::<Result<_, _>>()?;
        Ok(Proposal::crossed(named, &axes)?)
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
