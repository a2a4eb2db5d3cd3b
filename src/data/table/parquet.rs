//! Reads a Parquet file as the table that a CSV of it would be. A list becomes `[1,2]` or `["a","b"]`.

use std::cell::Cell;
use std::fs::File;
use std::io::Write;
use std::panic::{AssertUnwindSafe, catch_unwind, set_hook, take_hook};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, bail, ensure};
use parquet::basic::{ConvertedType, LogicalType};
use parquet::column::reader::{ColumnReader, ColumnReaderImpl};
use parquet::data_type::DataType;
use parquet::file::reader::{FileReader, SerializedFileReader};
use parquet::schema::types::{ColumnDescPtr, ColumnDescriptor};

use super::{Batch, Columns, Rows, Table};
use crate::data::contents::hexadecimal;
use crate::data::limits;
use crate::data::npz::file_names;
use crate::data::wording::quoted;

const VALUES_A_BATCH: i64 = 1 << 15;

/// The files of a table that Spark or Dask wrote as a folder.
pub fn parts(folder: &Path) -> Result<Vec<PathBuf>> {
    let names = file_names(folder)?.into_iter().filter(|name| !name.starts_with('_'));
    let parts = Vec::from_iter(names.map(|name| folder.join(name)));
    let is_parquet = |part: &PathBuf| {
        super::open_with_magic(part).is_ok_and(|(magic, _)| magic.starts_with(b"PAR1"))
    };
    ensure!(
        !parts.is_empty() && parts.iter().all(is_parquet),
        "{} is a folder, and not one of Parquet files alone; name one table, or write it without partitions",
        folder.display()
    );
    Ok(parts)
}

/// Reads the files one after another. There is at least one.
pub fn open(name: String, mut paths: Vec<PathBuf>) -> Result<Table> {
    paths.reverse();
    let part = Part::open(&name, &paths.pop().expect("a table has a file"))?;
    let names = part.names.clone();
    let columns = Columns {
        file: name.clone(),
        width: names.len(),
        names: Some(names),
        marks_text: true,
        unit: "row",
    };
    let mut rest =
        Parquet { name, part, later_paths: paths, readers: Vec::new(), step: 0, left: 0, rows: 0 };
    let mut sample = Batch::new(columns.width);
    rest.fill(&mut sample)?;
    Ok(Table {
        columns,
        sample,
        notes: Vec::new(),
        delimiter: None,
        matrix_banner: None,
        rest: Box::new(rest),
    })
}

/// One file of a table.
struct Part {
    file: SerializedFileReader<File>,
    names: Vec<String>,
    next_group: usize,
    /// The next value and the step of a last column that only pandas' metadata holds.
    index: Option<[i128; 2]>,
}

impl Part {
    fn open(name: &str, path: &Path) -> Result<Self> {
        let file = guarded(name, || Ok(SerializedFileReader::new(File::open(path)?)?))?;
        let metadata = file.metadata().file_metadata();
        let schema = metadata.schema_descr();
        let mut names = Vec::new();
        for (leaf, column) in schema.columns().iter().enumerate() {
            let root = schema.get_column_root(leaf);
            let has_field = |name: &str| root.get_fields().iter().any(|field| field.name() == name);
            let is_vector =
                root.is_group() && ["type", "size", "indices", "values"].into_iter().all(has_field);
            ensure!(
                !is_vector,
                "{name}: {} is a Spark ML vector; write it as a list, with pyspark.ml.functions.vector_to_array",
                quoted(root.name())
            );
            names.push(if column.max_rep_level() == 0 {
                column.path().string()
            } else {
                root.name().to_owned()
            });
        }
        let pandas =
            metadata.key_value_metadata().into_iter().flatten().find(|entry| entry.key == "pandas");
        let index =
            pandas.and_then(|entry| range_index(entry.value.as_deref()?, metadata.num_rows()));
        let index =
            index.filter(|(heading, _)| !names.contains(heading)).map(|(heading, range)| {
                names.push(heading);
                range
            });
        Ok(Part { file, names, next_group: 0, index })
    }
}

