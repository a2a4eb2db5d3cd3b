//! Reads a Parquet file as the table that a CSV of it would be. A list becomes `[1,2]` or `["a","b"]`.

use std::cell::Cell;
use std::fs::File;
use std::io::Write;
use std::panic::{AssertUnwindSafe, catch_unwind, set_hook, take_hook};
use std::sync::Once;

use anyhow::{Context, Result, anyhow, bail, ensure};
use parquet::basic::{ConvertedType, LogicalType};
use parquet::column::reader::{ColumnReader, ColumnReaderImpl};
use parquet::data_type::DataType;
use parquet::file::reader::{FileReader, SerializedFileReader};
use parquet::schema::types::{ColumnDescPtr, ColumnDescriptor};

use super::{Batch, Columns, Rows, Table};
use crate::data::contents::hexadecimal;
use crate::data::limits;

const VALUES_A_BATCH: i64 = 1 << 15;

pub fn open(name: String, file: File) -> Result<Table> {
    let file = guarded(&name, || Ok(SerializedFileReader::new(file)?))?;
    let schema = file.metadata().file_metadata().schema_descr_ptr();
    let heading = |(leaf, column): (usize, &ColumnDescPtr)| match column.max_rep_level() {
        0 => column.path().string(),
        _ => schema.get_column_root(leaf).name().to_owned(),
    };
    let names: Vec<String> = schema.columns().iter().enumerate().map(heading).collect();
    let columns =
        Columns { file: name.clone(), width: names.len(), names: Some(names), unit: "row" };
    let mut rest =
        Parquet { name, file, next_group: 0, readers: Vec::new(), step: 0, left: 0, rows: 0 };
    let mut sample = Batch::new(columns.width);
    rest.fill(&mut sample)?;
    Ok(Table { columns, sample, notes: Vec::new(), rest: Box::new(rest) })
}

thread_local! {
    static IS_GUARDED: Cell<bool> = const { Cell::new(false) };
}

/// The library asserts on some damage instead of reporting it. Here that becomes an error, and the
/// panic hook keeps quiet about it.
fn guarded<T>(name: &str, read: impl FnOnce() -> Result<T>) -> Result<T> {
    static QUIET_HOOK: Once = Once::new();
    QUIET_HOOK.call_once(|| {
        let usual = take_hook();
        set_hook(Box::new(move |panic| {
            if !IS_GUARDED.get() {
                usual(panic);
            }
        }));
    });
    IS_GUARDED.set(true);
    let result = catch_unwind(AssertUnwindSafe(read))
        .unwrap_or_else(|_| Err(anyhow!("its pages make no sense")));
    IS_GUARDED.set(false);
    const REMEDY: &str = "write it again, with Snappy, gzip, LZ4 or Zstandard";
    result.with_context(|| format!("cannot read the Parquet file {name}; {REMEDY}"))
}

struct Parquet {
    name: String,
    file: SerializedFileReader<File>,
    next_group: usize,
    readers: Vec<(ColumnDescPtr, ColumnReader)>,
    /// How many rows of this group make a batch, and how many are left.
    step: usize,
    left: usize,
    rows: u64,
}

impl Rows for Parquet {
    fn fill(&mut self, batch: &mut Batch) -> Result<()> {
        guarded(&self.name.clone(), || {
            while self.left == 0 && self.next_group < self.file.num_row_groups() {
                self.start_group()?;
            }
            let rows = self.step.min(self.left);
            if rows == 0 {
                return Ok(());
            }
            // One after another, because the readers share the file's position.
            let columns =
                self.readers.iter_mut().map(|(column, reader)| read_column(column, reader, rows));
            let columns: Vec<Cells> = columns.collect::<Result<_>>()?;
            for row in 0..rows {
                self.rows += 1;
                let cells = columns.iter().map(|cells| {
                    cells.bytes[cells.bounds[row]..cells.bounds[row + 1]].trim_ascii()
                });
                batch.push(self.rows, cells).map_err(|_| anyhow!("a row group lacks columns"))?;
            }
            self.left -= rows;
            Ok(())
        })
    }
}

impl Parquet {
    fn start_group(&mut self) -> Result<()> {
        let group = self.file.get_row_group(self.next_group)?;
        let (rows, chunks) = (group.metadata().num_rows(), group.metadata().columns());
        ensure!(!chunks.is_empty(), "it has no columns");
        let values_a_row =
            chunks.iter().map(|chunk| chunk.num_values()).fold(0, i64::saturating_add)
                / rows.max(1);
        ensure!(
            values_a_row <= 4 * limits::COLUMNS as i64,
            "its rows have more values than the limit of {}",
            limits::COLUMNS
        );
        let reader =
            |index: usize| Ok((chunks[index].column_descr_ptr(), group.get_column_reader(index)?));
        self.readers = (0..chunks.len()).map(reader).collect::<Result<_>>()?;
        self.step = (VALUES_A_BATCH / values_a_row.max(1)).max(1) as usize;
        self.left = rows.try_into()?;
        self.next_group += 1;
        Ok(())
    }
}

