//! Decides which columns of a table about nodes hold the id, the labels and the split.

use std::collections::BTreeSet;

use anyhow::{Result, ensure};
use vrgnn_store::schema::{NodeTable, Role, Type};

use super::column_types::describe;
use super::draft::{Draft, IGNORED};
use super::files::{NodeFile, Subject};
use super::keys::{KeyFinder, key_candidates};
use super::kinds::Kind;
use super::profile::profiles;
use super::sought::Place;
use super::{Inference, node_files};
use crate::convert::read::split_part;
use crate::table::{Placed, Reading, Table, cell, is_id_heading, simplified};

/// In place of a column, `--categorical` takes this for all those whose values repeat.
pub const AUTO: &str = "auto";
pub const LABEL_HEADINGS: [&str; 6] = ["label", "class", "y", "target", "category", "subject"];
pub const MASK_HEADINGS: [&[&str]; 3] = [
    &["trainmask", "istrain"],
    &["valmask", "validmask", "validationmask", "isval", "isvalid"],
    &["testmask", "istest"],
];
/// These are masks only above yes and no, and only beside one for training.
const PART_HEADINGS: [&[&str]; 3] = [&["train"], &["val", "valid", "validation"], &["test"]];

/// What a file is for, among those of its kind.
#[derive(Clone, Copy)]
pub struct Purpose {
    /// Whether it says what the nodes are.
    is_first: bool,
    has_labels: bool,
    pub has_numbers: bool,
    pub has_categories: bool,
}

