//! Some rows of a table. Each cell is trimmed bytes, and a typed file's numbers stand beside those.

use anyhow::{Result, ensure};

use super::cell::{self, Fault};

/// A typed column's numbers. A null has none, and a list has several.
pub(super) struct Numbers {
    pub values: Vec<f64>,
    /// Where each row's start, and where the last row's end.
    pub bounds: Vec<usize>,
}

pub struct Batch {
    width: usize,
    bytes: Vec<u8>,
    /// Where each cell starts, and where the last one ends.
    bounds: Vec<usize>,
    lines: Vec<u64>,
    /// The cells that hold `NA` as text, in ascending order.
    text_nas: Vec<usize>,
    /// By column, or empty for a text file.
    pub(super) numbers: Vec<Option<Numbers>>,
}

impl Batch {
    pub(super) fn new(width: usize) -> Self {
        Batch {
            width,
            bytes: Vec::new(),
            bounds: vec![0],
            lines: Vec::new(),
            text_nas: Vec::new(),
            numbers: Vec::new(),
        }
    }

    pub fn rows(&self) -> usize {
        self.lines.len()
    }

    #[inline]
    pub fn cell(&self, row: usize, column: usize) -> &[u8] {
        let index = row * self.width + column;
        &self.bytes[self.bounds[index]..self.bounds[index + 1]]
    }

    pub fn column(&self, column: usize) -> impl Iterator<Item = &[u8]> + Clone {
        (0..self.rows()).map(move |row| self.cell(row, column))
    }

    /// A cell's numbers, if its file has typed them.
    pub fn typed(&self, row: usize, column: usize) -> Option<&[f64]> {
        let Numbers { values, bounds } = self.numbers.get(column)?.as_ref()?;
        Some(&values[bounds[row]..bounds[row + 1]])
    }

    /// As [`cell::features`].
    pub fn features(
        &self,
        row: usize,
        column: usize,
        decimal_comma: Option<bool>,
        values: &mut Vec<f64>,
    ) -> Result<(), Fault> {
        match self.typed(row, column) {
            None => cell::features(self.cell(row, column), decimal_comma, values),
            Some([]) => Err(Fault::Missing),
            Some([only]) if only.is_nan() => Err(Fault::Missing),
            Some(typed) if typed.iter().any(|&number| (number as f32).is_infinite()) => {
                Err(Fault::Infinite)
            }
            Some(typed) => {
                values.extend(typed);
                Ok(())
            }
        }
    }

    /// As [`cell::quantity`].
    pub fn quantity(&self, row: usize, column: usize, decimal_comma: Option<bool>) -> Result<f64> {
        match self.typed(row, column) {
            Some([]) => Ok(f64::NAN),
            Some(&[number]) => {
                ensure!(
                    !(number as f32).is_infinite(),
                    "{number:e} is not a finite number; correct it"
                );
                Ok(number)
            }
            Some(_) => anyhow::bail!("it holds a list, where one number is needed"),
            None => cell::quantity(self.cell(row, column), decimal_comma),
        }
    }

    /// Whether a cell is an `NA` that the file quotes or types as text, and so not R's gap.
    pub fn is_text_na(&self, row: usize, column: usize) -> bool {
        self.text_nas.binary_search(&(row * self.width + column)).is_ok()
    }

    /// Says that of these columns of the last row.
    pub(super) fn mark_text_nas(&mut self, columns: impl IntoIterator<Item = usize>) {
        let first = (self.rows() - 1) * self.width;
        self.text_nas.extend(columns.into_iter().map(|column| first + column));
    }

    /// The row's line in the file, from 1.
    pub fn line(&self, row: usize) -> u64 {
        self.lines[row]
    }

    /// Whether a column counts the rows, from 0 or from 1.
    pub fn counts_rows(&self, column: usize) -> bool {
        (0..2).any(|first| {
            self.column(column)
                .zip(first..)
                .all(|(cell, row)| cell::number(cell) == Some(row.into()))
        })
    }

    /// Small enough to stay in the cache, large enough to share among threads.
    pub(super) fn is_full(&self) -> bool {
        self.bytes.len() + 8 * self.bounds.len() >= 512 << 10
    }

    pub(super) fn clear(&mut self) {
        self.bytes.clear();
        self.bounds.truncate(1);
        self.lines.clear();
        self.text_nas.clear();
        self.numbers.clear();
    }

    /// Adds a row, unless it has too few cells, or too many that are not empty: then gives their number.
    pub(super) fn push<'a>(
        &mut self,
        line: u64,
        cells: impl Iterator<Item = &'a [u8]>,
    ) -> Result<(), usize> {
        let (first, mut count, mut overflows) = (self.bounds.len(), 0, false);
        for cell in cells {
            if count < self.width {
                self.bytes.extend_from_slice(cell);
                self.bounds.push(self.bytes.len());
            }
            overflows |= count >= self.width && !cell.is_empty();
            count += 1;
        }
        if count < self.width || overflows {
            self.bounds.truncate(first);
            self.bytes.truncate(self.bounds[first - 1]);
            return Err(count);
        }
        self.lines.push(line);
        Ok(())
    }
}
