//! Labels given as class numbers, or as a matrix of zeros and ones.

use std::collections::BTreeSet;

use anyhow::{Context, Result, bail, ensure};
use vrgnn_store::buffer::{Buffer, Spill};
use vrgnn_store::dataset::numbered;
use vrgnn_store::npy::{Npy, whole_below};
use vrgnn_store::{Labels, Split, limits};

use super::features::check_label_width;
use super::label_column::LabelColumn;
use super::{Importer, check_rows, offsets};

pub struct Classes {
    pub labels: Labels,
    pub names: Vec<String>,
    /// As [`vrgnn_store::Dataset::target_offsets`].
    pub offsets: Vec<f64>,
}

impl Classes {
    fn new(labels: Labels, names: Vec<String>) -> Self {
        Classes { labels, names, offsets: Vec::new() }
    }

    pub fn single(
        labels: impl Iterator<Item = i32>,
        names: Vec<String>,
        spill: &Spill,
    ) -> Result<Self> {
        Ok(Classes::new(Labels::Single(spill.collect(labels)?.into_array()?), names))
    }

    /// From rows of [`indicator`]s.
    pub fn multi(mut entries: Buffer<i8>, names: Vec<String>) -> Result<Self> {
        settle_minus_ones(&mut entries);
        Ok(Classes::new(Labels::Multi(entries.into_array()?), names))
    }

    /// From a row of finite numbers or NaN for each node.
    pub fn quantities(targets: &[f64], names: Vec<String>, spill: &Spill) -> Result<Self> {
        let width = names.len();
        let offsets = offsets::of_columns(targets.len() / width, width, |row, column| {
            targets[row * width + column]
        });
        let less_offset =
            |(index, target): (usize, &f64)| (target - offsets::at(&offsets, index % width)) as f32;
        let kept = spill.collect(targets.iter().enumerate().map(less_offset))?;
        Ok(Classes { labels: Labels::Quantities(kept.into_array()?), names, offsets })
    }

    /// Replaces each class's number by its entry in `names`.
    pub fn rename(&mut self, names: &[String], place: &str) -> Result<()> {
        let rename = |name: &String| match name.parse::<usize>() {
            Ok(number) => names
                .get(number)
                .cloned()
                .with_context(|| format!("{place} has no name for class {number}")),
            Err(_) => Ok(name.clone()),
        };
        self.names = self.names.iter().map(rename).collect::<Result<_>>()?;
        Ok(())
    }
}

/// An entry that is written −1, before it is known whether that means "no" or "unknown".
const MINUS_ONE: i8 = -2;

/// An entry of a multi-label matrix. Negative and NaN are unknown.
pub fn indicator(number: f64, node: usize, column: usize) -> Result<i8> {
    match number {
        0.0 | 1.0 => Ok(number as i8),
        -1.0 => Ok(MINUS_ONE),
        _ if number > 0.0 => bail!(
            "node {node} has {number} in label column {column}; with several columns, give 0 or 1"
        ),
        _ => Ok(-1),
    }
}

/// Among ones and no zeros, −1 is the only way to say no.
fn settle_minus_ones(entries: &mut [i8]) {
    let meaning = if entries.contains(&1) && !entries.contains(&0) { 0 } else { -1 };
    entries.iter_mut().filter(|entry| **entry == MINUS_ONE).for_each(|entry| *entry = meaning);
}

