//! Matches a model's features and classes to a data set's, by name.

use std::collections::HashMap;

use unicode_normalization::UnicodeNormalization;

use super::formula;
use super::wording::quoted;

/// For each wanted name, its position among those found, or else why it has none.
pub fn positions(wanted: &[String], found: &[String], thing: &str) -> Result<Vec<usize>, String> {
    let mut found = found.iter().zip(0..).fold(HashMap::new(), |mut all, (name, position)| {
        all.entry(name).or_insert_with(Vec::new).push(position);
        all
    });
    // Import puts the names of an array's features in lower case, those of an export too.
    let spelt =
        |name: &String| if found.contains_key(name) { name.clone() } else { name.to_lowercase() };
    let spellings = Vec::from_iter(wanted.iter().map(spelt));
    // Release 1 let names repeat, and nothing says which of two columns such a name stands for.
    let take = |(name, spelling)| match found.get_mut(spelling).map(std::mem::take).as_deref() {
        Some(&[position]) => Ok(position),
        Some([]) => Err(format!("the model has more than one {thing} named {}", quoted(name))),
        Some(_) => Err(format!("the data set has more than one {thing} named {}", quoted(name))),
        None => Err(format!("the data set has no {thing} {}", quoted(name))),
    };
    wanted.iter().zip(&spellings).map(take).collect()
}

/// With each accent as one character with its letter, which macOS often writes as two.
pub fn composed(name: &str) -> String {
    name.trim().nfc().collect()
}

/// The same in lower case.
pub fn folded(name: &str) -> String {
    composed(&name.to_lowercase())
}

/// Finds a class by its name: exactly, or else as another program or person would spell it.
pub struct ClassNames<'a> {
    exact: Spellings<'a>,
    /// `None` where only their case tells two apart.
    loose: HashMap<String, Option<usize>>,
}

impl<'a> ClassNames<'a> {
    pub fn of(names: &'a [String]) -> Self {
        let mut loose = HashMap::new();
        for (class, name) in names.iter().enumerate() {
            loose.entry(Self::loosely(name)).and_modify(|twin| *twin = None).or_insert(Some(class));
        }
        ClassNames { exact: Spellings::of(names), loose }
    }

    pub fn find(&self, name: &str) -> Option<usize> {
        self.exact.find(name).or_else(|| *self.loose.get(&Self::loosely(name))?)
    }

    fn loosely(name: &str) -> String {
        let name = formula::unescaped(name);
        let unsigned = name.strip_prefix('+').filter(|rest| rest.parse::<f64>().is_ok());
        folded(same_value(unsigned.unwrap_or(name)))
    }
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

/// `3` for `3.0`, which is how a column of integers is written once it has a gap.
pub fn same_number(text: &str) -> &str {
    let whole =
        text.split_once('.').filter(|(whole, zeros)| whole.parse::<i64>().is_ok() && *zeros == "0");
    whole.map_or(text, |(whole, _)| whole)
}

/// One spelling for a truth value or a whole number, however a program writes it.
pub fn same_value(text: &str) -> &str {
    let whole = text.strip_suffix(",0").filter(|whole| whole.parse::<i64>().is_ok());
    match text {
        _ if text.eq_ignore_ascii_case("true") => "1",
        _ if text.eq_ignore_ascii_case("false") => "0",
        _ => whole.unwrap_or(same_number(text)),
    }
}
