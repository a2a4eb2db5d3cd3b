//! The scores that a run can go by, and how they are spelt.

use std::ffi::OsStr;
use std::fmt::{self, Display};
use std::str::FromStr;

use clap::builder::{PossibleValue, StringValueParser, TypedValueParser, ValueParserFactory};
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub enum Metric {
    Accuracy,
    EntryAccuracy,
    MicroF1,
    RocAuc,
    AveragePrecision,
    MacroF1,
    R2,
    Mae,
    Rmse,
    /// These are of links. The number is how many places count.
    Recall(u32),
    Ndcg(u32),
    Mrr,
    Hits(u32),
}

const USUAL_PLACES: u32 = 20;

/// Makes a metric from the K of its name, which only some have.
type WithPlaces = fn(u32) -> Metric;

const NAMES: [(&str, WithPlaces); 13] = [
    ("accuracy", |_| Metric::Accuracy),
    ("entry-accuracy", |_| Metric::EntryAccuracy),
    ("micro-f1", |_| Metric::MicroF1),
    ("roc-auc", |_| Metric::RocAuc),
    ("average-precision", |_| Metric::AveragePrecision),
    ("macro-f1", |_| Metric::MacroF1),
    ("r2", |_| Metric::R2),
    ("mae", |_| Metric::Mae),
    ("rmse", |_| Metric::Rmse),
    ("recall@K", Metric::Recall),
    ("ndcg@K", Metric::Ndcg),
    ("mrr", |_| Metric::Mrr),
    ("hits@K", Metric::Hits),
];

impl Metric {
    pub const OF_LINKS: Metric = Metric::Recall(USUAL_PLACES);

    pub fn is_of_quantities(self) -> bool {
        matches!(self, Metric::R2 | Metric::Mae | Metric::Rmse)
    }

    pub fn is_of_links(self) -> bool {
        self == Metric::Mrr || self.places().is_some()
    }

    fn places(self) -> Option<u32> {
        match self {
            Metric::Recall(places) | Metric::Ndcg(places) | Metric::Hits(places) => Some(places),
            _ => None,
        }
    }

    /// Up to version 2 of models and checkpoints, `accuracy` counted a multi-label task's entries.
    pub fn as_release_2_meant_it(self, is_multi_label: bool) -> Self {
        if is_multi_label && self == Metric::Accuracy { Metric::EntryAccuracy } else { self }
    }

    /// Whether it judges the order of the nodes, and needs each one's score.
    pub fn ranks(self) -> bool {
        matches!(self, Metric::RocAuc | Metric::AveragePrecision)
    }

    /// A score as a number that is the higher the better it is.
    #[inline]
    pub fn merit(self, score: f64) -> f64 {
        if matches!(self, Metric::Mae | Metric::Rmse) { -score } else { score }
    }
}

impl Display for Metric {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let places = self.places().unwrap_or(0);
        let (name, _) = NAMES.iter().find(|(_, make)| make(places) == *self).ok_or(fmt::Error)?;
        formatter.pad(&name.replace('K', &places.to_string()))
    }
}

impl FromStr for Metric {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (stem, places) = text.split_once('@').map_or((text, None), |(a, b)| (a, Some(b)));
        let spelt = if places.is_some() { format!("{stem}@K") } else { stem.to_owned() };
        let make = NAMES.iter().find(|(name, _)| name.eq_ignore_ascii_case(&spelt));
        let places = places.map_or(Some(USUAL_PLACES), |places| places.parse().ok());
        let metric = make.zip(places.filter(|&places| places > 0));
        metric.map(|((_, make), places)| make(places)).ok_or_else(|| {
            let names = NAMES.map(|(name, _)| name).join(", ");
            format!("give one of {names}, where K is a number from 1, as in {}", Metric::OF_LINKS)
        })
    }
}

impl TryFrom<String> for Metric {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

impl From<Metric> for String {
    fn from(metric: Metric) -> String {
        metric.to_string()
    }
}

/// It takes any K, and still lists the names for the help and for completions.
#[derive(Clone)]
pub struct MetricParser;

impl ValueParserFactory for Metric {
    type Parser = MetricParser;

    fn value_parser() -> MetricParser {
        MetricParser
    }
}

impl TypedValueParser for MetricParser {
    type Value = Metric;

    fn parse_ref(
        &self,
        command: &clap::Command,
        argument: Option<&clap::Arg>,
        value: &OsStr,
    ) -> Result<Metric, clap::Error> {
        StringValueParser::new().try_map(Metric::try_from).parse_ref(command, argument, value)
    }

    fn possible_values(&self) -> Option<Box<dyn Iterator<Item = PossibleValue> + '_>> {
        Some(Box::new(NAMES.iter().map(|(_, make)| make(USUAL_PLACES).to_string().into())))
    }
}
