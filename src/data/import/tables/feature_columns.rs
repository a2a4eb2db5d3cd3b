//! Collects the columns that may be features. Whether one is numeric is settled only at the end,
//! so that a stray word among numbers is refused instead of costing the whole column in silence.

use std::collections::BTreeSet;

use anyhow::{Result, bail, ensure};
use rayon::prelude::*;

use super::counters::is_counter;
use super::roles::Roles;
use crate::data::Features;
use crate::data::buffer::{Buffer, Spill};
use crate::data::import::features::check_width;
use crate::data::import::{Importer, offsets};
use crate::data::table::cell::{self, Fault};
use crate::data::table::{Batch, Columns};
use crate::data::wording::{counted, quoted};

pub struct FeatureColumns {
    columns: Vec<Column>,
    are_chosen: bool,
    decimal_comma: Option<bool>,
    allows_gaps: bool,
    rows: usize,
    /// Row after row, with NaN for a gap: the values of the columns that had a width at the time.
    values: Buffer<f64>,
    /// The first row and the first value of each run of rows that are laid out alike, and their length.
    runs: Vec<[usize; 3]>,
}

#[derive(Default)]
struct Column {
    index: usize,
    /// The current batch's, as long as there is no flaw.
    values: Vec<f64>,
    /// Where they go in a row, once one cell is filled. Earlier rows end before that.
    start: Option<usize>,
    /// Values in a cell.
    width: usize,
    numeric_cells: usize,
    text_cells: usize,
    flaw: Option<Flaw>,
}

/// The first cell that gives no features.
struct Flaw {
    line: u64,
    node: String,
    cell: String,
    /// `None` for a list of another length.
    fault: Option<Fault>,
}

#[derive(Default)]
pub struct Taken {
    pub columns: Vec<usize>,
    pub features: Option<Features>,
    pub names: Option<Vec<String>>,
    pub offsets: Vec<f64>,
    /// The columns that are left out because they only number the rows.
    pub counters: Vec<usize>,
}

/// A row that was read before a column's first filled cell ends before that column's place.
fn value(row: &[f64], place: Option<usize>) -> f64 {
    place.and_then(|place| row.get(place)).copied().unwrap_or(f64::NAN)
}

impl Column {
    /// Takes the cell of this row of a batch, or else gives a flaw's fault.
    fn take(
        &mut self,
        row: usize,
        text: &[u8],
        decimal_comma: Option<bool>,
        allows_gaps: bool,
    ) -> Result<(), Option<Fault>> {
        if self.flaw.is_some() {
            self.values.clear();
        }
        let before = self.values.len();
        let fault = cell::features(text, decimal_comma, &mut self.values).err();
        self.text_cells += usize::from(fault == Some(Fault::Text));
        self.numeric_cells += usize::from(!matches!(fault, Some(Fault::Text | Fault::Missing)));
        match fault {
            Some(Fault::Missing) if allows_gaps => {
                self.values.resize(before + self.width, f64::NAN)
            }
            Some(_) => return Err(fault),
            None if !allows_gaps && self.values[before..].iter().any(|value| value.is_nan()) => {
                return Err(Some(Fault::Missing));
            }
            None if self.width == 0 && self.flaw.is_none() => {
                self.width = self.values.len();
                self.values.splice(0..0, std::iter::repeat_n(f64::NAN, row * self.width));
            }
            None if self.values.len() - before != self.width => return Err(None),
            None => {}
        }
        Ok(())
    }
}

impl FeatureColumns {
    pub fn new(
        roles: &Roles,
        decimal_comma: Option<bool>,
        allows_gaps: bool,
        spill: &Spill,
    ) -> Self {
        let columns =
            roles.features.iter().map(|&index| Column { index, ..Column::default() }).collect();
        FeatureColumns {
            columns,
            are_chosen: roles.features_are_chosen,
            decimal_comma,
            allows_gaps,
            rows: 0,
            values: spill.empty(),
            runs: vec![[0; 3]],
        }
    }

    pub fn take(&mut self, batch: &Batch, id: Option<usize>) -> Result<()> {
        let node = |row: usize| {
            id.map_or_else(|| (self.rows + row).to_string(), |id| quoted(batch.cell(row, id)))
        };
        self.columns.par_iter_mut().for_each(|column| {
            column.values.clear();
            for (row, text) in batch.column(column.index).enumerate() {
                if let Err(fault) = column.take(row, text, self.decimal_comma, self.allows_gaps) {
                    column.flaw.get_or_insert_with(|| Flaw {
                        line: batch.line(row),
                        node: node(row),
                        cell: quoted(text),
                        fault,
                    });
                }
            }
        });
        let [_, _, earlier_stride] = self.runs[self.runs.len() - 1];
        let mut stride = earlier_stride;
        let mut sound: Vec<&mut Column> = self
            .columns
            .iter_mut()
            .filter(|column| column.flaw.is_none() && column.width > 0)
            .collect();
        for column in sound.iter_mut().filter(|column| column.start.is_none()) {
            column.start = Some(stride);
            stride += column.width;
        }
        if stride > earlier_stride {
            self.runs.push([self.rows, self.values.len(), stride]);
        }
        let mut values = vec![0.0; stride];
        for row in 0..batch.rows() {
            for Column { start, width, values: own, .. } in sound.iter().map(|column| &**column) {
                values[start.unwrap_or(0)..][..*width]
                    .copy_from_slice(&own[row * width..][..*width]);
            }
            self.values.extend(&values)?;
        }
        self.rows += batch.rows();
        Ok(())
    }

