//! The default scaling, which treats each column as suits its values. docs/choosing.md has the
//! measurements behind it.

use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use super::curve::{Curve, KNOTS, quantile_knots, sorted_column};
use super::survey::ColumnKind;
use super::{Population, Scaling, Survey};

/// Words whose typical size has one of these binary exponents are counts or TF-IDF, and keep their size.
const USUAL_WORD_EXPONENTS: std::ops::RangeInclusive<f64> = -8.0..=3.0;
/// A column with a value this many deviations from its median has outliers or a heavy tail.
const MOST_DEVIATIONS: f64 = 10.0;
/// A straight line is level beyond this many deviations, so a new outlier does no more harm.
const LINE_DEVIATIONS: f64 = 2.0 * MOST_DEVIATIONS;
/// A straight line crushes a tenth of the distinct values if they span less of a deviation than this.
const LEAST_DECILE: f64 = 0.05;
/// All curves together have about this many knots at most, which bounds the model's description.
const MOST_KNOTS: usize = 1 << 18;
const LEAST_KNOTS: usize = 8;
/// From this many cells, a scaled copy of the features costs memory that matters.
const MANY_CELLS: usize = 1 << 26;

/// Divides by a unit, and takes the logarithm of what is larger than that. Zeros stay zeros.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Damping {
    pub unit: f64,
    /// It is for this many leading columns.
    pub columns: usize,
}

impl Damping {
    #[inline]
    pub fn apply(self, value: f32) -> f32 {
        let units = f64::from(value) / self.unit;
        let damped =
            if units.abs() <= 1.0 { units } else { (1.0 + libm::log(units.abs())).copysign(units) };
        damped as f32
    }
}

pub fn fit(population: Population) -> Scaling {
    let survey = Survey::of(population);
    let unusual = survey.word_exponent.filter(|exponent| !USUAL_WORD_EXPONENTS.contains(exponent));
    let unit = unusual.map_or(1.0, libm::exp2);
    let measures = survey.kinds.iter().filter(|&&kind| kind == ColumnKind::Measure).count();
    let knots = (MOST_KNOTS / measures.max(1)).clamp(LEAST_KNOTS, KNOTS);
    let curve = |(column, kind): (usize, &ColumnKind)| match kind {
        ColumnKind::Measure => {
            let sample = sorted_column(population.features, column, &survey.nodes);
            Some(measure_curve(column, &sample, knots))
        }
        // The words' unit is not for a flag.
        ColumnKind::Flag if unit != 1.0 => {
            Some(Curve::through(column, vec![0.0, 1.0], |flag| flag))
        }
        ColumnKind::Flag | ColumnKind::Word => None,
    };
    let columns: Vec<Curve> = survey.kinds.par_iter().enumerate().filter_map(curve).collect();

    let changes_nothing = columns.is_empty() && unit == 1.0 && survey.largest <= 1.0;
    let is_not_worth_a_copy = population.nodes * population.features.width >= MANY_CELLS
        && measures == population.numbers
        && survey.largest <= LINE_DEVIATIONS as f32
        && columns.iter().all(is_near_identity);
    if changes_nothing || is_not_worth_a_copy {
        return Scaling::None;
    }
    Scaling::Curves { columns, damping: Some(Damping { unit, columns: population.numbers }) }
}

/// Whether the column was nearly standard to begin with.
fn is_near_identity(curve: &Curve) -> bool {
    let slope = (curve.apply(1.0) - curve.apply(-1.0)) / 2.0;
    curve.apply(0.0).abs() <= 1.0 && (0.5..=2.0).contains(&slope)
}

/// A straight line where that keeps a sorted sample's values apart, and otherwise their ranks.
/// Neither depends on the column's unit or origin. The median becomes 0, so a column that is mostly
/// zeros keeps them.
fn measure_curve(column: usize, sample: &[f32], knots: usize) -> Curve {
    let median = sample[sample.len() / 2];
    let count = sample.len() as f64;
    let distances = sample.iter().map(|&value| f64::from(value) - f64::from(median));
    let mean = distances.clone().sum::<f64>() / count;
    let squares: f64 = distances.clone().map(|distance| (distance - mean).powi(2)).sum();
    let deviation = (squares / count).sqrt();
    let has_outliers =
        distances.clone().any(|distance| distance.abs() > MOST_DEVIATIONS * deviation);

    if deviation == 0.0 || has_outliers || narrowest_decile(sample) < LEAST_DECILE * deviation {
        let mut knots = quantile_knots(sample, knots);
        knots.push(median);
        return Curve::to_normal(column, sample, knots).centred_on(median);
    }
    let knots = [-LINE_DEVIATIONS, 0.0, LINE_DEVIATIONS].map(|deviations| {
        ((f64::from(median) + deviations * deviation) as f32).clamp(f32::MIN, f32::MAX)
    });
    let line = |value: f32| ((f64::from(value) - f64::from(median)) / deviation) as f32;
    Curve::through(column, knots.to_vec(), line)
}

/// The least span of a tenth of a sorted sample's distinct values. It is tiny beside the deviation
/// where a sentinel or a tail sets that, however many nodes have the sentinel.
fn narrowest_decile(sample: &[f32]) -> f64 {
    let mut distinct = sample.to_vec();
    distinct.dedup();
    let tenth = (distinct.len() / 10).max(1);
    let spans = distinct.windows(tenth + 1).map(|run| f64::from(run[tenth]) - f64::from(run[0]));
    spans.fold(f64::INFINITY, f64::min)
}
