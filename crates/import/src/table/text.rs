//! Splits delimited text into rows and cells.

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader, Cursor, Read, Take};

use anyhow::{Context, Result, anyhow, ensure};
use csv::{ByteRecord, ReaderBuilder, Terminator};
use encoding_rs_io::DecodeReaderBytesBuilder;
use indicatif::HumanBytes;
use vrgnn_store::limits;
use vrgnn_store::schema::USUAL_DELIMITERS;
use vrgnn_store::wording::counted;

use super::header::{self, Row, is_comment};
use super::quotes::{Tape, are_quoted};
use super::{Batch, Columns, Declared, Reading, Rows, Spelling, Table, other_formats};

/// How many rows are looked at to find the delimiter and the header.
const HEAD_ROWS: usize = 200;
/// Long rows cut the head short at this size, but not below the least number of rows.
const HEAD_BYTES: usize = 256 << 10;
const LEAST_HEAD_ROWS: usize = 6;
const BUFFER_BYTES: usize = 1 << 16;
/// Line ends added to the file. They close its last row, or else show up in a quote that was left open.
const CLOSING_LINES: usize = 32;

pub type Stream = Box<dyn Read + Send>;

/// A heading may end in this to say that its numbers are codes.
const CATEGORY_SUFFIX: &str = ":category";

/// A file whose first rows have been read.
struct Opened {
    records: Records,
    rows: Vec<Row>,
    delimiter: u8,
    first_line: String,
}

fn read_top(file: String, bytes: Stream, reading: Reading) -> Result<Opened> {
    let mut stream = BufReader::new(
        DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(bytes),
    );
    let (mut head, mut limited) = (Vec::new(), stream.by_ref().take(limits::ROW_BYTES));
    let mut lines = 0;
    while lines < HEAD_ROWS + reading.skip.min(1 << 16)
        && (head.len() < HEAD_BYTES || lines < LEAST_HEAD_ROWS + reading.skip)
    {
        let start = head.len();
        if limited.read_until(b'\n', &mut head).with_context(|| unreadable(&file))? == 0 {
            break;
        }
        lines += usize::from(
            !head[start..].trim_ascii().is_empty()
                && (!is_comment(&head[start..]) || start > HEAD_BYTES),
        );
    }
    ensure!(
        !head.contains(&0),
        "{file} holds zero bytes, so it is not text; save it as CSV in UTF-8"
    );
    let line_end = if head.contains(&b'\r') && !head.contains(&b'\n') { b'\r' } else { b'\n' };
    let delimiter = reading
        .delimiter
        .map_or_else(|| find_delimiter(&head, line_end, reading.skip), |chosen| chosen as u8);
    other_formats::refuse_text(&file, &head)?;
    let first_line = head.split(|&byte| byte == line_end).next().unwrap_or_default();
    let first_line =
        String::from_utf8_lossy(&first_line[..first_line.len().min(200)]).to_lowercase();

    let mut records = Records::new(Box::new(Cursor::new(head).chain(stream)), delimiter, line_end);
    records.columns.file = file;
    records.keep_empty_rows = reading.keep_empty_rows;
    records.flags = reading.flags;
    Ok(Opened { rows: records.head(reading.skip)?, records, delimiter, first_line })
}

pub fn top_cells(file: String, bytes: Stream, reading: Reading) -> Result<Vec<Vec<u8>>> {
    Ok(read_top(file, bytes, reading)?.rows.into_iter().flat_map(|row| row.cells).collect())
}

pub fn open(file: String, bytes: Stream, reading: Reading) -> Result<Table> {
    let Opened { mut records, rows, delimiter, first_line } = read_top(file, bytes, reading)?;
    let is_quoted = first_line.starts_with('"');
    let mut top = header::find(&rows, reading, &records.columns, is_quoted && delimiter != b',')?;
    let columns = &mut records.columns;
    for name in top.names.iter_mut().flatten() {
        let stem = name.strip_suffix(CATEGORY_SUFFIX).map(String::from);
        columns.declared.push(stem.is_some().then_some(Declared::Category));
        stem.into_iter().for_each(|stem| *name = stem);
    }
    let has_header = top.names.is_some();
    columns.width = top.width;
    columns.names = top.names;
    columns.marks_text = is_quoted && has_header;

    let mut sample = Batch::new(top.width);
    for row in &rows[top.data..] {
        records.add(&mut sample, row.line, row.cells.iter().map(Vec::as_slice), &row.text_nas)?;
    }
    if sample.rows() == 0 {
        records.fill(&mut sample)?;
    }
    Ok(Table {
        columns: records.columns.clone(),
        sample,
        notes: top.notes,
        spelling: Spelling {
            delimiter: Some(delimiter.into()),
            header: Some(has_header),
            skip: Some(reading.skip).filter(|&skip| skip > 0),
            preamble: top.data - usize::from(has_header),
            decimal_comma: None,
        },
        first_line,
        matrix_size: top.matrix_size,
        rest: Box::new(records),
    })
}

