//! Finds where a text table begins, below comments and titles, and whether it has a header.

use std::cmp::Reverse;
use std::collections::HashSet;

use anyhow::{Context, Result, bail};

use super::{Columns, Reading, cell};
use crate::data::IdLookup;
use crate::data::wording::{counted, listed, quoted};

/// How far down a header may be.
const MOST_TITLES: usize = 20;

/// A row near the top of the file. It has one cell at least.
pub struct Row {
    pub line: u64,
    pub cells: Vec<Vec<u8>>,
    /// Those that hold `NA` in quotes.
    pub text_nas: Vec<usize>,
}

impl Row {
    fn filled(&self) -> usize {
        self.cells.iter().filter(|cell| !cell.is_empty()).count()
    }

    /// The number of cells up to the last that is filled.
    fn extent(&self) -> usize {
        self.cells.iter().rposition(|cell| !cell.is_empty()).map_or(0, |last| last + 1)
    }

    fn uncommented(&self) -> Row {
        let first = self.cells[0][1..].trim_ascii().to_vec();
        let cells =
            Some(first).filter(|first| !first.is_empty() || self.cells.len() == 1).into_iter();
        let cells = cells.chain(self.cells[1..].iter().cloned()).collect();
        // It is only ever a header, so none of its cells is a label.
        Row { line: self.line, cells, text_nas: Vec::new() }
    }
}

#[derive(Default)]
pub struct Top {
    /// The first row of data.
    pub data: usize,
    pub width: usize,
    pub names: Option<Vec<String>>,
    pub notes: Vec<String>,
}

pub fn is_comment(first_cell: &[u8]) -> bool {
    const SPREADSHEET_ERRORS: [&str; 6] =
        ["#N/A", "#DIV/0!", "#REF!", "#VALUE!", "#NAME?", "#NUM!"];
    matches!(first_cell.first(), Some(b'#' | b'%'))
        && !cell::is_one_of(first_cell, &SPREADSHEET_ERRORS)
}

/// `may_have_row_names` says that the file looks like R's `write.table`, which gives them no heading.
pub fn find(
    rows: &[Row],
    reading: Reading,
    columns: &Columns,
    may_have_row_names: bool,
) -> Result<Top> {
    let judge = Judge::new(rows, reading);
    let mut first = rows.iter().position(|row| !judge.is_remark(row)).unwrap_or(rows.len());
    // Below Matrix Market's banner, the first row gives sizes.
    if first < rows.len() && rows[0].cells[0].starts_with(b"%%MatrixMarket") {
        first += 1;
    }
    if first == rows.len() {
        return Ok(Top { data: first, ..Top::default() });
    }

    let mut notes = Vec::new();
    let commented = first
        .checked_sub(1)
        .filter(|&above| is_comment(&rows[above].cells[0]))
        .map(|above| &rows[above]);
    let uncommented = commented.map(Row::uncommented);
    let in_comment = [uncommented.as_ref(), commented].into_iter().flatten();
    let in_comment = in_comment
        .into_iter()
        .find(|row| row.extent() == rows[first].extent() && judge.headings(row) > 0);
    let (header, data) = match (reading.header, judge.header_among(&rows[first..]), in_comment) {
        (Some(false), ..) => (None, first),
        (_, Some(titles), _) => {
            let header = &rows[first + titles];
            if titles > 0 {
                notes.push(format!(
                    "{}: skipped {} above the header",
                    columns.file,
                    counted(titles, "row")
                ));
            }
            if judge.headings(header) == 0 && reading.header.is_none() && reading.ids.is_some() {
                let (place, flags) = (columns.place(header.line), reading.flags);
                notes.push(format!(
                    "{place} is read as a header; --{flags}-header=false reads it as data"
                ));
            }
            (Some(header), first + titles + 1)
        }
        (_, None, Some(header)) => (Some(header), first),
        (Some(true), ..) => (Some(&rows[first]), first + 1),
        _ if judge.verdict(&rows[first]) == Verdict::Data || !judge.is_full(&rows[first]) => {
            (None, first)
        }
        _ => bail!(
            "{}: cannot tell whether the row {} is a header; pass --{flags}-header if it is, \
             --{flags}-header=false if it is data, or --{flags}-skip to skip a title",
            columns.place(rows[first].line),
            listed(rows[first].cells.iter().map(quoted)),
            flags = reading.flags
        ),
    };

    let body = &rows[data..];
    let name = |header: &Row| -> Result<Vec<String>> {
        let names = header.cells.iter().map(|name| cell::text(name).map(String::from));
        names.collect::<Result<_>>().with_context(|| columns.place(header.line))
    };
    let mut names = header.map(name).transpose()?;
    if let Some(names) = &mut names
        && may_have_row_names
        && !body.is_empty()
        && body.iter().all(|row| row.cells.len() == names.len() + 1)
    {
        names.insert(0, String::new());
    }
    // Without a header, a title must not set the width: it is the row to be refused.
    let model = header.or(body.iter().find(|row| judge.is_full(row))).unwrap_or(&rows[first]);
    let cells = names.as_ref().map_or(model.cells.len(), Vec::len);
    // Spreadsheets leave empty columns on the right.
    let used = body.iter().chain(header).map(Row::extent).max().unwrap_or(0);
    let width = if reading.keep_empty_rows && header.is_none() { cells } else { cells.min(used) };
    names.iter_mut().for_each(|names| names.truncate(width));
    Ok(Top { data, width, names, notes })
}

