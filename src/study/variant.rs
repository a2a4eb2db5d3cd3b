//! A variant: a name, and the settings in which it differs from the rest.

use std::fmt::{self, Display};
use std::str::FromStr;

use anyhow::{Context, Result, ensure};

use crate::config::{Config, Overlay, SettingsFile, Usage, spelling};
use crate::data::wording::{listed, quoted};
use crate::train::over_initial_architecture;

/// The methods of the two papers. Each takes its fan-out, layer size and β from the shared settings.
const LINE_UP: [(&str, &str); 10] = [
    ("Exact", "sampler=full,estimator=plain,preaggregate=true"),
    ("NS", "sampler=neighbor,estimator=plain,preaggregate=false"),
    ("NS+PP", "sampler=neighbor,estimator=plain,preaggregate=true"),
    ("IS+PP", "sampler=fastgcn,estimator=plain,preaggregate=true"),
    ("CV+PP", "sampler=neighbor,estimator=cv,preaggregate=true"),
    ("CVD+PP", "sampler=neighbor,estimator=cvd,preaggregate=true"),
    ("LADIES", "sampler=ladies,estimator=plain,preaggregate=false"),
    ("SCO", "sampler=ladies,estimator=sco,preaggregate=false"),
    ("SpSC", "sampler=ladies,estimator=spsc,preaggregate=false"),
    ("SCSC", "sampler=ladies,estimator=scsc,preaggregate=false"),
];

/// The process has one pool of threads, and a table has one score on one set of nodes.
const SHARED: [&str; 4] = ["threads", "metric", "split", "positive-class"];

/// A variant as the user writes it: `NAME:key=value,…`, or a name from the line-up.
#[derive(Clone, Debug)]
pub struct Proposal {
    name: String,
    settings: String,
    overlay: Overlay,
    is_from_line_up: bool,
}

impl FromStr for Proposal {
    type Err = Usage;

    fn from_str(text: &str) -> Result<Self, Usage> {
        let known = || LINE_UP.into_iter().find(|(name, _)| name.eq_ignore_ascii_case(text));
        let (name, settings) = text.split_once(':').or_else(known).ok_or_else(|| {
            let names = listed(LINE_UP.map(|(name, _)| name));
            Usage(format!("write NAME:key=value,key=value, or name one of {names}"))
        })?;
        if name.trim().is_empty() || text.contains(char::is_control) {
            return Err(Usage("start with a name, and use no control characters".to_owned()));
        }
        let mut overlay = Overlay::default();
        for (key, value) in pairs(settings)? {
            if SHARED.contains(&key) {
                return Err(Usage(format!("all variants share `{key}`; give it as --{key}")));
            }
            overlay.set(key, &value)?;
        }
        Ok(Proposal {
            name: name.trim().to_owned(),
            settings: settings.trim().to_owned(),
            overlay,
            is_from_line_up: !text.contains(':'),
        })
    }
}

/// One setting and the values to try, as the user writes them: `key=value,value`.
#[derive(Clone, Debug)]
pub struct Axis {
    key: String,
    values: Vec<String>,
}

impl FromStr for Axis {
    type Err = Usage;

    fn from_str(text: &str) -> Result<Self, Usage> {
        let (key, values) = text
            .split_once('=')
            .ok_or_else(|| Usage("write key=value,value, as in lr=0.01,0.003".to_owned()))?;
        let separator = if values.contains(';') { ';' } else { ',' };
        let values = values.split(separator).map(str::trim).filter(|value| !value.is_empty());
        let axis = Axis { key: key.trim().to_owned(), values: values.map(String::from).collect() };
        axis.values.iter().try_for_each(|value| {
            format!("grid:{}={value}", axis.key).parse::<Proposal>().map(drop)
        })?;
        if axis.values.is_empty() {
            Err(Usage(format!("give `{}` at least one value", axis.key)))
        } else {
            Ok(axis)
        }
    }
}

