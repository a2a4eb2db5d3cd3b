//! Labels given as text: a class name in each cell, or several.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, Result, bail, ensure};

use super::Importer;
use super::labels::Classes;
use crate::data::buffer::{Buffer, Spill};
use crate::data::dataset::numbered;
use crate::data::ids::Interner;
use crate::data::limits;
use crate::data::table::cell::{self, same_number};
use crate::data::wording::{counted, listed, quoted};

const SEPARATORS: [char; 3] = ['|', ';', ','];

/// The most entries in a multi-label matrix that is spelt out from lists of names.
const MOST_ENTRIES: usize = 1 << 34;

pub struct LabelColumn {
    distinct: Interner,
    /// Each node's cell, as its number in `distinct`.
    cells: Buffer<u32>,
    /// Further cells of nodes that have several rows.
    further: Buffer<[u32; 2]>,
}

impl LabelColumn {
    pub fn new(spill: &Spill) -> Result<Self> {
        Ok(LabelColumn {
            distinct: Interner::new(spill)?,
            cells: spill.empty(),
            further: spill.empty(),
        })
    }

    /// Takes the next node's cell.
    pub fn push(&mut self, text: &[u8]) -> Result<()> {
        let number = self.intern(text)?;
        self.cells.push(number)
    }

    /// Takes one more cell of an earlier node.
    pub fn add(&mut self, node: u32, text: &[u8]) -> Result<()> {
        let number = self.intern(text)?;
        self.further.push([node, number])
    }

    fn intern(&mut self, text: &[u8]) -> Result<u32> {
        let (number, is_new) = self.distinct.insert(text)?;
        if is_new {
            cell::text(text)?;
        }
        Ok(number)
    }
}

impl Importer<'_> {
    /// `name` is what a multi-label task calls its class if the column holds only yes and no.
    pub(super) fn classes_from_column(
        &mut self,
        column: LabelColumn,
        name: &str,
    ) -> Result<Classes> {
        let texts: Vec<&str> = (0..column.distinct.count())
            .map(|number| cell::text(column.distinct.get(number)))
            .collect::<Result<_>>()?;
        let spill = &self.workspace.spill;
        let known = self.known_labels(&texts, &column.cells);
        let is_list = |text: &str| text.starts_with('[') && text.ends_with(']');
        match self.options.multi_label {
            Some(true) => {
                let flags: Option<Vec<i8>> = known
                    .iter()
                    .map(|text| {
                        text.map_or(Some(-1), |text| cell::flag(text.as_bytes()).map(i8::from))
                    })
                    .collect();
                if let Some(flags) = flags.filter(|_| column.further.is_empty()) {
                    let entries =
                        spill.collect(column.cells.iter().map(|&cell| flags[cell as usize]))?;
                    return self.classes_from_indicators(entries, vec![name.into()]);
                }
                return self.classes_from_lists(&known, &column);
            }
            None if known.iter().flatten().all(|text| is_list(text))
                && known.iter().any(Option::is_some) =>
            {
                return self.classes_from_lists(&known, &column);
            }
            None => refuse_joined_names(&known)?,
            Some(false) => {}
        }
        let (names, class_of) = self.name_classes(known.iter().flatten().copied())?;
        let labels: Vec<i32> = known
            .iter()
            .map(|text| text.map_or(-1, |text| class_of[same_number(text)] as i32))
            .collect();
        Classes::single(column.cells.iter().map(|&cell| labels[cell as usize]), names, spill)
    }

    /// Each distinct cell, or `None` if it means "unlabelled".
    fn known_labels<'t>(&mut self, texts: &[&'t str], cells: &[u32]) -> Vec<Option<&'t str>> {
        self.unused_flags.remove("missing-label");
        let chosen = &self.options.missing_label;
        let is_missing = |text: &str| cell::is_missing(text.as_bytes());
        let all_numbers = texts.iter().all(|text| is_missing(text) || text.parse::<f64>().is_ok());
        let is_negative =
            |text: &str| all_numbers && text.parse::<f64>().is_ok_and(|number| number < 0.0);
        let means_none = |text: &str| match chosen.is_empty() {
            true => is_missing(text) || is_negative(text),
            false => {
                text.is_empty()
                    || chosen.iter().any(|chosen| same_number(chosen) == same_number(text))
            }
        };
        let known: Vec<_> = texts.iter().map(|&text| (!means_none(text)).then_some(text)).collect();
        let is_marker = |number: usize| known[number].is_none() && !texts[number].is_empty();
        let marked = cells.iter().filter(|&&cell| is_marker(cell as usize)).count();
        if marked > 0 && chosen.is_empty() {
            let markers = listed(
                (0..texts.len())
                    .filter(|&number| is_marker(number))
                    .map(|number| quoted(texts[number])),
            );
            let nodes = counted(marked, "node");
            self.note(format!(
                "{markers} is read as no label, for {nodes}; --missing-label '' makes it a class"
            ));
        }
        known
    }

    /// The names in order, by value if all are numbers, and each one's class under its [`same_number`].
    fn name_classes<'t>(
        &mut self,
        texts: impl Iterator<Item = &'t str>,
    ) -> Result<(Vec<String>, BTreeMap<&'t str, usize>)> {
        let mut spellings = BTreeMap::new();
        for text in texts {
            spellings
                .entry(same_number(text))
                .and_modify(|name: &mut &str| *name = text.min(name))
                .or_insert(text);
        }
        let mut names: Vec<&str> = spellings.into_values().collect();
        ensure!(
            names.len() <= limits::COLUMNS,
            "there are more classes than the limit of {}; is --label right?",
            limits::COLUMNS
        );
        let value = |name: &str| name.parse::<f64>().unwrap_or(f64::NAN);
        if names.iter().all(|name| value(name).is_finite()) {
            names.sort_by(|a, b| value(a).total_cmp(&value(b)));
            if let Some(name) = names.iter().find(|name| value(name).fract() != 0.0) {
                let (name, classes) = (quoted(name), counted(names.len(), "class"));
                self.note(format!(
                    "warning: labels such as {name} are read as the names of {classes}, not as \
                     quantities; --regression predicts them as such"
                ));
            }
        }
        let mut folded = BTreeMap::new();
        if let Some((a, b)) =
            names.iter().find_map(|&name| Some((folded.insert(name.to_lowercase(), name)?, name)))
        {
            self.note(format!(
                "warning: {} and {} are two classes, though they differ only in case",
                quoted(a),
                quoted(b)
            ));
        }
        let class_of =
            names.iter().enumerate().map(|(class, name)| (same_number(name), class)).collect();
        Ok((names.into_iter().map(String::from).collect(), class_of))
    }

    /// From cells that each list a node's classes, or hold a row of zeros and ones.
    fn classes_from_lists(
        &mut self,
        known: &[Option<&str>],
        column: &LabelColumn,
    ) -> Result<Classes> {
        let lists: Vec<Option<Vec<&str>>> = known.iter().map(|text| text.map(split_list)).collect();
        let width = lists.iter().flatten().map(Vec::len).max().unwrap_or(0);
        let is_row = |list: &Vec<&str>| {
            list.len() == width && list.iter().all(|entry| cell::flag(entry.as_bytes()).is_some())
        };
        let are_rows = width > 1 && lists.iter().flatten().all(is_row);
        let (names, class_of) = if are_rows {
            (numbered(width), BTreeMap::new())
        } else {
            self.name_classes(lists.iter().flatten().flatten().copied())?
        };
        ensure!(!names.is_empty(), "no cell names a class");
        let size = column.cells.len().checked_mul(names.len()).filter(|&size| size <= MOST_ENTRIES);
        let size = size
            .with_context(|| format!("{} classes are too many; is --label right?", names.len()))?;
        let mut entries = self.workspace.spill.zeros(size)?;
        entries.fill(-1);

        for (node, cell) in (0..)
            .zip(column.cells.iter().copied())
            .chain(column.further.iter().map(|&pair| pair.into()))
        {
            let Some(list) = &lists[cell as usize] else { continue };
            let row = &mut entries[node as usize * names.len()..][..names.len()];
            row.iter_mut().for_each(|entry: &mut i8| *entry = (*entry).max(0));
            for (place, entry) in list.iter().enumerate() {
                match are_rows {
                    true => row[place] |= i8::from(cell::flag(entry.as_bytes()) == Some(true)),
                    false => row[class_of[same_number(entry)]] = 1,
                }
            }
        }
        self.classes_from_indicators(entries, names)
    }
}

