//! One pass over a table about nodes.

use anyhow::{Context, Result, bail, ensure};

use super::feature_columns::FeatureColumns;
use super::roles::{Roles, SplitColumns};
use crate::data::buffer::Buffer;
use crate::data::ids::Interner;
use crate::data::import::Importer;
use crate::data::import::categories::CategoryColumn;
use crate::data::import::label_column::LabelColumn;
use crate::data::import::labels::{Classes, indicator};
use crate::data::table::dates::SortKeys;
use crate::data::table::{Batch, Columns, Table, cell};
use crate::data::wording::quoted;
use crate::data::workspace::Workspace;
use crate::data::{IdLookup, MissingFeatures, limits};

pub const NO_PART: u8 = 3;

/// All in the order of the rows.
pub struct NodeRows {
    pub ids: IdLookup,
    pub lines: Buffer<u64>,
    pub classes: Option<Classes>,
    /// From 0 for train to [`NO_PART`].
    pub split_parts: Option<Buffer<u8>>,
    pub split_keys: Option<Buffer<f64>>,
    pub features: FeatureColumns,
    /// With their columns.
    pub categories: Vec<(usize, CategoryColumn)>,
}

pub fn read(importer: &mut Importer, table: Table, roles: &Roles) -> Result<NodeRows> {
    let (columns, Workspace { spill, observer, .. }) = (table.columns.clone(), importer.workspace);
    let lists_members = importer.options.multi_label == Some(true)
        && !importer.options.is_regression()
        && roles.labels.len() == 1
        && columns.width == 2;
    let decimal_comma = table.decimal_comma(&importer.options);
    let category_spill =
        spill.shared_by((roles.categories.len() + roles.possible_categories.len()).max(1));
    let category = |&column: &usize| {
        Ok((
            column,
            CategoryColumn::new(columns.reference(column).to_lowercase(), &category_spill)?,
        ))
    };
    let missing_labels = importer.options.missing_label.clone();
    let mut rows = Rows {
        decimal_comma,
        missing_labels: &missing_labels,
        quantities: importer.options.is_regression().then(|| spill.empty()),
        split_keys: SortKeys::new(spill, decimal_comma),
        categories: roles
            .categories
            .iter()
            .chain(&roles.possible_categories)
            .map(category)
            .collect::<Result<_>>()?,
        columns: &columns,
        roles,
        lists_members,
        ids: Interner::new(spill)?,
        lines: spill.empty(),
        label: LabelColumn::new(columns.marks_text, spill)?,
        indicators: spill.empty(),
        split_parts: spill.empty(),
    };
    let allows_gaps =
        importer.options.preparation.missing_features != Some(MissingFeatures::Refuse);
    let mut features = FeatureColumns::new(roles, decimal_comma, allows_gaps, spill);
    table.for_each_batch(|batch| {
        observer.progress("reading nodes", rows.lines.len() as u64, None);
        let take_rows = || {
            (0..batch.rows()).try_for_each(|row| {
                rows.take(batch, row).with_context(|| columns.place(batch.line(row)))
            })?;
            rows.take_categories(batch)
        };
        let (rows, features) = rayon::join(take_rows, || features.take(batch, roles.id));
        rows.and(features)
    })?;

    let Rows {
        ids,
        lines,
        label,
        indicators,
        split_parts,
        quantities,
        split_keys,
        mut categories,
        ..
    } = rows;
    categories.retain(|(column, category)| roles.categories.contains(column) || category.repeats());
    let split_keys = roles.split_by.map(|column| {
        split_keys.finish().with_context(|| format!("{}, {}", columns.file, columns.title(column)))
    });
    let name = |(class, &column): (usize, &usize)| {
        columns.name(column).map_or_else(|| class.to_string(), String::from)
    };
    let names: Vec<String> = roles.labels.iter().enumerate().map(name).collect();
    let classes = match (&names[..], quantities) {
        ([], _) => Ok(None),
        (_, Some(quantities)) => {
            importer.unused_flags.remove("missing-label");
            Classes::quantities(&quantities, names, spill).map(Some)
        }
        ([name], _) => importer.classes_from_column(label, name).map(Some),
        _ => {
            importer.unused_flags.remove("missing-label");
            importer.classes_from_indicators(indicators, names).map(Some)
        }
    };
    Ok(NodeRows {
        ids: if roles.id.is_some() {
            IdLookup::Named(Box::new(ids))
        } else {
            IdLookup::Rows(lines.len())
        },
        lines,
        classes: classes.with_context(|| {
            format!("{}, {}", columns.file, columns.titles(roles.labels.iter().copied()))
        })?,
        split_parts: roles.split.is_some().then_some(split_parts),
        split_keys: split_keys.transpose()?,
        features,
        categories,
    })
}

struct Rows<'a> {
    columns: &'a Columns,
    roles: &'a Roles,
    /// Whether a node may have a row for each of its labels.
    lists_members: bool,
    ids: Interner,
    lines: Buffer<u64>,
    /// Filled if there is one label column, and `indicators` if there are several.
    label: LabelColumn,
    indicators: Buffer<i8>,
    /// In place of both, for regression.
    quantities: Option<Buffer<f64>>,
    missing_labels: &'a [String],
    decimal_comma: Option<bool>,
    split_parts: Buffer<u8>,
    split_keys: SortKeys,
    categories: Vec<(usize, CategoryColumn)>,
}

