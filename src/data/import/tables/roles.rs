//! Decides which columns of a table about nodes hold the id, the labels, the split and the features.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use anyhow::{Result, bail, ensure};

use super::feature_columns::Taken;
use super::keys::{KeyFinder, can_reread};
use super::node_rows::split_part;
use crate::data::import::Importer;
use crate::data::table::{Columns, Reading, Table, cell, dates, is_id_heading, simplified};
use crate::data::{IdLookup, ImportOptions, Recipe};

const LABEL_HEADINGS: [&str; 6] = ["label", "class", "y", "target", "category", "subject"];
const MASK_HEADINGS: [&[&str]; 3] = [
    &["trainmask", "istrain"],
    &["valmask", "validmask", "validationmask", "isval", "isvalid"],
    &["testmask", "istest"],
];

/// These are masks only above yes and no, and only beside one for training.
const PART_HEADINGS: [&[&str]; 3] = [&["train"], &["val", "valid", "validation"], &["test"]];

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
    pub split_by: Option<usize>,
    /// Those of them that turn out to be numeric are taken; all of them, if `features_are_chosen`.
    pub features: Vec<usize>,
    pub features_are_chosen: bool,
    pub categories: Vec<usize>,
    /// Those of them that turn out to be text which repeats are categories too.
    pub possible_categories: Vec<usize>,
}

/// What the files so far have settled.
pub struct Earlier<'a> {
    pub edges: &'a Path,
    pub lookup: Option<&'a IdLookup>,
    pub id_heading: Option<&'a str>,
    pub sought: &'a mut Sought,
}