impl Proposal {
    /// Each of these, or else the shared settings, with each combination of the axes' values.
    pub fn crossed(proposals: Vec<Proposal>, axes: &[Axis]) -> Result<Vec<Proposal>, Usage> {
        const MOST_VARIANTS: usize = 10_000;
        let mut crossed = proposals;
        if crossed.is_empty() && !axes.is_empty() {
            crossed.push(Proposal {
                name: String::new(),
                settings: String::new(),
                overlay: Overlay::default(),
                is_from_line_up: false,
            });
        }
        for (index, Axis { key, values }) in axes.iter().enumerate() {
            if axes[..index].iter().any(|earlier| earlier.key == *key) {
                return Err(Usage(format!("--grid has `{key}` twice; list all its values in one")));
            }
            if crossed.len() * values.len() > MOST_VARIANTS {
                return Err(Usage(format!(
                    "--grid gives more than {MOST_VARIANTS} variants; list fewer values"
                )));
            }
            let with = |(proposal, value): (&Proposal, &String)| {
                let mut overlay = proposal.overlay.clone();
                overlay.set(key, value)?;
                let name = format!("{} {key}={value}", proposal.name).trim_start().to_owned();
                let settings = format!("{},{key}={value}", proposal.settings)
                    .trim_start_matches(',')
                    .to_owned();
                Ok(Proposal { name, settings, overlay, is_from_line_up: proposal.is_from_line_up })
            };
            let pairs = crossed
                .iter()
                .flat_map(|proposal| values.iter().map(move |value| (proposal, value)));
            crossed = pairs.map(with).collect::<Result<_, _>>()?;
        }
        Ok(crossed)
    }
}

/// A number after a comma belongs to the value before it, as in `fanout=15,10,5`.
fn pairs(settings: &str) -> Result<Vec<(&str, String)>, Usage> {
    let mut pairs: Vec<(&str, String)> = Vec::new();
    for piece in settings.split(',').map(str::trim).filter(|piece| !piece.is_empty()) {
        match (piece.split_once('='), pairs.last_mut()) {
            (Some((key, value)), _) => pairs.push((key.trim(), value.trim().to_owned())),
            (None, Some((_, value))) if piece.parse::<i64>().is_ok() => {
                *value = format!("{value},{piece}");
            }
            (None, _) => {
                let piece = quoted(piece);
                return Err(Usage(format!(
                    "{piece} has no value; write key=value, as in preaggregate=true"
                )));
            }
        }
    }
    Ok(pairs)
}

#[derive(Clone, Debug)]
pub struct Variant {
    pub name: String,
    /// As the user wrote them.
    pub settings: String,
    pub config: Config,
    /// Why it runs without the preaggregation that it has in the line-up, if it does.
    pub lost_preaggregation: Option<&'static str>,
}

impl Variant {
    /// As [`Variant::resolve`], but each is checked, and the line-up loses those that have no meaning.
    pub fn runnable(
        proposals: &[Proposal],
        flags: &Overlay,
        file: Option<&SettingsFile>,
        mut remark: impl FnMut(String),
    ) -> Result<Vec<Self>> {
        let mut variants = Variant::resolve(proposals, flags, file)?;
        let is_undefined =
            |variant: &mut Variant| proposals.is_empty() && !variant.config.has_defined_estimator();
        for variant in variants.extract_if(.., is_undefined) {
            let model = spelling(variant.config.model);
            remark(format!(
                "{variant} is skipped, since no paper defines its estimator for {model}"
            ));
        }
        for variant in &variants {
            variant.config.check().with_context(|| variant.to_string())?;
            if let Some(cause) = variant.lost_preaggregation {
                remark(format!("{variant} runs without preaggregation, since {cause}"));
            }
        }
        Ok(variants)
    }

    /// With no proposals, the line-up. Later wins: defaults, the preset (the variant's, if it has
    /// one), the file, the flags, the variant's settings.
    pub fn resolve(
        proposals: &[Proposal],
        flags: &Overlay,
        file: Option<&SettingsFile>,
    ) -> Result<Vec<Self>> {
        let proposals = match proposals {
            [] => LINE_UP.iter().map(|(name, _)| name.parse()).collect::<Result<_, _>>()?,
            given => given.to_vec(),
        };
        let mut variants: Vec<Variant> = Vec::new();
        for Proposal { name, mut settings, mut overlay, is_from_line_up } in proposals {
            ensure!(
                variants.iter().all(|earlier| earlier.name != name),
                Usage(format!("two variants are called {}; rename one", quoted(name)))
            );
            let preset = overlay.preset.take().or(flags.preset);
            let mut config = over_initial_architecture(|defaults| {
                let mut config =
                    Overlay { preset, ..flags.clone() }.resolve_over(defaults, file)?;
                overlay.apply(&mut config);
                Ok(config)
            })?;
            let lost_preaggregation =
                config.bars_preaggregation().filter(|_| is_from_line_up && config.preaggregate);
            if lost_preaggregation.is_some() {
                config.preaggregate = false;
                settings = settings.replace("preaggregate=true", "preaggregate=false");
            }
            variants.push(Variant { name, settings, config, lost_preaggregation });
        }
        Ok(variants)
    }
}

impl Display for Variant {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "variant {}", quoted(&self.name))
    }
}
