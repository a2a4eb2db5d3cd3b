//! One pass over a table about nodes, which counts what each column holds. Types follow from all
//! rows, so they do not depend on the rows' order.

use std::borrow::Cow;
use std::collections::HashMap;

use anyhow::Result;
use rayon::prelude::*;
use vrgnn_store::buffer::{Buffer, Spill};
use vrgnn_store::ids::Interner;
use vrgnn_store::{IdLookup, limits};

use super::counters::{Numbering, numbering};
use crate::convert::unlabelled::is_code;
use crate::convert::words::is_phrase;
use crate::table::cell::{self, Fault};
use crate::table::{Batch, Declared, Table, dates};

/// After this many cells of text with no date among them, a column is not tried for dates.
const MOST_UNDATED: usize = 200;

/// The cells at the top of the other files, of which some name nodes. Each has a number.
#[derive(Default)]
pub struct Probes {
    cells: Vec<Vec<u8>>,
    /// By the [`canonical`] spelling.
    numbers: HashMap<Vec<u8>, usize, foldhash::fast::RandomState>,
}

/// `7` for any way to write that number, so that a key is found even where a join would then fail.
pub fn canonical(cell: &[u8]) -> Cow<'_, [u8]> {
    let is_plain = !cell.contains(&b'.') && !cell.starts_with(b"0");
    let number = (!is_plain).then(|| cell::number(cell)).flatten();
    let whole = number.filter(|number| number.fract() == 0.0 && number.abs() < 1e15);
    whole.map_or(cell.into(), |number| number.to_string().into_bytes().into())
}

impl Probes {
    pub fn add(&mut self, cell: Vec<u8>) {
        let next = self.numbers.len();
        self.numbers.entry(canonical(&cell).into_owned()).or_insert(next);
        self.cells.push(cell);
    }

    fn number(&self, cell: &[u8]) -> Option<usize> {
        self.numbers.get(&*canonical(cell)).copied()
    }

    /// Whether a column has this cell, if that is a probe.
    pub fn is_in(&self, profile: &Profile, cell: &[u8]) -> bool {
        self.number(cell).is_some_and(|number| profile.has_probe.get(number) == Some(&true))
    }

    /// Those that pass a test, as if they were all the nodes. That is enough to judge the top of a file.
    pub fn lookup(&self, is_node: impl Fn(&[u8]) -> bool, spill: &Spill) -> Result<IdLookup> {
        let mut ids = Interner::new(spill)?;
        self.cells
            .iter()
            .filter(|cell| is_node(cell))
            .try_for_each(|cell| ids.insert(cell).map(drop))?;
        Ok(IdLookup::Named(Box::new(ids)))
    }
}

#[derive(Default)]
pub struct Profile {
    pub gaps: usize,
    /// The cells with one number or several, however they are written.
    pub numbers: usize,
    pub truths: usize,
    pub fractions: usize,
    /// Digits that begin with a needless 0.
    pub zero_led: usize,
    pub texts: usize,
    pub dates: usize,
    pub phrases: usize,
    /// Texts such as `EU`.
    pub codes: usize,
    pub nas: usize,
    pub quoted_nas: usize,
    /// The numbers in the first cell that has some.
    pub length: Option<usize>,
    /// How many different cells there are, up to one more than a category may have. `None` for a column of measures.
    pub distinct: Option<usize>,
    pub numbering: Numbering,
    has_probe: Vec<bool>,
}

impl Profile {
    pub fn filled(&self) -> usize {
        self.numbers + self.texts
    }
}

struct Tally {
    column: usize,
    profile: Profile,
    distinct: Option<Interner>,
    /// Its values, as long as they may be a counter's.
    wholes: Option<Buffer<f64>>,
    is_time: bool,
    values: Vec<f64>,
}

