//! How features are scaled on their way to the device.

mod by_column;
mod curve;
mod features;
mod standardize;
mod survey;

use std::ops::Range;

use serde::{Deserialize, Serialize};
use vrgnn_store::{Dataset, Features, kind_feature};

use crate::config::Normalize;
use by_column::Damping;
use curve::Curve;
pub use features::{LOAD_VALUES, ScaledFeatures};
pub use survey::Survey;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case", tag = "kind")]
pub enum Scaling {
    None,
    Row,
    Standardize {
        mean: Vec<f64>,
        deviation: Vec<f64>,
    },
    /// Both `quantile` and `by-column` give some columns a curve.
    #[serde(rename = "quantile")]
    Curves {
        /// They ascend.
        columns: Vec<Curve>,
        /// What `by-column` does to the other columns. Without it they stay as they are.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        damping: Option<Damping>,
    },
    /// Each kind of node has its own, fitted to its rows. The other kinds' columns so stay 0.
    ByKind {
        kinds: Vec<KindScaling>,
    },
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct KindScaling {
    /// The feature that is 1 for the kind's nodes.
    flag: usize,
    scaling: Scaling,
}

/// The nodes whose features a scaling is fitted to.
#[derive(Clone, Copy)]
pub struct Population<'a> {
    pub features: &'a Features,
    /// How many columns are numbers. The rest encode gaps, categories and identities.
    pub numbers: usize,
    /// How many of the rest are words of text.
    pub words: usize,
    pub train: &'a [u32],
    /// The nodes are those from this one on.
    pub first_node: u32,
    pub nodes: usize,
    pub sight: Sight,
}

/// What training sees of the features of the nodes that it does not train on.
#[derive(Clone, Copy, PartialEq)]
pub enum Sight {
    /// They are neighbours, so their features count too.
    AllNodes,
    /// Training is inductive.
    TrainingNodes,
    /// A checkpoint before version 3 does not hold its scaling. It is made again as it was: from
    /// the training nodes alone, and with a column that is constant there left unscaled.
    AsBeforeCheckpoint3,
}

impl<'a> Population<'a> {
    pub fn new(dataset: &'a Dataset, train: &'a [u32], sight: Sight) -> Self {
        let features = &dataset.features;
        let recipe = dataset.provenance.recipe.as_ref();
        let numbers = recipe.map_or(features.width, |recipe| recipe.encoding.numbers);
        let texts = recipe.iter().flat_map(|recipe| &recipe.encoding.texts);
        let words = texts.map(|text| text.words.len()).sum();
        Population {
            features,
            numbers,
            words,
            train,
            first_node: 0,
            nodes: dataset.graph.nodes(),
            sight,
        }
    }

    fn all(&self) -> Range<u32> {
        self.first_node..self.first_node + self.nodes as u32
    }

    /// At most this many of the nodes that training sees, evenly spaced.
    fn sample(&self, most: usize) -> Vec<u32> {
        match self.sight {
            Sight::AllNodes => self.whole_sample(most),
            Sight::TrainingNodes | Sight::AsBeforeCheckpoint3 => self.training_sample(most),
        }
    }

    fn whole_sample(&self, most: usize) -> Vec<u32> {
        self.all().step_by(self.nodes.div_ceil(most)).collect()
    }

    fn training_sample(&self, most: usize) -> Vec<u32> {
        self.train.iter().copied().step_by(self.train.len().div_ceil(most)).collect()
    }

    /// For each column, whether any of these nodes has a value there other than 0 and 1.
    fn measure_columns(&self, nodes: impl Iterator<Item = u32>) -> Vec<bool> {
        let mut is_measure = vec![false; self.features.width];
        for node in nodes {
            self.features.for_each_nonzero(node, |column, value| {
                is_measure[column as usize] |= value != 1.0
            });
        }
        is_measure
    }
}

impl Scaling {
    pub fn kind(&self) -> Normalize {
        match self {
            Scaling::None => Normalize::None,
            Scaling::Row => Normalize::Row,
            Scaling::Standardize { .. } => Normalize::Standardize,
            Scaling::Curves { damping: None, .. } => Normalize::Quantile,
            Scaling::Curves { damping: Some(_), .. } => Normalize::ByColumn,
            Scaling::ByKind { kinds } => {
                let mut ways = kinds.iter().map(|kind| kind.scaling.kind());
                ways.find(|&way| way != Normalize::None).unwrap_or(Normalize::None)
            }
        }
    }

    /// `population` is all of the data set's nodes.
    pub fn fit(normalize: Normalize, dataset: &Dataset, population: Population) -> Self {
        let Some(flags) =
            kind_flags(dataset).filter(|_| ![Normalize::None, Normalize::Row].contains(&normalize))
        else {
            return Self::fit_alike(normalize, population);
        };
        let fit = |(flag, (_, nodes)): (usize, (&str, Range<u32>))| {
            let own = Population { first_node: nodes.start, nodes: nodes.len(), ..population };
            // Only the first kind has training nodes.
            let all = if nodes.start == 0 { Vec::new() } else { own.whole_sample(MOST_UNLABELLED) };
            let train = if nodes.start == 0 { population.train } else { &all };
            let scaling = if train.is_empty() {
                Scaling::None
            } else {
                Self::fit_alike(normalize, Population { train, ..own })
            };
            KindScaling { flag, scaling }
        };
        let kinds = flags.into_iter().zip(dataset.kind_ranges()).map(fit).collect();
        let by_kind = Scaling::ByKind { kinds };
        // A run's settings then say `none`, and must give the same file again.
        if by_kind.kind() == Normalize::None { Scaling::None } else { by_kind }
    }

