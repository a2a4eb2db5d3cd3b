//! Matches a model's features and classes to a data set's, by name.

use std::collections::HashMap;

use super::table::cell::same_value;
use super::wording::quoted;

/// For each wanted name, its position among those found, or else why it has none.
pub fn positions(wanted: &[String], found: &[String], thing: &str) -> Result<Vec<usize>, String> {
    let mut found = found.iter().zip(0..).fold(HashMap::new(), |mut all, (name, position)| {
        all.entry(name).or_insert_with(Vec::new).push(position);
        all
    });
    // Release 1 let names repeat, and nothing says which of two columns such a name stands for.
    let take = |name| match found.insert(name, Vec::new()).as_deref() {
        Some(&[position]) => Ok(position),
        Some([]) => Err(format!("the model has more than one {thing} named {}", quoted(name))),
        Some(_) => Err(format!("the data set has more than one {thing} named {}", quoted(name))),
        None => Err(format!("the data set has no {thing} {}", quoted(name))),
    };
    wanted.iter().map(take).collect()
}

/// The class that a user names: exactly, or else in another case, or as `1` for `1.0`.
pub fn find_class(names: &[String], wanted: &str) -> Option<usize> {
    let is_like = |name: &String| same_value(name).eq_ignore_ascii_case(same_value(wanted));
    names.iter().position(|name| name == wanted).or_else(|| names.iter().position(is_like))
}

/// Each name's position, by the name itself and also by its plainest spelling: `1` for `1.0` and `True`.
pub struct Spellings<'a>(HashMap<&'a str, usize>);

impl<'a> Spellings<'a> {
    pub fn of(names: &'a [String]) -> Self {
        let plain = names.iter().map(|name| same_value(name)).zip(0..);
        Spellings(plain.chain(names.iter().map(String::as_str).zip(0..)).collect())
    }

    pub fn find(&self, name: &str) -> Option<usize> {
        self.0.get(name).or_else(|| self.0.get(same_value(name))).copied()
    }
}
