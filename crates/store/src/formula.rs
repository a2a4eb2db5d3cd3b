//! Text that a spreadsheet would run as a formula, and the apostrophe that stops it.

use std::borrow::Cow;

/// A number such as `-5` is none.
pub fn is_formula(text: &str) -> bool {
    let signs = ['=', '+', '-', '@', '＝', '＋', '－', '＠'];
    let is_number = || text.trim().parse::<f64>().is_ok_and(f64::is_finite);
    text.starts_with(['\t', '\r']) || (text.trim_start().starts_with(signs) && !is_number())
}

pub fn escaped(text: &str) -> Cow<'_, str> {
    if is_formula(text) { format!("'{text}").into() } else { text.into() }
}

pub fn unescaped(text: &str) -> &str {
    text.strip_prefix('\'').filter(|rest| is_formula(rest)).unwrap_or(text)
}

/// A formula with its apostrophe if it has none, and the other way round. `None` for other text.
pub fn other_spelling(text: &[u8]) -> Option<Cow<'_, str>> {
    let text = str::from_utf8(text).ok()?;
    let other = if is_formula(text) { escaped(text) } else { unescaped(text).into() };
    (other != text).then_some(other)
}
