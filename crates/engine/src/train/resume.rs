//! The settings of a run that is kept, and may be resumed from another place.

use anyhow::{Context, Result, bail};

use crate::config::{Config, InputDropout, Overlay, SettingsFile, Usage};
use crate::machine::Machine;

/// The settings that a resumed run may change, because they leave its past as it was.
const CHANGEABLE: [&str; 9] = [
    "epochs",
    "max-steps",
    "patience",
    "checkpoint-every",
    "device",
    "threads",
    "memory-limit",
    "gpu-memory-limit",
    "placement",
];

/// With the machine's choices written in, and no path that depends on the working folder.
pub fn settled(config: &Config, machine: &Machine) -> Result<Config> {
    let init = config.init.as_deref().map(std::path::absolute).transpose();
    Ok(Config { init: init.context("cannot find the --init file")?, ..machine.settle(config) })
}

/// A resumed run's settings under the flags.
pub fn changed(config: &Config, flags: &Overlay, file: Option<&SettingsFile>) -> Result<Config> {
    let mut changed = flags.resolve_over(config.clone(), file)?;
    changed.input_dropout = InputDropout::Rate(changed.first_dropout());
    changed.init = changed.init.map(std::path::absolute).transpose()?;
    let (before, after) = (toml::Table::try_from(config)?, toml::Table::try_from(&changed)?);
    if let Some(key) = after
        .keys()
        .find(|&key| before.get(key) != after.get(key) && !CHANGEABLE.contains(&key.as_str()))
    {
        bail!(Usage(format!(
            "a resumed run cannot change --{key}, only --{}; to go on from its weights with other settings, use --init",
            CHANGEABLE.join(", --")
        )));
    }
    Ok(changed)
}
