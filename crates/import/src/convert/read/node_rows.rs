//! One pass over a table about nodes.

use anyhow::{Context, Result, bail, ensure};
use vrgnn_store::buffer::{Buffer, Spill};
use vrgnn_store::ids::Interner;
use vrgnn_store::schema::{Role, Type};
use vrgnn_store::wording::quoted;
use vrgnn_store::workspace::Workspace;
use vrgnn_store::{IdLookup, MissingFeatures, Texts, limits};

use super::node_files::NodeFile;
use super::numbers::NumberColumns;
use crate::convert::Importer;
use crate::convert::categories::CategoryColumn;
use crate::convert::label_column::LabelColumn;
use crate::convert::labels::{Classes, indicator};
use crate::convert::words::TextColumn;
use crate::table::dates::SortKeys;
use crate::table::{Batch, Columns, Placed, Table, cell};

const NO_PART: u8 = 3;

/// All in the order of the rows.
pub struct NodeRows {
    pub ids: IdLookup,
    pub lines: Buffer<u64>,
    pub numbers: NumberColumns,
    /// All that needs no join.
    pub file: NodeFile,
}

pub fn read(
    importer: &mut Importer,
    mut table: Table,
    placed: &Placed,
    decimal_comma: Option<bool>,
) -> Result<NodeRows> {
    let Workspace { spill, observer, .. } = importer.workspace;
    let columns = table.columns.clone();
    let rules = importer.rules.clone();
    let labels = placed.places(Role::Label);
    let mut rows = Rows {
        columns: &columns,
        id: placed.first(Role::Id),
        split: placed.first(Role::Split),
        masks: Role::MASKS.map(|role| placed.first(role)),
        order: placed.first(Role::Order),
        lists_members: rules.multi_label == Some(true)
            && !rules.is_regression()
            && labels.len() == 1
            && columns.width == 2,
        labels: &labels,
        missing_labels: &rules.missing_label,
        decimal_comma,
        ids: Interner::new(spill)?,
        lines: spill.empty(),
        label: LabelColumn::new(columns.marks_text, spill)?,
        indicators: spill.empty(),
        quantities: rules.is_regression().then(|| spill.empty()),
        split_parts: spill.empty(),
        split_keys: SortKeys::new(spill, decimal_comma),
    };
    let mut worded = WordedColumns::new(placed, &columns, spill)?;
    let allows_gaps = rules.missing_features != Some(MissingFeatures::Refuse);
    let mut numbers = NumberColumns::new(placed, decimal_comma, allows_gaps, spill);
    let mut needs_text = vec![false; columns.width];
    for &(place, column) in &placed.0 {
        let is_worded = matches!(column.value_type, Type::Category | Type::Text);
        needs_text[place] = column.roles.iter().any(|&role| role != Role::Feature || is_worded);
    }
    table.need_no_text(&Vec::from_iter((0..columns.width).filter(|&place| !needs_text[place])));
    let id = rows.id;
    table.for_each_batch(|batch| {
        observer.progress("reading nodes", rows.lines.len() as u64, None);
        let take_rows = || {
            id.into_iter().for_each(|id| rows.ids.fetch(batch.column(id)));
            (0..batch.rows()).try_for_each(|row| {
                rows.take(batch, row).with_context(|| columns.place(batch.line(row)))
            })?;
            worded.take(batch, &columns)
        };
        let (rows, numbers) = rayon::join(take_rows, || numbers.take(batch, &columns, id));
        rows.and(numbers)
    })?;

    let has_split = rows.split.is_some() || rows.masks != [None; 3];
    let Rows { ids, lines, label, indicators, split_parts, quantities, split_keys, order, .. } =
        rows;
    let split_keys = order.map(|column| {
        split_keys.finish().with_context(|| format!("{}, {}", columns.file, columns.title(column)))
    });
    let name = |(class, &column): (usize, &usize)| {
        columns.name(column).map_or_else(|| class.to_string(), String::from)
    };
    let names: Vec<String> = labels.iter().enumerate().map(name).collect();
    if !names.is_empty() {
        importer.unused_flags.remove("missing-label");
    }
    let classes = match (&names[..], quantities) {
        ([], _) => Ok(None),
        (_, Some(quantities)) => Classes::quantities(&quantities, names, spill).map(Some),
        ([name], _) => importer.classes_from_column(label, name).map(Some),
        _ => importer.classes_from_indicators(indicators, names).map(Some),
    };
    let (categories, texts) = worded.finish()?;
    let file = NodeFile {
        classes: classes.with_context(|| {
            format!("{}, {}", columns.file, columns.titles(labels.iter().copied()))
        })?,
        split_parts: has_split.then_some(split_parts),
        split_keys: split_keys.transpose()?,
        categories,
        texts,
        ..NodeFile::default()
    };
    let ids =
        if id.is_some() { IdLookup::Named(Box::new(ids)) } else { IdLookup::Rows(lines.len()) };
    Ok(NodeRows { ids, lines, numbers, file })
}

