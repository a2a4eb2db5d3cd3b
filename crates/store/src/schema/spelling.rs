//! How a text file writes its table. That belongs to the file, and another export may differ.

use serde::{Deserialize, Serialize};

/// The delimiters that a file gives away by itself.
pub const USUAL_DELIMITERS: [u8; 4] = *b"|,;\t";

/// What is `None` has not been found yet, or has no meaning, as in Parquet.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "kebab-case", deny_unknown_fields)]
pub struct Spelling {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub delimiter: Option<char>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub header: Option<bool>,
    /// The rows at the top that the user says to skip, not counting blank ones.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub skip: Option<usize>,
    /// The comments and titles below those. They are counted afresh for every import.
    #[serde(skip)]
    pub preamble: usize,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub decimal_comma: Option<bool>,
}

impl Spelling {
    /// The part that a later export may share without showing it.
    pub fn hard_to_see(self) -> Self {
        let is_usual = |delimiter: &char| {
            *delimiter == ' ' || USUAL_DELIMITERS.map(char::from).contains(delimiter)
        };
        Spelling {
            delimiter: self.delimiter.filter(|delimiter| !is_usual(delimiter)),
            header: self.header.filter(|&header| !header),
            preamble: 0,
            ..self
        }
    }
}
