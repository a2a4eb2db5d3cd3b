//! Reads a table of links by the user's ids: a column of sources, and one of targets.

use std::path::Path;

use anyhow::{Result, bail};
use vrgnn_store::graph::Edge;
use vrgnn_store::schema::{Role, Schema, keys_with};
use vrgnn_store::{Dataset, LinkEnds, NodeNames, TableFlags};

use crate::convert::infer::ends::is_end_heading;
use crate::node_list::look_up;
use crate::table::{Columns, Reading, Table, is_index_heading, simplified};

/// The headings of the two ends that any such table may have. The last are those of `predict --top`.
const USUAL_HEADINGS: [[&str; 2]; 4] =
    [["source", "target"], ["src", "dst"], ["from", "to"], ["node", "target"]];

pub struct PairList<'a> {
    pub names: NodeNames<'a>,
    pub ends: &'a LinkEnds,
    /// Its tables of edges may give the headings.
    pub schema: Option<&'a Schema>,
    pub flags: &'a TableFlags,
}

/// The pairs in the order of the file, repeats included.
pub fn read_pair_list(
    path: &Path,
    dataset: &Dataset,
    ends: &LinkEnds,
    flags: &TableFlags,
) -> Result<Vec<Edge>> {
    let schema = dataset.provenance.recipe.as_ref().map(|recipe| &recipe.schema);
    Ok(PairList { names: dataset.node_names(), ends, schema, flags }.read(path, None)?.0)
}

impl PairList<'_> {
    /// Also counts the rows with an unknown id, which are refused unless `drops_dangling` holds.
    /// It is `None` where no flag could drop them.
    pub fn read(&self, path: &Path, drops_dangling: Option<bool>) -> Result<(Vec<Edge>, u64)> {
        let sources = &self.names.lookup_like(self.ends.sources.start)?;
        let targets = &self.names.lookup_like(self.ends.targets.start)?;
        let headings = self.headings([sources.kind.as_deref(), targets.kind.as_deref()]);
        let is_heading = |cell: &[u8]| {
            let is_known = headings.as_flattened().contains(&simplified(cell));
            let is_id = || sources.ids.find(cell).or(targets.ids.find(cell)).is_some();
            is_end_heading(cell) || (is_known && !is_id())
        };
        let reading = Reading {
            delimiter: self.flags.delimiter,
            header: self.flags.edges_header,
            flags: "edges",
            is_heading: &is_heading,
            ids: Some((&sources.ids, 1)),
            ..Reading::BARE
        };
        let table = Table::open(path, reading)?;
        if table.sample.rows() == 0 {
            return Ok((Vec::new(), 0));
        }
        let columns = table.columns.clone();
        let [source, target] = end_columns(&columns, &headings)?;
        let (pairs, unknown) = look_up(table, [(source, sources), (target, targets)])?;
        if drops_dangling != Some(true) {
            let dropping = if drops_dangling.is_some() { ", or pass --drop-dangling" } else { "" };
            let remedy = format!("the source comes first; remove such rows{dropping}");
            unknown.refuse(&columns, &sources.ids, "pair", &remedy)?;
        }
        Ok((pairs, unknown.rows))
    }

    /// Those that a source and a target may have, simplified, and the surest first.
    fn headings(&self, [source_kind, target_kind]: [Option<&str>; 2]) -> Vec<[String; 2]> {
        let tables = self.schema.iter().flat_map(|schema| &schema.edges);
        let is_among = |kind: Option<&str>, kinds: &[String]| {
            kind.is_none_or(|kind| kinds.iter().any(|other| other == kind))
        };
        let of_tables = tables
            .filter(|table| is_among(source_kind, &table.from) && is_among(target_kind, &table.to))
            .filter(|table| table.spelling.header != Some(false))
            .filter_map(|table| {
                let key = |role| keys_with(&table.columns, role).next().map(String::as_str);
                key(Role::Source).zip(key(Role::Target))
            });
        let of_flags = self.flags.source_column.as_deref().zip(self.flags.target_column.as_deref());
        let of_kinds = source_kind.zip(target_kind).filter(|(source, target)| source != target);
        let named = of_flags.into_iter().chain(of_tables).chain(of_kinds).map(<[&str; 2]>::from);
        named.chain(USUAL_HEADINGS).map(|pair| pair.map(simplified)).collect()
    }
}

fn end_columns(columns: &Columns, headings: &[[String; 2]]) -> Result<[usize; 2]> {
    let headed = |heading: &String| columns.matching(|name| simplified(name) == *heading).pop();
    if let Some(ends) =
        headings.iter().find_map(|[source, target]| headed(source).zip(headed(target)))
    {
        return Ok(ends.into());
    }
    let is_data = |&column: &usize| !columns.name(column).is_some_and(is_index_heading);
    match Vec::from_iter((0..columns.width).filter(is_data))[..] {
        [first, second] => {
            // One known heading is enough to tell the order.
            let is_at = |end: usize, column: usize| {
                headings.iter().any(|pair| headed(&pair[end]) == Some(column))
            };
            let is_swapped =
                (is_at(1, first) || is_at(0, second)) && !(is_at(0, first) || is_at(1, second));
            Ok(if is_swapped { [second, first] } else { [first, second] })
        }
        _ => bail!(
            "{} needs two columns of ids and no others, or else the headings `source` and `target`",
            columns.file
        ),
    }
}
