//! The values that settings take, and how they are written.

use std::fmt::{self, Display};
use std::str::FromStr;

use clap::ValueEnum;
use serde::{Deserialize, Serialize, Serializer};

macro_rules! choices {
    ($($name:ident { $($(#[$doc:meta])* $variant:ident,)* })*) => {$(
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ValueEnum)]
        #[serde(rename_all = "kebab-case")]
        pub enum $name { $($(#[$doc])* $variant,)* }
    )*};
}

choices! {
    ModelKind {
        /// The degree-normalised sum over a node and its neighbours
        Gcn,
        /// A node's own row beside the mean of its neighbours'
        Sage,
        /// A sum over a node and its neighbours, weighted by learnt attention
        Gat,
        /// A node's own row alone, which shows what the graph adds
        Mlp,
        /// One product, and then the mean of 0 to --layers of gcn's sums, with no activation (LightGCN)
        Light,
    }
    LinkScore {
        /// The cosine of the two embeddings, which the loss goes by
        Cosine,
        /// Their dot product, which favours the targets that have many links
        Dot,
        /// Halfway between those: each embedding is divided by the root of its length
        Between,
    }
    Norm {
        None,
        /// Over each row's columns
        Layer,
        /// Over each column's rows in a step, with running figures for evaluation
        Batch,
    }
    SamplerKind {
        /// Every edge
        Full,
        /// At most --fanout neighbours of each node
        Neighbor,
        /// As neighbor, with draws that the nodes share, so that layers are smaller
        Labor,
        /// --layer-size nodes a layer, by their weight to that layer
        Ladies,
        /// --layer-size nodes a layer, by their weight to the whole graph
        Fastgcn,
    }
    EstimatorKind {
        /// The sampled sum
        Plain,
        /// VR-GCN's control variate, with a history of every node
        Cv,
        /// The same, kept apart from dropout's noise
        Cvd,
        /// A moving average for every node
        Sco,
        /// A moving average for the nodes of the last --chunks steps
        Spsc,
        /// As spsc, corrected for the change of the weights
        Scsc,
    }
    PlacementChoice {
        /// The fastest that fits
        Auto,
        /// In the device's own memory
        Resident,
        /// In pinned host memory behind a cache on a GPU; in temporary files on the CPU
        Overflow,
        /// Read from the store as they are needed, with evaluation's tables in temporary files
        Staged,
    }
    BetaSchedule {
        /// Halve it after two fifths of the epochs, and again after four fifths
        Halve,
        /// Keep it
        Constant,
    }
    ClassWeights {
        /// Every training node counts the same
        None,
        /// Every class counts the same
        Balanced,
    }
    Normalize {
        /// Each column as suits its values; sparse ones and flags keep their zeros
        ByColumn,
        /// As they are
        None,
        /// Each node's absolute values sum to 1
        Row,
        /// Each column has mean 0 and deviation 1 over the training nodes
        Standardize,
        /// Each column is mapped to a normal through the training nodes' quantiles; zeros and ones stay
        Quantile,
    }
}

/// A choice as its flag spells it.
pub fn spelling(choice: impl ValueEnum) -> String {
    choice.to_possible_value().map(|value| value.get_name().to_owned()).unwrap_or_default()
}

pub const MOST_LAYERS: u32 = 256;
pub const MOST_DENSE_LAYERS: u32 = 64;
pub const MOST_HIDDEN: u32 = 1_000_000;
pub const MOST_HEADS: u32 = 1024;
pub const MOST_NEGATIVES: u32 = 65_536;
/// Counts stay below `u32::MAX`, which kernels use for "none".
pub(super) const MOST_COUNT: u32 = u32::MAX - 1;

pub(super) fn count<T: TryFrom<u32>, const MOST: u32>(text: &str) -> Result<T, String> {
    let count = text.parse().ok().filter(|count| (1..=MOST).contains(count));
    count
        .and_then(|count| count.try_into().ok())
        .ok_or(format!("give a whole number from 1 to {MOST}"))
}

/// Checks the number as kernels will see it, in float32.
fn real(text: &str, allowed: impl Fn(f32) -> bool, remedy: &str) -> Result<f64, String> {
    text.parse().ok().filter(|&value| allowed(value as f32)).ok_or(remedy.to_owned())
}

pub(super) fn rate(text: &str) -> Result<f64, String> {
    real(text, |rate| (0.0..1.0).contains(&rate), "give a number from 0 up to, but not, 1")
}

pub(super) fn share(text: &str) -> Result<f64, String> {
    real(text, |share| (0.0..=1.0).contains(&share), "give a number from 0 to 1")
}

pub(super) fn temperature(text: &str) -> Result<f64, String> {
    real(text, |value| (0.001..=1000.0).contains(&value), "give a number from 0.001 to 1000")
}

pub(super) fn weight(text: &str) -> Result<f64, String> {
    real(
        text,
        |weight| weight.is_normal() && (0.0..=1.0).contains(&weight),
        "give a number above 0 and at most 1",
    )
}

pub(super) fn not_negative(text: &str) -> Result<f64, String> {
    real(text, |value| (0.0..f32::MAX).contains(&value), "give a finite number, 0 or more")
}

/// The share of the features that is dropped.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum InputDropout {
    /// As [`InputDropout::Same`] where no single column matters much, and otherwise none.
    Auto,
    /// That of every other dense step.
    Same,
    Rate(f64),
}

impl FromStr for InputDropout {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match &*text.to_lowercase() {
            "auto" => Ok(Self::Auto),
            "same" => Ok(Self::Same),
            _ => rate(text).map(Self::Rate).map_err(|remedy| remedy + ", or auto or same"),
        }
    }
}

impl Serialize for InputDropout {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self {
            Self::Auto => "auto".serialize(serializer),
            Self::Same => "same".serialize(serializer),
            Self::Rate(rate) => rate.serialize(serializer),
        }
    }
}

/// Training nodes a step.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum BatchSize {
    Nodes(usize),
    All,
}

