//! Float32 has seven digits, so it merges numbers such as 1,700,000,000 and 1,700,000,050. A column
//! of those is kept as its distances from an offset.

use super::Importer;

/// Evenly spaced rows stand for the rest.
const SAMPLE_ROWS: usize = 256;
/// Within this share of a number, float32 has only some hundreds of others.
const CROWDED: f64 = 1.0 / (1 << 15) as f64;
/// Numbers that differ by less than this share do so by float64's own rounding.
const NOISE: f64 = 1.0 / (1u64 << 44) as f64;
/// Below this, float64 has no rounding in whole numbers, such as times in microseconds.
const MOST_EXACT: f64 = (1u64 << 53) as f64;

/// The distance between the rows that [`of_columns`] asks for.
pub fn sample_step(rows: usize) -> usize {
    rows.div_ceil(SAMPLE_ROWS).max(1)
}

/// The offset of each column, or none at all if all are 0. `value` takes a row and a column.
pub fn of_columns(rows: usize, width: usize, value: impl Fn(usize, usize) -> f64) -> Vec<f64> {
    chosen(rows, width, value, suited_to)
}

fn chosen(
    rows: usize,
    width: usize,
    value: impl Fn(usize, usize) -> f64,
    choose: impl Fn(&[f64]) -> f64,
) -> Vec<f64> {
    let offset = |column: usize| {
        let values = (0..rows).step_by(sample_step(rows)).map(|row| value(row, column));
        let mut sample = Vec::from_iter(values.filter(|value| !value.is_nan()));
        sample.sort_unstable_by(f64::total_cmp);
        if sample.is_empty() { 0.0 } else { choose(&sample) }
    };
    or_none((0..width).map(offset).collect())
}

pub fn or_none(offsets: Vec<f64>) -> Vec<f64> {
    if offsets.iter().all(|&offset| offset == 0.0) { Vec::new() } else { offsets }
}

/// A column's entry in a list that may be empty.
pub fn at(offsets: &[f64], column: usize) -> f64 {
    offsets.get(column).copied().unwrap_or(0.0)
}

/// The median, if most of a sorted sample crowds around that and float32 would merge some of it.
fn suited_to(sample: &[f64]) -> f64 {
    let median = sample[sample.len() / 2];
    let reach = CROWDED * median.abs();
    let first = sample.partition_point(|&value| value < median - reach);
    let crowd = &sample[first..sample.partition_point(|&value| value <= median + reach)];
    let would_merge = |pair: &[f64]| {
        let are_whole = pair.iter().all(|value| value.fract() == 0.0) && median.abs() < MOST_EXACT;
        let noise = if are_whole { 0.0 } else { NOISE * median.abs() };
        pair[1] - pair[0] > noise && pair[0] as f32 == pair[1] as f32
    };
    let is_needed = 2 * crowd.len() > sample.len() && crowd.windows(2).any(would_merge);
    // An offset that float32 holds brings a zero back exactly.
    if is_needed { f64::from(median as f32) } else { 0.0 }
}

impl Importer<'_> {
    /// As [`of_columns`]. Where a model has offsets, each column takes the nearest of those, since
    /// its name may not be known yet. Encoding mends a wrong choice.
    pub(super) fn feature_offsets(
        &self,
        rows: usize,
        width: usize,
        value: impl Fn(usize, usize) -> f64,
    ) -> Vec<f64> {
        let Some(expectation) = self.given.expectation() else {
            return of_columns(rows, width, value);
        };
        let mut known = expectation.recipe.encoding.offsets.clone();
        known.retain(|&offset| offset != 0.0);
        chosen(rows, width * usize::from(!known.is_empty()), value, |sample| {
            let distance = |offset: f64| (offset - sample[sample.len() / 2]).abs();
            let nearer = |best, &other| if distance(other) < distance(best) { other } else { best };
            known.iter().fold(0.0, nearer)
        })
    }
}