fn unreadable(file: &str) -> String {
    format!("cannot read {file}; if it is truncated or damaged, copy it again")
}

/// The delimiter that gives the most rows one number of cells; whitespace if none does so for half of them.
fn find_delimiter(head: &[u8], line_end: u8, skip: usize) -> u8 {
    let rows = |delimiter| {
        let mut records = Records::new(Box::new(Cursor::new(head.to_vec())), delimiter, line_end);
        let mut rows = Vec::new();
        // The head may end within a row, and a wrong delimiter may leave a quote open.
        while rows.len() < HEAD_ROWS + skip && records.advance().unwrap_or(false) {
            rows.push(records.row());
        }
        rows.drain(..skip.min(rows.len()));
        let comments = rows.iter().take_while(|row| is_comment(&row.cells[0])).count();
        if comments < rows.len() { rows.split_off(comments) } else { rows }
    };
    let agreement = |delimiter| {
        let (rows, mut widths) = (rows(delimiter), BTreeMap::new());
        // NetworkX ends each row with a dictionary, whose commas delimit nothing.
        let is_split =
            |row: &&Row| row.cells.len() > 1 && !row.cells[0].windows(2).any(|pair| pair == b" {");
        rows.iter()
            .filter(is_split)
            .for_each(|row| *widths.entry(row.cells.len()).or_insert(0) += 1);
        widths.into_values().max().filter(|agreeing| 2 * agreeing >= rows.len())
    };
    // Of equals the last wins. Commas are common within cells, and tabs are not.
    let best = USUAL_DELIMITERS
        .into_iter()
        .filter_map(|delimiter| Some((agreement(delimiter)?, delimiter)));
    best.max_by_key(|&(agreeing, _)| agreeing).map_or(b' ', |(_, delimiter)| delimiter)
}

struct Records {
    reader: csv::Reader<Take<Tape<Stream>>>,
    record: ByteRecord,
    /// The record's cells that hold `NA` in quotes.
    text_nas: Vec<usize>,
    line: u64,
    /// Whether any run of spaces and tabs is one delimiter.
    is_spaced: bool,
    line_end: u8,
    keep_empty_rows: bool,
    columns: Columns,
    flags: &'static str,
}

impl Records {
    fn new(stream: Stream, delimiter: u8, line_end: u8) -> Self {
        let is_spaced = delimiter == b' ';
        let stream = if is_spaced { Box::new(TabsAsSpaces(stream)) } else { stream };
        let stream: Stream = Box::new(stream.chain(Cursor::new([line_end; CLOSING_LINES])));
        let reader = ReaderBuilder::new()
            .has_headers(false)
            .flexible(true)
            .delimiter(delimiter)
            .terminator(Terminator::Any(line_end))
            .buffer_capacity(BUFFER_BYTES)
            .from_reader(Tape::new(stream).take(0));
        let columns = Columns { unit: "line", ..Columns::default() };
        Records {
            reader,
            record: ByteRecord::new(),
            text_nas: Vec::new(),
            line: 0,
            is_spaced,
            line_end,
            keep_empty_rows: false,
            columns,
            flags: "",
        }
    }

    /// Moves to the next row that is not blank.
    fn advance(&mut self) -> Result<bool> {
        loop {
            self.reader.get_mut().set_limit(limits::ROW_BYTES + BUFFER_BYTES as u64);
            let start = self.reader.position().line();
            let first_byte = self.reader.position().byte();
            let found = self
                .reader
                .read_byte_record(&mut self.record)
                .with_context(|| unreadable(&self.columns.file))?;
            let end = self.reader.position();
            self.line = if self.line_end == b'\n' { end.line() - 1 } else { end.record() };
            ensure!(
                self.reader.get_ref().limit() > 0,
                "{}: the row is longer than the limit of {}; look for a quote that is never closed",
                self.columns.place(start),
                HumanBytes(limits::ROW_BYTES)
            );
            if !found {
                return Ok(false);
            }
            ensure!(
                !self.record.as_slice().ends_with(&[self.line_end; CLOSING_LINES]),
                "{}: a quote is never closed; close it, or remove it",
                self.columns.place(start)
            );
            self.find_text_nas(first_byte);
            let is_blank_line = self.record.len() == 1 && !self.record.as_slice().is_empty();
            if self.record.as_slice().first().is_some_and(u8::is_ascii_graphic)
                || self.cells().any(|cell| !cell.is_empty())
                || (self.keep_empty_rows && !is_blank_line && !self.is_spaced)
            {
                return Ok(true);
            }
        }
    }

