//! The refusal of rows that name nodes which do not exist.

use anyhow::{Result, bail};
use vrgnn_store::IdLookup;
use vrgnn_store::wording::{counted, listed, quoted};

use crate::table::{Columns, cell};

const SHOWN: usize = 5;

#[derive(Default)]
pub struct UnknownIds {
    pub rows: u64,
    /// The first few, each with its line.
    first: Vec<(u64, Vec<u8>)>,
}

impl UnknownIds {
    /// Counts a row with these unknown ids.
    pub fn add<'a>(&mut self, line: u64, ids: impl IntoIterator<Item = &'a [u8]>) {
        self.rows += 1;
        for id in ids {
            if self.first.len() < SHOWN && self.first.iter().all(|(_, seen)| seen != id) {
                self.first.push((line, id.to_vec()));
            }
        }
    }

    /// The likely cause, in brackets.
    pub fn hint(&self, lookup: &IdLookup) -> Option<String> {
        self.first.iter().find_map(|(_, id)| hint(id, lookup))
    }

    /// Fails if there are any. `row` is what a row stands for.
    pub fn refuse(
        &self,
        columns: &Columns,
        lookup: &IdLookup,
        row: &str,
        remedy: &str,
    ) -> Result<()> {
        let Some((line, _)) = self.first.first() else { return Ok(()) };
        let ids = listed(self.first.iter().map(|(_, id)| quoted(id)));
        let hint = self.hint(lookup).unwrap_or_default();
        bail!(
            "{}: found {} with an id that no node has, starting here with {ids}{hint}; {remedy}",
            columns.place(*line),
            counted(self.rows, row)
        )
    }
}

fn hint(id: &[u8], lookup: &IdLookup) -> Option<String> {
    let Ok(text) = cell::text(id) else {
        return Some(" (the file is not UTF-8; save it with that encoding)".into());
    };
    let number = cell::number(id).filter(|number| number.fract() == 0.0);
    let mut spellings = vec![text.to_lowercase(), text.to_uppercase()];
    if let Some(number) = number {
        spellings.extend(
            (1..=20).map(|width| format!("{number:0width$}")).chain([format!("{number:.1}")]),
        );
    }
    let found = lookup.find_each(&Vec::from_iter(spellings.iter().map(String::as_bytes)));
    if let Some((known, _)) = spellings.iter().zip(found).find(|(_, node)| node.is_some()) {
        return Some(format!(
            " (ids are text, so {} is not the node {}: write them alike)",
            quoted(id),
            quoted(known)
        ));
    }
    let nodes = lookup.nodes();
    let counts_from_one = || lookup.find("1").and(lookup.find(nodes.to_string())).is_some();
    if number == Some(0.0) && counts_from_one() {
        return Some(" (the nodes count from 1: if these ids are 0-based, add 1 to each)".into());
    }
    let is_one_past = number == Some(nodes as f64) && lookup.find("0").is_some();
    is_one_past.then(|| {
        format!(
            " (the nodes count from 0 to {}: if these ids are 1-based, subtract 1 from each)",
            nodes - 1
        )
    })
}