/// The heading, start and step of an index of these rows, unless it only counts them from 0.
fn range_index(pandas: &str, rows: i64) -> Option<(String, [i128; 2])> {
    let pandas: serde_json::Value = serde_json::from_str(pandas).ok()?;
    let index = &pandas["index_columns"][0];
    let [start, stop, step] =
        ["start", "stop", "step"].map(|key| index[key].as_i64().map(i128::from));
    let (start, stop, step) = (start?, stop?, step?);
    let heading = index["name"].as_str();
    let covers_rows = (start + i128::from(rows) * step - stop).abs() < step.abs();
    (covers_rows && (heading.is_some() || [start, step] != [0, 1]))
        .then(|| (heading.unwrap_or("__index_level_0__").to_owned(), [start, step]))
}

thread_local! {
    static IS_GUARDED: Cell<bool> = const { Cell::new(false) };
}

/// Keeps the panic hook quiet about what [`guarded`] catches. Only the owner of the process may call it.
pub fn hush_parquet_panics() {
    let usual = take_hook();
    set_hook(Box::new(move |panic| {
        if !IS_GUARDED.get() {
            usual(panic);
        }
    }));
}

/// The library asserts on some damage instead of reporting it. Here that becomes an error.
fn guarded<T>(name: &str, read: impl FnOnce() -> Result<T>) -> Result<T> {
    IS_GUARDED.set(true);
    let result = catch_unwind(AssertUnwindSafe(read))
        .unwrap_or_else(|_| Err(anyhow!("its pages make no sense")));
    IS_GUARDED.set(false);
    const REMEDY: &str = "write it again, with Snappy, gzip, LZ4 or Zstandard";
    result.with_context(|| format!("cannot read the Parquet file {name}; {REMEDY}"))
}

struct Parquet {
    name: String,
    part: Part,
    /// The last first.
    later_paths: Vec<PathBuf>,
    readers: Vec<(ColumnDescPtr, ColumnReader)>,
    /// How many rows of this group make a batch, and how many are left.
    step: usize,
    left: usize,
    rows: u64,
}

impl Rows for Parquet {
    fn fill(&mut self, batch: &mut Batch) -> Result<()> {
        while self.left == 0 {
            if self.part.next_group < self.part.file.num_row_groups() {
                guarded(&self.name.clone(), || self.start_group())?;
                continue;
            }
            let Some(path) = self.later_paths.pop() else { break };
            let part = Part::open(&self.name, &path)?;
            ensure!(
                part.names == self.part.names,
                "{} has other columns than the part before it; write all parts from one table, without its index",
                path.display()
            );
            self.part = part;
        }
        guarded(&self.name.clone(), || {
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
                let index = self
                    .part
                    .index
                    .as_mut()
                    .map(|[next, step]| std::mem::replace(next, *next + *step).to_string());
                batch
                    .push(self.rows, cells.chain(index.as_ref().map(String::as_bytes)))
                    .map_err(|_| anyhow!("a row group lacks columns"))?;
                let is_na = |&column: &usize| batch.cell(batch.rows() - 1, column) == b"NA";
                batch.mark_text_nas(Vec::from_iter((0..columns.len()).filter(is_na)));
            }
            self.left -= rows;
            Ok(())
        })
    }
}

impl Parquet {
    fn start_group(&mut self) -> Result<()> {
        let group = self.part.file.get_row_group(self.part.next_group)?;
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
        self.part.next_group += 1;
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
        // A whole number is written as one, since it may be an id.
        DECIMAL => match u32::try_from(column.type_scale())
            .ok()
            .and_then(|scale| 10i128.checked_pow(scale))
        {
            Some(unit) if value % unit == 0 => write!(out, "{}", value / unit),
            _ => write!(out, "{value}e{}", -i64::from(column.type_scale())),
        },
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
            render(column, reader, rows, |time, out| write!(out, "{} ticks", time.to_micros()))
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