    fn find_text_nas(&mut self, first_byte: u64) {
        let bytes = self.reader.get_mut().get_mut().since(first_byte);
        self.text_nas.clear();
        if self.record.as_slice().contains(&b'N')
            && self.record.iter().any(|cell| trim(cell) == b"NA")
        {
            let quoted = are_quoted(bytes, self.line_end, self.record.iter());
            let cells = self.record.iter().map(trim).zip(quoted);
            let cells = cells.filter(|(cell, _)| !self.is_spaced || !cell.is_empty()).enumerate();
            let text_nas = cells.filter(|&(_, (cell, is_quoted))| is_quoted && cell == b"NA");
            self.text_nas.extend(text_nas.map(|(column, _)| column));
        }
    }

    fn cells(&self) -> impl Iterator<Item = &[u8]> + Clone {
        let mut in_dictionary = false;
        self.record.iter().map(trim).filter(move |cell| {
            // A dictionary at the end of a spaced row counts as one cell.
            let counts = !self.is_spaced || (!cell.is_empty() && !in_dictionary);
            in_dictionary |= cell.starts_with(b"{'");
            counts
        })
    }

    fn row(&self) -> Row {
        let cells = self.cells().map(<[u8]>::to_vec).collect();
        Row { line: self.line, cells, text_nas: self.text_nas.clone() }
    }

    /// The first rows after `skip`: more of them if all are comments, fewer if they are long.
    fn head(&mut self, skip: usize) -> Result<Vec<Row>> {
        for _ in 0..skip {
            if !self.advance()? {
                break;
            }
        }
        let (mut rows, mut cells, mut uncommented) = (Vec::new(), 0, 0);
        while uncommented < HEAD_ROWS
            && (cells < HEAD_BYTES / 4 || rows.len() < LEAST_HEAD_ROWS)
            && self.advance()?
        {
            ensure!(
                self.record.len() <= 4 * limits::COLUMNS,
                "{}: the row has more cells than the limit of {}",
                self.columns.place(self.line),
                limits::COLUMNS
            );
            let row = self.row();
            cells += row.cells.len() + self.record.as_slice().len() / 64;
            uncommented += usize::from(!is_comment(&row.cells[0]));
            rows.push(row);
        }
        Ok(rows)
    }

    fn add<'a>(
        &self,
        batch: &mut Batch,
        line: u64,
        mut cells: impl Iterator<Item = &'a [u8]> + Clone,
        text_nas: &[usize],
    ) -> Result<()> {
        match batch.push(line, cells.clone()) {
            Err(_) if cells.clone().any(|cell| cell.windows(2).any(|pair| pair == b"\\\"")) => {
                Err(anyhow!(
                    "{}: a quote within a cell has a backslash before it, where CSV doubles it; in Spark, write the \
                 file with .option(\"escape\", '\"'), or as Parquet",
                    self.columns.place(line)
                ))
            }
            Err(count) if !cells.next().is_some_and(is_comment) => Err(anyhow!(
                "{}: the row has {}, but the table has {}; quote any cell that holds the \
                 delimiter (a decimal comma too), or give --delimiter, or --{}-skip if there is a \
                 title",
                self.columns.place(line),
                counted(count, "cell"),
                counted(self.columns.width, "column"),
                self.flags
            )),
            Err(_) => Ok(()),
            Ok(()) => {
                batch.mark_text_nas(text_nas.iter().copied());
                Ok(())
            }
        }
    }
}

impl Rows for Records {
    fn fill(&mut self, batch: &mut Batch) -> Result<()> {
        while !batch.is_full() && self.advance()? {
            // Most files have no cells to drop, and this is the innermost loop of an import.
            match self.is_spaced {
                true => self.add(batch, self.line, self.cells(), &self.text_nas)?,
                false => {
                    self.add(batch, self.line, self.record.iter().map(trim), &self.text_nas)?
                }
            }
        }
        Ok(())
    }
}

/// A cell without the spaces around it, nor the quotes that a leading space hid from the parser.
#[inline]
fn trim(raw: &[u8]) -> &[u8] {
    if let [b'!'..=b'~', .., b'!'..=b'~'] = raw {
        return raw;
    }
    match (raw.first(), raw.trim_ascii()) {
        (Some(b' '), [b'"', inner @ .., b'"']) => inner.trim_ascii(),
        (_, trimmed) => trimmed,
    }
}

struct TabsAsSpaces(Stream);

impl Read for TabsAsSpaces {
    fn read(&mut self, buffer: &mut [u8]) -> std::io::Result<usize> {
        let count = self.0.read(buffer)?;
        buffer[..count]
            .iter_mut()
            .for_each(|byte| *byte = if *byte == b'\t' { b' ' } else { *byte });
        Ok(count)
    }
}
