//! Finds how a text file is spelt: its delimiter, its header and its decimal mark.

use std::path::Path;

use anyhow::{Result, bail};
use vrgnn_store::schema::{ColumnList, Spelling};
use vrgnn_store::wording::quoted;

use super::Inference;
use crate::table::{Placed, Reading, Table, cell};

/// What an earlier schema says of a file.
pub type Known<'a> = Option<(Spelling, &'a ColumnList)>;

impl Inference<'_> {
    /// `reading` has what the flags say. The table's spelling is complete.
    pub(super) fn open(&mut self, path: &Path, reading: Reading, known: Known) -> Result<Table> {
        let mut found = self.locate(path, reading, known)?;
        std::mem::take(&mut found.notes).into_iter().for_each(|note| self.note(note));
        // What is inferred from here on is then what `read` will see.
        let table = self.opener.spelt(path, found.spelling, reading.flags)?;
        let earlier = known.and_then(|(spelling, _)| spelling.decimal_comma);
        let decimal_comma = self.decimal_comma(&table, earlier)?;
        let spelling = Spelling { decimal_comma, ..found.spelling };
        Ok(table.with(spelling, found.matrix_size))
    }

    fn locate(&self, path: &Path, reading: Reading, known: Known) -> Result<Table> {
        let Some((spelling, columns)) = known else { return self.opener.table(path, reading) };
        let as_before = Reading {
            delimiter: reading.delimiter.or(spelling.delimiter),
            header: reading.header.or(spelling.header),
            skip: if reading.skip > 0 { reading.skip } else { spelling.skip.unwrap_or(0) },
            ..reading
        };
        if self.files.are_written {
            return self.opener.table(path, as_before);
        }
        // A new export has a spelling of its own. The model's holds only for what that does not show.
        let shows_header = |table: &Table| {
            table.columns.names.is_some()
                && (spelling.header == Some(false)
                    || !Placed::present(columns, &table.columns).0.is_empty())
        };
        match self.opener.table(path, reading) {
            Ok(table) if shows_header(&table) => Ok(table),
            own if spelling.header == Some(false) => self.opener.table(path, as_before).or(own),
            own => self.opener.table(path, as_before).ok().filter(shows_header).map_or(own, Ok),
        }
    }

    /// What the user says, or else what the cells show. `earlier` is an earlier schema's.
    fn decimal_comma(&self, table: &Table, earlier: Option<bool>) -> Result<Option<bool>> {
        let columns = 0..table.columns.width;
        let spelt = columns
            .filter(|&column| table.sample.rows() > 0 && table.sample.typed(0, column).is_none());
        let cells = spelt.flat_map(|column| table.sample.column(column));
        let signs = Vec::from_iter(cells.clone().filter_map(cell::has_decimal_comma));
        let shows_comma = !signs.is_empty() && !signs.contains(&false);
        let is_semicolons = table.spelling.delimiter == Some(';');
        let given = self.flags.decimal_comma.or(earlier.filter(|_| self.files.are_written));
        if let Some(given) = given {
            // A flag is for all files, and Parquet's numbers have no spelling.
            return Ok(Some(given).filter(|_| table.spelling.delimiter.is_some() || shows_comma));
        }
        if shows_comma && (is_semicolons || earlier == Some(true)) {
            return Ok(Some(true));
        }
        // Semicolons come from places where a point groups thousands.
        let mut doubtful = cells.filter(|cell| signs.is_empty() && cell::may_group_thousands(cell));
        match doubtful.next() {
            Some(cell) if cell.contains(&b'.') && is_semicolons => bail!(
                "{}: the point in {} may be a decimal one, or group thousands; pass \
                 --decimal-comma=false for the first, or --decimal-comma for the second",
                table.columns.file,
                quoted(cell)
            ),
            Some(cell) if cell.contains(&b',') => Ok(earlier),
            _ => Ok(earlier.filter(|&comma| !comma && !shows_comma)),
        }
    }
}
