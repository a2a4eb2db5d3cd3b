//! Decides which columns of a table about nodes hold the id, the labels, the split and the features.

use std::collections::BTreeSet;
use std::path::Path;

use anyhow::{Result, bail, ensure};

use super::feature_columns::Taken;
use super::node_rows::split_part;
use crate::data::import::Importer;
use crate::data::table::{
    Columns, Reading, Table, cell, is_id_heading, is_index_heading, simplified,
};
use crate::data::{IdLookup, ImportOptions};

const LABEL_HEADINGS: [&str; 6] = ["label", "class", "y", "target", "category", "subject"];
const MASK_HEADINGS: [&[&str]; 3] = [
    &["trainmask", "istrain"],
    &["valmask", "validmask", "validationmask", "isval", "isvalid"],
    &["testmask", "istest"],
];

/// What a file was given for.
#[derive(Clone, Copy, PartialEq)]
pub enum Subject {
    Nodes,
    Features,
    Labels,
}

pub enum SplitColumns {
    /// One that names each node's part.
    Named(usize),
    /// A yes-or-no column for each part.
    Masks([Option<usize>; 3]),
}

impl SplitColumns {
    fn columns(&self) -> Vec<usize> {
        match self {
            SplitColumns::Named(column) => vec![*column],
            SplitColumns::Masks(masks) => masks.iter().flatten().copied().collect(),
        }
    }
}

pub struct Roles {
    /// Without one, nodes are known by their row.
    pub id: Option<usize>,
    pub labels: Vec<usize>,
    pub split: Option<SplitColumns>,
    /// Those of them that turn out to be numeric are taken; all of them, if `features_are_chosen`.
    pub features: Vec<usize>,
    pub features_are_chosen: bool,
}

/// Opens a table. `lookup` and `id_heading` come from an earlier file, if there is one.
pub fn open(
    importer: &mut Importer,
    path: &Path,
    subject: Subject,
    lookup: Option<&IdLookup>,
    id_heading: Option<&str>,
) -> Result<(Table, Roles)> {
    let options = &importer.options;
    let named = options
        .label
        .iter()
        .chain(&options.id)
        .chain(&options.split_column)
        .chain(&options.feature_columns);
    let named: BTreeSet<String> = named
        .map(String::as_str)
        .chain(id_heading)
        .filter(|name| cell::number(name.as_bytes()).is_none())
        .map(simplified)
        .collect();
    let is_heading = |cell: &[u8]| {
        let heading = simplified(cell);
        is_id_heading(cell)
            || LABEL_HEADINGS.contains(&&*heading)
            || heading == "split"
            || (!heading.is_empty() && named.contains(&heading))
    };
    let reading = Reading {
        delimiter: options.delimiter,
        header: options.nodes_header,
        skip: options.nodes_skip.filter(|_| subject == Subject::Nodes).unwrap_or(0),
        is_heading: &is_heading,
        ..Reading::BARE
    };
    let mut table = Table::open(path, reading)?;
    ensure!(
        table.sample.rows() > 0,
        "{} has no rows of data; it needs one for each node",
        table.columns.file
    );
    let roles = Chooser { table: &table, options, subject, lookup, id_heading }.choose()?;
    importer.notes.append(&mut table.notes);
    Ok((table, roles))
}

struct Chooser<'a> {
    table: &'a Table,
    options: &'a ImportOptions,
    subject: Subject,
    lookup: Option<&'a IdLookup>,
    id_heading: Option<&'a str>,
}

