//! Decides which classes some labels name, and refuses labels that look like quantities.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Result, bail, ensure};
use vrgnn_store::names::{composed, folded, same_number};
use vrgnn_store::wording::{counted, listed, quoted};
use vrgnn_store::{LabelCase, limits};

use super::Importer;
use crate::table::cell::{self};

/// With fewer classes, whole numbers that start anywhere or leave gaps are codes.
const MANY_NUMBERS: usize = 20;

/// The names of the classes, and each label's class.
pub struct NamedClasses<'t> {
    pub names: Vec<String>,
    pub class_of: BTreeMap<&'t str, usize>,
}

/// Whether a label is a word, whose case says nothing. In `Aa` or `mW` it may.
fn is_word(text: &str) -> bool {
    let letters = Vec::from_iter(text.chars());
    let has_inner_capital =
        letters.windows(2).any(|pair| pair[0].is_lowercase() && pair[1].is_uppercase());
    letters.len() > 2 && !has_inner_capital
}

/// `1` for `+1` and `1.0`.
fn plainest(text: &str) -> &str {
    same_number(text.strip_prefix('+').filter(|rest| rest.parse::<f64>().is_ok()).unwrap_or(text))
}

/// Whether a label has a fraction, a currency or a percent sign.
fn is_measured(text: &str) -> bool {
    let has_fraction = |number: f64| number.fract() != 0.0;
    text.replacen(',', ".", 1).parse().map_or_else(|_| cell::is_formatted(text), has_fraction)
}

impl Importer<'_> {
    /// From labels and their numbers of nodes. The classes are in order, by value if all are numbers.
    pub(super) fn name_classes<'t>(
        &mut self,
        labels: impl Iterator<Item = (&'t str, usize)>,
    ) -> Result<NamedClasses<'t>> {
        let label_case = self.label_case();
        let mut spellings: BTreeMap<String, BTreeMap<&str, usize>> = BTreeMap::new();
        for (text, nodes) in labels {
            let plain = plainest(text);
            let key =
                if label_case == Some(LabelCase::Keep) { composed(plain) } else { folded(plain) };
            *spellings.entry(key).or_default().entry(text).or_default() += nodes;
        }
        ensure!(
            spellings.len() <= limits::COLUMNS,
            "there are more classes than the limit of {}; is --label right, or is --regression missing?",
            limits::COLUMNS
        );

        let mut classes = Vec::new();
        for (key, spellings) in &spellings {
            let cases = BTreeSet::from_iter(spellings.keys().map(|text| composed(plainest(text))));
            let is_number = key.parse::<f64>().is_ok();
            let commonest = spellings
                .iter()
                .min_by_key(|&(_, &nodes)| Reverse(if is_number { 0 } else { nodes }));
            let name = *commonest.expect("a class has a spelling").0;
            if cases.len() > 1 {
                let cases_listed = listed(cases.iter().map(quoted));
                ensure!(
                    label_case.is_some() || cases.iter().all(|case| is_word(case)),
                    "the labels {cases_listed} may be one class or several; pass --label-case ignore \
                     or --label-case keep"
                );
                self.note(format!(
                    "{cases_listed} are one class; --label-case keep tells them apart"
                ));
            }
            classes.push((name, spellings));
        }
        classes.sort_by_key(|&(name, _)| same_number(name));
        let value = |name: &str| name.parse::<f64>().unwrap_or(f64::NAN);
        if classes.iter().all(|(name, _)| value(name).is_finite()) {
            classes.sort_by(|a, b| value(a.0).total_cmp(&value(b.0)));
        }
        // pandas writes `1.0` in a column that has a gap. A model keeps the spelling that it has.
        let known = self.model_classes().unwrap_or_default().iter();
        let known = BTreeMap::from_iter(known.map(|name| (same_number(name), name.as_str())));
        let spelt = |name: &str| {
            known.get(same_number(name)).copied().unwrap_or(same_number(name)).to_owned()
        };
        let numbered = classes.iter().zip(0..);
        Ok(NamedClasses {
            names: classes.iter().map(|&(name, _)| spelt(name)).collect(),
            class_of: numbered
                .flat_map(|((_, spellings), class)| {
                    spellings.keys().map(move |&text| (text, class))
                })
                .collect(),
        })
    }

    /// The user's choice, or else the one that a model's classes show.
    fn label_case(&self) -> Option<LabelCase> {
        self.rules.label_case.or_else(|| {
            let classes = self.model_classes()?;
            let distinct = BTreeSet::from_iter(classes.iter().map(|name| folded(name))).len();
            (distinct < classes.len()).then_some(LabelCase::Keep)
        })
    }

    /// Refuses classes that are numbers which measure or count, unless the user has said what they are.
    pub(super) fn refuse_quantities(&self, names: &[String]) -> Result<()> {
        let is_settled = self.rules.regression.is_some() || self.model_classes().is_some();
        if is_settled || !names.iter().all(|name| cell::is_numeric(name.as_bytes())) {
            return Ok(());
        }
        let numbers = Vec::from_iter(names.iter().filter_map(|name| name.parse::<f64>().ok()));
        let enumerate = numbers.iter().any(|&number| number <= 1.0)
            && numbers.iter().all(|&number| number.abs() < 2.0 * names.len() as f64);
        let are_counts = numbers.len() >= MANY_NUMBERS && !enumerate;
        if let Some(example) = names.iter().rfind(|name| are_counts || is_measured(name)) {
            bail!(
                "labels such as {} look like quantities, and would be {} with no order; pass \
                 --regression to predict quantities, or --regression=false if they are classes",
                quoted(example),
                counted(names.len(), "class")
            );
        }
        Ok(())
    }
}
