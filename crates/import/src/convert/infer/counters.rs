//! Tells a column that only numbers the rows. It says nothing of a node, and gives the label away
//! where the table was once sorted by that.

/// From this many rows, 0, 1, 2 and so on, or the same from 1, is no coincidence.
const LEAST_ROWS: usize = 8;
/// From this many values, it is no coincidence that nine in ten follow another by 1.
const LEAST_RUN: usize = 30;
/// Drawn at random, whole numbers all differ once in a million times where this many pairs should be equal.
const MOST_EQUAL_PAIRS: f64 = 14.0;

/// What a column of whole numbers is like.
#[derive(Clone, Copy, Default)]
pub struct Numbering {
    /// Whether they lie so close that only a counter would have kept them apart. It stays one when
    /// its table is sorted or filtered.
    pub is_counter: bool,
    /// Whether they are the numbers of the rows, from 0 or from 1, in another order.
    pub is_shuffled_rows: bool,
    /// Whether they are those numbers in order.
    pub counts_rows: bool,
    pub are_distinct: bool,
}

/// `values` are a column's, without its gaps. They are left in order.
pub fn numbering(values: &mut [f64]) -> Numbering {
    let is_in_order = values.is_sorted();
    values.sort_unstable_by(f64::total_cmp);
    let (Some(least), Some(most)) = (values.first(), values.last()) else {
        return Numbering::default();
    };
    let steps = |size: f64| values.windows(2).filter(|pair| pair[1] - pair[0] == size).count();
    // Spark counts afresh in each part of a table, and a join may repeat a few rows.
    let runs_on = values.len() >= LEAST_RUN && 10 * steps(1.0) >= 9 * values.len();
    if steps(0.0) > 0 {
        return Numbering { is_counter: runs_on, ..Numbering::default() };
    }
    let count = values.len() as f64;
    let range = most - least + 1.0;
    let are_rows = range == count && [0.0, 1.0].contains(least);
    let has_one_step =
        values.len() >= LEAST_RUN && steps(values[1] - values[0]) + 1 == values.len();
    Numbering {
        is_counter: runs_on
            || has_one_step
            || count * count / (2.0 * range) >= MOST_EQUAL_PAIRS
            || (are_rows && is_in_order && values.len() >= LEAST_ROWS),
        is_shuffled_rows: are_rows && !is_in_order,
        counts_rows: are_rows && is_in_order,
        are_distinct: true,
    }
}
