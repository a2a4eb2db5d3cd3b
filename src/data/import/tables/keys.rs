//! Decides which column of a table about nodes holds their ids: by what the user says, by its
//! heading, or by its values where no other column's fit. If two readings remain, it stops. Rows go
//! by position only where no column could be a key.

use std::borrow::Cow;
use std::collections::HashMap;
use std::path::Path;

use anyhow::{Result, bail, ensure};

use super::ends;
use super::roles::Subject;
use crate::data::table::{Table, cell, is_index_heading};
use crate::data::{IdLookup, ImportOptions};

/// The columns of either table that are compared, at most.
const MOST_COLUMNS: usize = 64;
const ID_WORDS: [&str; 3] = ["id", "key", "uuid"];

pub struct KeyFinder<'a> {
    pub table: &'a Table,
    /// Opens the table again, unless it is a pipe.
    pub reopen: &'a dyn Fn() -> Option<Table>,
    pub edges: &'a Path,
    pub options: &'a ImportOptions,
    pub subject: Subject,
    /// The columns that have another role.
    pub used: &'a [bool],
}

/// `7` for any way to write that number, so that a key is found even where a join would then fail.
fn canonical(cell: &[u8]) -> Cow<'_, [u8]> {
    let whole = cell::number(cell).filter(|number| number.fract() == 0.0 && number.abs() < 1e15);
    whole.map_or(cell.into(), |number| number.to_string().into_bytes().into())
}

fn is_quantity(cell: &[u8]) -> bool {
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
}

