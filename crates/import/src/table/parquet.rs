//! Reads a Parquet file, or a folder of them, with its columns' types.

use std::cell::Cell;
use std::fs::File;
use std::panic::{AssertUnwindSafe, catch_unwind, set_hook, take_hook};

use anyhow::{Context, Result, anyhow, ensure};
use parquet::column::reader::ColumnReader;
use parquet::file::reader::{FileReader, SerializedFileReader};
use parquet::schema::types::ColumnDescPtr;
use vrgnn_store::limits;
use vrgnn_store::wording::quoted;

use super::parquet_cells::{self, Cells};
use super::parquet_parts::PartFile;
use super::{Batch, Columns, Declared, Rows, Spelling, Table};

const VALUES_A_BATCH: i64 = 1 << 15;
/// The first batch stands for the table, as the top of a text file does.
const SAMPLE_ROWS: usize = 200;

/// Reads the files one after another. There is at least one.
pub fn open(name: String, mut files: Vec<PartFile>) -> Result<Table> {
    files.reverse();
    let part = Part::open(&name, files.pop().expect("a table has a file"))?;
    let columns = Columns {
        file: name.clone(),
        width: part.names.len(),
        names: Some(part.names.clone()),
        marks_text: true,
        declared: part.declared.clone(),
        unit: "row",
    };
    let mut rest = Parquet {
        name,
        part,
        later_files: files,
        readers: Vec::new(),
        needs_text: vec![true; columns.width],
        step: 0,
        left: 0,
        rows: 0,
    };
    let mut sample = Batch::new(columns.width);
    rest.fill(&mut sample)?;
    Ok(Table {
        columns,
        sample,
        notes: Vec::new(),
        spelling: Spelling::default(),
        first_line: String::new(),
        matrix_size: None,
        rest: Box::new(rest),
    })
}

/// One file of a table. Its own columns come first, then any index of pandas', then its partition's.
struct Part {
    file: SerializedFileReader<File>,
    names: Vec<String>,
    declared: Vec<Option<Declared>>,
    /// For each of its own columns, the leaf that holds it. A nested one has none.
    leaves: Vec<Option<usize>>,
    next_group: usize,
    /// The next value and the step of a column that only pandas' metadata holds.
    index: Option<[i128; 2]>,
    partition: Vec<String>,
}

impl Part {
    fn open(name: &str, PartFile { path, partition }: PartFile) -> Result<Self> {
        let file = guarded(name, || Ok(SerializedFileReader::new(File::open(path)?)?))?;
        let metadata = file.metadata().file_metadata();
        let schema = metadata.schema_descr();
        let mut entries = metadata.key_value_metadata().into_iter().flatten();
        let pandas =
            entries.find(|entry| entry.key == "pandas").and_then(|entry| entry.value.as_deref());
        let pandas = pandas.and_then(|text| serde_json::from_str(text).ok()).unwrap_or_default();
        let mut names: Vec<String> = Vec::new();
        let mut declared = Vec::new();
        let mut leaves = Vec::new();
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
            let is_list = column.max_rep_level() > 0;
            // A list's leaf lies two levels below its own name.
            let parts = column.path().parts();
            let own_parts =
                if is_list { parts.len().saturating_sub(2).max(1) } else { parts.len() };
            let heading = parts[..own_parts].join(".");
            let shares_list = |other: &ColumnDescPtr| {
                other.max_rep_level() > 0 && other.path().parts().starts_with(&parts[..own_parts])
            };
            let neighbors = [leaf.checked_sub(1), Some(leaf + 1)].map(|other| {
                is_list
                    && other.and_then(|other| schema.columns().get(other)).is_some_and(shares_list)
            });
            if neighbors[0] {
                continue;
            }
            let is_nested = neighbors[1] || column.max_rep_level() > 1;
            declared.push(match () {
                _ if is_nested => Some(Declared::Nested),
                _ if is_categorical(&pandas, &heading) => Some(Declared::Category),
                _ => parquet_cells::declared(column),
            });
            leaves.push((!is_nested).then_some(leaf));
            names.push(heading);
        }
        let index = range_index(&pandas, metadata.num_rows());
        let index =
            index.filter(|(heading, _)| !names.contains(heading)).map(|(heading, range)| {
                names.push(heading);
                range
            });
        let (headings, partition): (Vec<_>, _) =
            partition.into_iter().filter(|(heading, _)| !names.contains(heading)).unzip();
        names.extend(headings);
        Ok(Part { file, names, declared, leaves, next_group: 0, index, partition })
    }
}

