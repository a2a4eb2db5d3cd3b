//! The data of a job, which is opened once however many runs read it.

use anyhow::Result;

use super::Front;
use crate::config::Config;
use crate::data::{Check, Dataset, Expectation, OpenSource, Resources, Source};
use crate::train::initial_expectation;

/// An open data set, with what it takes to open it again.
#[derive(Clone)]
pub struct Prepared {
    pub dataset: Dataset,
    pub source: Source,
}

pub enum Data {
    /// The job opens it, in the way that its model needs.
    Named(Box<Source>),
    /// A program has opened it already.
    Prepared(Box<Prepared>),
}

impl From<Source> for Data {
    fn from(source: Source) -> Self {
        Data::Named(Box::new(source))
    }
}

impl From<Prepared> for Data {
    fn from(prepared: Prepared) -> Self {
        Data::Prepared(Box::new(prepared))
    }
}

impl Prepared {
    /// A conversion keeps to the memory limit of these settings.
    pub fn open(source: Source, check: Check, config: &Config, front: &dyn Front) -> Result<Self> {
        let observer = &*front.import_observer();
        let resources = Resources { observer, ..Resources::within(config.memory_limit) };
        Ok(Prepared { dataset: source.open_with(check, resources)?, source })
    }
}

impl Data {
    /// For new runs with these settings, which may name a model to start from.
    pub fn for_training(self, config: &Config, front: &dyn Front) -> Result<Prepared> {
        self.prepare(|| initial_expectation(config), Check::Always, config, front)
    }

    /// `expectation` is asked for only if the data is not open yet.
    pub(super) fn prepare(
        self,
        expectation: impl FnOnce() -> Result<Option<Expectation>>,
        check: Check,
        config: &Config,
        front: &dyn Front,
    ) -> Result<Prepared> {
        match self {
            Data::Named(source) => {
                Prepared::open(source.expecting(expectation()?), check, config, front)
            }
            Data::Prepared(prepared) => Ok(*prepared),
        }
    }
}