impl KeyFinder<'_> {
    fn free(&self) -> impl Iterator<Item = usize> + Clone {
        (0..self.table.columns.width).filter(|&column| !self.used[column])
    }

    /// A few repeats do not rule a column out, since they are better refused than read by position.
    fn could_be_key(&self, column: usize) -> bool {
        let sample = &self.table.sample;
        !sample.column(column).any(is_quantity)
            && 10 * (self.table.variety(column) + 1) >= 9 * sample.rows()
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
    pub fn own_id(&self) -> Result<Option<usize>> {
        let Table { columns, sample, .. } = self.table;
        let named =
            columns.given_or_remembered(&self.options.id, &self.options.remembered().id, "--id")?;
        if let Some(column) = named.or(columns.customary_id().filter(|&column| !self.used[column]))
        {
            return Ok(Some(column));
        }
        let candidates = Vec::from_iter(
            self.free().filter(|&column| self.could_be_key(column)).take(MOST_COLUMNS),
        );
        // Where no other column can be the key, the edges will show whether the first is.
        let first =
            self.free().next().filter(|&first| first == 0 && !sample.column(0).any(is_quantity));
        let first = first.filter(|_| match self.subject {
            Subject::Nodes => true,
            Subject::Features => self.table.is_index(0) && !sample.counts_rows(0),
            Subject::Labels => columns.width > 1 && !self.are_flags(0),
        });
        if candidates.iter().all(|&column| Some(column) == first)
            || (self.subject != Subject::Nodes && columns.width == 1)
        {
            return Ok(first);
        }
        let rivals = self.fitting_edges(&candidates).unwrap_or_else(|| match first {
            Some(first) if !self.table.is_index(first) => vec![first],
            _ => candidates.clone(),
        });
        Ok(self.one_of(&rivals)?.or(self.headed_as_id(candidates.into_iter())).or(first))
    }

    /// Those of the candidates that hold the ends of the first edges. `None` if a file is a pipe.
    fn fitting_edges(&self, candidates: &[usize]) -> Option<Vec<usize>> {
        let with_header = ImportOptions { edges_header: Some(true), ..self.options.clone() };
        let open = |options| ends::open(self.edges, options, None).ok();
        let edges =
            can_reread(self.edges).then(|| open(self.options).or_else(|| open(&with_header)))??;
        let end_columns = 0..edges.columns.width.min(MOST_COLUMNS);
        // For each cell, a bit for each candidate that has it.
        let cells = end_columns.clone().flat_map(|column| edges.sample.column(column));
        let mut holders: HashMap<Cow<[u8]>, u64> = cells.map(|cell| (canonical(cell), 0)).collect();
        let mut nodes = 0;
        let mark = |batch: &crate::data::table::Batch| {
            nodes += batch.rows();
            for (bit, &column) in candidates.iter().enumerate() {
                for cell in batch.column(column) {
                    holders
                        .get_mut(&*canonical(cell))
                        .into_iter()
                        .for_each(|bits| *bits |= 1 << bit);
                }
            }
            Ok(())
        };
        (self.reopen)()?.for_each_batch(mark).ok()?;

        // How many rows have two ends that pass this test.
        let fit = |is_node: &dyn Fn(&[u8]) -> bool| {
            let counts = end_columns
                .clone()
                .map(|column| edges.sample.column(column).filter(|cell| is_node(cell)).count());
            let mut counts = Vec::from_iter(counts);
            counts.sort_unstable();
            counts.iter().rev().nth(1).copied().unwrap_or(0)
        };
        let rows = edges.sample.rows().max(1);
        let fits = Vec::from_iter(
            (0..candidates.len())
                .map(|bit| fit(&|cell| holders[&*canonical(cell)] >> bit & 1 == 1)),
        );
        let is_exact =
            fits.contains(&rows) || fit(&|cell| IdLookup::Rows(nodes).find(cell).is_some()) == rows;
        let least = if is_exact { rows } else { rows.div_ceil(2) };
        Some(
            candidates
                .iter()
                .zip(fits)
                .filter(|&(_, fit)| fit >= least)
                .map(|(&column, _)| column)
                .collect(),
        )
    }

    fn are_flags(&self, column: usize) -> bool {
        self.table.sample.column(column).all(|cell| {
            cell::is_missing(cell)
                || cell::number(cell).is_some_and(|number| number <= 1.0)
                || cell::flag(cell).is_some()
        })
    }

    /// For a later file. `id_heading` is that of the first file's ids.
    pub fn joining_id(&self, lookup: &IdLookup, id_heading: Option<&str>) -> Result<Option<usize>> {
        let Table { columns, sample, .. } = self.table;
        let same_heading = id_heading
            .filter(|heading| !is_index_heading(heading))
            .and_then(|heading| columns.named(heading).first().copied());
        if let Some(column) = same_heading.or(columns.customary_id()) {
            return Ok(Some(column));
        }
        let node = |id: &[u8]| lookup.find(id).or_else(|| lookup.find(canonical(id)));
        let known = |column: usize| sample.column(column).filter_map(node).count();
        let is_text = |column: usize| !sample.column(column).all(cell::is_numeric);
        let could_name =
            |&column: &usize| columns.width > 1 && !self.are_flags(column) && known(column) > 0;
        let candidates = Vec::from_iter(self.free().filter(could_name).take(MOST_COLUMNS));
        // Text that names nodes is no coincidence, wherever it stands and however it is headed.
        let texts = candidates
            .iter()
            .copied()
            .filter(|&column| is_text(column) && self.could_be_key(column));
        if let Some(column) = self.one_of(&Vec::from_iter(texts))? {
            return Ok(Some(column));
        }

        let index = (0..columns.width).find(|&column| self.table.is_index(column));
        if let Some(index) = index.filter(|&index| !sample.counts_rows(index)) {
            return Ok(Some(index));
        }
        // A node may have a row for each of its labels.
        if self.subject == Subject::Labels
            && index.is_none()
            && candidates.first() == Some(&0)
            && known(0) == sample.rows()
        {
            return Ok(Some(0));
        }
        let names_nodes = |&column: &usize| {
            Some(column) != index
                && (self.table.variety(column) == sample.rows()
                    || (sample.rows() > 5 && self.could_be_key(column)))
                && 2 * known(column) > sample.rows()
                && self.seldom_repeats(column, lookup)
        };
        let rivals = Vec::from_iter(candidates.into_iter().filter(names_nodes));
        let by_heading = self.headed_as_id(self.free().filter(|&column| self.could_be_key(column)));
        let found = self.one_of(&rivals)?.or(by_heading);
        if let Some(index) = index.filter(|_| found.is_none()) {
            let nodes = sample.column(index).map(|id| lookup.find(id));
            ensure!(
                nodes.clone().any(|node| node.is_none())
                    || nodes.zip(0..).all(|(node, row)| node == Some(row)),
                "{}: {} may hold node ids or count the rows; head it `id` if it holds ids, or remove it",
                columns.file,
                columns.title(index)
            );
        }
        Ok(found)
    }

    /// Among numbered nodes any count passes for ids in the first rows, so there this reads them all.
    fn seldom_repeats(&self, column: usize, lookup: &IdLookup) -> bool {
        let Some(table) = matches!(lookup, IdLookup::Rows(_)).then(self.reopen).flatten() else {
            return true;
        };
        let mut seen = vec![0u64; lookup.nodes().div_ceil(64)];
        let mut repeats = 0;
        let mut rows = 0;
        let read = table.for_each_batch(|batch| {
            rows += batch.rows();
            for node in batch.column(column).filter_map(|id| lookup.find(id)) {
                repeats += (seen[node as usize / 64] >> (node % 64) & 1) as usize;
                seen[node as usize / 64] |= 1 << (node % 64);
            }
            Ok(())
        });
        read.is_err() || 10 * repeats < rows.max(11)
    }
}

pub fn can_reread(path: &Path) -> bool {
    path.is_file() || path.is_dir()
}