impl Rows<'_> {
    fn take_categories(&mut self, batch: &Batch) -> Result<()> {
        for (column, category) in &mut self.categories {
            for (row, text) in batch.column(*column).enumerate() {
                category.push(text).with_context(|| self.columns.place(batch.line(row)))?;
            }
            ensure!(
                !category.has_too_many() || !self.roles.categories.contains(column),
                "{}: {} has more than {} distinct values, too many for categories; group them, or leave it out of \
                 --categorical (--identity-features gives each node a feature)",
                self.columns.file,
                self.columns.title(*column),
                indicatif::HumanCount(limits::CATEGORIES as u64)
            );
        }
        self.categories.retain(|(_, category)| !category.has_too_many());
        Ok(())
    }

    fn take(&mut self, batch: &Batch, row: usize) -> Result<()> {
        let (cell, title) = (|column| batch.cell(row, column), |column| self.columns.title(column));
        let label = |column| LabelColumn::cell(cell(column), batch.is_text_na(row, column));
        ensure!(
            self.lines.len() < limits::NODES,
            "there are more nodes than the limit of {}",
            limits::NODES
        );
        if let Some(column) = self.roles.id {
            let id = cell::text(cell(column))?;
            ensure!(
                !id.is_empty(),
                "the id in {} is empty; fill it in, or remove the row",
                title(column)
            );
            ensure!(
                Some(id) != self.columns.name(column)
                    || self.roles.labels.iter().any(|&label| self
                        .columns
                        .name(label)
                        .is_none_or(|name| name.as_bytes() != cell(label))),
                "the header is repeated here; remove it"
            );
            match self.ids.insert(id.as_bytes())? {
                (_, true) => {}
                (node, false) if self.lists_members => {
                    return self.label.add(node, label(self.roles.labels[0]));
                }
                (node, false) => bail!(
                    "the id {} in {} is also at {}; give each node one row, or name the column \
                     of ids with --id{}",
                    quoted(id),
                    title(column),
                    self.columns.place(self.lines[node as usize]),
                    if self.columns.width == 2 {
                        " (--multi-label allows a row for each label)"
                    } else {
                        ""
                    }
                ),
            }
        }
        if let Some(column) = self.roles.split_by {
            self.split_keys.push(cell(column)).with_context(|| title(column))?;
        }
        match (&self.roles.labels[..], &mut self.quantities) {
            (labels, Some(quantities)) => {
                for &column in labels {
                    let text = unless_missing(cell(column), self.missing_labels)?;
                    quantities.push(
                        cell::quantity(text, self.decimal_comma).with_context(|| title(column))?,
                    )?;
                }
            }
            (&[column], _) => self.label.push(label(column))?,
            (several, _) => {
                for (class, &column) in several.iter().enumerate() {
                    let text = unless_missing(cell(column), self.missing_labels)?;
                    let number = cell::flag(text).map(f64::from).or(cell::number(text));
                    let entry = number
                        .and_then(|number| indicator(number, row, class).ok())
                        .or(cell::is_missing(text).then_some(-1));
                    self.indicators.push(entry.with_context(|| {
                        format!(
                            "{} holds {}, but each of several label columns holds 0, 1 or nothing, unless --regression is given",
                            title(column),
                            quoted(cell(column))
                        )
                    })?)?;
                }
            }
        }
        match &self.roles.split {
            None => {}
            Some(SplitColumns::Named(column)) => {
                self.split_parts.push(split_part(cell(*column)).with_context(|| {
                    let (title, text) = (title(*column), quoted(cell(*column)));
                    format!(
                        "{title} holds {text}; write train, val, test or nothing, or leave the \
                     column out with --ignore"
                    )
                })?)?
            }
            Some(SplitColumns::Masks(masks)) => {
                let mut found = None;
                for (part, column) in
                    masks.iter().enumerate().filter_map(|(part, mask)| Some((part, (*mask)?)))
                {
                    let flag = cell::flag(cell(column))
                        .or(cell::is_missing(cell(column)).then_some(false));
                    if flag.with_context(|| {
                        format!(
                            "{} holds {}; write True or False",
                            title(column),
                            quoted(cell(column))
                        )
                    })? {
                        ensure!(
                            found.replace(part as u8).is_none(),
                            "the node is in two splits; keep it in one"
                        );
                    }
                }
                self.split_parts.push(found.unwrap_or(NO_PART))?;
            }
        }
        self.lines.push(batch.line(row))
    }
}

/// A label's cell, or an empty one if `--missing-label` names it.
fn unless_missing<'c>(label: &'c [u8], missing_labels: &[String]) -> Result<&'c [u8]> {
    let text = cell::same_number(cell::text(label)?);
    let is_missing = missing_labels.iter().any(|missing| cell::same_number(missing) == text);
    Ok(if is_missing { &[] } else { label })
}

/// The part that a cell names, which may be [`NO_PART`].
pub fn split_part(text: &[u8]) -> Option<u8> {
    const WORDS: [&[&str]; 3] =
        [&["train", "training"], &["val", "valid", "validation", "dev"], &["test", "testing"]];
    let is_none = cell::is_missing(text)
        || cell::is_one_of(text, &["none", "unused", "unlabeled", "unlabelled"]);
    WORDS
        .iter()
        .position(|words| cell::is_one_of(text, words))
        .map(|part| part as u8)
        .or(is_none.then_some(NO_PART))
}
