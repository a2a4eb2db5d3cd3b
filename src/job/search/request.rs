//! Whether the settings ask for a search, and what they leave to it.

use anyhow::{Result, ensure};

use crate::config::{Config, InputDropout, SettingsFile, Usage};
use crate::job::Settings;
use crate::model::Architecture;
use crate::train::changed;

/// To name one of these is to say how to train, which gives one run.
const HEADINGS_OF_ONE_RUN: [&str; 4] = ["Model", "Sampler", "Estimator", "Links"];
const KEYS_OF_ONE_RUN: [&str; 8] =
    ["epochs", "max-steps", "patience", "eval-every", "lr", "weight-decay", "lazy-adam", "init"];
/// Every candidate has these, even if nobody named them.
const SHARED_KEYS: [&str; 9] = [
    "search",
    "effort",
    "device",
    "precision",
    "threads",
    "memory-limit",
    "gpu-memory-limit",
    "placement",
    "checkpoint-every",
];

#[derive(Clone)]
pub struct Request {
    /// As one run would have them, but that `search` is set.
    pub config: Config,
    /// The keys of the settings that no candidate may change.
    pub fixed: Vec<String>,
    /// Whether the settings are a candidate as they stand: a preset, or a model to start from.
    pub is_candidate: bool,
}

impl Request {
    /// `None` if the settings ask for one run. `config` is what they resolve to.
    pub fn of(settings: &Settings, config: &Config) -> Result<Option<Self>> {
        let file = SettingsFile::overlay_of(settings.file.as_ref())?;
        let named = [settings.flags.named(), file.named()].concat();
        let has_preset = settings.flags.preset.or(file.preset).is_some();
        let says_how = |(heading, key): &(&str, String)| {
            HEADINGS_OF_ONE_RUN.contains(heading) || KEYS_OF_ONE_RUN.contains(&key.as_str())
        };
        if !config.search.unwrap_or(!has_preset && !named.iter().any(says_how)) {
            return Ok(None);
        }
        ensure!(
            config.eval_every > 0,
            Usage("a search goes by validation scores, and --eval-every 0 gives none; drop one of the two".to_owned())
        );
        let mut fixed = Vec::from_iter(named.into_iter().map(|(_, key)| key));
        fixed.extend(SHARED_KEYS.map(String::from));
        // A preset's scores are fair to compare only with runs that see the same graph.
        fixed.push("inductive".to_owned());
        if config.init.is_some() {
            fixed.extend(["normalize", "node-embeddings"].map(String::from));
            fixed.extend(Architecture::KEYS.map(String::from));
        }
        Ok(Some(Request {
            config: Config { search: Some(true), ..config.clone() },
            fixed,
            is_candidate: has_preset || config.init.is_some(),
        }))
    }

    /// Takes the flags of a resumed search, which may change only the machine's settings.
    pub fn change_machine(&mut self, settings: &Settings) -> Result<()> {
        let input_dropout = InputDropout::Rate(self.config.first_dropout());
        let settled = Config { input_dropout, ..self.config.clone() };
        let changed = changed(&settled, &settings.flags, settings.file.as_ref())?;
        let limits = |config: &Config| (config.epochs, config.max_steps, config.patience);
        ensure!(
            limits(&changed) == limits(&self.config),
            Usage("the search is not over, so --epochs, --max-steps and --patience cannot change yet; resume without them first".to_owned())
        );
        self.config = self.config.with_some_of(&changed, &SHARED_KEYS.map(String::from))?;
        Ok(())
    }

    pub fn effort(&self) -> f64 {
        self.config.effort.unwrap_or(1.0)
    }

    pub fn fixes(&self, key: &str) -> bool {
        self.fixed.iter().any(|fixed| fixed == key)
    }

    /// These settings under the fixed ones. `None` if the two have no meaning together.
    pub fn candidate(&self, config: &Config) -> Result<Option<Config>> {
        let mut config = config.with_some_of(&self.config, &self.fixed)?;
        if !self.fixes("preaggregate") && config.bars_preaggregation().is_some() {
            config.preaggregate = false;
        }
        Ok(config.check().is_ok().then_some(config))
    }
}
