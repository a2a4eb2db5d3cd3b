//! A run's settings, as the user gave them.

use anyhow::Result;

use crate::config::{Config, Overlay, SettingsFile};
use crate::train::over_initial_architecture;

#[derive(Clone, Debug, Default, clap::Args)]
#[command(about = None, long_about = None)]
pub struct Settings {
    /// Read settings from this file, with keys spelt like the flags; flags win over it
    #[arg(id = "config", long = "config", value_name = "FILE.toml", help_heading = "Settings")]
    pub file: Option<SettingsFile>,
    #[command(flatten)]
    pub flags: Overlay,
}

impl Settings {
    pub fn resolve(&self) -> Result<Config> {
        over_initial_architecture(|defaults| self.flags.resolve_over(defaults, self.file.as_ref()))
    }
}
