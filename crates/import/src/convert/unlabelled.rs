//! Decides which labels mean that a node has none. One that may as well be a class stops import.

use std::collections::BTreeSet;

use anyhow::{Result, bail};
use vrgnn_store::names::{folded, same_number};
use vrgnn_store::wording::{counted, listed, quoted};
use vrgnn_store::{ClassNames, Split};

use super::Importer;
use crate::table::cell::{self};

/// Stands for an `NA` that its file marks as text. No cell holds a zero byte.
pub const NA_AS_TEXT: &str = "NA\0";

/// Names that people give to a label that they do not know, in lower case.
const PLACEHOLDERS: [&str; 22] = [
    ".",
    "n a",
    "not available",
    "not known",
    "unclassified",
    "unassigned",
    "?",
    "??",
    "???",
    "-",
    "--",
    "unknown",
    "unk",
    "unlabeled",
    "unlabelled",
    "not labeled",
    "not labelled",
    "no label",
    "missing",
    "undefined",
    "none",
    "tbd",
];

#[derive(Clone, Copy, PartialEq)]
enum Meaning {
    Class,
    NoLabel,
    Either,
}

/// Whether a label is one like `EU` or `APAC`, beside which `NA` may be North America.
pub fn is_code(text: &str) -> bool {
    (2..=5).contains(&text.len())
        && text.bytes().all(|byte| byte.is_ascii_uppercase())
        && cell::flag(text.as_bytes()).is_none()
}

/// Whether these are the two classes of a signed pair, such as −1 and +1.
fn are_opposites(numbers: impl Iterator<Item = f64>) -> bool {
    let mut distinct = Vec::from_iter(numbers);
    distinct.sort_unstable_by(f64::total_cmp);
    distinct.dedup();
    matches!(distinct[..], [low, high] if low == -high)
}

/// What the other labels of a column say of a doubtful one.
struct Company {
    are_numbers: bool,
    are_opposites: bool,
    /// Such labels are measured, and a negative one is no marker.
    has_fractions: bool,
    has_plus: bool,
    /// Whether an `NA` without quotes may be a code like the others.
    has_codes: bool,
}

impl Company {
    fn of(texts: &[&str], quotes_text: bool) -> Self {
        let is_plain = |text: &&str| {
            !cell::is_missing(text.as_bytes()) && *text != NA_AS_TEXT && !is_placeholder(text)
        };
        let plain = texts.iter().copied().filter(is_plain);
        let is_number =
            |text: &str| text.parse::<f64>().is_ok() || cell::flag(text.as_bytes()).is_some();
        let codes = plain.clone().filter(|text| is_code(text)).count();
        let numbers = plain.clone().filter_map(|text| text.parse::<f64>().ok());
        Company {
            are_numbers: plain.clone().count() > 0 && plain.clone().all(is_number),
            are_opposites: are_opposites(numbers.clone()),
            has_fractions: numbers.clone().any(|number| number.fract() != 0.0),
            has_plus: texts.contains(&"+"),
            has_codes: codes > 0
                && 2 * codes >= plain.count()
                && !quotes_text
                && !texts.contains(&NA_AS_TEXT),
        }
    }

    fn meaning(&self, text: &str) -> Meaning {
        let is_negative = text.parse::<f64>().is_ok_and(|number| number < 0.0);
        match text {
            NA_AS_TEXT if self.are_numbers => Meaning::NoLabel,
            "NA" if self.has_codes => Meaning::Either,
            "-" if self.has_plus => Meaning::Class,
            _ if cell::is_missing(text.as_bytes()) => Meaning::NoLabel,
            _ if is_placeholder(text) => Meaning::Either,
            _ if self.are_opposites || self.has_fractions => Meaning::Class,
            _ if is_negative && self.are_numbers => Meaning::Either,
            _ => Meaning::Class,
        }
    }
}

fn is_placeholder(text: &str) -> bool {
    let bare = text.trim_matches(['(', ')', '<', '>']).to_lowercase();
    let spaced = bare.replace(['_', '-', '.'], " ");
    PLACEHOLDERS.contains(&&*bare) || PLACEHOLDERS.contains(&spaced.trim())
}

fn as_written(text: &str) -> &str {
    if text == NA_AS_TEXT { "NA" } else { text }
}

/// The flags that make these labels, and no others, mean "no label".
fn flags_for<'t>(texts: impl Iterator<Item = &'t str>) -> String {
    let flags = Vec::from_iter(texts.take(8).map(|text| format!("--missing-label='{text}'")));
    if flags.is_empty() { "--missing-label=''".to_owned() } else { flags.join(" ") }
}

