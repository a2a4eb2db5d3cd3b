//! Finds columns by what the user calls them, or by custom.

use anyhow::{Context, Result, bail, ensure};

use super::Columns;
use crate::data::wording::{listed, quoted};

/// A heading without its case, spaces and punctuation: `Node_ID` is `nodeid`.
pub fn simplified(heading: impl AsRef<[u8]>) -> String {
    String::from_utf8_lossy(heading.as_ref())
        .chars()
        .filter(|c| c.is_alphanumeric())
        .flat_map(char::to_lowercase)
        .collect()
}

/// A heading's words in lower case: `fromAccount_ID2` is `from`, `account`, `id` and `2`.
pub fn words(heading: &str) -> Vec<String> {
    let mut words: Vec<String> = Vec::new();
    let mut previous = ' ';
    for letter in heading.chars() {
        let continues = previous.is_alphanumeric()
            && previous.is_numeric() == letter.is_numeric()
            && !(previous.is_lowercase() && letter.is_uppercase());
        match words.last_mut() {
            _ if !letter.is_alphanumeric() => {}
            Some(word) if continues => word.extend(letter.to_lowercase()),
            _ => words.push(letter.to_lowercase().collect()),
        }
        previous = letter;
    }
    words
}

const ID_HEADINGS: [&str; 8] =
    ["id", "nodeid", "node", "nid", "vertexid", "vertex", "nodeidx", "nodeindex"];

pub fn is_id_heading(heading: impl AsRef<[u8]>) -> bool {
    ID_HEADINGS.contains(&&*simplified(heading))
}

/// Whether this is what pandas or R puts above its row names.
pub fn is_index_heading(heading: &str) -> bool {
    let simple = simplified(heading);
    heading == "...1"
        || ["", "unnamed", "index", "indexlevel"]
            .contains(&simple.trim_end_matches(|c: char| c.is_ascii_digit()))
            && simple.parse::<u64>().is_err()
}

impl Columns {
    /// A column's heading, if it has one.
    pub fn name(&self, column: usize) -> Option<&str> {
        self.names.as_ref().map(|names| &*names[column])
    }

    /// What messages call a column.
    pub fn title(&self, column: usize) -> String {
        self.name(column)
            .filter(|name| !name.is_empty())
            .map_or_else(|| format!("column {}", column + 1), quoted)
    }

    pub fn titles(&self, columns: impl IntoIterator<Item = usize>) -> String {
        let columns = Vec::from_iter(columns);
        let is_run = columns.windows(2).all(|pair| pair[0] + 1 == pair[1]);
        match columns[..] {
            [first, _, .., last] if is_run && self.names.is_none() => {
                format!("columns {} to {}", first + 1, last + 1)
            }
            _ => listed(columns.iter().map(|&column| self.title(column))),
        }
    }

    /// The columns whose headings pass a test.
    pub fn matching(&self, test: impl Fn(&str) -> bool) -> Vec<usize> {
        (0..self.width).filter(|&column| self.name(column).is_some_and(&test)).collect()
    }

    /// Whether a column's heading has one of these [`words`].
    pub fn has_word(&self, column: usize, wanted: &[&str]) -> bool {
        self.name(column)
            .is_some_and(|name| words(name).iter().any(|word| wanted.contains(&word.as_str())))
    }

    /// The column that a flag names, or else the one that has the heading which a model remembers.
    pub fn given_or_remembered(
        &self,
        given: &Option<String>,
        remembered: &Option<String>,
        flag: &str,
    ) -> Result<Option<usize>> {
        let is_here = |name: &&String| {
            !self.named(name).is_empty() || (self.names.is_none() && self.find(name, flag).is_ok())
        };
        given
            .as_ref()
            .or(remembered.as_ref().filter(is_here))
            .map(|name| self.find(name, flag))
            .transpose()
    }

    /// What finds a column again in a later export: its heading, or else its position.
    pub fn reference(&self, column: usize) -> String {
        self.name(column).map_or_else(|| (column + 1).to_string(), String::from)
    }

    /// The first column with the first of these [`simplified`] headings that occurs.
    pub fn customary(&self, headings: &[&str]) -> Option<usize> {
        headings
            .iter()
            .find_map(|&heading| self.matching(|name| simplified(name) == heading).first().copied())
    }

    pub fn customary_id(&self) -> Option<usize> {
        self.customary(&ID_HEADINGS)
    }

    /// The column that `flag` names: by its heading in any case, by its position from 1, or as `last`.
    pub fn find(&self, wanted: &str, flag: &str) -> Result<usize> {
        let found = self.named(wanted);
        ensure!(
            found.len() <= 1,
            "{} has {} columns named {}; give {flag} a position",
            self.file,
            found.len(),
            quoted(wanted)
        );
        let position = if wanted == "last" { Some(self.width) } else { wanted.parse().ok() };
        let at_position = position
            .filter(|position| (1..=self.width).contains(position))
            .map(|position| position - 1);
        found.first().copied().or(at_position).with_context(|| self.lacks(wanted, flag))
    }

    /// The columns of several such names, ranges `first..last` and patterns `prefix*`.
    pub fn find_all(&self, wanted: &[String], flag: &str) -> Result<Vec<usize>> {
        let mut columns = Vec::new();
        for wanted in wanted {
            let is_heading = !self.named(wanted).is_empty();
            let found = match (wanted.strip_suffix('*'), wanted.split_once("..")) {
                (Some(prefix), _) if !is_heading => {
                    self.matching(|name| name.to_lowercase().starts_with(&prefix.to_lowercase()))
                }
                (_, Some((first, last))) if !is_heading => {
                    (self.find(first, flag)?..=self.find(last, flag)?).collect()
                }
                _ => vec![self.find(wanted, flag)?],
            };
            if found.is_empty() {
                bail!(self.lacks(wanted, flag));
            }
            columns.extend(found);
        }
        let mut seen = vec![false; self.width];
        columns.retain(|&column| !std::mem::replace(&mut seen[column], true));
        Ok(columns)
    }

    /// The columns with exactly this heading, or else with it in another case.
    pub fn named(&self, wanted: &str) -> Vec<usize> {
        let exact = self.matching(|name| name == wanted);
        if exact.is_empty() {
            self.matching(|name| name.to_lowercase() == wanted.trim().to_lowercase())
        } else {
            exact
        }
    }

    fn lacks(&self, wanted: &str, flag: &str) -> String {
        let Columns { file, width, .. } = self;
        let known = match self.names {
            Some(_) => format!("its columns are {}", self.titles(0..*width)),
            None => format!("it was read without a header, so give a position from 1 to {width}"),
        };
        format!(
            "{file} has no column {} for {flag}; {known} (if the cells are split wrongly, give \
             --delimiter)",
            quoted(wanted)
        )
    }
}
