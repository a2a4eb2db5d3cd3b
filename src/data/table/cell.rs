//! What one cell of a table says.

use anyhow::{Context, Result};

use crate::data::wording::quoted;

pub fn text(cell: &[u8]) -> Result<&str> {
    str::from_utf8(cell)
        .with_context(|| format!("{} is not UTF-8; save the file with that encoding", quoted(cell)))
}

pub fn is_one_of(cell: &[u8], words: &[&str]) -> bool {
    words.iter().any(|word| cell.eq_ignore_ascii_case(word.as_bytes()))
}

/// Whether this is how pandas, R, Excel or a database writes "no value".
pub fn is_missing(cell: &[u8]) -> bool {
    cell == b"NA" || is_one_of(cell, &["", "nan", "n/a", "#n/a", "<na>", "null", "\\n"])
}

/// A yes or a no.
pub fn flag(cell: &[u8]) -> Option<bool> {
    if is_one_of(cell, &["1", "1.0", "1.", "true", "yes"]) {
        return Some(true);
    }
    is_one_of(cell, &["0", "0.0", "0.", "false", "no"]).then_some(false)
}

/// A number as programs write it.
pub fn number(cell: &[u8]) -> Option<f64> {
    match cell {
        [digit @ b'0'..=b'9'] => Some((digit - b'0').into()),
        _ => str::from_utf8(cell).ok()?.parse().ok(),
    }
}

/// Why a cell gives no features.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fault {
    Missing,
    Text,
    Infinite,
    /// Its comma may be a decimal one.
    Comma,
    /// It is a number dressed up for people, such as `$5` or `12%`.
    Formatted,
}

/// Appends the number, truth value or list of numbers in a cell.
pub fn features(
    cell: &[u8],
    decimal_comma: Option<bool>,
    values: &mut Vec<f32>,
) -> Result<(), Fault> {
    let mut push = |number: f64| {
        values.push(number as f32);
        if number.is_nan() {
            Err(Fault::Missing)
        } else {
            (number as f32).is_finite().then_some(()).ok_or(Fault::Infinite)
        }
    };
    if let Some(number) =
        number(cell).filter(|_| decimal_comma != Some(true) || !cell.contains(&b'.'))
    {
        return push(number);
    }
    if is_missing(cell) {
        return Err(Fault::Missing);
    }
    if is_one_of(cell, &["true", "false"]) {
        return push(is_one_of(cell, &["true"]).into());
    }
    let text = str::from_utf8(cell).map_err(|_| Fault::Text)?;
    let list = match text.strip_prefix('[').and_then(|text| text.strip_suffix(']')) {
        Some(list) => list,
        None => match (decimal_comma, grouped(text, '.', ','), grouped(text, ',', '.')) {
            (Some(true), Some(number), _) | (Some(false), _, Some(number)) => return push(number),
            (Some(true), None, _) if text.parse::<f64>().is_ok() => return Err(Fault::Comma),
            (None, Some(_), _) | (None, _, Some(_)) => return Err(Fault::Comma),
            _ if is_formatted(text) => return Err(Fault::Formatted),
            _ => text,
        },
    };
    let entries =
        list.split([',', ';', '|', ' ', '\t', '\n', '\r']).filter(|entry| !entry.is_empty());
    if entries.clone().next().is_none() {
        return Err(if list.len() < text.len() { Fault::Missing } else { Fault::Text });
    }
    entries.into_iter().try_for_each(|entry| match entry {
        // NumPy prints a long array with its middle left out.
        "..." if list.len() < text.len() => Err(Fault::Formatted),
        _ if is_missing(entry.as_bytes()) => Err(Fault::Missing),
        _ => push(
            entry
                .parse()
                .ok()
                .or_else(|| {
                    flag(entry.as_bytes()).filter(|_| list.len() < text.len()).map(f64::from)
                })
                .ok_or(Fault::Text)?,
        ),
    })
}

/// The value of a number with this decimal mark, and perhaps `mark` between groups of three digits.
fn grouped(text: &str, mark: char, decimal: char) -> Option<f64> {
    let (whole, fraction) = text.split_once(decimal).unwrap_or((text, ""));
    let mut groups = whole.trim_start_matches(['+', '-']).split(mark);
    let first = groups.next()?;
    let leads = (1..=3).contains(&first.len()) && !first.starts_with('0');
    if !groups.all(|group| leads && group.len() == 3) {
        return None;
    }
    format!("{}.{fraction}", whole.replace(mark, "")).parse().ok()
}

fn is_formatted(text: &str) -> bool {
    const DRESS: [char; 11] = ['$', '€', '£', '¥', '₹', '%', '(', ')', '−', '-', '\''];
    let bare = text.trim_matches(|c: char| DRESS.contains(&c) || c.is_whitespace());
    let plain = bare.replace([' ', '\u{A0}', '\u{202F}', '\'', '’'], "_");
    let is_number = |(mark, decimal)| grouped(&plain, mark, decimal).is_some();
    let (is_dressed, is_spaced) =
        (bare.len() < text.trim_start_matches('-').len(), plain.contains('_'));
    (is_dressed || is_spaced)
        && [(',', '.'), ('.', ','), ('_', '.'), ('_', ',')].into_iter().any(is_number)
}

/// Whether a cell holds one number or several, however they are written.
pub fn is_numeric(cell: &[u8]) -> bool {
    !matches!(features(cell, None, &mut Vec::new()), Err(Fault::Missing | Fault::Text))
}
