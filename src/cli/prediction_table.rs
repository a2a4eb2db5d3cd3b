//! Writes a table of predictions, as CSV or as Parquet.

use std::borrow::Cow;
use std::io::Write;
use std::sync::Arc;

use crate::data::{Dataset, formula};
use crate::model::{Answer, Description};
use anyhow::Result;
use parquet::basic::{Compression, ConvertedType, Repetition, Type as Physical};
use parquet::data_type::{ByteArrayType, DataType, DoubleType, FloatType, Int64Type};
use parquet::file::properties::WriterProperties;
use parquet::file::writer::{SerializedFileWriter, SerializedRowGroupWriter};
use parquet::schema::types::Type;

/// A group of Parquet's rows ends once it has this many cells, which bounds the memory.
const GROUP_CELLS: usize = 1 << 17;

/// The heading of the ids, and the name of a Parquet file's schema.
pub const NODE: &str = "node";
pub const SCHEMA: &str = "predictions";

pub struct Columns<'a> {
    pub model: &'a Description,
    pub dataset: &'a Dataset,
    /// They follow the nodes' ids.
    pub answers: Vec<(String, Answer)>,
}

pub trait Rows {
    fn push(&mut self, node: u32, outputs: &[f32]) -> Result<()>;
    fn finish(self: Box<Self>) -> Result<()>;
}

type Sink<'a> = &'a mut (dyn Write + Send);

pub struct Csv<'a> {
    columns: Columns<'a>,
    writer: csv::Writer<Sink<'a>>,
    /// Counts the cells that get an apostrophe. Without it none does.
    formulas: Option<&'a mut usize>,
}

impl<'a> Csv<'a> {
    pub fn new(
        columns: Columns<'a>,
        sink: Sink<'a>,
        mut formulas: Option<&'a mut usize>,
    ) -> Result<Self> {
        let mut writer = csv::Writer::from_writer(sink);
        writer.write_field(NODE)?;
        let headings = columns.answers.iter().map(|(heading, _)| cell(heading, &mut formulas));
        writer.write_record(headings)?;
        Ok(Csv { columns, writer, formulas })
    }
}

fn cell(text: &str, formulas: &mut Option<&mut usize>) -> String {
    let Some(count) = formulas else { return text.to_owned() };
    **count += usize::from(formula::is_formula(text));
    formula::escaped(text).into_owned()
}

impl Rows for Csv<'_> {
    fn push(&mut self, node: u32, outputs: &[f32]) -> Result<()> {
        let Columns { model, dataset, answers } = &self.columns;
        self.writer.write_field(cell(&dataset.node_id(node), &mut self.formulas))?;
        let needs_float64 = model.needs_float64();
        let text = |((_, answer), figure): (&(String, Answer), f64)| match answer {
            Answer::Label => cell(&model.class_names[figure as usize], &mut self.formulas),
            _ if needs_float64 => figure.to_string(),
            _ => (figure as f32).to_string(),
        };
        Ok(self
            .writer
            .write_record(answers.iter().zip(model.figures(answers, outputs)).map(text))?)
    }

    fn finish(mut self: Box<Self>) -> Result<()> {
        Ok(self.writer.flush()?)
    }
}

pub struct Parquet<'a> {
    columns: Columns<'a>,
    writer: SerializedFileWriter<Sink<'a>>,
    /// Whether every id is an integer as programs write it, so that the column joins with the user's own.
    has_integer_ids: bool,
    nodes: Vec<u32>,
    /// By answer.
    figures: Vec<Vec<f64>>,
}

impl<'a> Parquet<'a> {
    pub fn new(columns: Columns<'a>, sink: Sink<'a>) -> Result<Self> {
        let is_integer =
            |id: Cow<str>| id.parse::<i64>().is_ok_and(|number| number.to_string() == id);
        let ids = columns.dataset.ids.as_ref();
        let has_integer_ids = ids.is_none_or(|ids| {
            (0..columns.dataset.graph.nodes()).all(|node| is_integer(ids.get(node)))
        });
        let field = |name: &str, kind: Physical| {
            let text = if kind == Physical::BYTE_ARRAY {
                ConvertedType::UTF8
            } else {
                ConvertedType::NONE
            };
            Type::primitive_type_builder(name, kind)
                .with_repetition(Repetition::REQUIRED)
                .with_converted_type(text)
                .build()
                .map(Arc::new)
        };
        let mut fields = vec![field(
            NODE,
            if has_integer_ids { Physical::INT64 } else { Physical::BYTE_ARRAY },
        )?];
        for (heading, answer) in &columns.answers {
            let kind = match answer {
                Answer::Label => Physical::BYTE_ARRAY,
                _ if columns.model.needs_float64() => Physical::DOUBLE,
                _ => Physical::FLOAT,
            };
            fields.push(field(heading, kind)?);
        }
        let schema = Type::group_type_builder(SCHEMA).with_fields(fields).build()?;
        let properties = WriterProperties::builder().set_compression(Compression::SNAPPY).build();
        let writer = SerializedFileWriter::new(sink, schema.into(), properties.into())?;
        let figures = vec![Vec::new(); columns.answers.len()];
        Ok(Parquet { columns, writer, has_integer_ids, nodes: Vec::new(), figures })
    }

