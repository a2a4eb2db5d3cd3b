//! A column of categories as it is read, and the choice of those that get a feature.

use anyhow::Result;

use crate::data::buffer::{Buffer, Spill};
use crate::data::ids::Interner;
use crate::data::table::cell;
use crate::data::{Category, limits};

/// Rarer values than these share one feature.
pub const MOST_COMMON: usize = 1000;
pub const NO_VALUE: u32 = u32::MAX;

pub struct CategoryColumn {
    pub name: String,
    pub values: Interner,
    /// By row, and in the end by node: a value's number, or [`NO_VALUE`].
    pub codes: Buffer<u32>,
}

impl CategoryColumn {
    pub fn new(name: String, spill: &Spill) -> Result<Self> {
        Ok(CategoryColumn { name, values: Interner::new(spill)?, codes: spill.empty() })
    }

    pub fn push(&mut self, text: &[u8]) -> Result<()> {
        let code = match cell::is_missing(text) {
            true => NO_VALUE,
            false => self.values.insert(cell::same_number(cell::text(text)?).as_bytes())?.0,
        };
        self.codes.push(code)
    }

    pub fn has_too_many(&self) -> bool {
        self.values.count() > limits::CATEGORIES
    }

    /// Whether a value occurs twice on average.
    pub fn repeats(&self) -> bool {
        let filled = self.codes.iter().filter(|&&code| code != NO_VALUE).count();
        (1..=filled / 2).contains(&self.values.count())
    }

    pub fn value(&self, code: usize) -> &str {
        str::from_utf8(self.values.get(code)).expect("every value was checked")
    }

    /// It does not depend on the order of the rows.
    pub fn category(&self) -> Category {
        let mut counts = vec![0u64; self.values.count()];
        self.codes
            .iter()
            .filter(|&&code| code != NO_VALUE)
            .for_each(|&code| counts[code as usize] += 1);
        let mut codes = Vec::from_iter(0..counts.len());
        codes.sort_unstable_by_key(|&code| (std::cmp::Reverse(counts[code]), self.value(code)));
        let (common, rare) = codes.split_at(codes.len().min(MOST_COMMON));
        let [common, rare] = [common, rare].map(|codes| {
            let mut values = Vec::from_iter(codes.iter().map(|&code| self.value(code).to_owned()));
            values.sort_unstable();
            values
        });
        Category { column: self.name.clone(), common, rare }
    }
}
