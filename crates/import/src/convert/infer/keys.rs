//! Decides which column of a table about nodes holds their ids: by its heading, or by its values
//! where no other column's fit. If two readings remain, it stops. Rows go by position only where no
//! column could be a key.

use anyhow::{Result, bail, ensure};
use vrgnn_store::schema::Role;
use vrgnn_store::{IdLookup, limits};

use super::Inference;
use super::column_types::ID_WORDS;
use super::draft::Draft;
use super::files::{NodeFile, Subject};
use super::kinds::Kind;
use super::profile::Profile;
use crate::table::{Table, cell, is_index_heading};

/// The columns of either table that are compared, at most.
const MOST_COLUMNS: usize = 64;
/// Headings of numbers that name nodes, even where they could be the numbers of rows.
const NODE_WORDS: [&str; 7] = ["node", "vertex", "user", "account", "name", "number", "no"];
const RANK_WORDS: [&str; 4] = ["rank", "order", "sort", "position"];

pub struct KeyFinder<'a> {
    pub inference: &'a Inference<'a>,
    pub table: &'a Table,
    pub profiles: &'a [Profile],
    pub file: &'a NodeFile,
}

pub fn is_quantity(cell: &[u8]) -> bool {
    cell.starts_with(b"[")
        || cell::number(cell).is_some_and(|number| number.fract().abs() > 0.0)
        || cell::has_decimal_comma(cell) == Some(true)
}

impl Table {
    /// Whether a column is the row index that pandas or R wrote.
    pub(super) fn is_index(&self, column: usize) -> bool {
        self.columns.name(column).is_some_and(|name| {
            is_index_heading(name)
                || (name == "X" && column <= 1 && self.sample.counts_rows(column))
        })
    }

    /// A few repeats do not rule a column out, since they are better refused than read by position.
    fn could_be_key(&self, column: usize) -> bool {
        !self.sample.column(column).any(is_quantity)
            && 10 * (self.variety(column) + 1) >= 9 * self.sample.rows()
    }
}

/// The columns that the id may turn out to be, in order.
pub fn key_candidates(table: &Table, draft: &Draft) -> Vec<usize> {
    let mut candidates = draft.with(Role::Id);
    if candidates.is_empty() {
        let is_open = |&column: &usize| draft.is_free(column) || draft.is_named_text(column);
        let open = (0..table.columns.width).filter(is_open);
        let likely = open.filter(|&column| column == 0 || table.could_be_key(column));
        candidates
            .extend(likely.take(MOST_COLUMNS).chain(table.columns.customary_id().filter(is_open)));
        candidates.sort_unstable();
        candidates.dedup();
    }
    candidates
}

