//! Finds a schema's columns in a file.

use anyhow::{Result, ensure};
use vrgnn_store::schema::{Column, ColumnList, Role};
use vrgnn_store::wording::quoted;

use super::Columns;

/// A list's columns, each with its place in one file.
pub struct Placed<'a>(pub Vec<(usize, &'a Column)>);

impl<'a> Placed<'a> {
    /// Those that the file has.
    pub fn present(list: &'a ColumnList, columns: &Columns) -> Self {
        let places = columns.locate(list.keys()).into_iter().zip(list.values());
        let each = places.flat_map(|(places, column)| places.map(move |place| (place, column)));
        Placed(each.collect())
    }

    /// Refuses a file that lacks one which has a role.
    pub fn all(list: &'a ColumnList, columns: &Columns) -> Result<Self> {
        for ((key, column), places) in list.iter().zip(columns.locate(list.keys())) {
            ensure!(
                !places.is_empty() || column.roles.is_empty(),
                "{} has no column {}, which the schema names; its columns are {}",
                columns.file,
                quoted(key),
                columns.titles(0..columns.width)
            );
        }
        Ok(Self::present(list, columns))
    }

    pub fn with(&self, role: Role) -> impl Iterator<Item = (usize, &'a Column)> {
        self.0.iter().copied().filter(move |(_, column)| column.has(role))
    }

    pub fn places(&self, role: Role) -> Vec<usize> {
        self.with(role).map(|(place, _)| place).collect()
    }

    pub fn first(&self, role: Role) -> Option<usize> {
        self.with(role).next().map(|(place, _)| place)
    }
}