/// The features that are categories or text, each with its place.
struct WordedColumns {
    /// With whether `NA` is a value.
    categories: Vec<(usize, bool, CategoryColumn)>,
    texts: Vec<(usize, String, Buffer<u64>, Buffer<u8>)>,
}

impl WordedColumns {
    fn new(placed: &Placed, columns: &Columns, spill: &Spill) -> Result<Self> {
        let of_type = |wanted: Type| {
            placed.with(Role::Feature).filter(move |(_, column)| column.value_type == wanted)
        };
        let spill = &spill.shared_by(of_type(Type::Category).count() + of_type(Type::Text).count());
        let name = |place: usize| columns.reference(place).to_lowercase();
        let categories = of_type(Type::Category).map(|(place, column)| {
            Ok((place, column.na_is_value, CategoryColumn::new(name(place), spill)?))
        });
        let texts = of_type(Type::Text)
            .map(|(place, _)| Ok((place, name(place), spill.collect([0])?, spill.empty())));
        Ok(WordedColumns {
            categories: categories.collect::<Result<_>>()?,
            texts: texts.collect::<Result<_>>()?,
        })
    }

    fn take(&mut self, batch: &Batch, columns: &Columns) -> Result<()> {
        let place_of = |row: usize, column: usize| {
            let line = columns.place(batch.line(row));
            format!("{line}, {} (--ignore leaves it out)", columns.title(column))
        };
        for (place, na_is_value, category) in &mut self.categories {
            for (row, text) in batch.column(*place).enumerate() {
                let is_gap = cell::is_missing(text) && !(*na_is_value && text == b"NA");
                category
                    .push(if is_gap { b"" } else { text })
                    .with_context(|| place_of(row, *place))?;
            }
            ensure!(
                !category.has_too_many(),
                "{}: {} has more than {} distinct values, too many for categories; group them, or leave it out with \
                 --ignore (--identity-features gives each node a feature)",
                columns.file,
                columns.title(*place),
                indicatif::HumanCount(limits::CATEGORIES as u64)
            );
        }
        for (place, _, offsets, bytes) in &mut self.texts {
            for (row, text) in batch.column(*place).enumerate() {
                cell::text(text).with_context(|| place_of(row, *place))?;
                bytes.extend(if cell::is_missing(text) { b"" } else { text })?;
                offsets.push(bytes.len() as u64)?;
            }
        }
        Ok(())
    }

    fn finish(self) -> Result<(Vec<CategoryColumn>, Vec<TextColumn>)> {
        let texts = self.texts.into_iter().map(|(_, name, offsets, bytes)| {
            Ok(TextColumn {
                name,
                texts: Texts { offsets: offsets.into_array()?, bytes: bytes.into_array()? },
            })
        });
        Ok((
            self.categories.into_iter().map(|(.., category)| category).collect(),
            texts.collect::<Result<_>>()?,
        ))
    }
}

struct Rows<'a> {
    columns: &'a Columns,
    id: Option<usize>,
    labels: &'a [usize],
    split: Option<usize>,
    masks: [Option<usize>; 3],
    order: Option<usize>,
    /// Whether a node may have a row for each of its labels.
    lists_members: bool,
    missing_labels: &'a [String],
    decimal_comma: Option<bool>,
    ids: Interner,
    lines: Buffer<u64>,
    /// Filled if there is one label column, and `indicators` if there are several.
    label: LabelColumn,
    indicators: Buffer<i8>,
    /// In place of both, for regression.
    quantities: Option<Buffer<f64>>,
    /// From 0 for train to [`NO_PART`].
    split_parts: Buffer<u8>,
    split_keys: SortKeys,
}

