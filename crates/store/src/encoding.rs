//! How a source's columns became a data set's features. A model keeps this, and so reads a new
//! export as it read the first.

use std::collections::HashMap;

use serde::{Deserialize, Serialize};

use super::names::folded;
use super::schema::Schema;
use super::{Dataset, Spellings};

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
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub texts: Vec<Vocabulary>,
    /// Each has a feature that is 1 for its nodes. Empty if there is only one kind of node.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub kinds: Vec<KindColumns>,
    pub identities: Option<Identities>,
}

/// The words of a column of text. Each has a feature.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Vocabulary {
    pub column: String,
    /// How many nodes had any text.
    pub documents: u32,
    /// They ascend.
    pub words: Vec<String>,
    /// How many nodes had each word.
    pub counts: Vec<u32>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct KindColumns {
    pub name: String,
    /// How many of the numbers are its own. They stand kind after kind, before those that all share.
    pub numbers: usize,
}

/// The name of the feature that is 1 for the nodes of this kind.
pub fn kind_feature(kind: &str) -> String {
    format!("(kind)={kind}")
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
        let of_rare = self.rare.iter().map(|value| (folded(value), self.common.len()));
        let in_any_case: HashMap<_, _> =
            of_rare.chain(self.common.iter().map(|value| folded(value)).zip(0..)).collect();
        move |value| {
            let exact = if is_rare(value) { Some(self.common.len()) } else { common.find(value) };
            exact.or_else(|| in_any_case.get(&folded(value)).copied())
        }
    }
}

impl Encoding {
    /// Of features that are taken as they are.
    pub fn plain(numbers: usize) -> Self {
        Encoding { numbers, ..Encoding::default() }
    }

    /// The feature of the first kind of node.
    pub fn first_kind(&self) -> usize {
        self.width()
            - self.kinds.len()
            - self.identities.as_ref().map_or(0, |identities| identities.count)
    }

    pub fn width(&self) -> usize {
        let categories = self.categories.iter().map(Category::width);
        let identities = self.identities.as_ref().map(|identities| identities.count);
        categories
            .chain(self.texts.iter().map(|text| text.words.len()))
            .chain([self.kinds.len()])
            .chain(identities)
            .fold(self.numbers.saturating_add(self.marked.len()), usize::saturating_add)
    }
}

/// All that it takes to read another export of the same source.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case", deny_unknown_fields)]
pub struct Recipe {
    pub schema: Schema,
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
    pub weighted: bool,
    /// Whether the data is for scores or training, which need its labels and its split.
    pub needs_labels: bool,
    /// Whether the model's own data was read with no recipe, as most data in public layouts is.
    pub is_plain: bool,
}

impl Recipe {
    /// Whether its parts agree with each other and with features of this width.
    pub fn is_sound(&self, width: usize) -> bool {
        let Encoding { numbers, offsets, fill, marked, texts, kinds, .. } = &self.encoding;
        self.encoding.width() == width
            && self.number_names.as_ref().is_none_or(|names| names.len() == *numbers)
            && [0, *numbers].contains(&offsets.len())
            && [0, *numbers].contains(&fill.len())
            && texts.iter().all(|text| text.words.len() == text.counts.len())
            && kinds.iter().fold(0, |sum, kind| kind.numbers.saturating_add(sum)) <= *numbers
            && marked.is_sorted_by(|a, b| a < b)
            && marked.last().is_none_or(|&last| last < fill.len())
    }
}

impl Dataset {
    /// Whether each node has a feature of its own.
    pub fn has_identities(&self) -> bool {
        self.provenance.recipe.as_ref().is_some_and(|recipe| recipe.encoding.identities.is_some())
    }

    /// Its own, or else that of features which were taken as they are.
    pub fn recipe(&self) -> Recipe {
        self.provenance.recipe.clone().unwrap_or_else(|| Recipe {
            number_names: self.feature_names.clone(),
            encoding: Encoding::plain(self.features.width),
            ..Recipe::default()
        })
    }
}

impl Expectation {
    /// Whether the data set's features serve as they are. Inference itself reorders plain columns.
    pub fn is_met_by(&self, dataset: &Dataset) -> bool {
        if self.recipe.schema.rules.is_of_links() && dataset.links.is_none() {
            return false;
        }
        let wanted = &self.recipe.encoding;
        let Recipe { encoding: found, number_names, .. } = dataset.recipe();
        let is_plain = |encoding: &Encoding| {
            encoding.width() == encoding.numbers && encoding.offsets.is_empty()
        };
        (*wanted == found && self.recipe.number_names == number_names)
            || (is_plain(wanted) && is_plain(&found) && (!found.are_positions || wanted.numbers == found.numbers))
            // An export holds encoded features, and no record of how they came to be.
            || (is_plain(&found) && !found.are_positions && found.numbers == wanted.width() && wanted.offsets.is_empty())
    }
}