fn is_categorical(pandas: &serde_json::Value, heading: &str) -> bool {
    let mut columns = pandas["columns"].as_array().into_iter().flatten();
    columns.any(|column| column["pandas_type"] == "categorical" && column["field_name"] == heading)
}

/// The heading, start and step of an index of these rows, unless it only counts them from 0.
fn range_index(pandas: &serde_json::Value, rows: i64) -> Option<(String, [i128; 2])> {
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
    later_files: Vec<PartFile>,
    /// For each of the part's own columns that is not nested.
    readers: Vec<Option<(ColumnDescPtr, ColumnReader)>>,
    needs_text: Vec<bool>,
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
            let Some(file) = self.later_files.pop() else { return Ok(()) };
            let path = file.path.display().to_string();
            let part = Part::open(&self.name, file)?;
            ensure!(
                part.names == self.part.names,
                "{path} has other columns than the part before it; write all parts from one table, without its index"
            );
            self.part = part;
        }
        guarded(&self.name.clone(), || self.read_rows(batch))
    }

    fn need_no_text(&mut self, columns: &[usize]) {
        columns.iter().for_each(|&column| self.needs_text[column] = false);
    }
}

impl Parquet {
    fn read_rows(&mut self, batch: &mut Batch) -> Result<()> {
        let most = if self.rows == 0 { SAMPLE_ROWS } else { usize::MAX };
        let rows = self.step.min(self.left).min(most);
        // One after another, because the readers share the file's position.
        let columns =
            self.readers.iter_mut().zip(&self.needs_text).map(
                |(reader, &needs_text)| match reader {
                    Some((column, reader)) => parquet_cells::read(column, reader, rows, needs_text),
                    None => {
                        Ok(Cells { bytes: Vec::new(), bounds: vec![0; rows + 1], numbers: None })
                    }
                },
            );
        let columns: Vec<Cells> = columns.collect::<Result<_>>()?;
        let Part { index, partition, .. } = &mut self.part;
        for row in 0..rows {
            self.rows += 1;
            let own = columns
                .iter()
                .map(|cells| cells.bytes[cells.bounds[row]..cells.bounds[row + 1]].trim_ascii());
            let index = index
                .as_mut()
                .map(|[next, step]| std::mem::replace(next, *next + *step).to_string());
            let further = index.iter().chain(partition.iter()).map(String::as_bytes);
            batch
                .push(self.rows, own.chain(further))
                .map_err(|_| anyhow!("a row group lacks columns"))?;
            let is_na = |&column: &usize| batch.cell(row, column) == b"NA";
            batch.mark_text_nas(Vec::from_iter((0..self.needs_text.len()).filter(is_na)));
        }
        batch.numbers = columns.into_iter().map(|cells| cells.numbers).collect();
        self.left -= rows;
        Ok(())
    }

    fn start_group(&mut self) -> Result<()> {
        let group = self.part.file.get_row_group(self.part.next_group)?;
        let rows = group.metadata().num_rows();
        let chunks = group.metadata().columns();
        ensure!(!chunks.is_empty(), "it has no columns");
        let values = chunks.iter().map(|chunk| chunk.num_values()).fold(0, i64::saturating_add);
        let values_a_row = values / rows.max(1);
        ensure!(
            values_a_row <= 4 * limits::COLUMNS as i64,
            "its rows have more values than the limit of {}",
            limits::COLUMNS
        );
        let reader =
            |leaf: usize| Ok((chunks[leaf].column_descr_ptr(), group.get_column_reader(leaf)?));
        self.readers = self
            .part
            .leaves
            .iter()
            .map(|leaf| leaf.map(reader).transpose())
            .collect::<Result<_>>()?;
        self.step = (VALUES_A_BATCH / values_a_row.max(1)).max(1) as usize;
        self.left = rows.try_into()?;
        self.part.next_group += 1;
        Ok(())
    }
}
