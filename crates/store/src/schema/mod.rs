//! A schema says all that there is to know about some tables: their files, each column's type and
//! role, and the kinds of node at the ends of the edges. docs/tables.md has an example.

mod agreement;
mod file;
mod migration;
mod overview;
mod spelling;

use std::path::PathBuf;

use indexmap::IndexMap;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::{Map, Value};

use super::Rules;
use super::options::set_flags;
use super::wording::quoted;
pub use file::FILE_NAME;
pub use migration::migrate_recipe;
pub use spelling::{Spelling, USUAL_DELIMITERS};

/// What the only kind of node is called, whatever its file's name.
pub const ONLY_KIND: &str = "nodes";
/// The same for the only table of edges.
pub const ONLY_EDGES: &str = "edges";

/// A source that is no tables has only the rules.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Schema {
    /// What was assumed about the files, a sentence each.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub notes: Vec<String>,
    #[serde(
        default,
        rename = "options",
        serialize_with = "set_rules",
        deserialize_with = "known_rules"
    )]
    pub rules: Rules,
    /// The first table of a kind says what its nodes are, and later ones are joined to it. Only the
    /// first kind may have labels.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub nodes: Vec<NodeTable>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub edges: Vec<EdgeTable>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case", deny_unknown_fields)]