impl Tally {
    fn add(
        &mut self,
        batch: &Batch,
        row: usize,
        decimal_comma: Option<bool>,
        probes: &Probes,
    ) -> Result<()> {
        let Tally { column, profile, values, .. } = self;
        let text = batch.cell(row, *column);
        values.clear();
        let fault = batch.features(row, *column, decimal_comma, values).err();
        if !profile.has_probe.is_empty()
            && let Some(number) = probes.number(text)
        {
            profile.has_probe[number] = true;
        }
        match fault {
            Some(Fault::Missing) => {
                profile.gaps += 1;
                profile.nas += usize::from(text == b"NA");
                profile.quoted_nas += usize::from(batch.is_text_na(row, *column));
                return Ok(());
            }
            _ if self.is_time => {
                profile.texts += 1;
                profile.dates += 1;
            }
            Some(Fault::Text) => {
                profile.texts += 1;
                let may_be_date = profile.dates > 0 || profile.texts <= MOST_UNDATED;
                profile.dates += usize::from(may_be_date && dates::is_date(text));
                // Bytes that are no text are refused when they are read.
                let text = str::from_utf8(text).unwrap_or_default();
                profile.phrases += usize::from(is_phrase(text));
                profile.codes += usize::from(is_code(text));
            }
            _ => {
                profile.numbers += 1;
                profile.length = profile.length.or(fault.is_none().then_some(values.len()));
                profile.truths += usize::from(cell::is_one_of(text, &["true", "false"]));
                profile.fractions += usize::from(values.iter().any(|value| value.fract() != 0.0));
                profile.zero_led += usize::from(
                    matches!(text, [b'0', _, ..]) && text.iter().all(u8::is_ascii_digit),
                );
            }
        }
        match (&mut self.wholes, &values[..]) {
            (Some(wholes), &[value]) if fault.is_none() && value.fract() == 0.0 => {
                wholes.push(value)?
            }
            _ => self.wholes = None,
        }
        match self.distinct.as_mut().filter(|distinct| distinct.count() <= limits::CATEGORIES) {
            Some(distinct) => distinct.insert(&canonical_code(text)).map(drop),
            None => Ok(()),
        }
    }
}

/// As categories are told apart.
fn canonical_code(text: &[u8]) -> Vec<u8> {
    text.strip_suffix(b".0").unwrap_or(text).to_ascii_lowercase()
}

/// A profile for each column. Only `keys` are searched for the probes.
pub fn profiles(
    mut table: Table,
    decimal_comma: Option<bool>,
    keys: &[usize],
    probes: &Probes,
    spill: &Spill,
) -> Result<Vec<Profile>> {
    let Table { columns, sample, .. } = &table;
    let width = columns.width;
    let filled = |column: usize| sample.column(column).filter(|cell| !cell::is_missing(cell));
    let is_measure = |&column: &usize| {
        let is_plain =
            |cell: &[u8]| cell::is_numeric(cell) && !matches!(cell, [b'0', b'0'..=b'9', ..]);
        filled(column).all(is_plain)
            && filled(column).next().is_some()
            && !keys.contains(&column)
            && !super::column_types::is_headed_as_key(columns, column)
    };
    let measures = Vec::from_iter((0..width).filter(is_measure));
    let spill = spill.shared_by(width - measures.len() + keys.len());
    let tally = |column: usize| {
        let may_count = 10 * filled(column).collect::<std::collections::BTreeSet<_>>().len()
            >= 9 * filled(column).count();
        let probed = if keys.contains(&column) { probes.numbers.len() } else { 0 };
        Ok(Tally {
            column,
            profile: Profile { has_probe: vec![false; probed], ..Profile::default() },
            distinct: measures
                .binary_search(&column)
                .is_err()
                .then(|| Interner::new(&spill))
                .transpose()?,
            wholes: may_count.then(|| spill.empty()),
            is_time: columns.declared(column) == Some(Declared::Time),
            values: Vec::new(),
        })
    };
    let mut tallies = (0..width).map(tally).collect::<Result<Vec<_>>>()?;
    table.need_no_text(&measures);
    table.for_each_batch(|batch| {
        tallies.par_iter_mut().try_for_each(|tally| {
            (0..batch.rows()).try_for_each(|row| tally.add(batch, row, decimal_comma, probes))
        })
    })?;
    let finish = |tally: Tally| Profile {
        distinct: tally.distinct.map(|distinct| distinct.count()),
        numbering: tally.wholes.map(|mut wholes| numbering(&mut wholes)).unwrap_or_default(),
        ..tally.profile
    };
    Ok(tallies.into_iter().map(finish).collect())
}
