//! Tables for a terminal, a page and a spreadsheet, and the way that they write numbers.

use std::fmt::{self, Display};

use anyhow::Result;
use maud::{Markup, Render, html};
use serde_json::Value;

use crate::study::{Label, Status};

/// Stands for a figure that was not computed.
pub const ABSENT: &str = "-";

/// Named rows of figures.
pub struct Table {
    /// The heading of the rows' names.
    corner: &'static str,
    headings: Vec<String>,
    rows: Vec<(String, Cells)>,
}

enum Cells {
    Figures(Vec<String>),
    /// In place of all the figures.
    Mark(&'static str),
}

/// A heading, and what a record shows under it.
pub type Column<'a, T> = (&'a str, &'a dyn Fn(&T) -> Option<String>);

impl Table {
    pub fn of_rows(
        corner: &'static str,
        headings: &[&str],
        rows: impl Iterator<Item = (String, Vec<Option<String>>)>,
    ) -> Self {
        let cells = |figures: Vec<Option<String>>| {
            Cells::Figures(
                figures.into_iter().map(|figure| figure.unwrap_or(ABSENT.to_owned())).collect(),
            )
        };
        Table {
            corner,
            headings: headings.iter().map(|&heading| heading.to_owned()).collect(),
            rows: rows.map(|(name, figures)| (name, cells(figures))).collect(),
        }
    }

    /// Leaves out a column in which no record has a figure.
    pub fn new<T>(records: &[T], label: fn(&T) -> &Label, columns: &[Column<T>]) -> Self {
        let is_used = |(_, cell): &&Column<T>| records.iter().any(|record| cell(record).is_some());
        let columns: Vec<_> = columns.iter().filter(is_used).collect();
        let row = |record| {
            let figure = |(_, cell): &&Column<T>| cell(record).unwrap_or(ABSENT.to_owned());
            let cells = match label(record).status {
                Status::Ok => Cells::Figures(columns.iter().map(figure).collect()),
                Status::DoesNotFit => Cells::Mark("does not fit in memory"),
                Status::Diverged => Cells::Mark("diverged"),
            };
            (label(record).variant.clone(), cells)
        };
        Table {
            corner: "variant",
            headings: columns.iter().map(|(heading, _)| (*heading).to_owned()).collect(),
            rows: records.iter().map(row).collect(),
        }
    }
}

impl Display for Table {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let heading = (self.corner.to_owned(), Cells::Figures(self.headings.clone()));
        let rows = || std::iter::once(&heading).chain(&self.rows);
        let (mut name_width, mut widths) = (0, vec![0; self.headings.len()]);
        for (name, cells) in rows() {
            name_width = name.chars().count().max(name_width);
            if let Cells::Figures(figures) = cells {
                for (width, figure) in widths.iter_mut().zip(figures) {
                    *width = figure.chars().count().max(*width);
                }
            }
        }
        rows().try_for_each(|(name, cells)| {
            write!(formatter, "{name:<name_width$}")?;
            match cells {
                Cells::Mark(mark) => write!(formatter, "  {mark}")?,
                Cells::Figures(figures) => (figures.iter().zip(&widths))
                    .try_for_each(|(figure, width)| write!(formatter, "  {figure:>width$}"))?,
            }
            writeln!(formatter)
        })
    }
}

impl Render for Table {
    fn render(&self) -> Markup {
        html! { .scroll { table.figures {
            thead { tr { th { (self.corner) } @for heading in &self.headings { th { (heading) } } } }
            tbody { @for (name, cells) in &self.rows { tr {
                th scope="row" { (name) }
                @match cells {
                    Cells::Figures(figures) => { @for figure in figures { td { (figure) } } }
                    Cells::Mark(mark) => { td.mark colspan=(self.headings.len().max(1)) { (mark) } }
                }
            } } }
        } } }
    }
}

pub fn score(value: f64) -> String {
    format!("{value:.4}")
}

/// To three significant digits, or to the unit if that is finer.
pub fn rounded(value: f64) -> String {
    let decimals = if value == 0.0 { 0.0 } else { 2.0 - value.abs().log10().floor() };
    format!("{value:.*}", decimals.clamp(0.0, 9.0) as usize)
}

pub fn duration(seconds: f64) -> String {
    match seconds < 1.0 {
        true => format!("{} ms", rounded(1e3 * seconds)),
        false => format!("{} s", rounded(seconds)),
    }
}

/// With a metric prefix, as in "1.25 G".
pub fn magnitude(count: f64) -> String {
    const PREFIXES: [&str; 6] = ["", " k", " M", " G", " T", " P"];
    let power = ((count.log10() / 3.0) as usize).min(PREFIXES.len() - 1);
    rounded(count / 1e3f64.powi(power as i32)) + PREFIXES[power]
}

/// JSON objects with the same keys as CSV: a column a key, but for `event`.
pub fn csv(records: &[Value]) -> Result<Vec<u8>> {
    let mut table = csv::Writer::from_writer(Vec::new());
    for (row, record) in records.iter().filter_map(Value::as_object).enumerate() {
        let fields = || record.iter().filter(|(key, _)| *key != "event");
        if row == 0 {
            table.write_record(fields().map(|(key, _)| key))?;
        }
        table.write_record(fields().map(|(_, value)| match value {
            Value::Null => String::new(),
            Value::String(text) => crate::data::formula::escaped(text).into_owned(),
            other => other.to_string(),
        }))?;
    }
    Ok(table.into_inner()?)
}
