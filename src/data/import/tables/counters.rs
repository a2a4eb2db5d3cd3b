//! Tells a column that only numbers the rows. It says nothing of a node, and gives the label away
//! where the table was once sorted by that.

use std::collections::BTreeSet;

use anyhow::Result;

use crate::data::buffer::Spill;

/// From this many rows, 0, 1, 2 and so on, or the same from 1, is no coincidence.
const LEAST_IN_ORDER: usize = 8;
/// From this many, neither are distinct whole numbers that fill half of their range. A counter
/// becomes that when its table is sorted or filtered.
const LEAST_IN_ANY_ORDER: usize = 100;

/// `values` are a column's, without its gaps.
pub fn is_counter(values: impl Iterator<Item = f64> + Clone, spill: &Spill) -> Result<bool> {
    let is_whole = |value: f64| value.fract() == 0.0;
    // The first rows rule out nearly every column.
    let head = values.clone().take(LEAST_IN_ANY_ORDER);
    let rows = head.clone().count();
    let distinct = BTreeSet::from_iter(head.clone().map(f64::to_bits)).len();
    if distinct < rows || !head.clone().all(is_whole) {
        return Ok(false);
    }
    if rows < LEAST_IN_ANY_ORDER {
        let counts_from =
            |first: u32| head.clone().zip(first..).all(|(value, row)| value == f64::from(row));
        return Ok(rows >= LEAST_IN_ORDER && (counts_from(0) || counts_from(1)));
    }

    let least = values.clone().fold(f64::INFINITY, f64::min);
    let mut is_taken = spill.zeros::<u8>(2 * values.clone().count())?;
    Ok(values.into_iter().all(|value| {
        let place = is_taken.get_mut((value - least) as usize).filter(|_| is_whole(value));
        place.is_some_and(|place| std::mem::replace(place, 1) == 0)
    }))
}