    fn fit_alike(normalize: Normalize, population: Population) -> Self {
        match normalize {
            Normalize::None => Scaling::None,
            Normalize::Row => Scaling::Row,
            Normalize::Standardize => standardize::fit(population),
            Normalize::Quantile => {
                Scaling::Curves { columns: curve::fit_quantiles(population), damping: None }
            }
            Normalize::ByColumn => by_column::fit(population),
        }
    }

    pub fn apply(&self, row: &mut [f32]) {
        match self {
            Scaling::None => {}
            Scaling::Row => {
                let sum: f64 = row.iter().map(|value| f64::from(value.abs())).sum();
                if sum > 0.0 {
                    row.iter_mut().for_each(|value| *value = (f64::from(*value) / sum) as f32);
                }
            }
            Scaling::Standardize { mean, deviation } => {
                for ((value, &mean), &deviation) in row.iter_mut().zip(mean).zip(deviation) {
                    *value = standardize::apply(*value, mean, deviation);
                }
            }
            Scaling::Curves { columns, damping } => {
                let mut curves = columns.iter().peekable();
                for (column, value) in row.iter_mut().enumerate() {
                    let curve = curves.next_if(|curve| curve.column == column);
                    *value = curved_or_damped(curve, *damping, column, *value);
                }
            }
            Scaling::ByKind { kinds } => {
                if let Some(kind) = kinds.iter().find(|kind| row[kind.flag] != 0.0) {
                    kind.scaling.apply(row);
                }
            }
        }
    }

    /// The scalings that a row may get, each with the feature that a row must have for it.
    fn alternatives(&self) -> Vec<(Option<u32>, &Scaling)> {
        match self {
            Scaling::ByKind { kinds } => {
                kinds.iter().map(|kind| (Some(kind.flag as u32), &kind.scaling)).collect()
            }
            _ => vec![(None, self)],
        }
    }

    /// What [`Scaling::apply`] makes of one value, unless that depends on the rest of its row.
    fn apply_to_column(&self, column: usize, value: f32) -> f32 {
        match self {
            Scaling::None | Scaling::Row | Scaling::ByKind { .. } => value,
            Scaling::Standardize { mean, deviation } => {
                standardize::apply(value, mean[column], deviation[column])
            }
            Scaling::Curves { columns, damping } => {
                let place = columns.binary_search_by_key(&column, |curve| curve.column);
                curved_or_damped(place.ok().map(|place| &columns[place]), *damping, column, value)
            }
        }
    }

    /// The columns that it may fill where they were 0, in ascending order.
    pub fn filled_columns(&self) -> Vec<u32> {
        let up_to = |last: Option<usize>| (0..last.map_or(0, |last| last as u32 + 1)).collect();
        match self {
            Scaling::None | Scaling::Row => Vec::new(),
            Scaling::Standardize { mean, deviation } => {
                let mut figures = mean.iter().zip(deviation);
                up_to(figures.rposition(|(&mean, &deviation)| mean != 0.0 || deviation != 1.0))
            }
            Scaling::Curves { columns, damping: None } => {
                up_to(columns.last().map(|curve| curve.column))
            }
            Scaling::Curves { columns, damping: Some(_) } => {
                let moving_zero = columns.iter().filter(|curve| curve.apply(0.0) != 0.0);
                moving_zero.map(|curve| curve.column as u32).collect()
            }
            Scaling::ByKind { kinds } => {
                let of_any = kinds.iter().flat_map(|kind| kind.scaling.filled_columns());
                std::collections::BTreeSet::from_iter(of_any).into_iter().collect()
            }
        }
    }

    /// Whether it suits rows of this width, as it does in every file that vrgnn wrote.
    pub fn is_sound(&self, width: usize) -> bool {
        match self {
            Scaling::None | Scaling::Row => true,
            Scaling::Standardize { mean, deviation } => {
                mean.len() == width
                    && deviation.len() == width
                    && deviation.iter().all(|&deviation| deviation > 0.0)
            }
            Scaling::Curves { columns, damping } => {
                columns.iter().all(|curve| curve.is_sound(width))
                    && columns.is_sorted_by(|a, b| a.column < b.column)
                    && damping.is_none_or(|damping| damping.unit > 0.0)
            }
            Scaling::ByKind { kinds } => kinds.iter().all(|KindScaling { flag, scaling }| {
                *flag < width
                    && !matches!(scaling, Scaling::ByKind { .. } | Scaling::Row)
                    && scaling.is_sound(width)
            }),
        }
    }
}

/// So many nodes of a kind that has no labels stand in for its training nodes.
const MOST_UNLABELLED: usize = 1 << 17;

/// The feature of each kind of node, if there are several and they have those.
fn kind_flags(dataset: &Dataset) -> Option<Vec<usize>> {
    let encoding = dataset.provenance.recipe.as_ref().map(|recipe| &recipe.encoding);
    let flag = |(kind, _): (&str, Range<u32>)| {
        let by_recipe = encoding.and_then(|encoding| {
            Some(
                encoding.first_kind()
                    + encoding.kinds.iter().position(|known| known.name == kind)?,
            )
        });
        let name = kind_feature(kind);
        by_recipe
            .or_else(|| dataset.feature_names.as_ref()?.iter().position(|other| *other == name))
    };
    dataset.kind_ranges().map(flag).collect::<Option<Vec<_>>>().filter(|flags| !flags.is_empty())
}

#[inline]
fn curved_or_damped(
    curve: Option<&Curve>,
    damping: Option<Damping>,
    column: usize,
    value: f32,
) -> f32 {
    match (curve, damping) {
        (Some(curve), _) => curve.apply(value),
        (None, Some(damping)) if column < damping.columns => damping.apply(value),
        (None, _) => value,
    }
}