/// The cells of these rows that name a node. They are looked up together, since each request may
/// take a pass over all ids.
fn ids_among<'a>(rows: &'a [Row], lookup: &IdLookup) -> HashSet<&'a [u8]> {
    let cells: Vec<&[u8]> = rows.iter().flat_map(|row| &row.cells).map(Vec::as_slice).collect();
    let nodes = lookup.find_each(&cells);
    cells.into_iter().zip(nodes).filter_map(|(cell, node)| node.and(Some(cell))).collect()
}

#[derive(PartialEq)]
enum Verdict {
    Header,
    Data,
    Unsure,
}

struct Judge<'a> {
    reading: Reading<'a>,
    /// The cells of the head that name a node.
    ids: HashSet<&'a [u8]>,
    /// The later rows of the head, which are taken to be data.
    body: &'a [Row],
    /// The columns that hold numbers there.
    numeric: Vec<usize>,
    /// How many cells such a row fills.
    filled: usize,
}

impl<'a> Judge<'a> {
    fn new(rows: &'a [Row], reading: Reading<'a>) -> Self {
        let ids = reading.ids.map(|(lookup, _)| ids_among(rows, lookup)).unwrap_or_default();
        let comments = rows.iter().take_while(|row| is_comment(&row.cells[0])).count();
        let rows = if comments < rows.len() { &rows[comments..] } else { rows };
        let body = &rows[rows.len().div_ceil(2).min(MOST_TITLES + 1)..];
        let is_numeric = |&column: &usize| {
            let cells = body
                .iter()
                .take(16)
                .filter_map(|row| row.cells.get(column))
                .filter(|cell| !cell::is_missing(cell));
            cells.fold(0, |balance, cell| balance + if cell::is_numeric(cell) { 1 } else { -1 }) > 0
        };
        let numeric =
            (0..body.first().map_or(0, |row| row.cells.len())).filter(is_numeric).collect();
        let mut filled: Vec<usize> = rows.iter().map(Row::filled).collect();
        filled.sort_unstable();
        Judge {
            reading,
            ids,
            body,
            numeric,
            filled: filled.get(filled.len() / 2).copied().unwrap_or(0),
        }
    }

    /// A comment, or Excel's hint at the delimiter. An id may begin with `#` too.
    fn is_remark(&self, row: &Row) -> bool {
        let first = &row.cells[0];
        let is_prose = first.get(1).is_none_or(u8::is_ascii_whitespace)
            || !self.is_full(row)
            || self.headings(row) > 0;
        // A number in a comment may happen to be an id, but a name hardly.
        let is_named_node =
            |cell: &Vec<u8>| !cell::is_numeric(cell) && self.ids.contains(cell.as_slice());
        let is_data = self.is_surely_data(row)
            || (row.filled() == self.filled && row.cells.iter().any(is_named_node));
        (is_comment(first) && (is_prose || !is_data))
            || (first.starts_with(b"sep=") && row.filled() == 1)
    }

