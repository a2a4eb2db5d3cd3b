//! A column of categories as it is read, and the choice of those that get a feature.

use std::cmp::Reverse;
use std::collections::HashMap;

use anyhow::Result;
use vrgnn_store::buffer::{Buffer, Spill};
use vrgnn_store::ids::Interner;
use vrgnn_store::names::folded;
use vrgnn_store::{Category, limits};

use crate::table::cell;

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

    /// An empty cell is a gap.
    pub fn push(&mut self, text: &[u8]) -> Result<()> {
        let code = match text.is_empty() {
            true => NO_VALUE,
            false => {
                self.values.insert(vrgnn_store::names::same_number(cell::text(text)?).as_bytes())?.0
            }
        };
        self.codes.push(code)
    }

    pub fn has_too_many(&self) -> bool {
        self.values.count() > limits::CATEGORIES
    }

    pub fn value(&self, code: usize) -> &str {
        str::from_utf8(self.values.get(code)).expect("every value was checked")
    }

    /// Values that differ only in case are one. It does not depend on the order of the rows.
    pub fn category(&self) -> Category {
        let mut counts = vec![0u64; self.values.count()];
        self.codes
            .iter()
            .filter(|&&code| code != NO_VALUE)
            .for_each(|&code| counts[code as usize] += 1);
        let mut merged: HashMap<String, (u64, &str)> = HashMap::new();
        for (code, count) in counts.into_iter().enumerate() {
            let value = self.value(code);
            let (total, name) = merged.entry(folded(value)).or_insert((0, value));
            *total += count;
            *name = value.max(name);
        }
        let mut values = Vec::from_iter(merged.into_values());
        values.sort_unstable_by_key(|&(count, value)| (Reverse(count), value));
        let (common, rare) = values.split_at(values.len().min(MOST_COMMON));
        let [common, rare] = [common, rare].map(|values| {
            let mut names = Vec::from_iter(values.iter().map(|(_, name)| (*name).to_owned()));
            names.sort_unstable();
            names
        });
        Category { column: self.name.clone(), common, rare }
    }
}
