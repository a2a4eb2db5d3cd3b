//! Finds the column that dates the edges. A node's date does not say when its label became known, so
//! only the user can say which edges came later.

use anyhow::{Result, bail, ensure};
use vrgnn_store::schema::{Role, Schema, keys_with};
use vrgnn_store::wording::quoted;

use super::Inference;
use super::draft::{Draft, IGNORED};
use super::files::EdgeFile;
use crate::table::{Declared, Table, cell, dates, words};

/// The words of headings whose numbers are times. `at` and `on` count only as the last.
const TIME_WORDS: [&str; 13] = [
    "time",
    "timestamp",
    "ts",
    "date",
    "datetime",
    "year",
    "month",
    "week",
    "day",
    "created",
    "utc",
    "unixtime",
    "epoch",
];
/// From 1995 to 2038, in seconds since 1970.
const RECENT_SECONDS: std::ops::Range<f64> = 8e8..2.15e9;

impl Inference<'_> {
    pub(super) fn settle_time(
        &self,
        draft: &mut Draft,
        table: &Table,
        file: &EdgeFile,
    ) -> Result<()> {
        let columns = &table.columns;
        if draft.has(Role::Time) {
            ensure!(
                self.rules.edges_before.is_some(),
                "--edge-time names the dates for --edges-before; give that too"
            );
            return Ok(());
        }
        let was_ignored = |column: usize| {
            draft.known_column(column).is_some_and(|known| known.why.as_deref() == Some(IGNORED))
        };
        let is_open = |&column: &usize| {
            (draft.is_free(column) && !was_ignored(column))
                || [Role::Summary, Role::Order]
                    .iter()
                    .any(|&role| draft.with(role).contains(&column))
        };
        let dated = Vec::from_iter(
            (0..columns.width).filter(is_open).filter(|&column| holds_times(table, column)),
        );
        if self.rules.edges_before.is_none() {
            return match dated.into_iter().find(|&column| draft.is_free(column)) {
                Some(column) if self.has_new_split_by_time() => bail!(
                    "{}: {} dates the edges, and under --split-by those that followed a node's outcome would give \
                     its label away; pass --edges-before DATE to drop the later rows, or --ignore {} to keep them all",
                    columns.file,
                    columns.title(column),
                    columns.reference(column)
                ),
                _ => Ok(()),
            };
        }
        let known =
            file.known.as_ref().and_then(|known| keys_with(&known.columns, Role::Time).next());
        match (known, &dated[..]) {
            (Some(name), _) => bail!(
                "{} has no column {}, by which --edges-before cuts it; add that, or name another with --edge-time",
                columns.file,
                quoted(name)
            ),
            (None, []) => Ok(()),
            (None, &[only]) => draft.give(Role::Time, [only]),
            (None, _) => bail!(
                "{}: any of {} may date the edges for --edges-before; name one with --edge-time",
                columns.file,
                columns.titles(dated)
            ),
        }
    }

    /// A model that was split by time has had its answer.
    fn has_new_split_by_time(&self) -> bool {
        let has_order = |schema: &Schema| schema.keys_with(Role::Order).next().is_some();
        has_order(&self.schema)
            && !self.rules.is_of_links()
            && !self.model.is_some_and(|model| has_order(&model.recipe.schema))
    }
}

/// To miss such a column would leak the future, so any one sign is enough.
fn holds_times(Table { columns, sample, .. }: &Table, column: usize) -> bool {
    let filled = Vec::from_iter(sample.column(column).filter(|cell| !cell::is_missing(cell)));
    let are_mostly = |test: &dyn Fn(&[u8]) -> bool| {
        2 * filled.iter().filter(|cell| test(cell)).count() > filled.len()
    };
    let heading = columns.name(column).map(words).unwrap_or_default();
    let is_headed_so = heading.iter().any(|word| TIME_WORDS.contains(&&**word))
        || heading.last().is_some_and(|last| last == "at" || last == "on");
    let is_unix_time = |cell: &[u8]| {
        let is_recent =
            |number: f64| [1.0, 1e3].iter().any(|unit| RECENT_SECONDS.contains(&(number / unit)));
        cell::number(cell).is_some_and(is_recent)
    };
    let is_packed_date = |cell: &[u8]| match cell {
        [b'1', b'9', ..] | [b'2', b'0', ..] if cell.len() == 8 => {
            dates::is_date(&[&cell[..4], b"-", &cell[4..6], b"-", &cell[6..]].concat())
        }
        _ => false,
    };
    columns.declared(column) == Some(Declared::Time)
        || are_mostly(&dates::is_date)
        || (is_headed_so && are_mostly(&|cell| cell.iter().any(u8::is_ascii_digit)))
        || are_mostly(&is_unix_time)
        || are_mostly(&is_packed_date)
}
