//! Reads some rows of one Parquet column, as numbers where it has them, and as the text that ids,
//! labels and categories need. A list's text is `[1,2]` or `["a","b"]`.

use std::io::Write;

use anyhow::{Context, Result, ensure};
use chrono::DateTime;
use parquet::basic::{ConvertedType, LogicalType, TimeUnit, Type as Physical};
use parquet::column::reader::{ColumnReader, ColumnReaderImpl};
use parquet::data_type::DataType;
use parquet::schema::types::ColumnDescriptor;
use vrgnn_store::contents::hexadecimal;

use super::Declared;
use super::batch::Numbers;

pub struct Cells {
    pub bytes: Vec<u8>,
    pub bounds: Vec<usize>,
    pub numbers: Option<Numbers>,
}

enum Value<'a> {
    /// It may be an id, which float64 would round.
    Whole(i128),
    Real(f64),
    Truth(bool),
    Seconds(f64),
    Bytes(&'a [u8]),
    Uuid(&'a [u8]),
}

/// The seconds that a column's 1 stands for, if it holds times.
fn tick(column: &ColumnDescriptor) -> Option<f64> {
    match (column.logical_type_ref(), column.converted_type()) {
        (Some(LogicalType::Timestamp(time) | LogicalType::Time(time)), _) => {
            Some(match time.unit {
                TimeUnit::MILLIS => 1e-3,
                TimeUnit::MICROS => 1e-6,
                TimeUnit::NANOS => 1e-9,
            })
        }
        (_, ConvertedType::DATE) => Some(86_400.0),
        (_, ConvertedType::TIMESTAMP_MILLIS | ConvertedType::TIME_MILLIS) => Some(1e-3),
        (_, ConvertedType::TIMESTAMP_MICROS | ConvertedType::TIME_MICROS) => Some(1e-6),
        _ => None,
    }
}

/// `None` for text.
pub fn declared(column: &ColumnDescriptor) -> Option<Declared> {
    let is_packed_number = column.converted_type() == ConvertedType::DECIMAL
        || column.logical_type_ref() == Some(&LogicalType::Float16);
    match column.physical_type() {
        _ if tick(column).is_some() => Some(Declared::Time),
        Physical::INT96 => Some(Declared::Time),
        Physical::BOOLEAN => Some(Declared::Boolean),
        Physical::BYTE_ARRAY | Physical::FIXED_LEN_BYTE_ARRAY if !is_packed_number => {
            (column.converted_type() == ConvertedType::ENUM).then_some(Declared::Category)
        }
        _ => Some(Declared::Numbers),
    }
}

fn integer<'a>(column: &ColumnDescriptor, tick: Option<f64>, value: i128) -> Value<'a> {
    if let Some(tick) = tick {
        // Dividing by a whole number is exact for whole seconds, and multiplying by its inverse is not.
        let seconds =
            if tick < 1.0 { value as f64 / tick.recip().round() } else { value as f64 * tick };
        return Value::Seconds(seconds);
    }
    let scale =
        if column.converted_type() == ConvertedType::DECIMAL { column.type_scale() } else { 0 };
    match u32::try_from(scale).ok().and_then(|scale| 10i128.checked_pow(scale)) {
        Some(unit) if value % unit == 0 => Value::Whole(value / unit),
        _ => Value::Real(value as f64 / 10f64.powi(scale)),
    }
}

fn binary<'a>(column: &ColumnDescriptor, bytes: &'a [u8]) -> Value<'a> {
    match (column.converted_type(), column.logical_type_ref(), bytes) {
        (ConvertedType::DECIMAL, _, [first, rest @ ..]) => {
            // Beyond sixteen bytes only the sign repeats, in any number that float32 holds.
            let join = |value: i128, &byte: &u8| value << 8 | i128::from(byte);
            integer(column, None, rest.iter().fold(i128::from(*first as i8), join))
        }
        (_, Some(LogicalType::Float16), &[low, high]) => {
            Value::Real(half::f16::from_le_bytes([low, high]).to_f64())
        }
        (_, Some(LogicalType::Uuid), _) if bytes.len() == 16 => Value::Uuid(bytes),
        _ => Value::Bytes(bytes),
    }
}

