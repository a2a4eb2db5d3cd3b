//! Tables in text or Parquet files, as batches of rows.

mod batch;
pub mod cell;
mod columns;
pub mod dates;
mod header;
mod other_formats;
mod parquet;
mod parquet_cells;
mod parquet_parts;
mod placed;
mod quotes;
mod text;

use std::fs::File;
use std::io::Read;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use rayon::prelude::*;

pub use self::parquet::hush_parquet_panics;
pub use batch::Batch;
pub use columns::{Declared, is_id_heading, is_index_heading, neo4j_tag, simplified, words};
pub use placed::Placed;
use vrgnn_store::schema::Spelling;
use vrgnn_store::wording::quoted;
use vrgnn_store::{IdLookup, limits};

/// What is known about a text table beforehand. A Parquet file says all of this itself.
#[derive(Clone, Copy)]
pub struct Reading<'a> {
    pub delimiter: Option<char>,
    pub header: Option<bool>,
    pub skip: usize,
    /// The word that this table's flags begin with, as in `--edges-header`.
    pub flags: &'static str,
    /// Whether a cell is what such a table's header would hold.
    pub is_heading: &'a dyn Fn(&[u8]) -> bool,
    /// The nodes, and how many of them a row of data names.
    pub ids: Option<(&'a IdLookup, usize)>,
    /// Whether a row of empty cells is a row, as it is for a node without labels.
    pub keep_empty_rows: bool,
    /// Whether the header, or else the data, is known to follow the skipped rows at once.
    pub is_located: bool,
}

impl Reading<'static> {
    /// Comma-separated values with no header, as programs write them.
    pub const BARE: Self = Reading {
        delimiter: Some(','),
        header: Some(false),
        skip: 0,
        flags: "nodes",
        is_heading: &|_| false,
        ids: None,
        keep_empty_rows: false,
        is_located: false,
    };

    /// For a file whose spelling has been found. It leaves nothing to guess.
    pub fn spelt(spelling: Spelling, flags: &'static str) -> Self {
        Reading {
            delimiter: spelling.delimiter,
            header: spelling.header,
            skip: spelling.skip.unwrap_or(0) + spelling.preamble,
            flags,
            is_located: true,
            ..Reading::BARE
        }
    }
}

trait Rows: Send {
    /// Adds the next rows to an empty batch, or none at the end.
    fn fill(&mut self, batch: &mut Batch) -> Result<()>;

    fn need_no_text(&mut self, _columns: &[usize]) {}
}

/// What a table is, apart from its rows.
#[derive(Clone, Default)]
pub struct Columns {
    /// What messages call the file.
    pub file: String,
    pub width: usize,
    pub names: Option<Vec<String>>,
    /// Whether text is marked as such, by its type or as R and pandas can, with quotes.
    pub marks_text: bool,
    /// By column, where the file has types.
    declared: Vec<Option<Declared>>,
    /// "line" or "row".
    unit: &'static str,
}

impl Columns {
    /// Where a row is, for a message.
    pub fn place(&self, line: u64) -> String {
        format!("{}, {} {line}", self.file, self.unit)
    }
}

pub struct Table {
    pub columns: Columns,
    /// The first rows, to tell what the columns hold.
    pub sample: Batch,
    /// What was assumed about the top of the file.
    pub notes: Vec<String>,
    /// As it was given or found, but for the decimal mark.
    pub spelling: Spelling,
    /// In lower case. Matrix Market and KONECT describe their files there.
    pub first_line: String,
    /// The rows and the columns of the matrix, in a Matrix Market file.
    pub matrix_size: Option<[u64; 2]>,
    rest: Box<dyn Rows>,
}

impl Table {
    pub fn open(path: &Path, reading: Reading) -> Result<Self> {
        Self::open_as(path, path.display().to_string(), reading)
    }

    /// Messages call it `name`.
    pub fn open_as(path: &Path, name: String, reading: Reading) -> Result<Self> {
        let table = match text_stream(path, &name)? {
            Some(stream) => text::open(name, stream, reading)?,
            None => parquet::open(name, parquet_parts::parts(path)?)?,
        };
        let Columns { file, width, .. } = &table.columns;
        ensure!(
            *width <= limits::COLUMNS,
            "{file} has {width} columns, above the limit of {}",
            limits::COLUMNS
        );
        Ok(table)
    }

