//! Finds columns by what the user calls them, or by custom.

use std::collections::HashMap;
use std::ops::Range;

use anyhow::{Context, Result, bail, ensure};
use vrgnn_store::wording::{listed, quoted};

use super::Columns;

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
    let heading = String::from_utf8_lossy(heading.as_ref());
    ID_HEADINGS.contains(&&*simplified(&*heading))
        || neo4j_tag(&heading).is_some_and(|(tag, _)| tag == "ID")
}

/// What follows the colon in a heading of Neo4j's, and the kind of node in its brackets: `ID` and
/// `User` for `name:ID(User)`.
pub fn neo4j_tag(heading: &str) -> Option<(&str, Option<&str>)> {
    let (_, tag) = heading.split('{').next()?.rsplit_once(':')?;
    let with_kind = tag.strip_suffix(')').and_then(|tag| tag.split_once('('));
    Some(with_kind.map_or((tag, None), |(tag, kind)| (tag, Some(kind))))
}

/// What a file itself says that a column holds.
#[derive(Clone, Copy, PartialEq)]
pub enum Declared {
    /// One, or a list of them.
    Numbers,
    Boolean,
    /// Its numbers are seconds since 1970.
    Time,
    Category,
    /// A map, or a list of records. Its cells are empty.
    Nested,
    /// The file asks for it to be left out.
    Unwanted,
}

/// Whether this is what pandas or R puts above its row names.
pub fn is_index_heading(heading: &str) -> bool {
    let simple = simplified(heading);
    ["...1", "level_0"].contains(&heading)
        || ["", "unnamed", "index", "indexlevel", "nulldaskindex"]
            .contains(&simple.trim_end_matches(|c: char| c.is_ascii_digit()))
            && simple.parse::<u64>().is_err()
}

impl Columns {
    pub fn declared(&self, column: usize) -> Option<Declared> {
        let is_unwanted =
            self.name(column).and_then(neo4j_tag).is_some_and(|(tag, _)| tag == "IGNORE");
        if is_unwanted { Some(Declared::Unwanted) } else { *self.declared.get(column)? }
    }

    /// What a schema calls each column: its heading, or its position from 1. Where a heading
    /// repeats, that is `#` and the position.
    pub fn keys(&self) -> Vec<String> {
        let headings = self.by_heading(str::to_owned);
        let key = |column: usize| match self.name(column) {
            Some(name) if headings[name].is_some() => name.to_owned(),
            Some(_) => format!("#{}", column + 1),
            None => (column + 1).to_string(),
        };
        (0..self.width).map(key).collect()
    }

    /// The columns that each of a schema's keys stands for, which may be none. Without a header, a
    /// key may be a range such as `2..9`.
    pub fn locate<'k>(&self, keys: impl Iterator<Item = &'k String>) -> Vec<Range<usize>> {
        let exact = self.by_heading(str::to_owned);
        let folded = self.by_heading(str::to_lowercase);
        let position =
            |text: &str| text.parse::<usize>().ok().filter(|at| (1..=self.width).contains(at));
        let locate = |key: &String| {
            if self.names.is_none() {
                let (first, last) = key.split_once("..").unwrap_or((key, key));
                return Some(position(first)? - 1..position(last)?);
            }
            let by_heading = exact.get(key).or_else(|| folded.get(&key.to_lowercase()));
            let by_position = || Some(position(key.strip_prefix('#')?)? - 1);
            by_heading.copied().flatten().or_else(by_position).map(|column| column..column + 1)
        };
        keys.map(|key| locate(key).unwrap_or(0..0)).collect()
    }

    /// Each heading's column, or `None` if several have it.
    fn by_heading(&self, spell: fn(&str) -> String) -> HashMap<String, Option<usize>> {
        let mut columns = HashMap::new();
        for (column, name) in self.names.iter().flatten().enumerate() {
            columns.entry(spell(name)).and_modify(|twin| *twin = None).or_insert(Some(column));
        }
        columns
    }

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

    /// Its heading, or else its position from 1.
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
        let tagged = self.matching(|name| neo4j_tag(name).is_some_and(|(tag, _)| tag == "ID"));
        tagged.first().copied().or(self.customary(&ID_HEADINGS))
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
