//! What a run takes from its `--init` model before it has any data.

use anyhow::Result;
use vrgnn_store::Expectation;

use super::folder::model_path;
use crate::config::Config;
use crate::model::{Description, InitialWeights};

pub fn read(config: &Config) -> Result<Option<InitialWeights>> {
    config.init.as_deref().map(|path| InitialWeights::read(&model_path(path)?)).transpose()
}

/// The settings that `resolve` makes of the defaults. If they name a model to start from, its
/// architecture is among the defaults.
pub fn over_initial_architecture(resolve: impl Fn(Config) -> Result<Config>) -> Result<Config> {
    let config = resolve(Config::default())?;
    match initial_model(&config)? {
        Some(model) => resolve(model.architecture.in_settings(Config::default())),
        None => Ok(config),
    }
}

/// The description of the `--init` model, if there is one that vrgnn wrote.
pub fn initial_model(config: &Config) -> Result<Option<Description>> {
    Ok(read(config)?.and_then(|initial| initial.description))
}

/// What makes a source read as the `--init` model's own was.
pub fn initial_expectation(config: &Config) -> Result<Option<Expectation>> {
    Ok(initial_model(config)?.map(|model| model.expectation_of_init()))
}
