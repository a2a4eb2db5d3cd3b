//! Labels given as class numbers, or as a matrix of zeros and ones.

use std::collections::BTreeSet;

use anyhow::{Context, Result, bail, ensure};

use super::features::check_label_width;
use super::label_column::LabelColumn;
use super::{Importer, check_rows};
use crate::data::buffer::{Buffer, Spill};
use crate::data::dataset::numbered;
use crate::data::npy::{Npy, whole_below};
use crate::data::{Labels, limits};

pub struct Classes {
    pub labels: Labels,
    pub names: Vec<String>,
}

impl Classes {
    pub fn single(
        labels: impl Iterator<Item = i32>,
        names: Vec<String>,
        spill: &Spill,
    ) -> Result<Self> {
        Ok(Classes { labels: Labels::Single(spill.collect(labels)?.into_array()?), names })
    }

    pub fn multi(entries: Buffer<i8>, names: Vec<String>) -> Result<Self> {
        Ok(Classes { labels: Labels::Multi(entries.into_array()?), names })
    }

    pub fn quantities(targets: Buffer<f32>, names: Vec<String>) -> Result<Self> {
        Ok(Classes { labels: Labels::Quantities(targets.into_array()?), names })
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

/// An entry of a multi-label matrix. Negative and NaN are unknown.
pub fn indicator(number: f64, node: usize, column: usize) -> Result<i8> {
    match number {
        0.0 | 1.0 => Ok(number as i8),
        _ if number > 0.0 => bail!(
            "node {node} has {number} in label column {column}; with several columns, give 0 or 1"
        ),
        _ => Ok(-1),
    }
}

impl Importer<'_> {
    /// From an array of shape (N), (N, 1) or (N, C).
    pub(super) fn classes(&mut self, array: Npy, nodes: usize) -> Result<Classes> {
        let ((rows, columns), place) = (array.matrix()?, array.place.clone());
        check_rows(rows, nodes, &place)?;
        let spill = &self.workspace.spill;
        if array.is_text() {
            let mut column = LabelColumn::new(spill)?;
            array.for_each_text(|text| column.push(text.trim().as_bytes()))?;
            return self.classes_from_column(column, "label").context(place);
        }
        let missing = Vec::from_iter(
            self.options.missing_label.iter().filter_map(|text| text.parse::<f64>().ok()),
        );
        if missing.len() == self.options.missing_label.len() {
            self.unused_flags.remove("missing-label");
        }
        let known = |number: f64| if missing.contains(&number) { f64::NAN } else { number };
        if self.options.is_regression() {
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
                Ok(known(number) as f32)
            })?;
            return Classes::quantities(targets, names);
        }
        if check_label_width(columns, &place)? > 1 || self.options.multi_label == Some(true) {
            let entries =
                array.map(spill, |row, column, number| indicator(known(number), row, column))?;
            return self.classes_from_indicators(entries, numbered(columns)).context(place);
        }
        let is_boolean = array.is_boolean();
        let mut classes = from_numbers(&array.map(spill, |_, _, number| Ok(known(number)))?, spill)
            .context(place.clone())?;
        if is_boolean {
            classes.rename(&["False".into(), "True".into()], &place)?;
        }
        Ok(classes)
    }

    /// From rows of [`indicator`]s. They are one-hot if no row has two ones, unless the user says otherwise.
    pub(super) fn classes_from_indicators(
        &mut self,
        entries: Buffer<i8>,
        names: Vec<String>,
    ) -> Result<Classes> {
        let rows = || entries.chunks(names.len());
        let several = rows().position(|row| row.iter().filter(|&&entry| entry == 1).count() > 1);
        match (several, self.options.multi_label) {
            (Some(node), Some(false)) => {
                bail!("node {node} has several labels; drop --multi-label=false, or keep one")
            }
            (Some(_), None) | (_, Some(true)) => return Classes::multi(entries, names),
            (None, None) => self.note(
                "no node has two labels, so they are read as one-hot classes; --multi-label \
                 overrides that",
            ),
            (None, Some(false)) => {}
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

/// The classes are the numbers that occur, in order. Negative and NaN are unlabelled.
pub fn from_numbers(numbers: &[f64], spill: &Spill) -> Result<Classes> {
    let mut classes = BTreeSet::new();
    for (node, &number) in numbers.iter().enumerate().filter(|(_, number)| **number >= 0.0) {
        let class = whole_below(number, 1 << 53).with_context(|| {
            format!(
                "node {node} has the label {number}; classes are whole numbers, so pass --regression for a \
                 measured quantity, or bin it"
            )
        })?;
        classes.insert(class);
        ensure!(
            classes.len() <= limits::COLUMNS,
            "there are more classes than the limit of {}",
            limits::COLUMNS
        );
    }
    let classes = Vec::from_iter(classes);
    let label = |&number: &f64| {
        if number >= 0.0 {
            classes.partition_point(|&class| class < number as usize) as i32
        } else {
            -1
        }
    };
    Classes::single(
        numbers.iter().map(label),
        classes.iter().map(usize::to_string).collect(),
        spill,
    )
}
