//! A schema as a TOML file that a person reads and edits.

use std::fmt::Write;
use std::io::Read;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use encoding_rs_io::DecodeReaderBytes;
use serde::Serialize;

use super::{ColumnList, Role, Schema, Type, keys_with, word};
use crate::wording::{listed, quoted};

/// What a store calls its own.
pub const FILE_NAME: &str = "schema.toml";

impl Schema {
    /// Its files' paths count from its own folder.
    pub fn read(path: &Path) -> Result<Self> {
        let read = || {
            let mut text = String::new();
            DecodeReaderBytes::new(std::fs::File::open(path)?).read_to_string(&mut text)?;
            let schema: Schema = toml::from_str(&text)?;
            schema.check().map(|()| schema)
        };
        let mut schema =
            read().with_context(|| format!("cannot read the schema {}", path.display()))?;
        let folder = path.parent().unwrap_or(Path::new(""));
        schema.files().for_each(|file| *file = folder.join(&*file));
        Ok(schema)
    }

    fn check(&self) -> Result<()> {
        ensure!(!self.edges.is_empty(), "it has no table of edges; add one under [[edges]]");
        let kinds = self.kinds();
        for table in &self.nodes {
            let name = quoted(&table.kind);
            ensure!(
                table.file.is_some() || (table.open && table.columns.is_empty()),
                "the nodes {name} have no `file`; give one, or only `open = true` if the edges name them"
            );
            ensure!(table.first_id.is_none_or(|first| first <= 1), "{name}: `first-id` is 0 or 1");
            check_columns(&table.columns, false).with_context(|| format!("the nodes {name}"))?;
        }
        for table in &self.edges {
            let name = quoted(&table.kind);
            ensure!(table.file.is_some(), "the edges {name} have no `file`; give one");
            for end in [&table.from, &table.to] {
                ensure!(
                    !end.is_empty() && end.iter().all(|kind| kinds.contains(&&**kind)),
                    "the edges {name}: `from` and `to` must name kinds under [[nodes]], which are {}",
                    listed(kinds.iter().map(quoted))
                );
            }
            check_columns(&table.columns, true).with_context(|| format!("the edges {name}"))?;
        }
        Ok(())
    }

    /// Each column has a line of its own.
    pub fn to_toml(&self) -> Result<String> {
        let mut text =
            "# Edit this, and then run `vrgnn import schema.toml --out STORE`.\n".to_owned();
        let top = Schema { nodes: Vec::new(), edges: Vec::new(), ..self.clone() };
        text += &toml::to_string_pretty(&top)?;
        self.nodes.iter().try_for_each(|table| write_table(&mut text, "nodes", table))?;
        self.edges.iter().try_for_each(|table| write_table(&mut text, "edges", table))?;
        Ok(text)
    }
}

fn check_columns(list: &ColumnList, are_edges: bool) -> Result<()> {
    for (key, column) in list {
        let key = quoted(key);
        for &role in &column.roles {
            ensure!(role.suits(are_edges), "{key} cannot have the role {} here", word(role));
            ensure!(
                role.may_repeat() || keys_with(list, role).count() == 1,
                "several columns have the role {}; keep one",
                word(role)
            );
        }
        if column.has(Role::Feature) && matches!(column.value_type, Type::Key | Type::Other) {
            bail!("{key} is a feature, so give it the type number, category or text");
        }
    }
    Ok(())
}

fn write_table(text: &mut String, section: &str, table: &impl Serialize) -> Result<()> {
    let mut keys = toml::Table::try_from(table)?;
    let columns = keys.remove("columns");
    writeln!(text, "\n[[{section}]]")?;
    write_keys(text, &keys)?;
    if let Some(toml::Value::Table(columns)) = columns {
        writeln!(text, "\n[{section}.columns]")?;
        write_keys(text, &columns)?;
    }
    Ok(())
}

/// A value's own text is inline, where a table's would have a section for each column.
fn write_keys(text: &mut String, keys: &toml::Table) -> Result<()> {
    for (key, value) in keys {
        let line = toml::Table::from_iter([(key.clone(), 0.into())]).to_string();
        writeln!(text, "{}{value}", line.trim_end().trim_end_matches('0'))?;
    }
    Ok(())
}