impl BatchSize {
    /// Among this many training nodes.
    pub fn among(self, nodes: usize) -> usize {
        match self {
            BatchSize::Nodes(size) => size.min(nodes),
            BatchSize::All => nodes,
        }
    }
}

impl FromStr for BatchSize {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        if text.eq_ignore_ascii_case("all") {
            return Ok(BatchSize::All);
        }
        count::<usize, MOST_COUNT>(text).map(BatchSize::Nodes).map_err(|remedy| remedy + ", or all")
    }
}

impl Serialize for BatchSize {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self {
            BatchSize::Nodes(size) => size.serialize(serializer),
            BatchSize::All => "all".serialize(serializer),
        }
    }
}

/// Never empty; -1 is every neighbour.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Fanout(pub Vec<i64>);

impl Fanout {
    /// `u32::MAX` is every neighbour.
    pub fn at(&self, hop: usize) -> u32 {
        u32::try_from(self.0[hop.min(self.0.len() - 1)]).unwrap_or(u32::MAX)
    }
}

impl FromStr for Fanout {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let parse = |part: &str| part.trim().parse().ok().filter(|&k: &i64| k > 0 || k == -1);
        let fanouts: Option<_> = text.split(',').map(parse).collect();
        fanouts.map(Fanout).ok_or("give whole numbers above 0, or -1 for all, such as 15,10,5")
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DeviceChoice {
    Auto,
    Cpu,
    /// With the device's number, if one was given.
    Cuda(Option<u16>),
}

impl FromStr for DeviceChoice {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let text = &*text.to_lowercase();
        match text {
            "auto" => Ok(Self::Auto),
            "cpu" => Ok(Self::Cpu),
            "cuda" => Ok(Self::Cuda(None)),
            _ => (text.strip_prefix("cuda:").and_then(|number| number.parse().ok()))
                .map(|number| Self::Cuda(Some(number)))
                .ok_or("give auto, cpu, cuda or cuda:N"),
        }
    }
}

impl Display for DeviceChoice {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Auto => formatter.write_str("auto"),
            Self::Cpu => formatter.write_str("cpu"),
            Self::Cuda(None) => formatter.write_str("cuda"),
            Self::Cuda(Some(number)) => write!(formatter, "cuda:{number}"),
        }
    }
}

impl Serialize for DeviceChoice {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Bytes(pub u64);

impl FromStr for Bytes {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let (number, unit) = text.split_at(text.find(char::is_alphabetic).unwrap_or(text.len()));
        let unit: Option<f64> = match unit.to_lowercase().as_bytes() {
            [] | [b'b'] => Some(1.0),
            [prefix, rest @ ..] => {
                b"kmgt".iter().position(|known| known == prefix).and_then(|power| match rest {
                    b"" | b"ib" => Some(1024f64.powi(power as i32 + 1)),
                    b"b" => Some(1000f64.powi(power as i32 + 1)),
                    _ => None,
                })
            }
        };
        let bytes = number.trim().parse::<f64>().ok().zip(unit).map(|(number, unit)| number * unit);
        bytes
            .filter(|bytes| (1.0..1e18).contains(bytes))
            .map(|bytes| Bytes(bytes as u64))
            .ok_or("give a size such as 512MiB or 8GiB")
    }
}

impl From<Bytes> for u64 {
    fn from(bytes: Bytes) -> u64 {
        bytes.0
    }
}

impl Display for Bytes {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        indicatif::HumanBytes(self.0).fmt(formatter)
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ValueEnum)]
#[serde(rename_all = "kebab-case")]
pub enum Relations {
    /// All edges are alike
    #[default]
    None,
    /// Edges as they were listed, and reversed
    Direction,
    /// Both of those for each kind of edge
    Kind,
}

impl Relations {
    pub fn is_none(&self) -> bool {
        *self == Relations::None
    }
}

impl ModelKind {
    pub fn takes_relations(self) -> bool {
        matches!(self, ModelKind::Gcn | ModelKind::Sage)
    }

    pub fn reads_edges(self) -> bool {
        self != ModelKind::Mlp
    }

    /// Whether an edge counts by the degrees of both its ends.
    pub fn weighs_as_gcn(self) -> bool {
        matches!(self, ModelKind::Gcn | ModelKind::Light)
    }
}

impl SamplerKind {
    pub fn has_fanout(self) -> bool {
        matches!(self, SamplerKind::Neighbor | SamplerKind::Labor)
    }
}

pub(super) fn effort(text: &str) -> Result<f64, String> {
    let effort = text.parse().ok().filter(|effort| (0.01..=1000.0).contains(effort));
    effort.ok_or_else(|| "give a number from 0.01 to 1000".to_owned())
}