impl Rows<'_> {
    fn take(&mut self, batch: &Batch, row: usize) -> Result<()> {
        ensure!(
            self.lines.len() < limits::NODES,
            "there are more nodes than the limit of {}",
            limits::NODES
        );
        if let Some(earlier) = self.take_id(batch, row)? {
            let column = self.labels[0];
            return self.label.add(
                earlier,
                LabelColumn::cell(batch.cell(row, column), batch.is_text_na(row, column)),
            );
        }
        if let Some(column) = self.order {
            self.split_keys.push(batch, row, column).with_context(|| self.columns.title(column))?;
        }
        self.take_labels(batch, row)?;
        self.take_part(batch, row)?;
        self.lines.push(batch.line(row))
    }

    /// Gives the node, if the row is only one more of its labels.
    fn take_id(&mut self, batch: &Batch, row: usize) -> Result<Option<u32>> {
        let Some(column) = self.id else { return Ok(None) };
        let columns = self.columns;
        let id = cell::text(batch.cell(row, column))?;
        ensure!(
            !id.is_empty(),
            "the id in {} is empty; fill it in, or remove the row",
            columns.title(column)
        );
        let is_heading = |column: usize| {
            columns.name(column).is_some_and(|name| name.as_bytes() == batch.cell(row, column))
        };
        ensure!(
            !(is_heading(column) && self.labels.iter().all(|&label| is_heading(label))),
            "the header is repeated here; remove it"
        );
        match self.ids.insert(id.as_bytes())? {
            (_, true) => Ok(None),
            (node, false) if self.lists_members => Ok(Some(node)),
            (node, false) => bail!(
                "the id {} in {} is also at {}; give each node one row, name the column of ids with --id, or \
                 pass --first-id if there is none{}",
                quoted(id),
                columns.title(column),
                columns.place(self.lines[node as usize]),
                if columns.width == 2 {
                    " (--multi-label allows a row for each label)"
                } else {
                    ""
                }
            ),
        }
    }

    fn take_labels(&mut self, batch: &Batch, row: usize) -> Result<()> {
        for (class, &column) in self.labels.iter().enumerate() {
            let title = || self.columns.title(column);
            let written = batch.cell(row, column);
            if self.quantities.is_none() && self.labels.len() == 1 {
                return self.label.push(LabelColumn::cell(written, batch.is_text_na(row, column)));
            }
            let text = unless_missing(written, self.missing_labels)?;
            if let Some(quantities) = &mut self.quantities {
                let quantity = if text.is_empty() {
                    Ok(f64::NAN)
                } else {
                    batch.quantity(row, column, self.decimal_comma)
                };
                quantities.push(quantity.with_context(title)?)?;
                continue;
            }
            let number = cell::flag(text).map(f64::from).or(cell::number(text));
            let entry = number
                .and_then(|number| indicator(number, row, class).ok())
                .or(cell::is_missing(text).then_some(-1));
            self.indicators.push(entry.with_context(|| {
                format!(
                    "{} holds {}, but each of several label columns holds 0, 1 or nothing, unless --regression is given",
                    title(),
                    quoted(written)
                )
            })?)?;
        }
        Ok(())
    }

    fn take_part(&mut self, batch: &Batch, row: usize) -> Result<()> {
        let holds = |column: usize| {
            format!("{} holds {}", self.columns.title(column), quoted(batch.cell(row, column)))
        };
        if let Some(column) = self.split {
            let part = split_part(batch.cell(row, column)).with_context(|| {
                format!(
                    "{}; write train, val, test or nothing, or leave the column out with --ignore",
                    holds(column)
                )
            })?;
            return self.split_parts.push(part);
        }
        if self.masks == [None; 3] {
            return Ok(());
        }
        let mut found = None;
        for (part, column) in (0..).zip(self.masks).filter_map(|(part, mask)| Some((part, mask?))) {
            let text = batch.cell(row, column);
            let flag = cell::flag(text).or(cell::is_missing(text).then_some(false));
            if flag.with_context(|| format!("{}; write True or False", holds(column)))? {
                ensure!(found.replace(part).is_none(), "the node is in two splits; keep it in one");
            }
        }
        self.split_parts.push(found.unwrap_or(NO_PART))
    }
}

/// A label's cell, or an empty one if `--missing-label` names it.
fn unless_missing<'c>(label: &'c [u8], missing_labels: &[String]) -> Result<&'c [u8]> {
    let text = vrgnn_store::names::same_number(cell::text(label)?);
    let is_missing =
        missing_labels.iter().any(|missing| vrgnn_store::names::same_number(missing) == text);
    Ok(if is_missing { &[] } else { label })
}

/// The part that a cell names, from 0 for train to 3 for none.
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
