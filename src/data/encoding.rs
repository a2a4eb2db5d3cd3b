//! How a source's columns became a data set's features. A model keeps this, and so reads a new
//! export as it read the first.

use serde::{Deserialize, Serialize};

use super::{ImportOptions, Spellings};

/// The features stand in the order of these fields.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case", deny_unknown_fields)]
pub struct Encoding {
    /// How many features are numbers as the source gives them, or summaries of its edges.
    pub numbers: usize,
    /// Whether they were listed by position, so that the largest position set their number.
    pub are_positions: bool,
    /// What has been taken from each number, so that float32 tells its values apart. Empty if that is 0 for all.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub offsets: Vec<f64>,
    /// What each number's gaps are filled with. Empty if gaps are refused.
    pub fill: Vec<f32>,
    /// The numbers that have a feature to mark their gaps, in ascending order.
    pub marked: Vec<usize>,
    pub categories: Vec<Category>,
    pub identities: Option<Identities>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Category {
    pub column: String,
    /// Each has a feature. They ascend, like the rare ones.
    pub common: Vec<String>,
    /// They share one more feature.
    pub rare: Vec<String>,
}

/// The nodes that have a feature each.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Identities {
    pub count: usize,
    /// Of their ids, in order.
    pub digest: String,
}

impl Category {
    pub fn width(&self) -> usize {
        self.common.len() + usize::from(!self.rare.is_empty())
    }

    /// Gives a value's place among its features, or `None` for one that it has never seen.
    pub fn places(&self) -> impl Fn(&str) -> Option<usize> {
        let common = Spellings::of(&self.common);
        let is_rare =
            |value: &str| self.rare.binary_search_by(|rare| rare.as_str().cmp(value)).is_ok();
        move |value| if is_rare(value) { Some(self.common.len()) } else { common.find(value) }
    }
}

impl Encoding {
    /// Of features that are taken as they are.
    pub fn plain(numbers: usize) -> Self {
        Encoding { numbers, ..Encoding::default() }
    }

    pub fn width(&self) -> usize {
        let categories = self.categories.iter().map(Category::width);
        let identities = self.identities.as_ref().map(|identities| identities.count);
        categories
            .chain(identities)
            .fold(self.numbers.saturating_add(self.marked.len()), usize::saturating_add)
    }
}

/// All that it takes to read another export of the same source.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case", deny_unknown_fields)]
pub struct Recipe {
    /// Which column plays which part, by heading, and the options that give them their meaning.
    /// It names no file, and says nothing of how one is laid out.
    pub options: serde_json::Map<String, serde_json::Value>,
    /// `None` where the numbers have no names.
    pub number_names: Option<Vec<String>>,
    pub encoding: Encoding,
}

/// What a model needs of the data that it is applied to.
#[derive(Clone, Debug, PartialEq)]
pub struct Expectation {
    pub recipe: Recipe,
    /// The ids of the nodes that have a feature each, unless those are 0, 1, 2 and so on.
    pub node_ids: Option<Vec<String>>,
    pub class_names: Vec<String>,
    pub multi_label: bool,
    pub needs_labels: bool,
    /// Whether the model's own data was read with no recipe, as most data in public layouts is.
    pub is_plain: bool,
}

impl Recipe {
    /// Keeps those of the options that a new export needs too.
    pub fn remembering(options: &ImportOptions) -> serde_json::Map<String, serde_json::Value> {
        const REMEMBERED: [&str; 21] = [
            "directed",
            "multi-label",
            "degree-features",
            "feature-precision",
            "split-seed",
            "edge-summary",
            "edge-weight",
            "regression",
            "split-by",
            "split-shares",
            "stratify",
            "id",
            "label",
            "missing-label",
            "label-case",
            "split-column",
            "source-column",
            "target-column",
            "drop-dangling",
            "decimal-comma",
            "missing-features",
        ];
        let mut given = options.given();
        given.retain(|flag, _| REMEMBERED.contains(&flag.as_str()));
        given
    }

    /// Whether its parts agree with each other and with features of this width.
    pub fn is_sound(&self, width: usize) -> bool {
        let Encoding { numbers, offsets, fill, marked, .. } = &self.encoding;
        self.encoding.width() == width
            && self.number_names.as_ref().is_none_or(|names| names.len() == *numbers)
            && [0, *numbers].contains(&offsets.len())
            && [0, *numbers].contains(&fill.len())
            && marked.is_sorted_by(|a, b| a < b)
            && marked.last().is_none_or(|&last| last < fill.len())
    }

    pub fn options(&self) -> ImportOptions {
        serde_json::from_value(self.options.clone().into()).unwrap_or_default()
    }
}
