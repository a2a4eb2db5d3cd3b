//! Finds where a text table begins, below comments and titles, and whether it has a header.

use std::cmp::Reverse;
use std::collections::HashSet;

use anyhow::{Context, Result, ensure};
use vrgnn_store::IdLookup;
use vrgnn_store::wording::{counted, listed, quoted};

use super::{Columns, Reading, cell};

/// How far down a header may be.
const MOST_TITLES: usize = 20;
/// Fewer rows show no pattern.
const LEAST_BODY: usize = 4;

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
    /// As [`super::Table::matrix_size`].
    pub matrix_size: Option<[u64; 2]>,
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
    let mut top = Top::default();
    let has_header = match reading.is_located {
        true => {
            top.data = usize::from(reading.header == Some(true)).min(rows.len());
            top.data == 1
        }
        false => locate(rows, &judge, columns, &mut top)?,
    };
    let header = has_header.then(|| &rows[top.data - 1]);
    let in_comment = header.filter(|row| is_comment(&row.cells[0])).map(Row::uncommented);
    let fits = |row: &&Row| rows.get(top.data).is_none_or(|below| row.extent() == below.extent());
    let header = in_comment.as_ref().filter(fits).or(header);
    let Some(first) = header.or(rows.get(top.data)) else { return Ok(top) };
    let data = top.data;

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
    let model = header.or(body.iter().find(|row| judge.is_full(row))).unwrap_or(first);
    let cells = names.as_ref().map_or(model.cells.len(), Vec::len);
    // Spreadsheets leave empty columns on the right.
    let used = body.iter().chain(header).map(Row::extent).max().unwrap_or(0);
    let width = if reading.keep_empty_rows && header.is_none() { cells } else { cells.min(used) };
    names.iter_mut().for_each(|names| names.truncate(width));
    Ok(Top { width, names, ..top })
}

/// The rows and columns that a Matrix Market file gives above its entries. Such files often lack their banner.
fn matrix_size(rows: &[Row], first: usize, file: &str) -> Option<[u64; 2]> {
    let has_banner = rows[0].cells[0].trim_ascii().to_ascii_lowercase().ends_with(b"%matrixmarket");
    let is_named_so = file.to_lowercase().trim_end_matches(".gz").ends_with(".mtx");
    let whole = |cell: &Vec<u8>| str::from_utf8(cell).ok()?.parse::<u64>().ok();
    let sizes: Vec<u64> = rows.get(first)?.cells.iter().map(whole).collect::<Option<_>>()?;
    let is_sizes = (has_banner && sizes.len() >= 2) || (is_named_so && sizes.len() == 3);
    is_sizes.then(|| [sizes[0], sizes[1]])
}

/// Sets where the data begins, and says whether the row above that is a header.
fn locate(rows: &[Row], judge: &Judge, columns: &Columns, top: &mut Top) -> Result<bool> {
    let reading = judge.reading;
    let mut first = rows.iter().position(|row| !judge.is_remark(row)).unwrap_or(rows.len());
    if first < rows.len() && reading.skip == 0 {
        top.matrix_size = matrix_size(rows, first, &columns.file);
        first += usize::from(top.matrix_size.is_some());
    }
    top.data = first;
    if first == rows.len() || reading.header == Some(false) || top.matrix_size.is_some() {
        return Ok(false);
    }

    if let Some(titles) = judge.header_among(&rows[first..]) {
        let header = &rows[first + titles];
        if titles > 0 {
            let titles = counted(titles, "row");
            top.notes.push(format!("{}: skipped {titles} above the header", columns.file));
        }
        if judge.headings(header) == 0 && reading.header.is_none() && reading.ids.is_some() {
            top.notes.push(format!(
                "{} is read as a header; --{}-header=false reads it as data",
                columns.place(header.line),
                reading.flags
            ));
        }
        top.data = first + titles + 1;
        return Ok(true);
    }
    let above = first.checked_sub(1).map(|above| &rows[above]);
    let is_header = |row: &Row| row.extent() == rows[first].extent() && judge.headings(row) > 0;
    if above.is_some_and(|row| {
        is_comment(&row.cells[0]) && (is_header(&row.uncommented()) || is_header(row))
    }) {
        return Ok(true);
    }
    if reading.header == Some(true) {
        top.data = first + 1;
        return Ok(true);
    }
    ensure!(
        judge.verdict(&rows[first]) == Verdict::Data || !judge.is_full(&rows[first]),
        "{}: cannot tell whether the row {} is a header; pass --{flags}-header if it is, \
         --{flags}-header=false if it is data, or --{flags}-skip to skip a title",
        columns.place(rows[first].line),
        listed(rows[first].cells.iter().map(quoted)),
        flags = reading.flags
    );
    Ok(false)
}

/// The cells of these rows that name a node. They are looked up together, since each request may
/// take a pass over all ids.
fn ids_among<'a>(rows: &'a [Row], lookup: &IdLookup) -> HashSet<&'a [u8]> {
    let cells: Vec<&[u8]> = rows.iter().flat_map(|row| &row.cells).map(Vec::as_slice).collect();
    let nodes = lookup.find_each(&cells);
    cells.into_iter().zip(nodes).filter_map(|(cell, node)| node.and(Some(cell))).collect()
}

fn has_digit(cell: &[u8]) -> bool {
    cell.iter().any(u8::is_ascii_digit)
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
            let has_digits = row.cells.iter().any(|cell| has_digit(cell));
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
            // Ids such as `u7` have digits, and their headings have none.
            _ if self.lacks_the_digits_below(row) => Verdict::Header,
            _ if self.has_the_digits_below(row) => Verdict::Data,
            _ => Verdict::Unsure,
        }
    }

    fn always_has_digits(&self, column: usize) -> bool {
        let has_digits = |row: &Row| row.cells.get(column).is_some_and(|cell| has_digit(cell));
        self.body.len() >= LEAST_BODY && self.body.iter().all(has_digits)
    }

    fn lacks_the_digits_below(&self, row: &Row) -> bool {
        !row.cells.iter().any(|cell| has_digit(cell))
            && (0..row.cells.len()).any(|column| self.always_has_digits(column))
    }

    /// Whether the row is spelt like the one that ends the head, but for its digits.
    fn has_the_digits_below(&self, row: &Row) -> bool {
        let letters = |row: &Row| {
            Vec::from_iter(row.cells.concat().into_iter().filter(|byte| !byte.is_ascii_digit()))
        };
        (0..row.cells.len())
            .all(|column| self.always_has_digits(column) && has_digit(&row.cells[column]))
            && self.body.last().is_some_and(|last| letters(last) == letters(row))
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
