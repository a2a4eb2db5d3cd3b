//! Decides which of the columns that have no other role are features.

use anyhow::{Result, bail, ensure};
use vrgnn_store::schema::{Role, Type, keys_with};
use vrgnn_store::wording::quoted;

use super::Inference;
use super::column_types::{objection, type_of};
use super::draft::Draft;
use super::files::{NodeFile, Subject};
use super::node_roles::{AUTO, LABEL_HEADINGS, MASK_HEADINGS, Purpose};
use super::profile::Profile;
use crate::table::{Columns, Declared, Table, simplified};

impl Inference<'_> {
    pub(super) fn choose_features(
        &self,
        draft: &mut Draft,
        table: &Table,
        profiles: &[Profile],
        file: &NodeFile,
        purpose: Purpose,
        are_listed: bool,
    ) -> Result<()> {
        let columns = &table.columns;
        let knows_features = draft.known.first(Role::Feature).is_some()
            || (columns.names.is_some()
                && self.model.is_some_and(|model| model.recipe.number_names.is_some()));
        if self.files.are_written || knows_features {
            draft.leave_out_rest(if self.files.are_written {
                "the schema gives it no role"
            } else {
                "the model does not use it"
            });
            return Ok(());
        }
        let takes_all_words = self.flags.categorical.iter().any(|name| name == AUTO);
        let takes_words = purpose.has_categories
            && !self.has_precedent()
            && (takes_all_words || (purpose.has_numbers && !are_listed));
        let types = Vec::from_iter(
            (0..columns.width).map(|column| type_of(columns, column, &profiles[column])),
        );
        // A bare matrix has nothing but features, and a model that knows them by position needs them all.
        let is_bare = file.subject == Subject::Features && columns.names.is_none();
        let numbers = draft.free().into_iter().filter(|&column| profiles[column].length.is_some());
        let width: usize = numbers.filter_map(|column| profiles[column].length).sum();
        let takes_any_number =
            is_bare || self.model.is_some_and(|model| model.recipe.encoding.numbers == width);

        for column in draft.free() {
            let is_number = takes_any_number && (is_bare || profiles[column].length.is_some());
            let is_worded = !is_number && matches!(types[column], Type::Category | Type::Text);
            let why = match () {
                _ if table.is_index(column) => Some("it is an index of rows"),
                _ if columns.declared(column) == Some(Declared::Unwanted) => {
                    Some("its heading says so")
                }
                _ if self.repeats_label_or_split(columns, column, file, is_worded) => {
                    Some("it repeats the label or the split")
                }
                _ if !is_number && objection(types[column], &profiles[column]).is_some() => {
                    objection(types[column], &profiles[column])
                }
                _ if is_worded && takes_words => None,
                _ if is_worded && self.has_precedent() => Some("the model does not use it"),
                _ if is_worded || are_listed || !purpose.has_numbers => {
                    Some("the features are others")
                }
                _ => None,
            };
            match why {
                Some(why) => draft.leave_out([column], why),
                None if is_number => draft.set_type(&[column], Type::Number),
                None => {}
            }
        }
        draft.give(Role::Feature, draft.free())?;
        ensure!(
            file.subject != Subject::Features || draft.has(Role::Feature),
            "{} has no column that gives features",
            columns.file
        );
        Ok(())
    }

    /// A file of features may repeat the label, and a table may hold its split twice.
    fn repeats_label_or_split(
        &self,
        columns: &Columns,
        column: usize,
        file: &NodeFile,
        is_worded: bool,
    ) -> bool {
        let Some(name) = columns.name(column) else { return false };
        let heading = simplified(name);
        let labels_are_elsewhere =
            file.subject == Subject::Features || self.flags.label_file.is_some();
        self.flags
            .label
            .iter()
            .any(|label| label.eq_ignore_ascii_case(name) && label.parse::<usize>().is_err())
            || (file.subject == Subject::Features && heading == "label")
            || (is_worded
                && labels_are_elsewhere
                && ["label", "class", "target", "y"].contains(&&*heading))
            || (is_worded && heading == "split")
            || MASK_HEADINGS.concat().contains(&&*heading)
    }

    pub(super) fn refuse_label_as_feature(&self) -> Result<()> {
        let kind = &self.schema.nodes.last().expect("a table has been added").kind;
        let tables = || self.schema.nodes.iter().filter(|table| table.kind == *kind);
        let keys = |role| tables().flat_map(move |table| keys_with(&table.columns, role));
        let labels = Vec::from_iter(
            keys(Role::Label).map(simplified).filter(|label| LABEL_HEADINGS.contains(&&**label)),
        );
        match keys(Role::Feature).find(|name| labels.contains(&simplified(name))) {
            Some(name) => bail!(
                "{} is the label in one file and would be a feature from another; leave it out with --ignore {name}",
                quoted(name)
            ),
            None => Ok(()),
        }
    }
}