    fn write_group(&mut self) -> Result<()> {
        let Columns { model, dataset, answers } = &self.columns;
        let mut group = self.writer.next_row_group()?;
        let ids = self.nodes.drain(..).map(|node| dataset.node_id(node));
        match self.has_integer_ids {
            true => write_column::<Int64Type>(
                &mut group,
                ids.map(|id| id.parse()).collect::<Result<_, _>>()?,
            )?,
            false => write_column::<ByteArrayType>(
                &mut group,
                ids.map(|id| id.as_ref().into()).collect(),
            )?,
        }
        for ((_, answer), figures) in answers.iter().zip(&mut self.figures) {
            let name = |class: f64| model.class_names[class as usize].as_str().into();
            match answer {
                Answer::Label => write_column::<ByteArrayType>(
                    &mut group,
                    figures.drain(..).map(name).collect(),
                )?,
                _ if model.needs_float64() => {
                    write_column::<DoubleType>(&mut group, std::mem::take(figures))?
                }
                _ => write_column::<FloatType>(
                    &mut group,
                    figures.drain(..).map(|figure| figure as f32).collect(),
                )?,
            }
        }
        Ok(group.close().map(drop)?)
    }
}

fn write_column<T: DataType>(
    group: &mut SerializedRowGroupWriter<Sink>,
    values: Vec<T::T>,
) -> Result<()> {
    let mut column = group.next_column()?.expect("the schema has a column for each answer");
    column.typed::<T>().write_batch(&values, None, None)?;
    Ok(column.close()?)
}

impl Rows for Parquet<'_> {
    fn push(&mut self, node: u32, outputs: &[f32]) -> Result<()> {
        self.nodes.push(node);
        let Columns { model, answers, .. } = &self.columns;
        for (column, figure) in self.figures.iter_mut().zip(model.figures(answers, outputs)) {
            column.push(figure);
        }
        if self.nodes.len() * self.figures.len() < GROUP_CELLS {
            Ok(())
        } else {
            self.write_group()
        }
    }

    fn finish(mut self: Box<Self>) -> Result<()> {
        if !self.nodes.is_empty() {
            self.write_group()?;
        }
        Ok(self.writer.close().map(drop)?)
    }
}

/// The raw outputs, as the data of a `.npy` file.
pub struct Raw<'a> {
    pub model: &'a Description,
    pub sink: Sink<'a>,
}

impl Rows for Raw<'_> {
    fn push(&mut self, _: u32, outputs: &[f32]) -> Result<()> {
        if self.model.needs_float64() {
            let quantities = Vec::from_iter(self.model.with_offsets(outputs));
            return Ok(self.sink.write_all(bytemuck::cast_slice(&quantities))?);
        }
        Ok(self.sink.write_all(bytemuck::cast_slice(outputs))?)
    }

    fn finish(self: Box<Self>) -> Result<()> {
        Ok(())
    }
}

/// Holds rows back, and in the end passes on those that rank highest for a class, in that order.
pub struct Top<'a> {
    pub model: &'a Description,
    pub class: usize,
    pub count: usize,
    /// Each one's rank, node and outputs.
    pub held: Vec<(f32, u32, Box<[f32]>)>,
    pub rest: Box<dyn Rows + 'a>,
}

impl Top<'_> {
    /// Of two that tie, the earlier stays.
    fn trim(&mut self) {
        self.held.sort_by(|a, b| b.0.total_cmp(&a.0));
        self.held.truncate(self.count);
    }
}

impl Rows for Top<'_> {
    fn push(&mut self, node: u32, outputs: &[f32]) -> Result<()> {
        self.held.push((self.model.rank(self.class, outputs), node, outputs.into()));
        if self.held.len() >= 2 * self.count + 1024 {
            self.trim();
        }
        Ok(())
    }

    fn finish(mut self: Box<Self>) -> Result<()> {
        self.trim();
        self.held.iter().try_for_each(|(_, node, outputs)| self.rest.push(*node, outputs))?;
        self.rest.finish()
    }
}