struct Cells {
    bytes: Vec<u8>,
    bounds: Vec<usize>,
}

fn read_column(column: &ColumnDescriptor, reader: &mut ColumnReader, rows: usize) -> Result<Cells> {
    use ConvertedType::{DATE, DECIMAL, UINT_32, UINT_64};
    let (kind, logical) = (column.converted_type(), column.logical_type_ref());
    // The unit keeps a time from passing for a feature.
    let is_time = kind == DATE
        || matches!(logical, Some(LogicalType::Time { .. } | LogicalType::Timestamp { .. }));
    let integer = |value: i128, out: &mut Vec<u8>| match kind {
        DECIMAL if column.type_scale() != 0 => {
            write!(out, "{value}e{}", -i64::from(column.type_scale()))
        }
        _ => write!(out, "{value}{}", if is_time { " ticks" } else { "" }),
    };
    let binary = |bytes: &[u8], out: &mut Vec<u8>| match (kind, logical, bytes) {
        (DECIMAL, _, [first, rest @ ..]) if rest.len() < 16 => integer(
            rest.iter()
                .fold(i128::from(*first as i8), |value, &byte| value << 8 | i128::from(byte)),
            out,
        ),
        (_, Some(LogicalType::Float16), &[low, high]) => {
            write!(out, "{}", half::f16::from_le_bytes([low, high]).to_f64())
        }
        (_, Some(LogicalType::Uuid), _) if bytes.len() == 16 => {
            write!(
                out,
                "{}",
                [0..4, 4..6, 6..8, 8..10, 10..16].map(|part| hexadecimal(&bytes[part])).join("-")
            )
        }
        _ if column.max_rep_level() == 0 => out.write_all(bytes),
        _ => {
            let quote: &[u8] = if bytes.contains(&b'"') { b"'" } else { b"\"" };
            out.write_all(&[quote, bytes, quote].concat())
        }
    };
    match reader {
        ColumnReader::BoolColumnReader(reader) => render(column, reader, rows, |&value, out| {
            out.write_all(if value { b"True" } else { b"False" })
        }),
        ColumnReader::Int32ColumnReader(reader) => render(column, reader, rows, |&value, out| {
            integer(if kind == UINT_32 { (value as u32).into() } else { value.into() }, out)
        }),
        ColumnReader::Int64ColumnReader(reader) => render(column, reader, rows, |&value, out| {
            integer(if kind == UINT_64 { (value as u64).into() } else { value.into() }, out)
        }),
        ColumnReader::Int96ColumnReader(reader) => {
            render(column, reader, rows, |_, out| out.write_all(b"time"))
        }
        // Widened first, so that parsing it as a double and narrowing gives the same bits.
        ColumnReader::FloatColumnReader(reader) => {
            render(column, reader, rows, |&value, out| write!(out, "{}", f64::from(value)))
        }
        ColumnReader::DoubleColumnReader(reader) => {
            render(column, reader, rows, |value, out| write!(out, "{value}"))
        }
        ColumnReader::ByteArrayColumnReader(reader) => {
            render(column, reader, rows, |value, out| binary(value.data(), out))
        }
        ColumnReader::FixedLenByteArrayColumnReader(reader) => {
            render(column, reader, rows, |value, out| binary(value.data(), out))
        }
    }
}

/// Reads `rows` cells. A null is an empty cell, or NaN within a list.
fn render<T: DataType>(
    column: &ColumnDescriptor,
    reader: &mut ColumnReaderImpl<T>,
    rows: usize,
    write: impl Fn(&T::T, &mut Vec<u8>) -> std::io::Result<()>,
) -> Result<Cells> {
    let (mut definitions, mut repetitions, mut values) = (Vec::new(), Vec::new(), Vec::new());
    let (records, _, levels) =
        reader.read_records(rows, Some(&mut definitions), Some(&mut repetitions), &mut values)?;
    let (is_list, entry_level) = (column.max_rep_level() > 0, column.repeated_ancestor_def_level());
    let (mut values, mut cells) = (values.iter(), Cells { bytes: Vec::new(), bounds: vec![0] });
    let continues = |level: usize| repetitions.get(level).is_some_and(|&repetition| repetition > 0);
    for level in 0..levels {
        let (defined, out) = (definitions.get(level).copied().unwrap_or(0), &mut cells.bytes);
        let in_list = is_list && defined + 1 >= entry_level;
        if in_list {
            out.push(if continues(level) { b',' } else { b'[' });
        }
        if defined == column.max_def_level() {
            write(values.next().context("a column lacks values")?, out)?;
        } else if is_list && defined >= entry_level {
            out.extend(b"NaN");
        }
        if !continues(level + 1) {
            out.extend(in_list.then_some(b']'));
            cells.bounds.push(out.len());
        }
    }
    if records != rows || cells.bounds.len() != rows + 1 {
        bail!("the column `{}` is shorter than its row group", column.path().string());
    }
    Ok(cells)
}
