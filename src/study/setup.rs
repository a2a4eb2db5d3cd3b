//! What `compare` and `variance` share: their variants, their data, and the folder of their results.

use std::path::Path;

use anyhow::{Result, ensure};

use super::compare::Trial;
use super::{Label, Proposal, Variant};
use crate::cluster::World;
use crate::config::{Config, Usage};
use crate::data::label_warning;
use crate::job::{Data, Front, Prepared, Settings, choose_machine};
use crate::machine::Machine;
use crate::report::{Report, ResultFolder, Subject};

/// The command or the library, as a study sees it.
pub trait StudyFront: Front {
    fn variant_starts(&mut self, _variants: &[Variant], _index: usize) {}

    fn trial(&mut self, trial: &Trial) -> Result<()>;
}

/// What the user asks for.
pub struct Request<'a> {
    pub settings: &'a Settings,
    pub proposals: &'a [Proposal],
    /// The folder for the results, and whether they may replace earlier ones.
    pub out: Option<(&'a Path, bool)>,
    /// Refuses a variant that this study cannot take. It gets the shared settings too.
    pub check: &'a dyn Fn(&Config, &Variant) -> Result<()>,
}

/// A study that is ready to start.
pub struct Setup {
    /// The settings that the variants share.
    pub config: Config,
    pub variants: Vec<Variant>,
    pub machine: Machine,
    pub data: Prepared,
    pub folder: Option<ResultFolder>,
}

impl Setup {
    /// Makes the quick checks before the data is opened.
    pub fn new(
        request: Request,
        data: impl FnOnce() -> Result<Data>,
        front: &mut dyn Front,
    ) -> Result<Self> {
        let Request { settings, proposals, out, check } = request;
        let config = settings.resolve()?;
        ensure!(
            config.search != Some(true) && config.effort.is_none(),
            Usage(
                "--search and --effort are for train; here --grid and --variant say what to try"
                    .to_owned()
            )
        );
        let mut variants =
            Variant::runnable(proposals, &settings.flags, settings.file.as_ref(), |text| {
                front.remark(&text)
            })?;
        variants.iter().try_for_each(|variant| check(&config, variant))?;
        // Its default follows the sampler and the estimator, and would confound their comparison.
        for variant in &mut variants {
            variant.config.lazy_adam.get_or_insert(false);
        }
        out.map_or(Ok(()), |(path, force)| ResultFolder::check_way(path, force))?;
        let machine = choose_machine(World::ALONE, &config, front)?;
        let data = data()?;
        let folder = out.map(|(path, _)| ResultFolder::create(path)).transpose()?;
        let mut config = machine.settle(&config);
        let data = data.for_training(&config, front)?;
        if data.dataset.links.is_some() && proposals.is_empty() && config.hide_links.is_none() {
            front.remark("no variant hides a step's links, since most of the line-up cannot");
            config.hide_links = Some(false);
            variants.iter_mut().for_each(|variant| variant.config.hide_links = Some(false));
        }
        label_warning(&data.dataset, config.split).iter().for_each(|text| front.remark(text));
        Ok(Setup { config, variants, machine, data, folder })
    }

    pub fn subject(&self) -> Subject<'_> {
        Subject { source: &self.data.source, dataset: &self.data.dataset, config: &self.config }
    }

    /// Follows each variant: says why it failed if it did, and saves the results so far, so that
    /// an interrupted study keeps its finished variants.
    pub fn record(
        &self,
        label: &Label,
        front: &mut dyn Front,
        report: impl FnOnce(Subject) -> Result<Report>,
    ) -> Result<()> {
        label.warning().iter().for_each(|warning| front.remark(warning));
        self.folder.as_ref().map_or(Ok(()), |folder| folder.write(report(self.subject())?))
    }
}
