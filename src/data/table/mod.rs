//! Tables in text or Parquet files, as batches of rows whose cells are trimmed bytes.

mod batch;
pub mod cell;
mod columns;
pub mod dates;
mod header;
mod parquet;
mod quotes;
mod text;

use std::fs::File;
use std::io::Read;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use rayon::prelude::*;

pub use self::parquet::hush_parquet_panics;
use super::wording::quoted;
use super::{IdLookup, ImportOptions, limits};
pub use batch::Batch;
pub use columns::{is_id_heading, is_index_heading, simplified, words};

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
    };
}

trait Rows: Send {
    /// Adds the next rows to an empty batch, or none at the end.
    fn fill(&mut self, batch: &mut Batch) -> Result<()>;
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
    pub delimiter: Option<u8>,
    /// The first line of a Matrix Market file, in lower case.
    pub matrix_banner: Option<String>,
    rest: Box<dyn Rows>,
}

impl Table {
    /// Goes by the file's first bytes, not by its name.
    pub fn open(path: &Path, reading: Reading) -> Result<Self> {
        let name = path.display().to_string();
        if path.is_dir() {
            return parquet::open(name, parquet::parts(path)?);
        }
        let (magic, file) = open_with_magic(path)?;
        let table = match &magic[..] {
            [b'P', b'A', b'R', b'1', ..] => parquet::open(name, vec![path.to_owned()])?,
            [b'P', b'K', 3, 4, ..] | [0xD0, 0xCF, 0x11, 0xE0, ..] => {
                bail!(
                    "{name} is a workbook or an archive, not a table; save the sheet as CSV, or \
                     unpack it"
                )
            }
            [0x28, 0xB5, 0x2F, 0xFD, ..]
            | [0xFD, b'7', b'z', b'X', ..]
            | [b'B', b'Z', b'h', _, b'1', b'A', ..] => {
                bail!("{name} is compressed, but not with gzip; unpack it first")
            }
            super::element::MAGIC => bail!(
                "{name} is a .npy array, not a table; see the array layout in `vrgnn import \
                 --help`"
            ),
            [0x1F, 0x8B, ..] => {
                let packed = std::io::Cursor::new(magic).chain(file);
                text::open(name, Box::new(flate2::read::MultiGzDecoder::new(packed)), reading)?
            }
            _ => text::open(name, Box::new(std::io::Cursor::new(magic).chain(file)), reading)?,
        };
        let Columns { file, width, .. } = &table.columns;
        ensure!(
            *width <= limits::COLUMNS,
            "{file} has {width} columns, above the limit of {}",
            limits::COLUMNS
        );
        Ok(table)
    }

    /// What the user said, or a model's user did, or else what the cells show. Between semicolons, a comma
    /// that cannot group thousands is a decimal one, unless another cell has a decimal point.
    pub fn decimal_comma(&self, options: &ImportOptions) -> Option<bool> {
        let cells = (0..self.columns.width).flat_map(|column| self.sample.column(column));
        let mut signs = cells.filter_map(cell::has_decimal_comma).peekable();
        let is_shown = signs.peek().is_some() && signs.all(|sign| sign);
        // Parquet's numbers have no spelling, and a later export may come from another program.
        let is_doubtful = self.columns.unit == "row"
            || (self.delimiter == Some(b',') && options.remembered().decimal_comma == Some(true));
        match options.decimal_comma {
            Some(true) if is_doubtful => is_shown.then_some(true),
            None => (is_shown && self.delimiter == Some(b';')).then_some(true),
            given => given,
        }
    }

    /// How many different cells a column's first rows have.
    pub fn variety(&self, column: usize) -> usize {
        self.sample.column(column).collect::<std::collections::BTreeSet<_>>().len()
    }

    /// Visits every row, a batch at a time, while the next batch is being read.
    pub fn for_each_batch(self, mut visit: impl FnMut(&Batch) -> Result<()> + Send) -> Result<()> {
        let Table { sample: mut batch, mut rest, columns, .. } = self;
        let mut next = Batch::new(columns.width);
        while batch.rows() > 0 {
            next.clear();
            let (filled, visited) = rayon::join(|| rest.fill(&mut next), || visit(&batch));
            visited.and(filled)?;
            std::mem::swap(&mut batch, &mut next);
        }
        Ok(())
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

/// A file's first six bytes, and the file after them.
pub fn open_with_magic(path: &Path) -> Result<(Vec<u8>, File)> {
    let open = || {
        let (mut magic, mut file) = (Vec::new(), File::open(path)?);
        file.by_ref().take(6).read_to_end(&mut magic)?;
        std::io::Result::Ok((magic, file))
    };
    open().with_context(|| format!("cannot read {}", path.display()))
}