    /// Every cell near the top of a file, whether it turns out to be a title, a heading or data.
    pub fn top_cells(path: &Path, name: String, reading: Reading) -> Result<Vec<Vec<u8>>> {
        if let Some(stream) = text_stream(path, &name)? {
            return text::top_cells(name, stream, reading);
        }
        let Table { columns, sample, .. } = Self::open_as(path, name, reading)?;
        Ok((0..columns.width).flat_map(|column| sample.column(column)).map(Vec::from).collect())
    }

    /// With what was found when the file was first opened.
    pub fn with(self, spelling: Spelling, matrix_size: Option<[u64; 2]>) -> Self {
        Table { spelling, matrix_size, ..self }
    }

    /// Says that these columns will be read only as numbers, so that a typed file need not spell them.
    pub fn need_no_text(&mut self, columns: &[usize]) {
        self.rest.need_no_text(columns);
    }

    /// How many different cells a column's first rows have.
    pub fn variety(&self, column: usize) -> usize {
        self.sample.column(column).collect::<std::collections::BTreeSet<_>>().len()
    }

    /// Visits every row, a batch at a time, while the next batch is being read.
    pub fn for_each_batch(self, mut visit: impl FnMut(&Batch) -> Result<()> + Send) -> Result<()> {
        self.any_batch(|batch| visit(batch).map(|()| false)).map(drop)
    }

    /// The same, until a batch passes the test.
    pub fn any_batch(self, mut test: impl FnMut(&Batch) -> Result<bool> + Send) -> Result<bool> {
        let Table { sample: mut batch, mut rest, columns, .. } = self;
        let mut next = Batch::new(columns.width);
        while batch.rows() > 0 {
            next.clear();
            let (filled, passes) = rayon::join(|| rest.fill(&mut next), || test(&batch));
            if passes? {
                return Ok(true);
            }
            filled?;
            std::mem::swap(&mut batch, &mut next);
        }
        Ok(false)
    }

    /// Visits each cell of a table of plain numbers, an empty one as NaN, and counts the rows.
    pub fn for_each_number(
        self,
        mut visit: impl FnMut(usize, usize, f64) -> Result<()> + Send,
    ) -> Result<usize> {
        let (columns, mut rows, mut numbers) = (self.columns.clone(), 0, Vec::new());
        self.for_each_batch(|batch| {
            let parse = |index| {
                let text = batch.cell(index / columns.width, index % columns.width);
                cell::number(text).or(text.is_empty().then_some(f64::NAN))
            };
            (0..batch.rows() * columns.width)
                .into_par_iter()
                .with_min_len(4096)
                .map(parse)
                .collect_into_vec(&mut numbers);
            for (row, numbers) in numbers.chunks(columns.width).enumerate() {
                for (column, number) in numbers.iter().enumerate() {
                    let number = number.with_context(|| {
                        format!("{} is not a number", quoted(batch.cell(row, column)))
                    });
                    number
                        .and_then(|number| visit(rows + row, column, number))
                        .with_context(|| columns.place(batch.line(row)))?;
                }
            }
            rows += batch.rows();
            Ok(())
        })?;
        Ok(rows)
    }
}

/// A text file's bytes, or `None` for Parquet. It goes by the first bytes, not by the name.
fn text_stream(path: &Path, name: &str) -> Result<Option<text::Stream>> {
    if path.is_dir() {
        return Ok(None);
    }
    let (magic, file) = open_with_magic(path)?;
    other_formats::refuse_binary(name, &magic)?;
    let is_parquet = magic.starts_with(b"PAR1");
    let is_gzip = magic.starts_with(&[0x1F, 0x8B]);
    let bytes = std::io::Cursor::new(magic).chain(file);
    Ok(match () {
        _ if is_parquet => None,
        _ if is_gzip => Some(Box::new(flate2::read::MultiGzDecoder::new(bytes))),
        _ => Some(Box::new(bytes)),
    })
}

/// A file's first six bytes, and the file after them.
pub fn open_with_magic(path: &Path) -> Result<(Vec<u8>, File)> {
    let open = || {
        let (mut magic, mut file) = (Vec::new(), File::open(path)?);
        file.by_ref().take(6).read_to_end(&mut magic)?;
        std::io::Result::Ok((magic, file))
    };
    open().with_context(|| format!("cannot read {}", path.display()))
}