/// The names in `a|b`, `a;b`, `a, b`, `['a', 'b']` or NumPy's `['a' 'b']` and `[1 2]`.
fn split_list(text: &str) -> Vec<&str> {
    let inner = text.strip_prefix('[').and_then(|text| text.strip_suffix(']'));
    let separator = SEPARATORS.into_iter().find(|&separator| text.contains(separator));
    let is_separator = |c: char| {
        separator.map_or(inner.is_some() && c.is_whitespace(), |separator| c == separator)
    };
    let (mut rest, mut names) = (inner.unwrap_or(text).trim(), Vec::new());
    while let Some(first) = rest.chars().next() {
        let in_quotes = (inner.is_some() && matches!(first, '\'' | '"'))
            .then(|| rest[1..].split_once(first))
            .flatten();
        let (name, after) =
            in_quotes.or_else(|| rest.split_once(is_separator)).unwrap_or((rest, ""));
        names.extend(Some(cell::unwrapped(name.trim())).filter(|name| !name.is_empty()));
        rest = after.trim_start();
    }
    names
}

/// A cell such as `a|b`, where `a` or `b` also occurs elsewhere, may be one class or two.
fn refuse_joined_names(known: &[Option<&str>]) -> Result<()> {
    let alone: BTreeSet<&str> = known.iter().flatten().copied().collect();
    let is_joined = |text: &str| {
        text.contains('|')
            || (text.contains(SEPARATORS)
                && split_list(text).iter().any(|name| alone.contains(name)))
    };
    if let Some(text) = alone.iter().find(|text| is_joined(text)) {
        bail!(
            "the label {} may be several classes or one; pass --multi-label or --multi-label=false",
            quoted(text)
        );
    }
    Ok(())
}