pub struct NodeTable {
    pub kind: String,
    /// A kind that only the edges name has none, and neither has any table in a model.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub file: Option<PathBuf>,
    /// For an array or JSON, which has no columns.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub holds: Option<Holds>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub spelling: Spelling,
    /// The id of the first row, where no column has ids.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub first_id: Option<u8>,
    /// Whether an edge's end that has no row becomes a node.
    #[serde(default, skip_serializing_if = "is_default")]
    pub open: bool,
    #[serde(default, skip_serializing_if = "IndexMap::is_empty")]
    pub columns: ColumnList,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Holds {
    Features,
    /// For each node, the positions of the features that are 1.
    Positions,
    Labels,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case", deny_unknown_fields)]
pub struct EdgeTable {
    /// That of its rows, unless a column gives each one's.
    pub kind: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub file: Option<PathBuf>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub spelling: Spelling,
    /// The kinds of node that a source may be.
    #[serde(with = "one_or_many")]
    pub from: Vec<String>,
    #[serde(with = "one_or_many")]
    pub to: Vec<String>,
    /// Whether its ends count from 1 where the nodes' ids count from 0, as Matrix Market's do.
    #[serde(default, skip_serializing_if = "is_default")]
    pub counts_from_one: bool,
    /// Whether it lists each edge one way, and means both.
    #[serde(default, skip_serializing_if = "is_default")]
    pub symmetric: bool,
    /// Whether each node gets the count of its rows as features.
    #[serde(default, skip_serializing_if = "is_default")]
    pub count_rows: bool,
    #[serde(default, skip_serializing_if = "IndexMap::is_empty")]
    pub columns: ColumnList,
}

/// By what a flag would call them: a heading, a position, or a range of those. Features and labels stand in this order.
pub type ColumnList = IndexMap<String, Column>;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case", deny_unknown_fields)]
pub struct Column {
    #[serde(rename = "type")]
    pub value_type: Type,
    /// Empty for a column that is left out.
    #[serde(default, rename = "role", with = "one_or_many", skip_serializing_if = "Vec::is_empty")]
    pub roles: Vec<Role>,
    /// The numbers in a cell of a list.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub length: Option<usize>,
    /// Whether a category's `NA` is a value, such as North America, and not a gap.
    #[serde(default, skip_serializing_if = "is_default")]
    pub na_is_value: bool,
    /// Why it is left out.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub why: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Type {
    Number,
    Boolean,
    List,
    Category,
    Text,
    Date,
    Key,
    Counter,
    /// Nothing, or something that gives no features, such as a map.
    Other,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Role {
    Id,
    Label,
    Feature,
    /// It names each node's part of the split.
    Split,
    /// These three say yes or no for one part each.
    Train,
    Val,
    Test,
    /// The earliest nodes or links train, and the latest test.
    Order,
    Source,
    Target,
    Weight,
    Kind,
    /// It dates an edge, for the rule `edges-before`.
    Time,
    Summary,
}

impl Role {
    pub const MASKS: [Role; 3] = [Role::Train, Role::Val, Role::Test];

    /// Whether a table of edges may give it, or else one of nodes.
    pub fn suits(self, are_edges: bool) -> bool {
        use Role::*;
        self == Order
            || are_edges == matches!(self, Source | Target | Weight | Kind | Time | Summary)
    }

    /// Whether a table may give it to several columns.
    pub fn may_repeat(self) -> bool {
        matches!(self, Role::Label | Role::Feature | Role::Summary)
    }
}

impl Column {
    pub fn new(value_type: Type, roles: Vec<Role>) -> Self {
        Column { value_type, roles, length: None, na_is_value: false, why: None }
    }

    pub fn has(&self, role: Role) -> bool {
        self.roles.contains(&role)
    }
}

/// The word that files and messages have for a type or a role.
pub fn word(value: impl Serialize) -> String {
    serde_json::json!(value).as_str().unwrap_or_default().to_owned()
}

/// The columns that have this role, by their keys.
pub fn keys_with(list: &ColumnList, role: Role) -> impl Iterator<Item = &String> {
    list.iter().filter(move |(_, column)| column.has(role)).map(|(key, _)| key)
}

impl NodeTable {
    /// Whether it stands for a file. A model has forgotten which.
    pub fn has_file(&self) -> bool {
        !(self.open && self.columns.is_empty())
    }

    pub fn has_labels(&self) -> bool {
        self.holds == Some(Holds::Labels) || keys_with(&self.columns, Role::Label).next().is_some()
    }
}

impl Schema {
    /// The names of the kinds of node, in order.
    pub fn kinds(&self) -> Vec<&str> {
        let kinds =
            indexmap::IndexSet::<&str>::from_iter(self.nodes.iter().map(|table| &*table.kind));
        kinds.into_iter().collect()
    }

    fn column_lists(&self) -> impl Iterator<Item = &ColumnList> {
        let of_nodes = self.nodes.iter().map(|table| &table.columns);
        of_nodes.chain(self.edges.iter().map(|table| &table.columns))
    }

    /// The columns of any table that have this role.
    pub fn keys_with(&self, role: Role) -> impl Iterator<Item = &String> {
        self.column_lists().flat_map(move |list| keys_with(list, role))
    }

    /// The column or the array of the weights, or `count`.
    pub fn weight_name(&self) -> Option<&String> {
        self.keys_with(Role::Weight).next().or(self.rules.edge_weight.as_ref())
    }

    /// What a model keeps of it: no path, and nothing that a new export has no need of.
    pub fn for_model(&self) -> Self {
        let mut schema = Schema { notes: Vec::new(), ..self.clone() };
        schema.rules = Rules {
            train_nodes: None,
            val_nodes: None,
            test_nodes: None,
            val_edges: None,
            test_edges: None,
            feature_layout: None,
            allow_label_copy: None,
            ..schema.rules
        };
        let nodes =
            schema.nodes.iter_mut().map(|it| (&mut it.file, &mut it.spelling, &mut it.columns));
        let edges =
            schema.edges.iter_mut().map(|it| (&mut it.file, &mut it.spelling, &mut it.columns));
        for (file, spelling, columns) in nodes.chain(edges) {
            *file = None;
            *spelling = spelling.hard_to_see();
            columns.retain(|_, column| !column.roles.is_empty());
        }
        schema
    }

    /// The files that it names.
    pub fn files(&mut self) -> impl Iterator<Item = &mut PathBuf> {
        let of_nodes = self.nodes.iter_mut().map(|table| &mut table.file);
        let of_edges = self.edges.iter_mut().map(|table| &mut table.file);
        of_nodes.chain(of_edges).flatten().chain(self.rules.lists_mut())
    }
}

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

fn set_rules<S: Serializer>(rules: &Rules, serializer: S) -> Result<S::Ok, S::Error> {
    set_flags(rules).serialize(serializer)
}

fn known_rules<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Rules, D::Error> {
    use serde::de::Error;
    let mut given = Map::<String, Value>::deserialize(deserializer)?;
    // TOML has a type for dates, which arrives as a map with the date's text in it.
    if let Some(cutoff) = given.get_mut("edges-before") {
        let date = cutoff.as_object().and_then(|date| date.values().next()).cloned();
        let number = cutoff.is_number().then(|| cutoff.to_string().into());
        date.or(number).into_iter().for_each(|text| *cutoff = text);
    }
    let known = serde_json::json!(Rules::default());
    if let Some(key) = given.keys().find(|&key| known.get(key).is_none()) {
        return Err(Error::custom(format!(
            "{} is none of the options that a schema has",
            quoted(key)
        )));
    }
    let rules: Rules = serde_json::from_value(given.into()).map_err(Error::custom)?;
    rules.check().map(|()| rules).map_err(Error::custom)
}

/// A list that is written as its item if it has only one.
pub mod one_or_many {
    use serde::de::{DeserializeOwned, Error};
    use serde::{Deserialize, Deserializer, Serialize, Serializer};
    use serde_json::Value;

    pub fn serialize<T: Serialize, S: Serializer>(
        list: &[T],
        serializer: S,
    ) -> Result<S::Ok, S::Error> {
        match list {
            [only] => only.serialize(serializer),
            _ => list.serialize(serializer),
        }
    }

    pub fn deserialize<'de, T: DeserializeOwned, D: Deserializer<'de>>(
        deserializer: D,
    ) -> Result<Vec<T>, D::Error> {
        let items = match Value::deserialize(deserializer)? {
            Value::Null => Vec::new(),
            Value::Array(items) => items,
            only => vec![only],
        };
        serde_json::from_value(items.into()).map_err(Error::custom)
    }
}