impl Value<'_> {
    fn number(&self) -> f64 {
        match *self {
            Value::Whole(whole) => whole as f64,
            Value::Real(number) | Value::Seconds(number) => number,
            Value::Truth(truth) => truth.into(),
            Value::Bytes(_) | Value::Uuid(_) => f64::NAN,
        }
    }

    fn write(&self, is_entry: bool, out: &mut Vec<u8>) -> std::io::Result<()> {
        match *self {
            Value::Whole(whole) => write!(out, "{whole}"),
            Value::Real(number) => write!(out, "{number}"),
            Value::Truth(truth) => out.write_all(if truth { b"True" } else { b"False" }),
            Value::Seconds(seconds) => {
                let time = DateTime::from_timestamp_micros((seconds * 1e6).round() as i64);
                let text = time.unwrap_or_default().naive_utc().to_string();
                out.write_all(text.trim_end_matches(" 00:00:00").as_bytes())
            }
            Value::Uuid(bytes) => {
                let parts = [0..4, 4..6, 6..8, 8..10, 10..16].map(|part| hexadecimal(&bytes[part]));
                out.write_all(parts.join("-").as_bytes())
            }
            Value::Bytes(bytes) if !is_entry => out.write_all(bytes),
            Value::Bytes(bytes) => {
                let quote: &[u8] = if bytes.contains(&b'"') { b"'" } else { b"\"" };
                out.write_all(&[quote, bytes, quote].concat())
            }
        }
    }
}

/// Without `needs_text`, the cells of numbers are empty.
pub fn read(
    column: &ColumnDescriptor,
    reader: &mut ColumnReader,
    rows: usize,
    needs_text: bool,
) -> Result<Cells> {
    let has_numbers = !matches!(declared(column), None | Some(Declared::Category));
    let request = Request { column, rows, has_numbers, needs_text: needs_text || !has_numbers };
    let tick = tick(column);
    let is_unsigned =
        matches!(column.converted_type(), ConvertedType::UINT_32 | ConvertedType::UINT_64);
    match reader {
        ColumnReader::BoolColumnReader(reader) => {
            request.read(reader, |&truth| Value::Truth(truth))
        }
        ColumnReader::Int32ColumnReader(reader) => request.read(reader, |&value| {
            integer(column, tick, if is_unsigned { (value as u32).into() } else { value.into() })
        }),
        ColumnReader::Int64ColumnReader(reader) => request.read(reader, |&value| {
            integer(column, tick, if is_unsigned { (value as u64).into() } else { value.into() })
        }),
        ColumnReader::Int96ColumnReader(reader) => {
            request.read(reader, |time| Value::Seconds(time.to_micros() as f64 / 1e6))
        }
        ColumnReader::FloatColumnReader(reader) => {
            request.read(reader, |&value| Value::Real(value.into()))
        }
        ColumnReader::DoubleColumnReader(reader) => {
            request.read(reader, |&value| Value::Real(value))
        }
        ColumnReader::ByteArrayColumnReader(reader) => {
            request.read(reader, |value| binary(column, value.data()))
        }
        ColumnReader::FixedLenByteArrayColumnReader(reader) => {
            request.read(reader, |value| binary(column, value.data()))
        }
    }
}

struct Request<'a> {
    column: &'a ColumnDescriptor,
    rows: usize,
    has_numbers: bool,
    needs_text: bool,
}

impl Request<'_> {
    /// A null is an empty cell, or NaN within a list.
    fn read<T: DataType>(
        &self,
        reader: &mut ColumnReaderImpl<T>,
        convert: impl Fn(&T::T) -> Value,
    ) -> Result<Cells> {
        let Request { column, rows, has_numbers, needs_text } = *self;
        let mut definitions = Vec::new();
        let mut repetitions = Vec::new();
        let mut values = Vec::new();
        let (records, _, levels) = reader.read_records(
            rows,
            Some(&mut definitions),
            Some(&mut repetitions),
            &mut values,
        )?;
        let is_list = column.max_rep_level() > 0;
        let entry_level = column.repeated_ancestor_def_level();
        let continues =
            |level: usize| repetitions.get(level).is_some_and(|&repetition| repetition > 0);
        let mut values = values.iter();
        let mut numbers = Numbers { values: Vec::new(), bounds: vec![0] };
        let mut bytes = Vec::new();
        let mut bounds = vec![0];
        for level in 0..levels {
            let defined = definitions.get(level).copied().unwrap_or(0);
            let has_brackets = needs_text && is_list && defined + 1 >= entry_level;
            bytes.extend(has_brackets.then(|| if continues(level) { b',' } else { b'[' }));
            let value = match defined == column.max_def_level() {
                true => Some(convert(values.next().context("a column lacks values")?)),
                false => (is_list && defined >= entry_level).then_some(Value::Real(f64::NAN)),
            };
            if let Some(value) = value {
                numbers.values.extend(has_numbers.then(|| value.number()));
                if needs_text {
                    value.write(is_list, &mut bytes)?;
                }
            }
            if !continues(level + 1) {
                bytes.extend(has_brackets.then_some(b']'));
                bounds.push(bytes.len());
                numbers.bounds.push(numbers.values.len());
            }
        }
        ensure!(
            records == rows && bounds.len() == rows + 1,
            "the column `{}` is shorter than its row group",
            column.path().string()
        );
        Ok(Cells { bytes, bounds, numbers: has_numbers.then_some(numbers) })
    }
}