/// `gaps` are the labels that mean "no label" either way.
fn refuse_doubt(doubtful: &[&str], gaps: &[&str], nodes: usize) -> Result<()> {
    let are_numbers = doubtful.iter().all(|text| text.parse::<f64>().is_ok());
    bail!(
        "{} may be a class or mean \"no label\", for {}; pass {} for no label, or {} for a class{}",
        listed(doubtful.iter().map(quoted)),
        counted(nodes, "node"),
        flags_for(doubtful.iter().chain(gaps).copied()),
        flags_for(gaps.iter().copied()),
        if are_numbers { ", or --regression if the labels are quantities" } else { "" }
    )
}

impl Importer<'_> {
    /// The classes of the model that the data is read for, if these are the labels that it learnt.
    pub(super) fn model_classes(&self) -> Option<&[String]> {
        let model = self.given.expectation()?;
        let given = &self.given.tables.label;
        let schema = &model.recipe.schema;
        let is_its_label = given.is_empty()
            || schema.edges.is_empty()
            || schema.agrees_with("label", &given.clone().into());
        is_its_label.then_some(&model.class_names)
    }

    /// Each distinct label of a column, or `None` if it means "no label". `counts` has their nodes,
    /// and `quotes_text` says whether the file puts all its text in quotes.
    pub(super) fn known_labels<'t>(
        &mut self,
        texts: &[&'t str],
        counts: &[usize],
        quotes_text: bool,
    ) -> Result<Vec<Option<&'t str>>> {
        self.unused_flags.remove("missing-label");
        let company = Company::of(texts, quotes_text);
        let chosen = BTreeSet::from_iter(
            self.rules.missing_label.iter().map(|text| folded(same_number(text))),
        );
        let model = self.model_classes().map(ClassNames::of);
        let meaning = |&text: &&str| {
            let usual = company.meaning(text);
            let is_doubtful = usual == Meaning::Either
                || text == NA_AS_TEXT
                || (text.starts_with('-') && company.are_opposites)
                || (text == "NA" && !quotes_text && !texts.contains(&NA_AS_TEXT));
            let is_class = match &model {
                _ if text.is_empty() || (company.are_numbers && usual == Meaning::NoLabel) => false,
                _ if !chosen.is_empty() => !chosen.contains(&folded(same_number(as_written(text)))),
                Some(classes) if is_doubtful => classes.find(as_written(text)).is_some(),
                _ => return usual,
            };
            if is_class { Meaning::Class } else { Meaning::NoLabel }
        };
        let meanings = Vec::from_iter(texts.iter().map(meaning));
        let those = |wanted: Meaning| {
            let is_wanted = |&label: &usize| meanings[label] == wanted && !texts[label].is_empty();
            let labels = (0..texts.len()).filter(is_wanted);
            let names = BTreeSet::from_iter(labels.clone().map(|label| as_written(texts[label])));
            (Vec::from_iter(names), labels.map(|label| counts[label]).sum::<usize>())
        };
        let (doubtful, doubtful_nodes) = those(Meaning::Either);
        let (gaps, gap_nodes) = those(Meaning::NoLabel);
        if !doubtful.is_empty() {
            refuse_doubt(&doubtful, if company.are_numbers { &[] } else { &gaps }, doubtful_nodes)?;
        }
        if !gaps.is_empty() && chosen.is_empty() {
            self.note(format!(
                "{} is read as no label, for {}{}",
                listed(gaps.iter().map(quoted)),
                counted(gap_nodes, "node"),
                if company.are_numbers { "" } else { "; --missing-label '' makes it a class" }
            ));
        }
        let known = |(&text, &meaning): (&&'t str, &Meaning)| {
            (meaning == Meaning::Class).then_some(as_written(text))
        };
        Ok(texts.iter().zip(&meanings).map(known).collect())
    }

    /// Whether the negative ones among an array's class numbers are classes. `classes` ascend.
    pub(super) fn are_negatives_classes(
        &self,
        numbers: &[f64],
        classes: &[i64],
        splits: &[Split],
    ) -> Result<bool> {
        let (negatives, others) = classes.split_at(classes.partition_point(|&class| class < 0));
        let names = Vec::from_iter(negatives.iter().map(i64::to_string));
        let speaks_of_negatives = |text: &String| text.is_empty() || text.starts_with('-');
        if negatives.is_empty() || self.rules.missing_label.iter().any(speaks_of_negatives) {
            return Ok(true);
        }
        if let Some(model) = self.model_classes() {
            return Ok(names.iter().any(|name| model.contains(name)));
        }
        let mut in_splits = splits.iter().flat_map(|split| split.parts()).flatten();
        let are_left_out =
            !splits.is_empty() && !in_splits.any(|&node| numbers[node as usize] < 0.0);
        // PyG marks a node without a label so.
        let is_marker = negatives.len() == 1 && others.first().is_none_or(|&first| first == 0);
        if are_left_out || is_marker {
            return Ok(false);
        }
        if !are_opposites(classes.iter().map(|&class| class as f64)) {
            let doubtful = Vec::from_iter(names.iter().map(String::as_str));
            refuse_doubt(&doubtful, &[], numbers.iter().filter(|&&number| number < 0.0).count())?;
        }
        Ok(true)
    }
}
