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
