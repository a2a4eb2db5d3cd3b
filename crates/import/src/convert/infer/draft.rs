//! One table's columns, while their roles and types are being settled.

use anyhow::{Result, bail};
use vrgnn_store::schema::{Column, ColumnList, Role, Type, word};

use crate::table::{Columns, Placed};

/// Why a column is left out, if that was the user's choice.
pub const IGNORED: &str = "--ignore names it";

pub struct Draft<'a> {
    pub columns: &'a Columns,
    /// What an earlier schema says of those that the file has.
    pub known: Placed<'a>,
    known_by_place: Vec<Option<&'a Column>>,
    roles: Vec<Vec<Role>>,
    /// Those that the user has named.
    types: Vec<Option<Type>>,
    whys: Vec<Option<String>>,
    /// The places, as the schema is to list them.
    order: Vec<usize>,
}

/// Whether one column can serve for both.
fn go_together(roles: [Role; 2]) -> bool {
    let pairs = [
        [Role::Order, Role::Feature],
        [Role::Weight, Role::Summary],
        [Role::Time, Role::Summary],
        [Role::Time, Role::Order],
        [Role::Order, Role::Summary],
    ];
    pairs.iter().any(|pair| pair.iter().all(|role| roles.contains(role)))
}

impl<'a> Draft<'a> {
    pub fn new(columns: &'a Columns, known: Placed<'a>) -> Self {
        let mut known_by_place = vec![None; columns.width];
        known.0.iter().for_each(|&(place, column)| known_by_place[place] = Some(column));
        Draft {
            columns,
            known,
            known_by_place,
            roles: vec![Vec::new(); columns.width],
            types: vec![None; columns.width],
            whys: vec![None; columns.width],
            order: (0..columns.width).collect(),
        }
    }

    pub fn is_free(&self, column: usize) -> bool {
        self.roles[column].is_empty() && self.whys[column].is_none()
    }

    pub fn free(&self) -> Vec<usize> {
        (0..self.columns.width).filter(|&column| self.is_free(column)).collect()
    }

    pub fn with(&self, role: Role) -> Vec<usize> {
        (0..self.columns.width).filter(|&column| self.roles[column].contains(&role)).collect()
    }

    pub fn has(&self, role: Role) -> bool {
        self.roles.iter().any(|roles| roles.contains(&role))
    }

    pub fn known_column(&self, column: usize) -> Option<&'a Column> {
        self.known_by_place[column]
    }

    /// Whether the column is text that the user has named, which an id may be as well.
    pub fn is_named_text(&self, column: usize) -> bool {
        let known = self.known_column(column).map(|known| known.value_type);
        self.types[column].or(known) == Some(Type::Text)
    }

    fn clash(&self, column: usize, role: Role) -> Option<Role> {
        let is_worded_id = |pair: [Role; 2]| {
            pair.contains(&Role::Id) && pair.contains(&Role::Feature) && self.is_named_text(column)
        };
        let mut others = self.roles[column].iter().copied().filter(|&other| other != role);
        others.find(|&other| !go_together([other, role]) && !is_worded_id([other, role]))
    }

    /// The columns keep this order among themselves.
    pub fn give(&mut self, role: Role, columns: impl IntoIterator<Item = usize>) -> Result<()> {
        let columns = Vec::from_iter(columns);
        let mut is_given = vec![false; self.columns.width];
        for &column in &columns {
            if let Some(other) = self.clash(column, role) {
                bail!(
                    "{}: {} cannot have both the roles {} and {}; name another column",
                    self.columns.file,
                    self.columns.title(column),
                    word(other),
                    word(role)
                );
            }
            if !self.roles[column].contains(&role) {
                self.roles[column].push(role);
                self.roles[column].sort_by_key(|&role| role as u8);
            }
            self.whys[column] = None;
            is_given[column] = true;
        }
        let slots = self.order.iter_mut().filter(|place| is_given[**place]);
        slots.zip(columns).for_each(|(slot, column)| *slot = column);
        Ok(())
    }

    /// Gives the role to the columns that had it before, unless flags have taken them or the role.
    pub fn give_as_known(&mut self, role: Role) -> Result<()> {
        if role != Role::Feature && self.has(role) {
            return Ok(());
        }
        let mut columns = self.known.places(role);
        columns.retain(|&column| self.whys[column].is_none() && self.clash(column, role).is_none());
        columns.truncate(if role.may_repeat() { usize::MAX } else { 1 });
        self.give(role, columns)
    }

    pub fn set_type(&mut self, columns: &[usize], value_type: Type) {
        columns.iter().for_each(|&column| self.types[column] = Some(value_type));
    }

    /// It leaves alone a column that has a role or a reason.
    pub fn leave_out(&mut self, columns: impl IntoIterator<Item = usize>, why: &str) {
        for column in columns {
            if self.is_free(column) {
                self.whys[column] = Some(why.to_owned());
            }
        }
    }

    /// Leaves out the free columns for the reasons that they had before, or else for this one.
    pub fn leave_out_rest(&mut self, why: &str) {
        for column in self.free() {
            let earlier = self.known_column(column).and_then(|known| known.why.as_deref());
            self.leave_out([column], earlier.unwrap_or(why));
        }
    }

    pub fn withdraw(&mut self, role: Role, why: &str) {
        for column in self.with(role) {
            self.roles[column].retain(|&other| other != role);
            self.leave_out([column], why);
        }
    }

    /// `describe` gets each place with its roles, and with the type that the user or an earlier schema gave it.
    pub fn finish(
        mut self,
        describe: impl Fn(usize, &[Role], Option<Type>) -> Column,
    ) -> ColumnList {
        let keys = self.columns.keys();
        let mut runs: Vec<([usize; 2], Column)> = Vec::new();
        for &place in &self.order {
            let named =
                self.types[place].or(self.known_by_place[place].map(|known| known.value_type));
            let roles = std::mem::take(&mut self.roles[place]);
            let column = describe(place, &roles, named);
            let column = Column { roles, why: self.whys[place].take(), ..column };
            match runs.last_mut() {
                // Without headings, neighbours that are alike share a line.
                Some(([_, last], alike))
                    if self.columns.names.is_none() && *last + 1 == place && *alike == column =>
                {
                    *last = place
                }
                _ => runs.push(([place; 2], column)),
            }
        }
        let key = |[first, last]: [usize; 2]| match first == last {
            true => keys[first].clone(),
            false => format!("{}..{}", keys[first], keys[last]),
        };
        runs.into_iter().map(|(run, column)| (key(run), column)).collect()
    }
}
