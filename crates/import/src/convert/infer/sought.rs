//! The columns that flags name, in whichever table has them.

use std::collections::BTreeMap;

use anyhow::{Error, Result};

use crate::table::Columns;

/// By flag and name: why no table has had the column so far, or `None` once one has.
#[derive(Default)]
pub struct Sought(BTreeMap<(&'static str, String), Option<Error>>);

/// A table in which to look.
#[derive(Clone, Copy)]
pub struct Place<'a> {
    pub columns: &'a Columns,
    /// A name such as `orders.amount` is only for the table `orders`.
    pub table: &'a str,
    /// A position such as `3` is only for one table.
    pub takes_positions: bool,
}

impl Sought {
    /// In the order of the names.
    pub fn find(&mut self, place: Place, names: &[String], flag: &'static str) -> Vec<usize> {
        let Place { columns, table, takes_positions } = place;
        let mut found = Vec::new();
        for name in names {
            let is_heading = !columns.named(name).is_empty();
            let unqualified = name.strip_prefix(table).and_then(|rest| rest.strip_prefix('.'));
            let own = unqualified.filter(|rest| !is_heading && !rest.starts_with('.'));
            let is_position = !is_heading && (name == "last" || name.parse::<usize>().is_ok());
            let key = (flag, name.clone());
            match columns.find_all(&[own.unwrap_or(name).to_owned()], flag) {
                Ok(_) if is_position && !takes_positions => {}
                Ok(more) => {
                    found.extend(more);
                    self.0.insert(key, None);
                }
                Err(error) => drop(self.0.entry(key).or_insert(Some(error))),
            }
        }
        let mut seen = vec![false; columns.width];
        found.retain(|&column| !std::mem::replace(&mut seen[column], true));
        found
    }

    /// For a flag that names one column of a table, or one of each of several with commas between.
    pub fn find_one(
        &mut self,
        place: Place,
        name: &Option<String>,
        flag: &'static str,
    ) -> Option<usize> {
        let name = name.as_ref()?;
        let names = match place.columns.named(name).is_empty() {
            true => name.split(',').map(String::from).collect(),
            false => vec![name.clone()],
        };
        self.find(place, &names, flag).first().copied()
    }

    /// Refuses a name of this flag's that no table has had.
    pub fn finish(&mut self, flag: &str) -> Result<()> {
        self.first_failure(|other| other == flag)
    }

    /// The same for all other flags.
    pub fn finish_but_for(&mut self, flag: &str) -> Result<()> {
        self.first_failure(|other| other != flag)
    }

    fn first_failure(&mut self, is_due: impl Fn(&str) -> bool) -> Result<()> {
        let due = self.0.iter_mut().filter(|((flag, _), _)| is_due(flag));
        due.into_iter().find_map(|(_, failure)| failure.take()).map_or(Ok(()), Err)
    }
}
