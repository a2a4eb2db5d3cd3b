//! Writes a table row by row, as CSV or as Parquet.

use std::borrow::Cow;
use std::io::Write;
use std::mem::take;
use std::ops::Range;
use std::sync::Arc;

use anyhow::Result;
use parquet::basic::{Compression, ConvertedType, Repetition, Type as Physical};
use parquet::data_type::{ByteArray, ByteArrayType, DataType, DoubleType, FloatType, Int64Type};
use parquet::file::properties::WriterProperties;
use parquet::file::writer::{SerializedFileWriter, SerializedRowGroupWriter};
use parquet::schema::types::Type;

use crate::data::{NodeNames, formula};

/// A group of Parquet's rows ends once it has this many cells, which bounds the memory.
const GROUP_CELLS: usize = 1 << 17;

/// The heading of the first ids, and the name of a Parquet file's schema.
pub const NODE: &str = "node";
pub const SCHEMA: &str = "predictions";

#[derive(Clone, Copy)]
pub enum Holds<'a> {
    /// The own ids of some of these nodes.
    Ids(NodeNames<'a>, &'a Range<u32>),
    Text,
    Integer,
    Float32,
    Float64,
}

pub enum Cell<'a> {
    Text(Cow<'a, str>),
    Number(f64),
}

/// Each column's heading, and what it holds.
pub type Columns<'a> = Vec<(&'a str, Holds<'a>)>;

pub type Sink<'a> = &'a mut (dyn Write + Send);

pub trait TableFile {
    fn push(&mut self, cells: &mut dyn Iterator<Item = Cell>) -> Result<()>;
    /// Gives the number of cells that got an apostrophe.
    fn finish(self: Box<Self>) -> Result<usize>;
}

pub struct Csv<'a> {
    columns: Columns<'a>,
    writer: csv::Writer<Sink<'a>>,
    /// Counts the cells that get an apostrophe. Without it none does.
    formulas: Option<usize>,
}

impl<'a> Csv<'a> {
    pub fn new(columns: Columns<'a>, sink: Sink<'a>, escapes: bool) -> Result<Self> {
        let headings =
            Vec::from_iter(columns.iter().map(|&(heading, _)| Cell::Text(heading.into())));
        let writer = csv::Writer::from_writer(sink);
        let mut table = Csv { columns, writer, formulas: escapes.then_some(0) };
        table.push(&mut headings.into_iter()).map(|()| table)
    }
}

impl TableFile for Csv<'_> {
    fn push(&mut self, cells: &mut dyn Iterator<Item = Cell>) -> Result<()> {
        let text = |(cell, (_, holds)): (Cell, &(&str, Holds))| match (cell, &mut self.formulas) {
            (Cell::Text(text), Some(count)) => {
                *count += usize::from(formula::is_formula(&text));
                formula::escaped(&text).into_owned()
            }
            (Cell::Text(text), None) => text.into_owned(),
            (Cell::Number(number), _) if matches!(holds, Holds::Float32) => {
                (number as f32).to_string()
            }
            (Cell::Number(number), _) => number.to_string(),
        };
        Ok(self.writer.write_record(cells.zip(&self.columns).map(text))?)
    }

    fn finish(mut self: Box<Self>) -> Result<usize> {
        self.writer.flush()?;
        Ok(self.formulas.unwrap_or(0))
    }
}

pub struct Parquet<'a> {
    writer: SerializedFileWriter<Sink<'a>>,
    columns: Vec<Held>,
    cells: usize,
}

/// A column's cells of the next group.
enum Held {
    /// The bytes of all, and where each lies. That saves an allocation for each.
    Texts(Vec<u8>, Vec<Range<usize>>),
    Integers(Vec<i64>),
    Floats(Vec<f32>),
    Doubles(Vec<f64>),
}

impl<'a> Parquet<'a> {
    pub fn new(columns: Columns, sink: Sink<'a>) -> Result<Self> {
        let mut fields = Vec::new();
        let mut held = Vec::new();
        for (heading, holds) in columns {
            let (column, physical) = match holds {
                // So that the column joins with the user's own.
                Holds::Ids(names, nodes) if names.are_integers(nodes.clone()) => {
                    (Held::Integers(Vec::new()), Physical::INT64)
                }
                Holds::Ids(..) | Holds::Text => {
                    (Held::Texts(Vec::new(), Vec::new()), Physical::BYTE_ARRAY)
                }
                Holds::Integer => (Held::Integers(Vec::new()), Physical::INT64),
                Holds::Float32 => (Held::Floats(Vec::new()), Physical::FLOAT),
                Holds::Float64 => (Held::Doubles(Vec::new()), Physical::DOUBLE),
            };
            let is_text = physical == Physical::BYTE_ARRAY;
            let field = Type::primitive_type_builder(heading, physical)
                .with_repetition(Repetition::REQUIRED)
                .with_converted_type(if is_text {
                    ConvertedType::UTF8
                } else {
                    ConvertedType::NONE
                });
            fields.push(Arc::new(field.build()?));
            held.push(column);
        }
        let schema = Type::group_type_builder(SCHEMA).with_fields(fields).build()?;
        let properties = WriterProperties::builder().set_compression(Compression::SNAPPY).build();
        let writer = SerializedFileWriter::new(sink, schema.into(), properties.into())?;
        Ok(Parquet { writer, columns: held, cells: 0 })
    }

    fn write_group(&mut self) -> Result<()> {
        let mut group = self.writer.next_row_group()?;
        for column in &mut self.columns {
            match column {
                Held::Texts(bytes, places) => {
                    let all = ByteArray::from(take(bytes));
                    let cells = places.drain(..).map(|place| all.slice(place.start, place.len()));
                    write_column::<ByteArrayType>(&mut group, cells.collect())?;
                }
                Held::Integers(cells) => write_column::<Int64Type>(&mut group, take(cells))?,
                Held::Floats(cells) => write_column::<FloatType>(&mut group, take(cells))?,
                Held::Doubles(cells) => write_column::<DoubleType>(&mut group, take(cells))?,
            }
        }
        self.cells = 0;
        Ok(group.close().map(drop)?)
    }
}

fn write_column<T: DataType>(
    group: &mut SerializedRowGroupWriter<Sink>,
    values: Vec<T::T>,
) -> Result<()> {
    let mut column = group.next_column()?.expect("the schema has every column");
    column.typed::<T>().write_batch(&values, None, None)?;
    Ok(column.close()?)
}

impl TableFile for Parquet<'_> {
    fn push(&mut self, cells: &mut dyn Iterator<Item = Cell>) -> Result<()> {
        for pair in self.columns.iter_mut().zip(cells) {
            match pair {
                (Held::Texts(bytes, places), Cell::Text(text)) => {
                    places.push(bytes.len()..bytes.len() + text.len());
                    bytes.extend_from_slice(text.as_bytes());
                }
                (Held::Integers(held), Cell::Text(id)) => held.push(id.parse()?),
                (Held::Integers(held), Cell::Number(number)) => held.push(number as i64),
                (Held::Floats(held), Cell::Number(number)) => held.push(number as f32),
                (Held::Doubles(held), Cell::Number(number)) => held.push(number),
                _ => unreachable!("a cell is what its column holds"),
            }
        }
        self.cells += self.columns.len();
        if self.cells < GROUP_CELLS { Ok(()) } else { self.write_group() }
    }

    fn finish(mut self: Box<Self>) -> Result<usize> {
        if self.cells > 0 {
            self.write_group()?;
        }
        self.writer.close()?;
        Ok(0)
    }
}
