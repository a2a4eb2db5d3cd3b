//! Labels given as text: a class name in each cell, or several.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, Result, bail, ensure};
use vrgnn_store::buffer::{Buffer, Spill};
use vrgnn_store::dataset::numbered;
use vrgnn_store::ids::Interner;
use vrgnn_store::wording::quoted;

use super::Importer;
use super::class_names::NamedClasses;
use super::labels::Classes;
use super::unlabelled::NA_AS_TEXT;
use crate::table::cell;

/// Stands for a null within a list. No cell holds a zero byte.
const NULL: &str = "\0";
const SEPARATORS: [char; 3] = ['|', ';', ','];

/// The most entries in a multi-label matrix that is spelt out from lists of names.
const MOST_ENTRIES: usize = 1 << 34;

pub struct LabelColumn {
    distinct: Interner,
    /// Each node's cell, as its number in `distinct`.
    cells: Buffer<u32>,
    /// Further cells of nodes that have several rows.
    further: Buffer<[u32; 2]>,
    /// As [`crate::table::Columns::marks_text`].
    marks_text: bool,
}

impl LabelColumn {
    pub fn new(marks_text: bool, spill: &Spill) -> Result<Self> {
        Ok(LabelColumn {
            marks_text,
            distinct: Interner::new(spill)?,
            cells: spill.empty(),
            further: spill.empty(),
        })
    }

    /// What to give it for a cell, of which the file may say that it is text.
    pub fn cell(text: &[u8], is_text: bool) -> &[u8] {
        if is_text && text == b"NA" { NA_AS_TEXT.as_bytes() } else { text }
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
        let mut counts = vec![0; texts.len()];
        column.cells.iter().for_each(|&cell| counts[cell as usize] += 1);
        let known = self.known_labels(&texts, &counts, column.marks_text)?;
        let is_list = |text: &str| cell::bracketed(text).is_some();
        match self.rules.multi_label {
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
        let counted = known.iter().zip(counts).filter_map(|(text, nodes)| Some(((*text)?, nodes)));
        let NamedClasses { names, class_of } = self.name_classes(counted)?;
        self.refuse_quantities(&names)?;
        let labels: Vec<i32> =
            known.iter().map(|text| text.map_or(-1, |text| class_of[text] as i32)).collect();
        Classes::single(column.cells.iter().map(|&cell| labels[cell as usize]), names, spill)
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
            list.len() == width
                && list.iter().all(|&entry| entry == NULL || cell::flag(entry.as_bytes()).is_some())
        };
        let are_rows = width > 1 && lists.iter().flatten().all(is_row);
        let NamedClasses { names, class_of } = if are_rows {
            NamedClasses { names: numbered(width), class_of: BTreeMap::new() }
        } else {
            let names = lists.iter().flatten().flatten().filter(|&&name| name != NULL);
            self.name_classes(names.map(|&name| (name, 1)))?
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
            // A join that finds no label gives a list of one null.
            if !list.is_empty() && list.iter().all(|&entry| entry == NULL) {
                continue;
            }
            let row = &mut entries[node as usize * names.len()..][..names.len()];
            row.iter_mut().for_each(|entry: &mut i8| *entry = (*entry).max(0));
            for (place, entry) in list.iter().enumerate() {
                match are_rows {
                    true if *entry == NULL => row[place] = -1,
                    false if *entry == NULL => {}
                    true => row[place] |= i8::from(cell::flag(entry.as_bytes()) == Some(true)),
                    false => row[class_of[entry]] = 1,
                }
            }
        }
        self.classes_from_indicators(entries, names)
    }
}

/// The names in `a|b`, `a;b`, `a, b`, `['a', 'b']`, NumPy's `['a' 'b']` and `[1 2]`, or PostgreSQL's `{a,b}`.
fn split_list(text: &str) -> Vec<&str> {
    let inner = cell::bracketed(text);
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
        let name = cell::unwrapped(name.trim());
        let is_null = in_quotes.is_none()
            && inner.is_some()
            && (cell::is_missing(name.as_bytes()) || name == "None");
        names.extend(Some(if is_null { NULL } else { name }).filter(|name| !name.is_empty()));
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
