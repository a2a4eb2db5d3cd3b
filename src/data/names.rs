//! Matches a model's features and classes to a data set's, by name.

use std::collections::HashMap;

use super::table::cell::same_number;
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
    let is_like = |name: &String| same_number(name).eq_ignore_ascii_case(same_number(wanted));
    names.iter().position(|name| name == wanted).or_else(|| names.iter().position(is_like))
}
