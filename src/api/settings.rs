//! Settings and import's options, by the names of their flags.

use std::path::Path;

use clap::{Args, FromArgMatches};

use super::failure::failure;
use super::{Error, Model};
use crate::config::{Bytes, Config, Overlay, parse_flags, parser_of};
use crate::data::{ImportOptions, Resources};
use crate::job;

/// A setting or an option, as `--help` describes it.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Key {
    pub name: String,
    pub heading: String,
    pub help: String,
    /// Empty unless it is one of some words.
    pub choices: Vec<String>,
}

fn keys_of<Flags: Args>() -> Vec<Key> {
    let key = |flag: &clap::Arg| Key {
        name: flag.get_long().unwrap_or_default().to_owned(),
        heading: flag.get_help_heading().unwrap_or_default().to_owned(),
        help: flag.get_help().map(ToString::to_string).unwrap_or_default(),
        choices: flag.get_possible_values().iter().map(|choice| choice.get_name().into()).collect(),
    };
    parser_of::<Flags>().get_arguments().map(key).collect()
}

/// Runs `work` on threads of its own, so that the host's global pool stays the host's.
pub(super) fn on_threads<T: Send>(
    threads: u16,
    work: impl FnOnce() -> anyhow::Result<T> + Send,
) -> Result<T, Error> {
    let pool = rayon::ThreadPoolBuilder::new().num_threads(threads.into()).build();
    pool.map_err(failure)?.install(work).map_err(failure)
}

/// The defaults, under any settings given since.
#[derive(Clone, Debug, Default)]
pub struct Settings(pub(super) job::Settings);

impl Settings {
    pub fn keys() -> Vec<Key> {
        keys_of::<Overlay>()
    }

    /// Sets what the flag `--key=value` sets.
    pub fn with(mut self, key: &str, value: impl ToString) -> Result<Self, Error> {
        self.0.flags.set(key, &value.to_string()).map_err(failure)?;
        Ok(self)
    }

    /// As `--config`: the other settings win over the file's.
    pub fn with_file(self, path: impl AsRef<Path>) -> Self {
        Settings(job::Settings { file: Some(path.as_ref().as_os_str().into()), ..self.0 })
    }

    pub(super) fn resolve(&self) -> Result<Config, Error> {
        self.0.resolve().map_err(failure)
    }

    /// Runs `work` on the threads that the settings ask for.
    pub(super) fn run<T: Send>(
        &self,
        work: impl FnOnce(&Config) -> anyhow::Result<T> + Send,
    ) -> Result<T, Error> {
        let config = self.resolve()?;
        on_threads(config.threads, || work(&config))
    }
}

/// How a source becomes a data set: the options of `vrgnn import`.
#[derive(Clone, Debug, Default)]
pub struct Options {
    flags: Vec<String>,
    pub(super) import: ImportOptions,
    pub(super) threads: u16,
    memory_limit: Option<Bytes>,
}

impl Options {
    pub fn keys() -> Vec<Key> {
        keys_of::<ImportOptions>()
    }

    /// Sets what the flag `--key=value` sets. One that takes a list may be given again.
    pub fn with(mut self, key: &str, value: impl ToString) -> Result<Self, Error> {
        let value = value.to_string();
        let matches =
            parse_flags(parser_of::<ImportOptions>(), &self.flags, key, &value).map_err(failure)?;
        let expectation = self.import.expectation.take();
        self.import = ImportOptions::from_arg_matches(&matches).map_err(failure)?;
        self.import.expectation = expectation;
        self.flags.push(format!("--{key}={value}"));
        Ok(self)
    }

    /// Keeps the conversion to the threads and the memory limit of these settings.
    pub fn within(self, settings: &Settings) -> Result<Self, Error> {
        let Config { threads, memory_limit, .. } = settings.resolve()?;
        Ok(Options { threads, memory_limit, ..self })
    }

    /// Reads the source as this model's own was read: with its columns, categories and fill values.
    pub fn like(mut self, model: &Model, needs_labels: bool) -> Self {
        self.import.expectation = Some(model.0.description.expectation(needs_labels).into());
        self
    }

    pub(super) fn resources(&self) -> Resources<'static> {
        Resources::within(self.memory_limit)
    }
}