    /// Whether a row has enough cells to be more than a title.
    fn is_full(&self, row: &Row) -> bool {
        2 * row.filled() > self.filled && row.filled() >= self.filled.min(2)
    }

    /// How many cells are headings that such a table is known to have.
    fn headings(&self, row: &Row) -> usize {
        let recurs = |column: usize| {
            self.body
                .iter()
                .filter(|other| {
                    other.line > row.line && other.cells.get(column) == row.cells.get(column)
                })
                .count()
                > 1
        };
        (0..row.cells.len())
            .filter(|&column| (self.reading.is_heading)(&row.cells[column]) && !recurs(column))
            .count()
    }

    fn known_ids(&self, row: &Row) -> usize {
        row.cells.iter().filter(|cell| self.ids.contains(cell.as_slice())).count()
    }

    /// How many of the numeric columns hold a number in this row, and how many hold text.
    fn numbers_and_texts(&self, row: &Row) -> (usize, usize) {
        let cells = self
            .numeric
            .iter()
            .filter_map(|&column| row.cells.get(column))
            .filter(|cell| !cell::is_missing(cell));
        let numbers = cells.clone().filter(|cell| cell::is_numeric(cell)).count();
        (numbers, cells.count() - numbers)
    }

    fn is_surely_data(&self, row: &Row) -> bool {
        match self.reading.ids {
            Some((_, needed)) => self.known_ids(row) >= needed,
            None => matches!(self.numbers_and_texts(row), (1.., 0)),
        }
    }

    fn verdict(&self, row: &Row) -> Verdict {
        // pandas numbers the columns that have no names, after an empty cell for its index.
        let has_index =
            row.cells[0].is_empty() && self.body.iter().all(|row| !row.cells[0].is_empty());
        let numbered = &row.cells[usize::from(has_index)..];
        let is_numbered = numbered
            .iter()
            .enumerate()
            .all(|(column, cell)| *cell == column.to_string().as_bytes());
        let headings = self.headings(row);
        if is_numbered && (numbered.len() >= 5 || (has_index && !numbered.is_empty())) {
            return Verdict::Header;
        }
        if let Some((_, needed)) = self.reading.ids {
            let is_number = |cell: &Vec<u8>| cell::is_numeric(cell);
            let has_digits = row.cells.iter().flatten().any(u8::is_ascii_digit);
            return match self.known_ids(row) {
                known if known >= needed && headings >= needed => Verdict::Unsure,
                known if known >= needed && headings == 0 => Verdict::Data,
                _ if headings > 0 && self.known_ids(row) < needed => Verdict::Header,
                1.. => Verdict::Data,
                0 if has_index => Verdict::Header,
                0 if row.cells.iter().any(is_number) => Verdict::Data,
                // One unknown word may as well be a mistyped id.
                0 if row.filled() > 1 && (!has_digits || self.numbers_and_texts(row).1 > 0) => {
                    Verdict::Header
                }
                0 => Verdict::Unsure,
            };
        }
        match self.numbers_and_texts(row) {
            _ if headings > 0 => Verdict::Header,
            (0, 1..) => Verdict::Header,
            _ if is_numbered && numbered.len() >= 3 => Verdict::Unsure,
            (1.., 0) => Verdict::Data,
            _ if row.cells.iter().all(|cell| cell::is_numeric(cell) || cell::is_missing(cell)) => {
                Verdict::Data
            }
            _ => Verdict::Unsure,
        }
    }

    /// How many titles are above the header, if there is one.
    fn header_among(&self, rows: &[Row]) -> Option<usize> {
        let is_header = |row: &Row| self.verdict(row) == Verdict::Header;
        let above_data = rows.iter().take(MOST_TITLES + 1).enumerate();
        let above_data =
            above_data.take_while(|(_, row)| is_header(row) || !self.is_surely_data(row));
        let mut full = above_data
            .filter(|(_, row)| self.is_full(row) || row.cells[0].is_empty() && is_header(row));
        let named = full
            .clone()
            .filter(|(_, row)| self.headings(row) > 0)
            .min_by_key(|(_, row)| Reverse(self.headings(row)));
        named.or(full.next()).filter(|(_, row)| is_header(row)).map(|(titles, _)| titles)
    }
}
