//! Collects a table's columns of numbers, lists and dates, side by side.

use std::collections::BTreeSet;

use anyhow::{Context, Result, bail, ensure};
use rayon::prelude::*;
use vrgnn_store::buffer::{Buffer, Spill};
use vrgnn_store::schema::{Role, Type};
use vrgnn_store::wording::{counted, quoted};

use crate::convert::features::check_width;
use crate::convert::unencoded::Numbers;
use crate::convert::{Importer, offsets};
use crate::table::cell::Fault;
use crate::table::dates::SortKeys;
use crate::table::{Batch, Columns, Placed};

pub struct NumberColumns {
    columns: Vec<NumberColumn>,
    decimal_comma: Option<bool>,
    allows_gaps: bool,
    rows: usize,
    /// Row after row, with NaN for a gap.
    values: Buffer<f64>,
}

struct NumberColumn {
    place: usize,
    /// The numbers in a cell.
    length: usize,
    /// The current batch's.
    values: Vec<f64>,
    /// Which part of a date is its day may show only in the last row.
    dates: Option<SortKeys>,
}

/// A cell that gives no features.
struct Flaw {
    row: usize,
    place: usize,
    /// What is wrong, and what to do about it.
    problem: String,
}

impl NumberColumn {
    fn take(
        &mut self,
        batch: &Batch,
        decimal_comma: Option<bool>,
        allows_gaps: bool,
    ) -> Option<Flaw> {
        self.values.clear();
        let place = self.place;
        (0..batch.rows()).find_map(|row| {
            let before = self.values.len();
            let fault = match &mut self.dates {
                Some(dates) => dates.push(batch, row, place).map_or(Some(Fault::Text), |()| {
                    self.values.push(0.0);
                    None
                }),
                None => batch.features(row, place, decimal_comma, &mut self.values).err(),
            };
            let read = &self.values[before..];
            let problem = match fault {
                Some(Fault::Missing) if allows_gaps => {
                    self.values.resize(before + self.length, f64::NAN);
                    return None;
                }
                Some(fault) => problem(fault, decimal_comma).to_owned(),
                None if !allows_gaps && read.iter().any(|value| value.is_nan()) => {
                    problem(Fault::Missing, decimal_comma).to_owned()
                }
                None if read.len() == self.length => return None,
                None => format!(
                    ", where the first row has {}; give every node as many",
                    counted(self.length, "number")
                ),
            };
            Some(Flaw { row, place, problem })
        })
    }
}

fn problem(fault: Fault, decimal_comma: Option<bool>) -> &'static str {
    match fault {
        Fault::Missing => ", so a feature is missing; pass --missing-features fill, fill it in",
        Fault::Text => ", which is not a number; correct it, pass --categorical",
        Fault::Infinite => ", which is not a finite 32-bit float; replace it",
        Fault::Formatted => ", which is formatted for reading; write plain numbers in full",
        Fault::Comma if decimal_comma == Some(true) => {
            ", which has a decimal point; drop --decimal-comma"
        }
        Fault::Comma => {
            "; pass --decimal-comma if commas are decimal marks, or --decimal-comma=false if they \
             group thousands or separate a list"
        }
    }
}

impl NumberColumns {
    pub fn new(
        placed: &Placed,
        decimal_comma: Option<bool>,
        allows_gaps: bool,
        spill: &Spill,
    ) -> Self {
        let numeric = placed
            .with(Role::Feature)
            .filter(|(_, column)| !matches!(column.value_type, Type::Category | Type::Text));
        let columns = numeric.map(|(place, column)| NumberColumn {
            place,
            length: column.length.filter(|_| column.value_type == Type::List).unwrap_or(1),
            values: Vec::new(),
            dates: (column.value_type == Type::Date).then(|| SortKeys::new(spill, decimal_comma)),
        });
        NumberColumns {
            columns: columns.collect(),
            decimal_comma,
            allows_gaps,
            rows: 0,
            values: spill.empty(),
        }
    }

    pub fn width(&self) -> usize {
        self.columns.iter().map(|column| column.length).sum()
    }

    /// `id` is the column that names a row's node in a message.
    pub fn take(&mut self, batch: &Batch, columns: &Columns, id: Option<usize>) -> Result<()> {
        let flaws = self
            .columns
            .par_iter_mut()
            .filter_map(|column| column.take(batch, self.decimal_comma, self.allows_gaps));
        if let Some(Flaw { row, place, problem }) = flaws.min_by_key(|flaw| (flaw.row, flaw.place))
        {
            let node =
                id.map_or_else(|| (self.rows + row).to_string(), |id| quoted(batch.cell(row, id)));
            let cell = match (batch.cell(row, place), batch.typed(row, place)) {
                ([], None | Some([])) => "an empty cell".to_owned(),
                ([], Some([number])) => quoted(number.to_string()),
                ([], Some(list)) => quoted(format!("{list:?}")),
                (text, _) => quoted(text),
            };
            bail!(
                "{}: node {node} has {cell} in {}{problem}, or leave the column out with --ignore",
                columns.place(batch.line(row)),
                columns.title(place)
            );
        }
        let mut values = Vec::new();
        for row in 0..batch.rows() {
            values.clear();
            for NumberColumn { length, values: own, .. } in &self.columns {
                values.extend_from_slice(&own[row * length..][..*length]);
            }
            self.values.extend(&values)?;
        }
        self.rows += batch.rows();
        Ok(())
    }

    /// `node_of_row` is a permutation.
    pub fn finish(
        mut self,
        importer: &Importer,
        columns: &Columns,
        node_of_row: &[u32],
    ) -> Result<Option<Numbers>> {
        if self.columns.is_empty() {
            return Ok(None);
        }
        let width = check_width(self.width(), &columns.file)?;
        let names = self.names(columns)?;
        let mut start = 0;
        for NumberColumn { place, length, dates, .. } in self.columns {
            if let Some(dates) = dates {
                let seconds = dates
                    .finish()
                    .with_context(|| format!("{}, {}", columns.file, columns.title(place)))?;
                self.values
                    .chunks_mut(width)
                    .zip(seconds.iter())
                    .for_each(|(row, &seconds)| row[start] = seconds);
            }
            start += length;
        }
        let values = &*self.values;
        let offsets =
            importer.feature_offsets(self.rows, width, |row, column| values[row * width + column]);
        let mut row_of_node = importer.workspace.spill.zeros(self.rows)?;
        node_of_row.iter().enumerate().for_each(|(row, &node)| row_of_node[node as usize] = row);
        let features = importer.workspace.features(self.rows, width, |rows| {
            rows.set_all(|node, row| {
                let read = &values[row_of_node[node] * width..][..width];
                for (column, (feature, value)) in row.iter_mut().zip(read).enumerate() {
                    *feature = (value - offsets::at(&offsets, column)) as f32;
                }
            });
            Ok(())
        })?;
        Ok(Some(Numbers { names, offsets, ..Numbers::plain(features, self.rows) }))
    }

    fn names(&self, columns: &Columns) -> Result<Option<Vec<String>>> {
        let mut names = Vec::new();
        let mut seen = BTreeSet::new();
        for column in &self.columns {
            let Some(name) = columns.name(column.place) else { return Ok(None) };
            ensure!(
                seen.insert(name),
                "{} has two columns named {}; rename one, or give --ignore its position",
                columns.file,
                quoted(name)
            );
            match column.length {
                1 => names.push(name.to_owned()),
                length => names.extend((0..length).map(|entry| format!("{name}[{entry}]"))),
            }
        }
        Ok(Some(names))
    }
}