impl Importer<'_> {
    /// From an array of shape (N), (N, 1) or (N, C).
    pub(super) fn classes(&mut self, array: Npy, nodes: usize) -> Result<Classes> {
        self.classes_beside(array, nodes, &[])
    }

    /// The same, where the splits can show what a negative label means.
    pub(super) fn classes_beside(
        &mut self,
        array: Npy,
        nodes: usize,
        splits: &[Split],
    ) -> Result<Classes> {
        let spill = &self.workspace.spill;
        if self.rules.is_of_links() {
            // Links need no labels, so none can be at fault.
            return Classes::single(std::iter::repeat_n(-1, nodes), Vec::new(), spill);
        }
        let ((rows, columns), place) = (array.matrix()?, array.place.clone());
        check_rows(rows, nodes, &place)?;
        if array.is_text() {
            let mut column = LabelColumn::new(true, spill)?;
            array.for_each_text(|text| {
                column.push(LabelColumn::cell(text.trim().as_bytes(), true))
            })?;
            return self.classes_from_column(column, "label").context(place);
        }
        let missing = Vec::from_iter(
            self.rules.missing_label.iter().filter_map(|text| text.parse::<f64>().ok()),
        );
        if missing.len() == self.rules.missing_label.iter().filter(|text| !text.is_empty()).count()
        {
            self.unused_flags.remove("missing-label");
        }
        let known = |number: f64| if missing.contains(&number) { f64::NAN } else { number };
        if self.rules.is_regression() {
            let names = if columns == 1 {
                vec!["y".to_owned()]
            } else {
                numbered(check_label_width(columns, &place)?)
            };
            let targets = array.map(spill, |row, _, number| {
                ensure!(
                    !(known(number) as f32).is_infinite(),
                    "node {row} has the target {number}; write NaN for an unknown one"
                );
                Ok(known(number))
            })?;
            return Classes::quantities(&targets, names, spill);
        }
        if check_label_width(columns, &place)? > 1 || self.rules.multi_label == Some(true) {
            let entries =
                array.map(spill, |row, column, number| indicator(known(number), row, column))?;
            return self.classes_from_indicators(entries, numbered(columns)).context(place);
        }
        let is_boolean = array.is_boolean();
        let numbers = array.map(spill, |_, _, number| Ok(known(number)))?;
        let mut classes = self.classes_from_numbers(&numbers, splits).context(place.clone())?;
        if is_boolean {
            classes.rename(&["False".into(), "True".into()], &place)?;
        }
        Ok(classes)
    }

    fn classes_from_numbers(&self, numbers: &[f64], splits: &[Split]) -> Result<Classes> {
        let mut classes = class_numbers(numbers)?;
        if !self.are_negatives_classes(numbers, &classes, splits)? {
            classes.retain(|&class| class >= 0);
        }
        let classes = numbered_classes(numbers, &classes, &self.workspace.spill)?;
        self.refuse_quantities(&classes.names).map(|()| classes)
    }

    /// From rows of [`indicator`]s. They are one-hot if each known row has exactly one 1, unless the
    /// user or a model says otherwise.
    pub(super) fn classes_from_indicators(
        &mut self,
        mut entries: Buffer<i8>,
        names: Vec<String>,
    ) -> Result<Classes> {
        settle_minus_ones(&mut entries);
        let rows = || entries.chunks(names.len());
        let ones = |row: &[i8]| row.iter().filter(|&&entry| entry == 1).count();
        let several = rows().position(|row| ones(row) > 1);
        let is_one_hot = rows().all(|row| ones(row) == 1 || row.iter().all(|&entry| entry < 0));
        let as_in_model =
            self.model_classes().and(self.given.expectation()).map(|model| model.multi_label);
        match (several, self.rules.multi_label) {
            (Some(node), Some(false)) => {
                bail!("node {node} has several labels; drop --multi-label=false, or keep one")
            }
            (None, Some(false)) => {}
            (None, None) if !as_in_model.unwrap_or(!is_one_hot) => self.note(
                "each labelled node has one label, so they are read as one-hot classes; \
                 --multi-label overrides that",
            ),
            (_, None | Some(true)) => return Classes::multi(entries, names),
        }
        from_one_hot(&entries, names, &self.workspace.spill)
    }
}

/// A row with no one is unlabelled.
pub fn from_one_hot(entries: &[i8], names: Vec<String>, spill: &Spill) -> Result<Classes> {
    let class =
        |row: &[i8]| row.iter().position(|&entry| entry == 1).map_or(-1, |class| class as i32);
    Classes::single(entries.chunks(names.len()).map(class), names, spill)
}

/// For a public layout, where negative and NaN are unlabelled.
pub fn from_numbers(numbers: &[f64], spill: &Spill) -> Result<Classes> {
    let mut classes = class_numbers(numbers)?;
    classes.retain(|&class| class >= 0);
    numbered_classes(numbers, &classes, spill)
}

/// The numbers that occur, in order.
fn class_numbers(numbers: &[f64]) -> Result<Vec<i64>> {
    let mut classes = BTreeSet::new();
    for (node, &number) in numbers.iter().enumerate().filter(|(_, number)| !number.is_nan()) {
        ensure!(
            whole_below(number.abs(), 1 << 53).is_some(),
            "node {node} has the label {number}; classes are whole numbers, so pass --regression for a \
             measured quantity, or bin it"
        );
        classes.insert(number as i64);
        ensure!(
            classes.len() <= limits::COLUMNS,
            "there are more classes than the limit of {}; pass --regression if they are quantities",
            limits::COLUMNS
        );
    }
    Ok(Vec::from_iter(classes))
}

/// A node whose number is none of these classes is unlabelled.
fn numbered_classes(numbers: &[f64], classes: &[i64], spill: &Spill) -> Result<Classes> {
    let label = |&number: &f64| {
        let class = classes.binary_search(&(number as i64)).ok().filter(|_| !number.is_nan());
        class.map_or(-1, |class| class as i32)
    };
    Classes::single(numbers.iter().map(label), classes.iter().map(i64::to_string).collect(), spill)
}