impl Chooser<'_> {
    fn choose(&self) -> Result<Roles> {
        let Chooser { table: Table { columns, .. }, options, subject, .. } = *self;
        let has_labels =
            subject == if options.label_file.is_some() { Subject::Labels } else { Subject::Nodes };
        let has_features =
            subject == if options.features.is_some() { Subject::Features } else { Subject::Nodes };
        ensure!(
            subject != Subject::Nodes
                || has_features
                || options.feature_columns.is_empty()
                || options
                    .features
                    .as_ref()
                    .is_some_and(|file| file.extension().is_none_or(|end| end != "npy")),
            "--feature-columns and a --features array exclude each other; drop one"
        );
        let ignored =
            if has_features { columns.find_all(&options.ignore, "--ignore")? } else { Vec::new() };
        let chosen = if has_features {
            columns.find_all(&options.feature_columns, "--feature-columns")?
        } else {
            Vec::new()
        };
        let mut labels =
            if has_labels { columns.find_all(&options.label, "--label")? } else { Vec::new() };
        let split = self.split()?;

        let mut used = vec![false; columns.width];
        let split_columns = split.as_ref().map(SplitColumns::columns).unwrap_or_default();
        [&ignored, &chosen, &labels, &split_columns]
            .into_iter()
            .flatten()
            .for_each(|&column| used[column] = true);
        if has_labels && labels.is_empty() && subject == Subject::Nodes {
            labels = self.customary_label(&used)?;
            labels.iter().for_each(|&column| used[column] = true);
        }
        let id = if subject == Subject::Nodes { self.own_id(&used)? } else { self.joining_id()? };
        let reserved = [
            ("the id", id.as_slice()),
            ("a label", &labels),
            ("the split", &split_columns),
            ("a feature", &chosen),
        ];
        let mut role_of = vec![None; columns.width];
        for (role, column) in
            reserved.iter().flat_map(|(role, list)| list.iter().map(move |&column| (*role, column)))
        {
            if let Some(other) = role_of[column].replace(role) {
                bail!(
                    "{}: {} cannot be both {other} and {role}; name another column",
                    columns.file,
                    columns.title(column)
                );
            }
        }

        // A file of features may repeat the label, and a table may hold its split twice: neither is a feature.
        let is_reserved = |name: &str| {
            let is_label =
                options.label.iter().any(|label| {
                    label.eq_ignore_ascii_case(name) && label.parse::<usize>().is_err()
                }) || (subject == Subject::Features && simplified(name) == "label");
            is_label || MASK_HEADINGS.concat().contains(&&*simplified(name))
        };
        let is_free =
            |&column: &usize| !used[column] && Some(column) != id && !self.is_index(column);
        let free: Vec<usize> = (0..columns.width).filter(is_free).collect();
        if has_labels && labels.is_empty() && subject == Subject::Labels {
            ensure!(!free.is_empty(), "{} has no column left for the labels", columns.file);
            labels = free.clone();
        }
        let features_are_chosen =
            !chosen.is_empty() || (subject == Subject::Features && columns.names.is_none());
        let features = match has_features && chosen.is_empty() {
            true => free
                .into_iter()
                .filter(|&column| !columns.name(column).is_some_and(is_reserved))
                .collect(),
            false => chosen,
        };
        Ok(Roles { id, labels, split, features, features_are_chosen })
    }

    fn split(&self) -> Result<Option<SplitColumns>> {
        let Table { columns, sample, .. } = self.table;
        if let Some(name) = &self.options.split_column {
            let is_here = self.lookup.is_none() && self.options.label_file.is_none()
                || !columns.named(name).is_empty()
                || self.subject == Subject::Labels;
            return Ok(if is_here {
                Some(SplitColumns::Named(columns.find(name, "--split-column")?))
            } else {
                None
            });
        }
        let is_ignored = |&column: &usize| {
            columns
                .find_all(&self.options.ignore, "")
                .is_ok_and(|ignored| ignored.contains(&column))
        };
        let names_parts = |&column: &usize| {
            let parts = sample.column(column).map(split_part);
            parts.clone().all(|part| part.is_some())
                && parts.into_iter().any(|part| part == Some(0))
        };
        let named = columns.customary(&["split"]).or_else(|| {
            columns.customary(&["set", "subset", "partition", "fold", "splits"]).filter(names_parts)
        });
        let masks = MASK_HEADINGS
            .map(|headings| columns.customary(headings).filter(|mask| !is_ignored(mask)));
        let by_masks = masks.iter().any(Option::is_some).then_some(SplitColumns::Masks(masks));
        Ok(named.filter(|named| !is_ignored(named)).map(SplitColumns::Named).or(by_masks))
    }

    /// The one column with a customary heading. Graph databases put the node's type under
    /// `labels`, so that comes last.
    fn customary_label(&self, used: &[bool]) -> Result<Vec<usize>> {
        let Table { columns, sample, .. } = self.table;
        let is_coordinate = |column: usize| {
            sample
                .column(column)
                .any(|cell| cell::number(cell).is_some_and(|number| number.fract().abs() > 0.0))
        };
        let mut found = columns.matching(|name| LABEL_HEADINGS.contains(&&*simplified(name)));
        found.retain(|&column| !used[column] && !is_coordinate(column));
        ensure!(
            found.len() <= 1,
            "{}: any of {} may be the label; name it with --label",
            columns.file,
            columns.titles(found)
        );
        found.extend(
            columns.customary(&["labels"]).filter(|&column| found.is_empty() && !used[column]),
        );
        Ok(found)
    }

    /// Whether a column is the row index that pandas or R wrote.
    fn is_index(&self, column: usize) -> bool {
        let Table { columns, sample, .. } = self.table;
        columns.name(column).is_some_and(|name| {
            is_index_heading(name) || (name == "X" && column <= 1 && sample.counts_rows(column))
        })
    }

    fn index(&self) -> Option<usize> {
        (0..self.table.columns.width).find(|&column| self.is_index(column))
    }

    fn is_distinct(&self, column: usize) -> bool {
        self.table.sample.column(column).collect::<BTreeSet<_>>().len() == self.table.sample.rows()
    }

    /// The node table's column of ids: the one named, one with a customary heading, the index, or the first.
    fn own_id(&self, used: &[bool]) -> Result<Option<usize>> {
        let Table { columns, sample, .. } = self.table;
        if let Some(name) = &self.options.id {
            return columns.find(name, "--id").map(Some);
        }
        if let Some(column) = columns.customary_id().filter(|&column| !used[column]) {
            return Ok(Some(column));
        }
        let is_quantity = |cell: &[u8]| {
            cell.starts_with(b"[")
                || cell::number(cell).is_some_and(|number| number.fract().abs() > 0.0)
        };
        let first = (0..columns.width).find(|&column| !self.is_index(column));
        let first =
            first.filter(|&column| !used[column] && !sample.column(column).any(is_quantity));
        let Some(index) = self.index().filter(|&index| !used[index]) else { return Ok(first) };
        let Some(first) =
            first.filter(|&first| sample.counts_rows(index) && self.is_distinct(first))
        else {
            return Ok(Some(index));
        };
        let is_id = columns.name(first).is_some_and(|name| simplified(name).ends_with("id"));
        ensure!(
            is_id || !sample.column(first).all(cell::is_numeric),
            "{}: the ids may be the row index in {} or {}; name their column with --id (a \
             position will do)",
            columns.file,
            columns.title(index),
            columns.title(first)
        );
        Ok(Some(first))
    }

    /// The column by which a file of features or labels names its nodes, unless it goes by the order of rows.
    fn joining_id(&self) -> Result<Option<usize>> {
        let Table { columns, sample, .. } = self.table;
        if let (Some(name), None) = (&self.options.id, self.lookup) {
            return columns.find(name, "--id").map(Some);
        }
        let same_heading = self
            .id_heading
            .filter(|heading| !is_index_heading(heading))
            .and_then(|heading| columns.named(heading).first().copied());
        if let Some(column) = same_heading.or(columns.customary_id()) {
            return Ok(Some(column));
        }
        let nodes = |column: usize| {
            sample.column(column).map(|id| self.lookup.and_then(|lookup| lookup.find(id)))
        };
        // Text that mostly names nodes is no coincidence, wherever it stands and however it is headed.
        let holds_ids = |&column: &usize| {
            2 * nodes(column).flatten().count() > sample.rows()
                && self.is_distinct(column)
                && !sample.column(column).all(cell::is_numeric)
        };
        if let Some(column) = (0..columns.width).find(holds_ids).filter(|_| columns.width > 1) {
            return Ok(Some(column));
        }
        if let Some(index) = self.index() {
            if !sample.counts_rows(index) {
                return Ok(Some(index));
            }
            ensure!(
                nodes(index).any(|node| node.is_none())
                    || nodes(index).zip(0..).all(|(node, row)| node == Some(row)),
                "{}: {} may hold node ids or count the rows; head it `id` if it holds ids, or \
                 remove it",
                columns.file,
                columns.title(index)
            );
            return Ok(None);
        }
        let are_known = nodes(0).all(|node| node.is_some())
            || (self.lookup.is_none() && self.subject == Subject::Labels);
        let are_flags = sample.column(0).all(|cell| {
            cell::is_missing(cell)
                || cell::number(cell).is_some_and(|number| number <= 1.0)
                || cell::flag(cell).is_some()
        });
        let names_nodes =
            are_known && !are_flags && (self.subject == Subject::Labels || self.is_distinct(0));
        Ok((columns.width > 1 && names_nodes).then_some(0))
    }
}

