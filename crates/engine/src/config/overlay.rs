//! Reads settings from files and from text. All go through the flags' parser, so that every source
//! has the same spelling and the same checks.

use std::error::Error;

use anyhow::{Context, Result};
use clap::error::ContextKind;
use clap::{ArgMatches, Args, FromArgMatches};

use super::{Config, Overlay, SettingsFile};

/// A mistake in what the user asked for, as opposed to a failure in doing it.
#[derive(Debug)]
pub struct Usage(pub String);

impl std::fmt::Display for Usage {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        formatter.write_str(&self.0)
    }
}

impl Error for Usage {}

/// Takes these flags and no others.
pub fn parser_of<Flags: Args>() -> clap::Command {
    let command = clap::Command::new("settings").no_binary_name(true).disable_help_flag(true);
    Flags::augment_args(command.args_override_self(true))
}

fn nearest<'a>(word: &str, known: impl Iterator<Item = &'a str>) -> &'a str {
    let likeness = |known: &str| strsim::jaro_winkler(&word.to_lowercase(), known);
    known.max_by(|a, b| likeness(a).total_cmp(&likeness(b))).unwrap_or_default()
}

/// Parses `--key=value` after some flags that are known to be right.
pub fn parse_flags(
    mut parser: clap::Command,
    earlier: &[String],
    key: &str,
    value: &str,
) -> Result<ArgMatches, Usage> {
    let Some(flag) = parser.get_arguments().find(|flag| flag.get_long() == Some(key)) else {
        let nearest = nearest(key, parser.get_arguments().filter_map(clap::Arg::get_long));
        return Err(Usage(format!("there is no setting `{key}`; did you mean `{nearest}`?")));
    };
    let choices: Vec<String> =
        flag.get_possible_values().iter().map(|choice| choice.get_name().to_owned()).collect();
    let flags = earlier.iter().cloned().chain([format!("--{key}={value}")]);
    parser.try_get_matches_from_mut(flags).map_err(|error| {
        let remedy = match error.get(ContextKind::PriorArg) {
            Some(other) => format!("it conflicts with {other}"),
            None if choices.is_empty() => {
                error.source().map_or(error.kind().to_string(), ToString::to_string)
            }
            None => {
                let nearest = nearest(value, choices.iter().map(String::as_str));
                format!("did you mean `{nearest}`? The choices are {}", choices.join(", "))
            }
        };
        Usage(format!("`{key}` cannot be `{value}`: {remedy}"))
    })
}

/// A value as a flag would spell it.
fn flag_text(value: &toml::Value) -> String {
    match value {
        toml::Value::String(text) => text.clone(),
        toml::Value::Array(values) => values.iter().map(flag_text).collect::<Vec<_>>().join(","),
        other => other.to_string(),
    }
}

/// A flag's help, with its default if it has one.
pub(super) fn help(text: &str, field: &str) -> String {
    static DEFAULTS: std::sync::LazyLock<toml::Table> = std::sync::LazyLock::new(|| {
        toml::Table::try_from(Config::default()).expect("the defaults are valid TOML")
    });
    match DEFAULTS.get(&field.replace('_', "-")) {
        Some(default) => format!("{} [default: {}]", text.trim(), flag_text(default)),
        None => text.trim().to_owned(),
    }
}

impl Overlay {
    /// From flags with spaces between them.
    pub fn from_flags(flags: &str) -> Result<Self> {
        Ok(Self::from_arg_matches(
            &parser_of::<Self>().try_get_matches_from(flags.split_whitespace())?,
        )?)
    }

    /// Sets the setting whose flag is `--key`.
    pub fn set(&mut self, key: &str, value: &str) -> Result<(), Usage> {
        let matches = parse_flags(parser_of::<Self>(), &[], key, value)?;
        self.update_from_arg_matches(&matches).map_err(|error| Usage(error.to_string()))
    }

    pub fn from_toml(text: &str) -> Result<Self, Usage> {
        type Table = std::collections::BTreeMap<toml::Spanned<String>, toml::Value>;
        let table: Table =
            toml::from_str(text).map_err(|error| Usage(error.to_string().trim_end().to_owned()))?;
        let mut overlay = Overlay::default();
        for (key, value) in &table {
            let result = match value {
                toml::Value::Table(_) => {
                    Err(Usage(format!("settings have no sections; remove the heading `{key}`")))
                }
                _ => overlay.set(key.get_ref(), &flag_text(value)),
            };
            let line = text[..key.span().start].matches('\n').count() + 1;
            result.map_err(|Usage(problem)| Usage(format!("line {line}: {problem}")))?;
        }
        Ok(overlay)
    }

    /// Applies the preset, and then the settings.
    pub fn apply(&self, config: &mut Config) {
        if let Some(preset) = self.preset {
            config.patience = None;
            preset.overlay().apply_settings(config);
        }
        self.apply_settings(config);
    }

    /// Later wins: defaults, the preset, the file, these flags.
    pub fn resolve(&self, file: Option<&SettingsFile>) -> Result<Config> {
        self.resolve_over(Config::default(), file)
    }

    pub fn resolve_over(&self, mut config: Config, file: Option<&SettingsFile>) -> Result<Config> {
        let file = SettingsFile::overlay_of(file)?;
        Overlay { preset: self.preset.or(file.preset), ..file }.apply(&mut config);
        self.apply_settings(&mut config);
        Ok(config)
    }
}

impl Config {
    /// The defaults under flags with spaces between them.
    pub fn from_flags(flags: &str) -> Result<Self> {
        Overlay::from_flags(flags)?.resolve(None)
    }

    pub fn from_toml(text: &str) -> Result<Self> {
        Overlay::from_toml(text)?.resolve(None)
    }

    pub fn to_toml(&self) -> Result<String> {
        toml::to_string(self).context("cannot write the settings as TOML")
    }

    /// Each setting that is set, with its value as a flag would spell it.
    pub fn spelt(&self) -> Vec<(String, String)> {
        let table = toml::Table::try_from(self).unwrap_or_default();
        table.into_iter().map(|(key, value)| (key, flag_text(&value))).collect()
    }

    /// Those of them that have an effect.
    pub fn in_effect(&self) -> Vec<(String, String)> {
        self.spelt().into_iter().filter(|(key, _)| self.has_effect(key)).collect()
    }

    /// These settings, with the values that `other` has under these keys.
    pub fn with_some_of(&self, other: &Config, keys: &[String]) -> Result<Self> {
        let mut table = toml::Table::try_from(self)?;
        let others = toml::Table::try_from(other)?;
        table.extend(others.into_iter().filter(|(key, _)| keys.contains(key)));
        Self::from_toml(&toml::to_string(&table)?)
    }
}