impl KeyFinder<'_> {
    /// Gives the id its role, if there is one. Otherwise it gives the first row's id, if that is settled.
    pub fn settle(&self, draft: &mut Draft, candidates: &[usize]) -> Result<Option<u8>> {
        let Inference { flags, files, kinds, .. } = self.inference;
        let kind = kinds.iter().find(|kind| kind.name == self.file.kind);
        let known = self.file.known.as_ref().and_then(|known| known.first_id);
        let headed = self.table.columns.customary_id().filter(|column| candidates.contains(column));
        let is_moved_index = |&&column: &&usize| {
            let numbering = self.profiles[column].numbering;
            self.table.is_index(column) && numbering.are_distinct && !numbering.counts_rows
        };
        let id = match kind {
            _ if draft.has(Role::Id) => return Ok(None),
            None if flags.first_id.is_some() && (headed.is_none() || files.nodes.len() == 1) => {
                return Ok(flags.first_id);
            }
            _ if files.are_written => return Ok(known),
            None if headed.is_some() => headed,
            // A frame that was shuffled or filtered since still has the rows' old numbers in its index.
            None if known.is_some() => match candidates.iter().find(is_moved_index) {
                Some(&index) => Some(index),
                None => return Ok(known),
            },
            None => self.own_id(candidates)?,
            Some(kind) => self.joining_id(kind, draft)?,
        };
        draft.give(Role::Id, id).map(|()| None)
    }

    /// The one of these whose heading has a word for an id.
    fn headed_as_id(&self, columns: impl Iterator<Item = usize>) -> Option<usize> {
        let mut found = columns.filter(|&column| self.table.columns.has_word(column, &ID_WORDS));
        found.next().filter(|_| found.next().is_none())
    }

    fn one_of(&self, rivals: &[usize]) -> Result<Option<usize>> {
        let Table { columns, sample, .. } = self.table;
        let are_alike =
            rivals.windows(2).all(|pair| sample.column(pair[0]).eq(sample.column(pair[1])));
        let first = rivals.iter().copied().min_by_key(|&column| self.table.is_index(column));
        match self.headed_as_id(rivals.iter().copied()).or(first.filter(|_| are_alike)) {
            None if !rivals.is_empty() => bail!(
                "{}: the ids may be in any of {}; name their column with --id (a position will do)",
                columns.file,
                columns.titles(rivals.iter().copied())
            ),
            found => Ok(found),
        }
    }

    /// For the first file, which says what the nodes are.
    fn own_id(&self, candidates: &[usize]) -> Result<Option<usize>> {
        let Table { columns, sample, .. } = self.table;
        let subject = self.file.subject;
        let edges = Vec::from_iter(self.inference.edge_tops());
        let keys = Vec::from_iter(
            candidates.iter().copied().filter(|&column| self.table.could_be_key(column)),
        );
        let heads_an_end = |&column: &usize| {
            let name = columns.name(column).filter(|_| !self.table.is_index(column));
            let in_edges = |name: &str| {
                let holds = |edges: &Table, end: usize| self.held(column, edges, end) > 0;
                edges
                    .iter()
                    .any(|edges| edges.columns.named(name).into_iter().any(|end| holds(edges, end)))
            };
            name.is_some_and(in_edges) && (column == 0 || columns.has_word(column, &ID_WORDS))
        };
        if let [only] = Vec::from_iter(keys.iter().copied().filter(heads_an_end))[..] {
            return Ok(Some(only));
        }

        // Where no other column can be the key, the edges will show whether the first is.
        let first = candidates
            .first()
            .copied()
            .filter(|&first| first == 0 && !sample.column(0).any(is_quantity));
        let first = first.filter(|_| match subject {
            Subject::Nodes => true,
            Subject::Features => self.table.is_index(0) && !sample.counts_rows(0),
            Subject::Labels => columns.width > 1 && !self.are_flags(0),
        });
        let has_no_rival = keys.iter().all(|&column| Some(column) == first)
            || (subject != Subject::Nodes && columns.width == 1);
        let id = match has_no_rival {
            true => first,
            false => {
                let by_one_end = || self.one_of(&self.fitting(&keys, &edges, 1, true));
                let found = self.one_of(&self.fitting(&keys, &edges, 2, false))?;
                match found.or(self.headed_as_id(keys.iter().copied())) {
                    None => by_one_end()?.or(first),
                    found => found,
                }
            }
        };
        id.map_or(Ok(()), |id| self.refuse_shuffled_rows(id)).map(|()| id)
    }

    /// A rank, or the index of a shuffled frame, fits the edges exactly as the rows' own numbers do.
    fn refuse_shuffled_rows(&self, column: usize) -> Result<()> {
        let columns = &self.table.columns;
        let is_named_so = columns.has_word(column, &["id"])
            || (!columns.has_word(column, &RANK_WORDS)
                && (columns.has_word(column, &ID_WORDS) || columns.has_word(column, &NODE_WORDS)))
            || (columns.names.is_none() && column == 0);
        ensure!(
            is_named_so || !self.profiles[column].numbering.is_shuffled_rows,
            "{}: the edges may name nodes by {} or by their rows, since both fit; pass --id {} for the \
             first, or --first-id with the number of the first row for the second",
            columns.file,
            columns.title(column),
            column + 1
        );
        Ok(())
    }

    /// How many of the first cells in a column of edges a candidate has.
    fn held(&self, candidate: usize, edges: &Table, end: usize) -> usize {
        let profile = &self.profiles[candidate];
        edges.sample.column(end).filter(|cell| self.inference.probes.is_in(profile, cell)).count()
    }

    /// Those of the keys that hold this many ends of the first edges.
    fn fitting(
        &self,
        keys: &[usize],
        edges: &[Table],
        ends: usize,
        must_be_text: bool,
    ) -> Vec<usize> {
        let rows = self.profiles[0].filled() + self.profiles[0].gaps;
        let mut fitting = Vec::new();
        for edges in edges {
            let fit = |held: &dyn Fn(usize) -> usize| {
                let mut counts =
                    Vec::from_iter((0..edges.columns.width.min(MOST_COLUMNS)).map(held));
                counts.sort_unstable();
                counts.iter().rev().nth(ends - 1).copied().unwrap_or(0)
            };
            let as_rows = |end| {
                edges.sample.column(end).filter_map(|cell| IdLookup::Rows(rows).find(cell)).count()
            };
            let fits =
                Vec::from_iter(keys.iter().map(|&key| fit(&|end| self.held(key, edges, end))));
            let listed = edges.sample.rows().max(1);
            let is_exact = fits.contains(&listed) || fit(&as_rows) == listed;
            let least = if is_exact { listed } else { listed.div_ceil(2) };
            fitting.extend(
                keys.iter().zip(fits).filter(|&(_, fit)| fit >= least).map(|(&key, _)| key),
            );
        }
        fitting.retain(|&key| !must_be_text || self.profiles[key].texts > 0);
        fitting.sort_unstable();
        fitting.dedup();
        fitting
    }

    fn are_flags(&self, column: usize) -> bool {
        self.table.sample.column(column).all(|cell| {
            cell::is_missing(cell)
                || cell::number(cell).is_some_and(|number| number <= 1.0)
                || cell::flag(cell).is_some()
        })
    }

    /// For a later file of a kind.
    fn joining_id(&self, kind: &Kind, draft: &Draft) -> Result<Option<usize>> {
        let table = self.table;
        let Table { columns, sample, .. } = table;
        let same_heading = kind.id_heading.as_deref().filter(|heading| !is_index_heading(heading));
        let same_heading = same_heading.and_then(|heading| columns.named(heading).first().copied());
        if let Some(column) = same_heading.or(columns.customary_id()) {
            return Ok(Some(column));
        }
        let known = |column: usize| sample.column(column).filter(|id| kind.holds(id)).count();
        let is_text = |column: usize| !sample.column(column).all(cell::is_numeric);
        let could_name =
            |&column: &usize| columns.width > 1 && !self.are_flags(column) && known(column) > 0;
        let free = draft.free();
        let candidates = Vec::from_iter(free.iter().copied().filter(could_name).take(MOST_COLUMNS));
        // Text that names nodes is no coincidence, wherever it stands and however it is headed.
        let texts = candidates
            .iter()
            .copied()
            .filter(|&column| is_text(column) && table.could_be_key(column));
        if let Some(column) = self.one_of(&Vec::from_iter(texts))? {
            return Ok(Some(column));
        }

        let index = (0..columns.width).find(|&column| table.is_index(column));
        if let Some(index) = index.filter(|&index| !sample.counts_rows(index)) {
            return Ok(Some(index));
        }
        // A node may have a row for each of its labels.
        if self.file.subject == Subject::Labels
            && index.is_none()
            && candidates.first() == Some(&0)
            && known(0) == sample.rows()
        {
            return Ok(Some(0));
        }
        let names_nodes = |&column: &usize| {
            Some(column) != index
                && (table.variety(column) == sample.rows()
                    || (sample.rows() > 5 && table.could_be_key(column)))
                && 2 * known(column) > sample.rows()
                && self.seldom_repeats(column)
        };
        let rivals = Vec::from_iter(candidates.into_iter().filter(names_nodes));
        let by_heading =
            self.headed_as_id(free.into_iter().filter(|&column| table.could_be_key(column)));
        let found = self.one_of(&rivals)?.or(by_heading);
        if let Some(index) = index.filter(|_| found.is_none()) {
            ensure!(
                known(index) < sample.rows()
                    || kind.counts_from.is_some_and(
                        |first| cell::number(sample.cell(0, index)) == Some(first.into())
                    ),
                "{}: {} may hold node ids or count the rows; head it `id` if it holds ids, or remove it",
                columns.file,
                columns.title(index)
            );
        }
        Ok(found)
    }

    /// Among numbered nodes any count passes for ids in the first rows, so this goes by them all.
    fn seldom_repeats(&self, column: usize) -> bool {
        let profile = &self.profiles[column];
        let rows = profile.filled().min(limits::CATEGORIES);
        profile.distinct.is_none_or(|distinct| 10 * rows.saturating_sub(distinct) < rows.max(11))
    }
}