    fn row(&self, row: usize) -> &[f64] {
        let [first_row, first_value, stride] =
            self.runs[self.runs.partition_point(|run| run[0] <= row) - 1];
        &self.values[first_value + (row - first_row) * stride..][..stride]
    }

    /// The features of the numeric columns. `node_of_row` is a permutation.
    pub fn finish(
        mut self,
        importer: &Importer,
        columns: &Columns,
        node_of_row: &[u32],
    ) -> Result<Taken> {
        self.columns
            .retain(|column| self.are_chosen || column.numeric_cells >= column.text_cells.max(1));
        let flaws = self.columns.iter().filter_map(|column| Some((column, column.flaw.as_ref()?)));
        if let Some((column, flaw)) = flaws.min_by_key(|(_, flaw)| flaw.line) {
            let Flaw { line, node, cell, .. } = flaw;
            let (title, problem) = (columns.title(column.index), self.problem(column, flaw));
            let cell = if cell == "``" { "an empty cell" } else { cell };
            bail!(
                "{}: node {node} has {cell} in {title}{problem}, or leave the column out with \
                 --ignore",
                columns.place(*line)
            );
        }
        let counters = self.leave_out_counters(importer)?;
        if self.columns.is_empty() {
            return Ok(Taken { counters, ..Taken::default() });
        }

        // Each feature's place in a row as it was read, unless its column is empty.
        let places =
            Vec::from_iter(self.columns.iter().flat_map(|column| {
                (0..column.width.max(1)).map(|entry| Some(column.start? + entry))
            }));
        let width = check_width(places.len(), &columns.file)?;
        let offsets = importer
            .feature_offsets(self.rows, width, |row, column| value(self.row(row), places[column]));
        let mut row_of_node = importer.workspace.spill.zeros(node_of_row.len())?;
        node_of_row.iter().enumerate().for_each(|(row, &node)| row_of_node[node as usize] = row);
        let features = importer.workspace.features(row_of_node.len(), width, |rows| {
            rows.set_all(|node, row| {
                let read = self.row(row_of_node[node]);
                for (column, (feature, &place)) in row.iter_mut().zip(&places).enumerate() {
                    *feature = (value(read, place) - offsets::at(&offsets, column)) as f32;
                }
            });
            Ok(())
        })?;
        let names = self.names(columns)?;
        Ok(Taken {
            columns: self.columns.iter().map(|column| column.index).collect(),
            features: Some(features),
            names,
            offsets,
            counters,
        })
    }

    /// Gives their columns. One stays if the user has chosen it, or if a model was trained with it.
    fn leave_out_counters(&mut self, importer: &Importer) -> Result<Vec<usize>> {
        let width: usize = self.columns.iter().map(|column| column.width.max(1)).sum();
        let expected = importer.given.expectation().map(|model| model.recipe.encoding.numbers);
        let mut counters = Vec::new();
        if self.are_chosen || expected == Some(width) {
            return Ok(counters);
        }
        for column in self.columns.iter().filter(|column| column.width == 1) {
            let values = (0..self.rows).map(|row| value(self.row(row), column.start));
            if is_counter(values.filter(|value| !value.is_nan()), &importer.workspace.spill)? {
                counters.push(column.index);
            }
        }
        self.columns.retain(|column| !counters.contains(&column.index));
        Ok(counters)
    }

    fn problem(&self, column: &Column, flaw: &Flaw) -> String {
        match flaw.fault {
            None => format!(
                ", where the first row has {}; give every node as many",
                counted(column.width, "number")
            ),
            Some(Fault::Missing) => {
                ", so a feature is missing; pass --missing-features fill, fill it in".into()
            }
            Some(Fault::Text) => ", which is not a number; correct it".into(),
            Some(Fault::Infinite) => ", which is not a finite 32-bit float; replace it".into(),
            Some(Fault::Formatted) => {
                ", which is formatted for reading; write plain numbers in full".into()
            }
            Some(Fault::Comma) if self.decimal_comma == Some(true) => {
                ", which has a decimal point; drop --decimal-comma".into()
            }
            Some(Fault::Comma) => {
                "; pass --decimal-comma if commas are decimal marks, or --decimal-comma=false if \
                 they group thousands or separate a list"
                    .into()
            }
        }
    }

    fn names(&self, columns: &Columns) -> Result<Option<Vec<String>>> {
        let (mut names, mut seen) = (Vec::new(), BTreeSet::new());
        for column in &self.columns {
            let Some(name) = columns.name(column.index) else { return Ok(None) };
            ensure!(
                seen.insert(name),
                "{} has two columns named {}; rename one, or give --ignore its position",
                columns.file,
                quoted(name)
            );
            match column.width {
                0 | 1 => names.push(name.to_owned()),
                width => names.extend((0..width).map(|entry| format!("{name}[{entry}]"))),
            }
        }
        Ok(Some(names))
    }
}
