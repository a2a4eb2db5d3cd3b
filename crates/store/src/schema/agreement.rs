//! Whether a flag says what a schema says already, as it must if it is given with a finished store.

use serde_json::Value;

use super::{Column, Role, Schema, Type};
use crate::options::COUNT;

impl Schema {
    pub fn agrees_with(&self, flag: &str, value: &Value) -> bool {
        let is = |role: Role| move |column: &Column| column.has(role);
        let is_feature = |wanted: Type| {
            move |column: &Column| column.has(Role::Feature) && column.value_type == wanted
        };
        let is_left_out = |column: &Column| column.roles.is_empty();
        let test: &dyn Fn(&Column) -> bool = match flag {
            "id" => &is(Role::Id),
            "label" => &is(Role::Label),
            "feature-columns" | "numeric" => &is(Role::Feature),
            "categorical" => &is_feature(Type::Category),
            "text" => &is_feature(Type::Text),
            "ignore" => &is_left_out,
            "split-column" => &is(Role::Split),
            "split-by" => &is(Role::Order),
            "source-column" => &is(Role::Source),
            "target-column" => &is(Role::Target),
            "edge-weight" => &is(Role::Weight),
            "edge-kind" => &is(Role::Kind),
            "edge-time" => &is(Role::Time),
            "edge-summary" => &is(Role::Summary),
            "features" | "label-file" => return self.has_file(value),
            // How a file was spelt has left no trace in the store.
            _ => return !self.edges.is_empty(),
        };
        let names = value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice);
        names.iter().filter_map(Value::as_str).all(|name| match (flag, name) {
            ("categorical", "auto") => !self.edges.is_empty(),
            ("edge-summary", COUNT) => self.edges.iter().any(|table| table.count_rows),
            _ => {
                self.has_column(name, test) || name.split(',').all(|one| self.has_column(one, test))
            }
        })
    }

    fn has_file(&self, path: &Value) -> bool {
        self.nodes.iter().any(|table| table.file.as_deref() == path.as_str().map(AsRef::as_ref))
    }

    /// A position, a range or a pattern is taken on trust, if any column passes.
    fn has_column(&self, name: &str, test: &dyn Fn(&Column) -> bool) -> bool {
        let name = name.to_lowercase();
        let is_heading = !(name.parse::<usize>().is_ok()
            || name == "last"
            || name.contains("..")
            || name.ends_with('*'));
        let is_named = |key: &str| {
            let key = key.to_lowercase();
            !is_heading || key == name || name.split_once('.').is_some_and(|(_, rest)| rest == key)
        };
        self.column_lists().flatten().any(|(key, column)| test(column) && is_named(key))
    }
}
