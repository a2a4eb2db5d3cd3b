//! The schema of a model or a store that was written before there were schemas.

use serde::Deserialize;
use serde_json::{Value, json};

use super::Spelling;
use super::{Column, ColumnList, EdgeTable, NodeTable, ONLY_EDGES, ONLY_KIND, Role, Schema, Type};
use crate::options::COUNT;
use crate::{ImportOptions, Rules, TableFlags};

/// In version 2, a recipe had import's flags where it now has a schema. One that makes no sense is
/// left as it is, for its reader to refuse.
pub fn migrate_recipe(recipe: &mut Value) {
    let Ok(options) = ImportOptions::deserialize(&recipe["options"]) else { return };
    let numbers = Vec::<String>::deserialize(&recipe["number-names"]).unwrap_or_default();
    let categories = recipe["encoding"]["categories"].as_array().into_iter().flatten();
    let categories = Vec::from_iter(categories.filter_map(|category| category["column"].as_str()));
    let schema = match options.tables.source_column {
        Some(_) => of_tables(options, &numbers, &categories),
        None => Schema { rules: options.rules, ..Schema::default() },
    };
    if let Some(keys) = recipe.as_object_mut() {
        keys.shift_remove("options");
        keys.insert("schema".to_owned(), json!(schema));
    }
}

fn of_tables(options: ImportOptions, numbers: &[String], categories: &[&str]) -> Schema {
    let ImportOptions { mut rules, tables: flags, .. } = options;
    let TableFlags { id, label, split_column, split_by, edge_summary, .. } = &flags;
    let mut nodes = number_columns(numbers);
    categories.iter().for_each(|key| give(&mut nodes, key, Type::Category, Role::Feature));
    id.iter().for_each(|key| give(&mut nodes, key, Type::Key, Role::Id));
    let label_type = if rules.is_regression() { Type::Number } else { Type::Category };
    label.iter().for_each(|key| give(&mut nodes, key, label_type, Role::Label));
    split_column.iter().for_each(|key| give(&mut nodes, key, Type::Category, Role::Split));
    split_by.iter().for_each(|key| give(&mut nodes, key, Type::Date, Role::Order));

    let mut edges = ColumnList::new();
    flags.source_column.iter().for_each(|key| give(&mut edges, key, Type::Key, Role::Source));
    flags.target_column.iter().for_each(|key| give(&mut edges, key, Type::Key, Role::Target));
    let weight = rules.edge_weight.take_if(|name| name != COUNT);
    weight.iter().for_each(|key| give(&mut edges, key, Type::Number, Role::Weight));
    for key in edge_summary.iter().filter(|key| *key != COUNT) {
        give(&mut edges, key, Type::Number, Role::Summary);
    }

    let spelling = Spelling { decimal_comma: flags.decimal_comma, ..Spelling::default() };
    Schema {
        notes: Vec::new(),
        rules: Rules { cuts_within_values: split_by.is_some().then_some(true), ..rules },
        nodes: vec![NodeTable {
            kind: ONLY_KIND.into(),
            spelling,
            first_id: id.is_none().then_some(0),
            columns: nodes,
            ..NodeTable::default()
        }],
        edges: vec![EdgeTable {
            kind: ONLY_EDGES.into(),
            spelling,
            from: vec![ONLY_KIND.into()],
            to: vec![ONLY_KIND.into()],
            count_rows: !edge_summary.is_empty(),
            columns: edges,
            ..EdgeTable::default()
        }],
    }
}

fn give(list: &mut ColumnList, key: &str, value_type: Type, role: Role) {
    list.entry(key.to_owned()).or_insert(Column::new(value_type, Vec::new())).roles.push(role);
}

/// The columns that features with these names may have come from. `v[0]` may be a heading, or the
/// first entry of the list `v`.
fn number_columns(names: &[String]) -> ColumnList {
    let mut list = ColumnList::new();
    for name in names {
        give(&mut list, name, Type::Number, Role::Feature);
        name.strip_suffix("[0]").inspect(|stem| give(&mut list, stem, Type::List, Role::Feature));
    }
    list
}

impl NodeTable {
    /// All that is known of the tables for a model that has only the names of its features.
    pub fn of_features(names: &[String]) -> Self {
        NodeTable { kind: ONLY_KIND.into(), columns: number_columns(names), ..NodeTable::default() }
    }
}
