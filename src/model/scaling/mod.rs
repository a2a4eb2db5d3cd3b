//! How features are scaled on their way to the device.

mod by_column;
mod curve;
mod features;
mod standardize;
mod survey;

use serde::{Deserialize, Serialize};

use crate::config::Normalize;
use crate::data::{Dataset, Features};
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
}

/// The nodes whose features a scaling is fitted to.
#[derive(Clone, Copy)]
pub struct Population<'a> {
    pub features: &'a Features,
    /// How many columns are numbers. The rest encode gaps, categories and identities.
    pub numbers: usize,
    pub train: &'a [u32],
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
        Population { features, numbers, train, nodes: dataset.graph.nodes(), sight }
    }

    /// At most this many of the nodes that training sees, evenly spaced.
    fn sample(&self, most: usize) -> Vec<u32> {
        match self.sight {
            Sight::AllNodes => self.whole_sample(most),
            Sight::TrainingNodes | Sight::AsBeforeCheckpoint3 => self.training_sample(most),
        }
    }

    fn whole_sample(&self, most: usize) -> Vec<u32> {
        (0..self.nodes as u32).step_by(self.nodes.div_ceil(most)).collect()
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
        }
    }

    pub fn fit(normalize: Normalize, population: Population) -> Self {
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
        }
    }

    /// What [`Scaling::apply`] makes of one value, unless that depends on the rest of its row.
    fn apply_to_column(&self, column: usize, value: f32) -> f32 {
        match self {
            Scaling::None | Scaling::Row => value,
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
        }
    }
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