/// The columns that flags name in whichever table has them: by flag and name, why none has so far.
#[derive(Default)]
pub struct Sought(BTreeMap<(&'static str, String), Option<anyhow::Error>>);

impl Sought {
    /// A position counts only in the main table.
    fn find(
        &mut self,
        columns: &Columns,
        names: &[String],
        flag: &'static str,
        is_main: bool,
    ) -> Vec<usize> {
        let mut found = Vec::new();
        for name in names.iter().filter(|name| is_main || name.parse::<usize>().is_err()) {
            let key = (flag, name.clone());
            match columns.find_all(std::slice::from_ref(name), flag) {
                Ok(more) => {
                    found.extend(more);
                    self.0.insert(key, None);
                }
                Err(error) => drop(self.0.entry(key).or_insert(Some(error))),
            }
        }
        found.sort_unstable();
        found.dedup();
        found
    }

    pub fn finish(self) -> Result<()> {
        self.0.into_values().flatten().next().map_or(Ok(()), Err)
    }
}

/// Opens a table. `header` says whether it has one, if the user did.
pub fn open(
    importer: &mut Importer,
    path: &Path,
    subject: Subject,
    header: Option<bool>,
    earlier: Earlier,
) -> Result<(Table, Roles)> {
    let options = &importer.options;
    let remembered = options.remembered();
    let named = [options, &remembered].into_iter().flat_map(|options| {
        let lists = [&options.label, &options.feature_columns, &options.preparation.categorical];
        lists
            .into_iter()
            .flatten()
            .chain(&options.id)
            .chain(&options.split_column)
            .chain(&options.preparation.split_by)
    });
    let named: BTreeSet<String> = named
        .map(String::as_str)
        .chain(earlier.id_heading)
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
    let (flags, skip) = match subject {
        Subject::Nodes => ("nodes", options.nodes_skip),
        Subject::Features => ("features", options.preparation.features_skip),
        Subject::Labels => ("labels", options.preparation.labels_skip),
    };
    let reading = Reading {
        delimiter: options.delimiter,
        header,
        skip: skip.unwrap_or(0),
        flags,
        is_heading: &is_heading,
        ..Reading::BARE
    };
    let mut table = Table::open(path, reading)?;
    ensure!(
        table.sample.rows() > 0,
        "{} has no rows of data; it needs one for each node",
        table.columns.file
    );
    let reopen = || can_reread(path).then(|| Table::open(path, reading).ok()).flatten();
    let chooser = Chooser {
        table: &table,
        reopen: &reopen,
        options,
        remembered,
        subject,
        is_first: earlier.lookup.is_none(),
    };
    let roles = chooser.choose(earlier)?;
    importer.notes.append(&mut table.notes);
    Ok((table, roles))
}

struct Chooser<'a> {
    table: &'a Table,
    reopen: &'a dyn Fn() -> Option<Table>,
    options: &'a ImportOptions,
    remembered: ImportOptions,
    subject: Subject,
    is_first: bool,
}

impl Chooser<'_> {
    fn choose(&self, earlier: Earlier) -> Result<Roles> {
        let Chooser { table, reopen, options, subject, .. } = *self;
        let columns = &table.columns;
        let has_labels =
            subject == if options.label_file.is_some() { Subject::Labels } else { Subject::Nodes };
        let has_features =
            subject == if options.features.is_some() { Subject::Features } else { Subject::Nodes };
        let recipe = options.expectation().map(|expectation| &expectation.recipe);
        // What is left out of the features may well be the label file's own column.
        let ignorable = if subject == Subject::Labels { &[][..] } else { &options.ignore };
        let ignored = earlier.sought.find(columns, ignorable, "--ignore", has_features);
        let mut chosen = match recipe.and_then(|recipe| self.expected_features(recipe)) {
            _ if !has_features => Vec::new(),
            Some(expected) => expected,
            None => columns.find_all(&options.feature_columns, "--feature-columns")?,
        };
        let is_auto = |name: &String| name == "auto" && columns.named(name).is_empty();
        let (auto, categorical): (Vec<_>, Vec<_>) =
            options.preparation.categorical.iter().cloned().partition(is_auto);
        let categories = match recipe {
            _ if subject == Subject::Labels => Vec::new(),
            Some(recipe) => recipe
                .encoding
                .categories
                .iter()
                .filter_map(|category| columns.find(&category.column, "").ok())
                .collect(),
            None => earlier.sought.find(columns, &categorical, "--categorical", self.is_first),
        };
        let features_are_listed = !chosen.is_empty()
            || recipe
                .is_some_and(|recipe| recipe.number_names.is_some() && columns.names.is_some());
        chosen.retain(|column| !categories.contains(column));
        let mut labels = match &options.label[..] {
            _ if !has_labels => Vec::new(),
            [] => columns.find_all(&self.remembered.label, "").unwrap_or_default(),
            given => columns.find_all(given, "--label")?,
        };
        let split = self.split(&ignored)?;
        let split_by = match &options.preparation.split_by {
            Some(name) => earlier
                .sought
                .find(columns, std::slice::from_ref(name), "--split-by", self.is_first)
                .pop(),
            None => {
                columns.given_or_remembered(&None, &self.remembered.preparation.split_by, "")?
            }
        };

        let mut used = vec![false; columns.width];
        let split_columns = split.as_ref().map(SplitColumns::columns).unwrap_or_default();
        for &column in [&ignored, &chosen, &labels, &split_columns, &categories]
            .into_iter()
            .flatten()
            .chain(&split_by)
        {
            used[column] = true;
        }
        if has_labels
            && labels.is_empty()
            && subject == Subject::Nodes
            && (options.needs_labels() || !features_are_listed)
        {
            labels = self.customary_label(&used)?;
            labels.iter().for_each(|&column| used[column] = true);
        }
        let finder =
            KeyFinder { table, reopen, edges: earlier.edges, options, subject, used: &used };
        let id = match earlier.lookup {
            None => finder.own_id()?,
            Some(lookup) => finder.joining_id(lookup, earlier.id_heading)?,
        };
        refuse_two_roles(
            columns,
            [
                ("the id", id.as_slice()),
                ("a label", &labels),
                ("the split", &split_columns),
                ("a feature", &chosen),
                ("a category", &categories),
            ],
        )?;

        // A file of features may repeat the label, and a table may hold its split twice: neither is a feature.
        let is_reserved = |name: &str| {
            let is_label =
                options.label.iter().any(|label| {
                    label.eq_ignore_ascii_case(name) && label.parse::<usize>().is_err()
                }) || (subject == Subject::Features && simplified(name) == "label");
            is_label || MASK_HEADINGS.concat().contains(&&*simplified(name))
        };
        let is_free =
            |&column: &usize| !used[column] && Some(column) != id && !table.is_index(column);
        let mut free: Vec<usize> = (0..columns.width).filter(is_free).collect();
        if has_labels && labels.is_empty() && subject == Subject::Labels {
            ensure!(!free.is_empty(), "{} has no column left for the labels", columns.file);
            let headed = columns
                .customary(&["label", "class", "target"])
                .filter(|column| free.contains(column));
            labels = headed.map_or_else(|| std::mem::take(&mut free), |column| vec![column]);
        }
        free.retain(|&column| !columns.name(column).is_some_and(is_reserved));
        let is_text = |&column: &usize| {
            let filled = table.sample.column(column).filter(|cell| !cell::is_missing(cell));
            2 * filled.clone().filter(|cell| cell::is_numeric(cell) || dates::is_date(cell)).count()
                < filled.count().max(1)
        };
        let takes_any = !auto.is_empty() && recipe.is_none() && subject != Subject::Labels;
        let mut roles = Roles {
            id,
            labels,
            split,
            split_by,
            possible_categories: free
                .iter()
                .copied()
                .filter(|_| takes_any)
                .filter(is_text)
                .collect(),
            features: if has_features && !features_are_listed { free } else { chosen },
            features_are_chosen: features_are_listed
                || (subject == Subject::Features && columns.names.is_none()),
            categories,
        };
        if !options.needs_labels() {
            roles = Roles { labels: Vec::new(), split: None, split_by: None, ..roles };
        }
        Ok(roles)
    }

    /// The columns that a model's numbers came from, if both know them by name.
    fn expected_features(&self, recipe: &Recipe) -> Option<Vec<usize>> {
        let columns = &self.table.columns;
        let names = recipe.number_names.as_ref().filter(|_| columns.names.is_some())?;
        let headings =
            names.iter().flat_map(|name| [Some(name.as_str()), name.strip_suffix("[0]")]).flatten();
        let headings = BTreeSet::from_iter(headings.map(str::to_lowercase));
        Some(columns.matching(|name| headings.contains(&name.to_lowercase())))
    }

    fn split(&self, ignored: &[usize]) -> Result<Option<SplitColumns>> {
        let Table { columns, sample, .. } = self.table;
        if let Some(name) = &self.options.split_column {
            let is_here = self.is_first && self.options.label_file.is_none()
                || !columns.named(name).is_empty()
                || self.subject == Subject::Labels;
            return is_here
                .then(|| columns.find(name, "--split-column").map(SplitColumns::Named))
                .transpose();
        }
        let customary = |headings: &[&str]| {
            columns.customary(headings).filter(|column| !ignored.contains(column))
        };
        let names_parts = |&column: &usize| {
            let parts = sample.column(column).map(split_part);
            parts.clone().all(|part| part.is_some())
                && parts.into_iter().any(|part| part == Some(0))
        };
        let named = columns
            .given_or_remembered(&None, &self.remembered.split_column, "")?
            .or(customary(&["split"]))
            .or_else(|| {
                customary(&["set", "subset", "partition", "fold", "splits"]).filter(names_parts)
            });
        let are_flags = |&column: &usize| {
            sample.column(column).all(|cell| cell::flag(cell).is_some() || cell::is_missing(cell))
        };
        let parts = PART_HEADINGS.map(|headings| customary(headings).filter(are_flags));
        let are_parts = parts[0].is_some() && parts[1].or(parts[2]).is_some();
        let masks = if are_parts { parts } else { MASK_HEADINGS.map(customary) };
        let by_masks = masks.iter().any(Option::is_some).then_some(SplitColumns::Masks(masks));
        Ok(named.map(SplitColumns::Named).or(by_masks))
    }

    /// The one column with a customary heading. Graph databases put the node's type under
    /// `labels`, so that comes last.
    fn customary_label(&self, used: &[bool]) -> Result<Vec<usize>> {
        let Table { columns, sample, .. } = self.table;
        let has_fractions = |column: usize| {
            sample
                .column(column)
                .any(|cell| cell::number(cell).is_some_and(|number| number.fract().abs() > 0.0))
        };
        let is_coordinate = |column: usize| {
            columns.customary(&["y"]) == Some(column) && columns.customary(&["x"]).is_some()
        };
        let mut found = columns.matching(|name| LABEL_HEADINGS.contains(&&*simplified(name)));
        found.retain(|&column| !used[column]);
        if !self.options.is_regression() {
            // Measured values alone under such a heading are the labels, and beside classes a feature.
            let has_classes = !found.iter().all(|&column| has_fractions(column));
            found.retain(|&column| {
                !has_fractions(column) || !(has_classes || is_coordinate(column))
            });
        }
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
}

fn refuse_two_roles(columns: &Columns, roles: [(&str, &[usize]); 5]) -> Result<()> {
    let mut role_of = vec![None; columns.width];
    for (role, list) in roles {
        for &column in list {
            if let Some(other) = role_of[column].replace(role) {
                bail!(
                    "{}: {} cannot be both {other} and {role}; name another column",
                    columns.file,
                    columns.title(column)
                );
            }
        }
    }
    Ok(())
}

impl Roles {
    /// The label's heading, if it is one that labels usually have.
    pub fn customary_label(&self, columns: &Columns) -> Option<String> {
        let mut headings =
            self.labels.iter().filter_map(|&column| columns.name(column)).map(simplified);
        headings.find(|heading| LABEL_HEADINGS.contains(&&**heading))
    }

    /// Tells the user what was taken from the table, and what was left.
    pub fn explain(
        &self,
        importer: &mut Importer,
        columns: &Columns,
        taken: &Taken,
        categories: &[usize],
    ) {
        let split = self.split.as_ref().map(SplitColumns::columns).unwrap_or_default();
        let roles = [
            ("ids", self.id.as_slice()),
            ("labels", &self.labels),
            ("the split", &split),
            ("the order of the split", self.split_by.as_slice()),
            ("features", &taken.columns),
            ("categories", categories),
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
        if !taken.counters.is_empty() {
            importer.note(format!(
                "{}: left out {}, which only numbers the rows; --feature-columns takes it",
                columns.file,
                columns.titles(taken.counters.iter().copied())
            ));
        }
        taken.counters.iter().for_each(|&column| is_left[column] = false);
        if is_left.contains(&true) {
            let is_text = self.features.iter().any(|&column| is_left[column])
                && importer.options.preparation.categorical.is_empty();
            importer.note(format!(
                "{}: left unused {}{}",
                columns.file,
                columns.titles((0..columns.width).filter(|&column| is_left[column])),
                if is_text { "; --categorical makes features of text" } else { "" }
            ));
        }
    }
}
