//! What one cell of a table says.

use anyhow::{Context, Result};
use vrgnn_store::wording::quoted;

pub fn text(cell: &[u8]) -> Result<&str> {
    str::from_utf8(cell)
        .ok()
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

/// An entry of a list, without the type that NumPy prints around it, as in `np.int64(3)`.
pub fn unwrapped(entry: &str) -> &str {
    let Some(scalar) = entry.strip_prefix("np.") else { return entry };
    let inner = scalar.split_once('(').and_then(|(_, rest)| rest.strip_suffix(')'));
    inner.map(|inner| inner.trim_matches(['\'', '"'])).or(scalar.strip_suffix('_')).unwrap_or(entry)
}

/// One number, in full precision. NaN stands for a gap.
pub fn quantity(cell: &[u8], decimal_comma: Option<bool>) -> Result<f64> {
    let text = text(cell)?;
    let number = match decimal_comma {
        _ if is_missing(cell) => Some(f64::NAN),
        Some(true) => grouped(text, '.', ',').or(number(cell).filter(|_| !text.contains('.'))),
        Some(false) => number(cell).or_else(|| grouped(text, ',', '.')),
        None => number(cell),
    };
    number.filter(|number| !(*number as f32).is_infinite()).with_context(|| {
        let remedy = if text.contains(',') {
            "pass --decimal-comma or --decimal-comma=false"
        } else {
            "correct it"
        };
        format!("{} is not a finite number; {remedy}", quoted(cell))
    })
}

/// Whether a cell is a number only if commas are decimal marks, or only if they are not.
pub fn has_decimal_comma(cell: &[u8]) -> Option<bool> {
    let text = str::from_utf8(cell).ok()?;
    let with_comma = grouped(text, '.', ',').is_some();
    let with_point = grouped(text, ',', '.').is_some();
    (with_comma != with_point).then_some(with_comma)
}

/// Whether a cell such as `1.500` is another number if its mark groups thousands.
pub fn may_group_thousands(cell: &[u8]) -> bool {
    let Ok(text) = str::from_utf8(cell) else { return false };
    grouped(text, '.', ',').zip(grouped(text, ',', '.')).is_some_and(|(one, other)| one != other)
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

/// What stands between the brackets of a list, as Python, PyTorch, R and PostgreSQL print one.
pub fn bracketed(text: &str) -> Option<&str> {
    let between = |open: &str, close: char| text.strip_prefix(open)?.strip_suffix(close);
    // A colon after a quote makes it a dictionary.
    let is_set = |inner: &&str| !inner.contains("\":") && !inner.contains("':");
    // Accountants write `(1,500)` for a loss, and people `(unknown)` for a gap.
    let is_tuple = |inner: &&str| inner.is_empty() || inner.ends_with(',') || inner.contains(", ");
    let array = between("tensor([", ')').or(between("array([", ')'));
    between("[", ']')
        .or(between("{", '}').filter(is_set))
        .or(between("(", ')').filter(is_tuple))
        .or(between("c(", ')'))
        .or(array.and_then(|inner| Some(inner.rsplit_once(']')?.0)))
        .or(["set()", "character(0)"].contains(&text).then_some(""))
}

/// Appends the number, truth value or list of numbers in a cell. A gap within a list is NaN.
pub fn features(
    cell: &[u8],
    decimal_comma: Option<bool>,
    values: &mut Vec<f64>,
) -> Result<(), Fault> {
    if is_name_with_digits(cell) {
        return Err(Fault::Text);
    }
    let mut push = |number: f64| {
        values.push(number);
        if (number as f32).is_infinite() { Err(Fault::Infinite) } else { Ok(()) }
    };
    if let Some(number) = number(cell)
        .filter(|number| !number.is_nan() && (decimal_comma != Some(true) || !cell.contains(&b'.')))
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
    let list = match bracketed(text) {
        Some(list) => list,
        // No number in any spelling starts with a letter, and most text does.
        None if text.starts_with(char::is_alphabetic) => text,
        None => match (decimal_comma, grouped(text, '.', ','), grouped(text, ',', '.')) {
            (Some(true), Some(number), _) | (Some(false), _, Some(number)) => return push(number),
            (Some(true), None, _) if text.parse::<f64>().is_ok() => return Err(Fault::Comma),
            (None, Some(_), _) | (None, _, Some(_)) => return Err(Fault::Comma),
            _ if is_formatted(text) => return Err(Fault::Formatted),
            _ => text,
        },
    };
    let entries = list
        .split([',', ';', '|', ' ', '\t', '\n', '\r'])
        .filter(|entry| !entry.is_empty())
        .map(unwrapped);
    if entries.clone().next().is_none() {
        return Err(if list.len() < text.len() { Fault::Missing } else { Fault::Text });
    }
    entries.into_iter().try_for_each(|entry| match entry {
        // NumPy prints a long array with its middle left out.
        "..." if list.len() < text.len() => Err(Fault::Formatted),
        _ if is_missing(entry.as_bytes()) || entry == "None" && list.len() < text.len() => {
            push(f64::NAN)
        }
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

/// Such as `user_17`. Tables have millions, and no spelling of a number need be tried on them.
fn is_name_with_digits(cell: &[u8]) -> bool {
    cell.first().is_some_and(u8::is_ascii_alphabetic)
        && cell.iter().all(|byte| byte.is_ascii_alphanumeric() || b"_-".contains(byte))
        && cell.iter().any(u8::is_ascii_digit)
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

pub fn is_formatted(text: &str) -> bool {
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
