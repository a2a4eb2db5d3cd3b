//! Finds a column that only restates the labels. A model would score perfectly by reading it, and
//! know nothing of a node that has no label yet.

use std::collections::{HashMap, HashSet};

use anyhow::{Result, ensure};
use vrgnn_store::wording::{listed, quoted};
use vrgnn_store::{Dataset, Labels};

use super::Importer;
use super::categories::NO_VALUE;
use super::unencoded::{Unencoded, title};

/// A match must be at most this likely to occur by chance, in any column.
const MOST_CHANCE: f64 = 1e-6;
/// Once this many values have matched, the rest are not read.
const MOST_VALUES: usize = 4096;
/// This many quantities that are all equal to a column's values are no coincidence.
const LEAST_EQUAL: usize = 24;

/// A label's or a column's value at a node, unless it has none.
type Lookup<'a> = &'a dyn Fn(u32) -> Option<f32>;

/// A column that restates the labels.
struct Copy {
    /// What messages call it.
    title: String,
    /// Whether the user has asked for it, or it leaves out whole classes.
    is_excused: bool,
}

impl Importer<'_> {
    pub(super) fn refuse_label_copies(
        &mut self,
        dataset: &Dataset,
        source: &Unencoded,
        gapped: &[usize],
    ) -> Result<()> {
        let mut copies = find(dataset, source, gapped, &self.given.tables.categorical);
        copies.sort_by_key(|copy| copy.is_excused);
        let Some(Copy { title, is_excused }) = copies.first() else { return Ok(()) };
        let remedy = if ["out:", "in:"].iter().any(|way| is_summary(title, way)) {
            "drop --edge-summary"
        } else if source.are_tables {
            "leave it out with --ignore"
        } else {
            "drop it from the features"
        };
        let problem =
            format!("{title} is one-to-one with the labels, so a model would only read them off");
        ensure!(
            is_excused,
            "{problem}; {remedy}, or pass --allow-label-copy if it is known before the label is"
        );
        self.note(format!("warning: {problem}; {remedy} unless it is known before the label is"));
        // The store's schema must give the same store without the flag.
        self.schema.iter_mut().for_each(|schema| schema.rules.allow_label_copy = Some(true));
        Ok(())
    }
}

/// `categorical` is what the user gave that flag.
fn find(
    dataset: &Dataset,
    source: &Unencoded,
    gapped: &[usize],
    categorical: &[String],
) -> Vec<Copy> {
    let width = dataset.class_names.len();
    let targets = if matches!(dataset.labels, Labels::Single(_)) { 1 } else { width };
    let columns = source.width() + gapped.len() + 2 * source.categories.len() + source.texts.len();
    let matcher = Matcher {
        nodes: dataset.graph.nodes() as u32,
        most_log_chance: (MOST_CHANCE / (columns * targets) as f64).ln(),
    };
    let mut copies = Vec::new();
    for target in 0..targets {
        let label = |node: u32| match &dataset.labels {
            Labels::Single(labels) => {
                Some(labels[node as usize] as f32).filter(|&class| class >= 0.0)
            }
            Labels::Multi(entries) => Some(f32::from(entries[node as usize * width + target]))
                .filter(|&entry| entry >= 0.0),
            Labels::Quantities(values) => known(values[node as usize * width + target]),
        };
        let classes = if targets == 1 && !dataset.labels.are_quantities() { width } else { 0 };
        let found = matcher.copy_in_numbers(source, &label);
        let found = found.or_else(|| matcher.copy_in_gaps(source, gapped, &label));
        let found = found.or_else(|| matcher.one_hot_copy_in(source, &label, classes));
        copies.extend(found.map(|title| Copy { title, is_excused: false }));
        for category in &source.categories {
            let code = |node: u32| {
                Some(category.codes[node as usize])
                    .filter(|&code| code != NO_VALUE)
                    .map(|code| code as f32)
            };
            if matcher.is_one_to_one(&label, &code) {
                let names_it = |name: &String| {
                    let own = category.name.rsplit('.').next().unwrap_or_default();
                    [own, &category.name].iter().any(|known| name.eq_ignore_ascii_case(known))
                };
                let is_excused =
                    categorical.iter().any(names_it) || matcher.skips_classes(&label, &code);
                copies.push(Copy { title: quoted(&category.name), is_excused });
            }
        }
    }
    copies
}

/// A summary's name begins with its direction, after any table's name.
fn is_summary(title: &str, direction: &str) -> bool {
    title.split(['`', '.']).any(|part| part.starts_with(direction))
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
            columns.extend(self.copy_in_numbers(source, &is_class));
            if columns.len() < class {
                return None;
            }
        }
        (columns.len() >= 2).then(|| format!("the set {}", listed(columns)))
    }

    /// What messages call the first column of numbers that copies this label.
    fn copy_in_numbers(&self, source: &Unencoded, label: Lookup) -> Option<String> {
        let first = (0..self.nodes).find(|&node| label(node).is_some())?;
        let second = (0..self.nodes)
            .find(|&node| label(node).is_some_and(|other| Some(other) != label(first)))?;
        // A copy differs between two classes, which rules out nearly all of wide sparse features.
        let mut numbers = Vec::new();
        for node in [first, second] {
            source.for_each_number(node, |column, _| numbers.push(column));
        }
        numbers.sort_unstable();
        numbers.dedup();
        let is_copy = |&column: &usize| {
            let number = |node: u32| known(source.number(node, column));
            number(first).is_none_or(|value| Some(value) != number(second))
                && self.is_one_to_one(label, &number)
        };
        numbers.into_iter().find(is_copy).map(|column| title(source.names().as_deref(), column))
    }

    /// The same for a column that is filled in for only one class, as a reason for leaving is.
    fn copy_in_gaps(&self, source: &Unencoded, gapped: &[usize], label: Lookup) -> Option<String> {
        let is_copy = |is_gap: &dyn Fn(usize) -> bool| {
            self.is_one_to_one(label, &|node| Some(f32::from(is_gap(node as usize))))
        };
        let number = gapped
            .iter()
            .find(|&&column| is_copy(&|node| source.number(node as u32, column).is_nan()));
        let category = source
            .categories
            .iter()
            .find(|category| is_copy(&|node| category.codes[node] == NO_VALUE));
        let text =
            source.texts.iter().find(|text| is_copy(&|node| text.texts.get(node).is_empty()));
        let name = category.map(|category| &category.name).or(text.map(|text| &text.name));
        let title =
            number.map(|&column| title(source.names().as_deref(), column)).or(name.map(quoted))?;
        Some(format!("whether {title} is filled in"))
    }

    /// Whether a tenth of the labelled nodes are of classes for which the column has no value.
    fn skips_classes(&self, label: Lookup, column: Lookup) -> bool {
        let labels = |node: u32| label(node).map(f32::to_bits);
        let filled = (0..self.nodes).filter(|&node| column(node).is_some());
        let covered = HashSet::<u32>::from_iter(filled.filter_map(labels));
        let all = (0..self.nodes).filter_map(labels);
        10 * all.clone().filter(|label| !covered.contains(label)).count() >= all.count()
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
