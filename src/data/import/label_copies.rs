//! Finds a column that only restates the labels. A model would score perfectly by reading it, and
//! know nothing of a node that has no label yet.

use std::collections::HashMap;

use anyhow::{Result, bail};

use super::categories::NO_VALUE;
use super::unencoded::{Unencoded, title};
use crate::data::wording::{listed, quoted};
use crate::data::{Dataset, Labels};

/// A match must be at most this likely to occur by chance, in any column.
const MOST_CHANCE: f64 = 1e-6;
/// Once this many values have matched, the rest are not read.
const MOST_VALUES: usize = 4096;
/// This many quantities that are all equal to a column's values are no coincidence.
const LEAST_EQUAL: usize = 24;

/// A label's or a column's value at a node, unless it has none.
type Lookup<'a> = &'a dyn Fn(u32) -> Option<f32>;

pub fn refuse(dataset: &Dataset, source: &Unencoded, gapped: &[usize]) -> Result<()> {
    let width = dataset.class_names.len();
    let targets = if matches!(dataset.labels, Labels::Single(_)) { 1 } else { width };
    let columns = source.width() + gapped.len() + source.categories.len();
    let matcher = Matcher {
        nodes: dataset.graph.nodes() as u32,
        most_log_chance: (MOST_CHANCE / (columns * targets) as f64).ln(),
    };
    for target in 0..targets {
        let label = |node: u32| match &dataset.labels {
            Labels::Single(labels) => {
                Some(labels[node as usize] as f32).filter(|&class| class >= 0.0)
            }
            Labels::Multi(entries) => Some(f32::from(entries[node as usize * width + target]))
                .filter(|&entry| entry >= 0.0),
            Labels::Quantities(values) => known(values[node as usize * width + target]),
        };
        let spelt_out = || {
            matcher.one_hot_copy_in(
                source,
                &label,
                if targets == 1 && !dataset.labels.are_quantities() { width } else { 0 },
            )
        };
        let Some(column) = matcher.copy_in(source, gapped, &label).or_else(spelt_out) else {
            continue;
        };
        bail!(
            "{column} is one-to-one with the labels, so a model would only read them off; {}, or pass \
             --allow-label-copy if it is known before the label is",
            if source.are_tables {
                "leave it out with --ignore"
            } else {
                "drop it from the features"
            }
        );
    }
    Ok(())
}

fn known(value: f32) -> Option<f32> {
    (!value.is_nan()).then_some(value)
}

struct Matcher {
    nodes: u32,
    most_log_chance: f64,
}

impl Matcher {
    /// The same for a set of columns that each mark one class. All classes but one must have theirs.
    fn one_hot_copy_in(&self, source: &Unencoded, label: Lookup, classes: usize) -> Option<String> {
        let mut columns = Vec::new();
        for class in 0..classes {
            let is_class = |node: u32| label(node).map(|label| f32::from(label == class as f32));
            columns.extend(self.copy_in(source, &[], &is_class));
            if columns.len() < class {
                return None;
            }
        }
        (columns.len() >= 2).then(|| format!("the set {}", listed(columns)))
    }

    /// What messages call the first column that copies this label.
    fn copy_in(&self, source: &Unencoded, gapped: &[usize], label: Lookup) -> Option<String> {
        let first = (0..self.nodes).find(|&node| label(node).is_some())?;
        let second = (0..self.nodes)
            .find(|&node| label(node).is_some_and(|other| Some(other) != label(first)))?;
        // A copy differs between two classes, which rules out nearly all of wide sparse features.
        let is_copy = |column: Lookup| {
            column(first).is_none_or(|value| Some(value) != column(second))
                && self.is_one_to_one(label, column)
        };
        let mut numbers = Vec::new();
        for node in [first, second] {
            source.for_each_number(node, |column, _| numbers.push(column));
        }
        numbers.sort_unstable();
        numbers.dedup();

        if let Some(&column) =
            numbers.iter().find(|&&column| is_copy(&|node| known(source.number(node, column))))
        {
            return Some(title(source.names().as_deref(), column));
        }
        let is_gap = |node: u32, column: usize| f32::from(source.number(node, column).is_nan());
        if let Some(&column) =
            gapped.iter().find(|&&column| is_copy(&|node| Some(is_gap(node, column))))
        {
            return Some(format!(
                "whether {} is filled in",
                title(source.names().as_deref(), column)
            ));
        }
        let category = source.categories.iter().find(|category| {
            let code =
                |node: u32| Some(category.codes[node as usize]).filter(|&code| code != NO_VALUE);
            is_copy(&|node| code(node).map(|code| code as f32))
        });
        category.map(|category| quoted(&category.name))
    }

    fn is_one_to_one(&self, label: Lookup, column: Lookup) -> bool {
        // By a label's bits: the column's value, and their nodes.
        let mut values: HashMap<u32, (f32, usize)> = HashMap::new();
        let mut labels: HashMap<u32, f32> = HashMap::new();
        for (label, value) in (0..self.nodes).filter_map(|node| label(node).zip(column(node))) {
            let (earlier, nodes) = values.entry(label.to_bits()).or_insert((value, 0));
            *nodes += 1;
            if *earlier != value || *labels.entry(value.to_bits()).or_insert(label) != label {
                return false;
            }
            if values.len() == MOST_VALUES {
                break;
            }
        }
        // This share of the ways to deal the values to the nodes is one-to-one, at most.
        let log_factorial = |count: usize| libm::lgamma(count as f64 + 1.0);
        let sizes = values.values().map(|&(_, nodes)| nodes);
        let log_chance = log_factorial(values.len())
            + sizes.clone().map(log_factorial).sum::<f64>()
            - log_factorial(sizes.sum());
        let are_equal = values.iter().all(|(&label, &(value, _))| label == value.to_bits());
        log_chance <= self.most_log_chance || (are_equal && values.len() >= LEAST_EQUAL)
    }
}
