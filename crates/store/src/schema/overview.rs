//! The table by which import tells the user what it did with each column.

use std::path::Path;

use super::{Column, ColumnList, Holds, Schema, word};
use crate::wording::{counted, listed, quoted};

/// More neighbouring columns than this that are treated alike share a line.
const MOST_ALIKE: usize = 12;

enum Line {
    Title(String),
    Cells([String; 3]),
}

impl Schema {
    pub fn overview(&self) -> String {
        let is_plain = self.kinds().len() == 1;
        let mut lines = vec![Line::Cells(["column", "type", "role"].map(String::from))];
        for table in &self.nodes {
            let kind = if is_plain { String::new() } else { format!(" {}", quoted(&table.kind)) };
            let remark = match (table.holds, table.first_id) {
                _ if table.file.is_none() => "those that the edges name".to_owned(),
                (Some(Holds::Features), _) => ", which holds features".to_owned(),
                (Some(Holds::Positions), _) => ", which holds the positions of ones".to_owned(),
                (Some(Holds::Labels), _) => ", which holds labels".to_owned(),
                (None, Some(first)) => format!(", whose rows are numbered from {first}"),
                (None, None) if table.open => ", and any others that the edges name".to_owned(),
                (None, None) => String::new(),
            };
            lines
                .push(Line::Title(format!("nodes{kind}: {}{remark}", name(table.file.as_deref()))));
            lines.extend(column_lines(&table.columns, table.spelling.header));
        }
        for table in &self.edges {
            let [from, to] = [&table.from, &table.to].map(|kinds| listed(kinds.iter().map(quoted)));
            let ends = if is_plain { String::new() } else { format!(" from {from} to {to}") };
            lines.push(Line::Title(format!("edges{ends}: {}", name(table.file.as_deref()))));
            lines.extend(column_lines(&table.columns, table.spelling.header));
        }

        let widths = lines.iter().filter_map(|line| match line {
            Line::Cells([key, ..]) => Some(key.chars().count()),
            Line::Title(_) => None,
        });
        let width = widths.max().unwrap_or(0);
        let text = |line: &Line| match line {
            Line::Title(title) => title.clone(),
            Line::Cells([key, value_type, role]) => {
                format!("  {key:width$}  {value_type:8}  {role}")
            }
        };
        Vec::from_iter(lines.iter().map(text)).join("\n")
    }
}

fn name(file: Option<&Path>) -> String {
    file.and_then(Path::file_name).map(|name| name.display().to_string()).unwrap_or_default()
}

fn column_lines(list: &ColumnList, header: Option<bool>) -> Vec<Line> {
    let title =
        |key: &str| if header == Some(false) { format!("column {key}") } else { quoted(key) };
    let line = |title: String, column: &Column| {
        let role = match (&column.roles[..], &column.why) {
            ([], Some(why)) => format!("left out: {}", why.escape_debug()),
            ([], None) => "left out".to_owned(),
            (roles, _) => listed(roles.iter().map(word)),
        };
        Line::Cells([title, word(column.value_type), role])
    };
    let mut lines = Vec::new();
    for run in Vec::from_iter(list).chunk_by(|a, b| a.1 == b.1) {
        match run {
            [(first, column), .., (last, _)] if run.len() > MOST_ALIKE => {
                let count = counted(run.len(), "column");
                lines.push(line(format!("{} to {}, {count}", title(first), title(last)), column));
            }
            _ => lines.extend(run.iter().map(|(key, column)| line(title(key), column))),
        }
    }
    lines
}