impl Inference<'_> {
    pub(super) fn add_node_table(&mut self, file: &NodeFile) -> Result<()> {
        if let Some(holds) = node_files::holds(self, file)? {
            return self.add_file_without_columns(file, holds);
        }
        let purpose = self.purpose(file);
        let table = self.open_node_table(file, purpose)?;
        let columns = &table.columns;
        ensure!(
            table.sample.rows() > 0,
            "{} has no rows of data; it needs one for each node",
            columns.file
        );
        let known = match &file.known {
            Some(known) if self.files.are_written => Placed::all(&known.columns, columns)?,
            Some(known) => Placed::present(&known.columns, columns),
            None => Placed(Vec::new()),
        };
        let mut draft = Draft::new(columns, known);
        let are_listed = self.follow_flags(&mut draft, file, purpose)?;
        self.follow_earlier_schema(&mut draft, purpose, are_listed)?;
        if !self.files.are_written {
            self.find_split(&mut draft, &table)?;
            self.find_label(&mut draft, &table, file, purpose)?;
        }

        let candidates = key_candidates(&table, &draft);
        let again = self.opener.spelt(&file.path, table.spelling, flag_word(file.subject))?;
        let profiles =
            profiles(again, table.spelling.decimal_comma, &candidates, &self.probes, self.spill)?;
        let finder = KeyFinder { inference: self, table: &table, profiles: &profiles, file };
        let first_id = finder.settle(&mut draft, &candidates)?;
        if file.subject == Subject::Labels && !draft.has(Role::Label) {
            take_remaining_labels(&mut draft, &table)?;
        }
        self.choose_features(&mut draft, &table, &profiles, file, purpose, are_listed)?;
        if !self.needs_labels() || (self.model.is_some() && self.rules.is_of_links()) {
            for role in [Role::Label, Role::Split, Role::Order].into_iter().chain(Role::MASKS) {
                draft.withdraw(role, "a prediction does not need it");
            }
        }

        let id = draft.with(Role::Id).pop();
        let is_open = match &file.known {
            Some(known) if !draft.known.0.is_empty() => known.open,
            _ => file.subject == Subject::Labels && self.rules.drop_dangling != Some(true),
        };
        let open = is_open && purpose.is_first && id.is_some();
        if purpose.is_first {
            let kind = Kind::of_table(self, file, &table, &profiles, id, first_id, open)?;
            self.kinds.push(kind);
        }
        let known_columns =
            Vec::from_iter((0..columns.width).map(|column| draft.known_column(column)));
        let columns = draft.finish(|column, roles, named| {
            describe(columns, column, &profiles[column], roles, named, known_columns[column])
        });
        self.schema.nodes.push(NodeTable {
            kind: file.kind.clone(),
            file: Some(file.path.clone()),
            holds: None,
            spelling: table.spelling,
            first_id: (purpose.is_first && id.is_none()).then(|| first_id.unwrap_or(0)),
            open,
            columns,
        });
        self.refuse_label_as_feature()
    }

    fn purpose(&self, file: &NodeFile) -> Purpose {
        let is_for = |subject: Subject| {
            let has_own_file = match subject {
                Subject::Labels => {
                    self.files.nodes.iter().any(|file| file.subject == subject)
                        || self.flags.label_file.is_some()
                }
                _ => self.files.has(&file.kind, subject),
            };
            self.files.are_written
                || file.subject == if has_own_file { subject } else { Subject::Nodes }
        };
        Purpose {
            is_first: self.kinds.iter().all(|kind| kind.name != file.kind),
            has_labels: is_for(Subject::Labels),
            has_numbers: is_for(Subject::Features),
            has_categories: self.files.are_written || file.subject != Subject::Labels,
        }
    }

    fn open_node_table(&mut self, file: &NodeFile, purpose: Purpose) -> Result<Table> {
        let flags = self.flags;
        let lists =
            [&flags.label, &flags.feature_columns, &flags.categorical, &flags.text, &flags.numeric];
        let single = [&flags.id, &flags.split_column, &flags.split_by].into_iter().flatten();
        let known = file.known.iter().flat_map(|known| known.columns.keys());
        let id_headings = self.kinds.iter().filter_map(|kind| kind.id_heading.as_ref());
        let named = lists.into_iter().flatten().chain(single).chain(known).chain(id_headings);
        let is_position =
            |name: &&String| name.split("..").all(|end| cell::number(end.as_bytes()).is_some());
        let named = BTreeSet::from_iter(named.filter(|name| !is_position(name)).map(simplified));
        let is_heading = |cell: &[u8]| {
            let heading = simplified(cell);
            is_id_heading(cell)
                || LABEL_HEADINGS.contains(&&*heading)
                || heading == "split"
                || (!heading.is_empty() && named.contains(&heading))
        };
        let (header, skip) = match file.subject {
            Subject::Nodes => (flags.nodes_header, flags.nodes_skip),
            Subject::Features => (flags.features_header, flags.features_skip),
            Subject::Labels => (flags.labels_header, flags.labels_skip),
        };
        let reading = Reading {
            delimiter: flags.delimiter,
            header: header.or(flags.nodes_header.filter(|_| purpose.is_first)),
            skip: skip.unwrap_or(0),
            flags: flag_word(file.subject),
            is_heading: &is_heading,
            ..Reading::BARE
        };
        let known = file.known.as_ref().map(|known| (known.spelling, &known.columns));
        self.open(&file.path, reading, known).or_else(|error| {
            // `--nodes-header` holds for a later file only if that cannot be read without it.
            let shared = Reading { header: reading.header.or(flags.nodes_header), ..reading };
            self.open(&file.path, shared, known).map_err(|_| error)
        })
    }

    /// Says whether the user has listed the table's features.
    fn follow_flags(
        &mut self,
        draft: &mut Draft,
        file: &NodeFile,
        purpose: Purpose,
    ) -> Result<bool> {
        let flags = self.flags;
        let is_main = self.kinds.first().is_none_or(|first| first.name == file.kind);
        let place = |takes_positions: bool| Place {
            columns: draft.columns,
            table: &file.kind,
            takes_positions: takes_positions && is_main,
        };
        let [anywhere, of_first, of_numbers] =
            [true, purpose.is_first, purpose.has_numbers].map(place);
        let sought = &mut self.sought;
        let only =
            |is_wanted: bool, names: &[String]| if is_wanted { names.to_vec() } else { Vec::new() };

        // What is left out of the features may well be the label file's own column.
        let ignored =
            sought.find(of_numbers, &only(purpose.has_categories, &flags.ignore), "--ignore");
        let labels = sought.find(anywhere, &only(purpose.has_labels, &flags.label), "--label");
        let listed = sought.find(
            anywhere,
            &only(purpose.has_numbers, &flags.feature_columns),
            "--feature-columns",
        );
        let split = sought.find_one(anywhere, &flags.split_column, "--split-column");
        let split_by = flags.split_by.clone().filter(|_| !self.rules.is_of_links());
        let order = sought.find_one(of_first, &split_by, "--split-by");
        let id = sought.find_one(anywhere, &flags.id.clone().filter(|_| purpose.is_first), "--id");
        let mut categorical = flags.categorical.clone();
        categorical.retain(|name| name != AUTO || !draft.columns.named(name).is_empty());
        let typed = [
            (Type::Category, &categorical, "--categorical"),
            (Type::Text, &flags.text, "--text"),
            (Type::Number, &flags.numeric, "--numeric"),
        ];
        let typed = typed.map(|(value_type, names, flag)| {
            (value_type, sought.find(of_first, &only(purpose.has_categories, names), flag))
        });
        if self.files.nodes.iter().all(|other| other.kind == file.kind) {
            // No later table can have it, and every later step would go wrong for want of it.
            sought.finish("--id")?;
        }

        draft.leave_out(ignored, IGNORED);
        draft.give(Role::Label, labels)?;
        draft.give(
            Role::Split,
            split.filter(|_| self.schema.keys_with(Role::Split).next().is_none()),
        )?;
        draft.give(Role::Order, order)?;
        for (value_type, mut columns) in typed {
            columns.sort_unstable();
            draft.set_type(&columns, value_type);
            draft.give(Role::Feature, columns)?;
        }
        draft.give(Role::Id, id)?;
        draft.give(Role::Feature, listed.clone())?;
        Ok(!listed.is_empty())
    }

    fn follow_earlier_schema(
        &self,
        draft: &mut Draft,
        purpose: Purpose,
        are_listed: bool,
    ) -> Result<()> {
        if purpose.has_labels && self.flags.label.is_empty() {
            draft.give_as_known(Role::Label)?;
        }
        if self.flags.split_column.is_none() && self.flags.split_by.is_none() {
            let keeps_order = !self.given.names_split() || self.rules.split_shares.is_some();
            let roles = [Role::Split]
                .into_iter()
                .chain(Role::MASKS)
                .chain(keeps_order.then_some(Role::Order));
            roles.into_iter().try_for_each(|role| draft.give_as_known(role))?;
        }
        if self.flags.first_id.is_none() || !purpose.is_first {
            draft.give_as_known(Role::Id)?;
        }
        let is_wanted = |value_type: Type| match value_type {
            Type::Category | Type::Text => purpose.has_categories,
            _ => purpose.has_numbers,
        };
        let unwanted = draft
            .known
            .with(Role::Feature)
            .filter(|(_, known)| are_listed || !is_wanted(known.value_type));
        let unwanted = Vec::from_iter(unwanted.map(|(column, _)| column));
        draft.leave_out(unwanted, "the features are others");
        draft.give_as_known(Role::Feature)
    }

    fn find_split(&self, draft: &mut Draft, Table { columns, sample, .. }: &Table) -> Result<()> {
        let has_split = [Role::Split].into_iter().chain(Role::MASKS).any(|role| draft.has(role));
        if has_split || self.flags.split_column.is_some() {
            return Ok(());
        }
        let customary =
            |headings: &[&str]| columns.customary(headings).filter(|&column| draft.is_free(column));
        let names_parts = |&column: &usize| {
            let mut parts = sample.column(column).map(split_part);
            parts.clone().all(|part| part.is_some()) && parts.any(|part| part == Some(0))
        };
        let named = customary(&["split"]).or_else(|| {
            customary(&["set", "subset", "partition", "fold", "splits"]).filter(names_parts)
        });
        let are_flags = |&column: &usize| {
            sample.column(column).all(|cell| cell::flag(cell).is_some() || cell::is_missing(cell))
        };
        let parts = PART_HEADINGS.map(|headings| customary(headings).filter(are_flags));
        let are_parts = parts[0].is_some() && parts[1].or(parts[2]).is_some();
        let masks = if are_parts { parts } else { MASK_HEADINGS.map(customary) };
        match named {
            Some(_) => draft.give(Role::Split, named),
            None => Role::MASKS
                .into_iter()
                .zip(masks)
                .try_for_each(|(role, mask)| draft.give(role, mask)),
        }
    }

    /// The one column with a customary heading. Graph databases put the node's type under `labels`,
    /// so that comes last.
    fn find_label(
        &self,
        draft: &mut Draft,
        table: &Table,
        file: &NodeFile,
        purpose: Purpose,
    ) -> Result<()> {
        let is_open_question = purpose.has_labels
            && file.subject == Subject::Nodes
            && self.flags.label.is_empty()
            && !self.rules.is_of_links()
            && !draft.has(Role::Label)
            && (self.model.is_none() || self.kinds.is_empty());
        if !is_open_question {
            return Ok(());
        }
        let Table { columns, sample, .. } = table;
        let has_fractions = |column: usize| {
            let is_fraction =
                |cell| cell::number(cell).is_some_and(|number| number.fract().abs() > 0.0);
            sample.column(column).any(is_fraction)
        };
        let is_coordinate = |column: usize| {
            columns.customary(&["y"]) == Some(column) && columns.customary(&["x"]).is_some()
        };
        let mut found = columns.matching(|name| LABEL_HEADINGS.contains(&&*simplified(name)));
        found.retain(|&column| draft.is_free(column));
        if !self.rules.is_regression() {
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
            columns
                .customary(&["labels"])
                .filter(|&column| found.is_empty() && draft.is_free(column)),
        );
        draft.give(Role::Label, found)
    }
}

/// As [`Reading::flags`].
fn flag_word(subject: Subject) -> &'static str {
    match subject {
        Subject::Nodes => "nodes",
        Subject::Features => "features",
        Subject::Labels => "labels",
    }
}

/// In a file of labels, those are the column that is headed so, or else all that are left.
fn take_remaining_labels(draft: &mut Draft, table: &Table) -> Result<()> {
    let mut free = draft.free();
    free.retain(|&column| !table.is_index(column));
    ensure!(!free.is_empty(), "{} has no column left for the labels", table.columns.file);
    let headed = table
        .columns
        .customary(&["label", "class", "target"])
        .filter(|column| free.contains(column));
    draft.give(Role::Label, headed.map_or(free, |column| vec![column]))
}