impl Roles {
    /// The label's heading, if it is one that labels usually have.
    pub fn customary_label(&self, columns: &Columns) -> Option<String> {
        let mut headings =
            self.labels.iter().filter_map(|&column| columns.name(column)).map(simplified);
        headings.find(|heading| LABEL_HEADINGS.contains(&&**heading))
    }

    /// Tells the user what was taken from the table, and what was left.
    pub fn explain(&self, importer: &mut Importer, columns: &Columns, taken: &Taken) {
        let split = self.split.as_ref().map(SplitColumns::columns).unwrap_or_default();
        let roles = [
            ("ids", self.id.as_slice()),
            ("labels", &self.labels),
            ("the split", &split),
            ("features", &taken.columns),
        ];
        let mut is_left = vec![true; columns.width];
        roles.iter().flat_map(|(_, list)| *list).for_each(|&column| is_left[column] = false);
        let took = roles.iter().filter(|(_, list)| !list.is_empty());
        let mut clauses: Vec<String> = took
            .map(|(role, list)| format!("{role} from {}", columns.titles(list.iter().copied())))
            .collect();
        if self.id.is_none() {
            clauses.insert(0, "row i as node i, from 0".into());
        }
        importer.note(format!("{}: took {}", columns.file, clauses.join("; ")));
        if is_left.contains(&true) {
            importer.note(format!(
                "{}: left unused {}",
                columns.file,
                columns.titles((0..columns.width).filter(|&column| is_left[column]))
            ));
        }
    }
}
