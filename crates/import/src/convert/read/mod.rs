//! Reads tables as a schema describes them. It guesses nothing: what does not fit is refused.

mod bulk_lookup;
mod cutoff;
pub mod edge_rows;
mod edge_summary;
mod feature_json;
mod node_files;
mod node_rows;
mod numbers;

use anyhow::{Context, Result, ensure};
use vrgnn_store::buffer::{Buffer, Spill};
use vrgnn_store::graph::Edge;
use vrgnn_store::ids::Interner;
use vrgnn_store::schema::{Role, Schema, keys_with};
use vrgnn_store::wording::{counted, quoted};
use vrgnn_store::{IdLookup, Labels, NodeKind, Texts};

use super::categories::NO_VALUE;
use super::labels::Classes;
use super::words::TextColumn;
use super::{Importer, Parts, check_node_count, splits};
use crate::table::cell;
pub use edge_summary::EdgeSummary;
pub use feature_json::{Lists, json_nodes};
use node_files::NodeFile;
pub use node_rows::split_part;

/// The nodes of one kind. They are a range of all the nodes.
pub struct Kind {
    name: String,
    /// What messages call the file that says what its nodes are.
    file: String,
    ids: IdLookup,
    /// Whether the nodes have an order that another file's rows can follow.
    has_order: bool,
    is_open: bool,
    /// It is known once the edges have added their nodes.
    first: u32,
}

pub fn read(importer: &mut Importer, schema: &Schema) -> Result<Parts> {
    let mut kinds: Vec<Kind> = Vec::new();
    let mut files = Vec::new();
    for table in &schema.nodes {
        let place = kinds.iter().position(|kind| kind.name == table.kind);
        let (kind, file) = node_files::read(importer, table, place.map(|place| &kinds[place]))?;
        files.push((place.unwrap_or(kinds.len()), file));
        kinds.extend(kind);
    }
    let timely = cutoff::timely_rows(importer, schema)?;
    edge_rows::add_named_nodes(importer, schema, &timely, &mut kinds)?;
    let mut parts = Parts { are_tables: true, ..Parts::default() };
    for kind in &mut kinds {
        kind.first = parts.nodes as u32;
        parts.nodes += kind.ids.nodes();
    }
    check_node_count(parts.nodes, "the schema")?;
    for (kind, file) in files {
        let prefix = if kinds.len() > 1 { format!("{}.", kinds[kind].name) } else { String::new() };
        place_columns(importer, &mut parts, &kinds[kind], &prefix, file)?;
    }
    ensure!(
        parts.split_keys.is_some()
            || schema.rules.is_of_links()
            || schema.keys_with(Role::Order).next().is_none(),
        "--split-by names a column of a table that has no labels; name one beside the labels"
    );
    edge_rows::read(importer, schema, &timely, &kinds, &mut parts)?;
    for kind in kinds.iter().filter(|kind| !kind.is_open) {
        refuse_sums(kind, &parts.edges).with_context(|| kind.file.clone())?;
    }

    let first = &schema.nodes[0];
    parts.id_column = keys_with(&first.columns, Role::Id)
        .next()
        .cloned()
        .filter(|_| first.spelling.header != Some(false));
    if kinds.len() > 1 {
        let describe = |kind: &Kind| NodeKind { name: kind.name.clone(), nodes: kind.ids.nodes() };
        parts.node_kinds = kinds.iter().map(describe).collect();
    }
    parts.ids = all_ids(kinds, &importer.workspace.spill)?;
    Ok(parts)
}

/// Moves what a file says of its rows to their nodes, under names that begin with `prefix`.
fn place_columns(
    importer: &mut Importer,
    parts: &mut Parts,
    kind: &Kind,
    prefix: &str,
    file: NodeFile,
) -> Result<()> {
    let spill = &importer.workspace.spill;
    let rows = Spread {
        node_of_row: &file.node_of_row,
        first: kind.first as usize,
        nodes: parts.nodes,
        spill,
    };
    if let Some(mut numbers) = file.numbers {
        numbers.nodes = kind.first..kind.first + numbers.nodes.end;
        if !prefix.is_empty() {
            let own = numbers
                .names
                .take()
                .unwrap_or_else(|| vrgnn_store::dataset::numbered(numbers.features.width));
            numbers.names = Some(own.into_iter().map(|name| format!("{prefix}{name}")).collect());
        }
        parts.are_positions |= file.are_positions;
        parts.table_numbers.push(numbers);
    }
    // A column that two files have is taken from the first.
    for mut category in file.categories {
        category.name.insert_str(0, prefix);
        if parts.categories.iter().all(|earlier| earlier.name != category.name) {
            category.codes = rows.spread(&category.codes, NO_VALUE)?;
            parts.categories.push(category);
        }
    }
    for TextColumn { name, texts } in file.texts {
        let name = format!("{prefix}{name}");
        if parts.texts.iter().all(|earlier| earlier.name != name) {
            parts.texts.push(TextColumn { name, texts: rows.spread_texts(texts)? });
        }
    }
    if kind.first > 0 {
        return Ok(());
    }
    if let Some(Classes { labels, names, offsets }) = file.classes {
        let labels = match labels {
            Labels::Single(labels) => Labels::Single(rows.spread(&labels, -1)?.into_array()?),
            Labels::Multi(labels) => Labels::Multi(rows.spread(&labels, -1)?.into_array()?),
            Labels::Quantities(targets) => {
                Labels::Quantities(rows.spread(&targets, f32::NAN)?.into_array()?)
            }
        };
        parts.classes = Some(Classes { labels, names, offsets });
    }
    if let Some(keys) = file.split_keys {
        parts.split_keys = Some(rows.spread(&keys, f64::NAN)?);
    }
    if let Some(split_parts) = file.split_parts {
        ensure!(parts.splits.is_empty(), "{} gives a second split; keep one", file.name);
        let members = file.node_of_row.iter().copied().zip(split_parts.iter().copied());
        let split = splits::from_parts(members, spill)?;
        if split.train.is_empty() {
            let nodes = counted(kind.ids.nodes(), "node");
            importer.note(format!("warning: {} has no training node among its {nodes}", file.name));
        }
        parts.splits.push(split);
    }
    Ok(())
}

/// Where a file's rows stand among all the nodes.
struct Spread<'a> {
    /// Within the file's kind, whose first node is `first`.
    node_of_row: &'a [u32],
    first: usize,
    nodes: usize,
    spill: &'a Spill,
}

impl Spread<'_> {
    /// Nodes without a row get `absent`.
    fn spread<T: bytemuck::Pod>(&self, entries: &[T], absent: T) -> Result<Buffer<T>> {
        let width = entries.len() / self.node_of_row.len();
        let mut moved = self.spill.zeros(self.nodes * width)?;
        moved.fill(absent);
        for (row, &node) in entries.chunks(width).zip(self.node_of_row) {
            moved[(self.first + node as usize) * width..][..width].copy_from_slice(row);
        }
        Ok(moved)
    }

    fn spread_texts(&self, texts: Texts) -> Result<Texts> {
        const NO_ROW: u32 = u32::MAX;
        if self.node_of_row.iter().copied().eq(0..self.nodes as u32) {
            return Ok(texts);
        }
        let rows = self.spread(&self.spill.collect(0..texts.count() as u32)?, NO_ROW)?;
        let mut offsets = self.spill.collect([0u64])?;
        let mut bytes = self.spill.empty();
        for &row in rows.iter() {
            if row != NO_ROW {
                bytes.extend(texts.get(row as usize).as_bytes())?;
            }
            offsets.push(bytes.len() as u64)?;
        }
        Ok(Texts { offsets: offsets.into_array()?, bytes: bytes.into_array()? })
    }
}

/// The first kind's ids stay as they are, and the others get their kind before them, as in `merchants:7`.
fn all_ids(mut kinds: Vec<Kind>, spill: &Spill) -> Result<Option<Texts>> {
    if kinds.len() == 1 {
        return kinds.remove(0).ids.into_texts();
    }
    let mut all = Interner::new(spill)?;
    for (index, Kind { name, ids, .. }) in kinds.iter().enumerate() {
        for node in 0..ids.nodes() {
            let own = ids.id(node);
            let id = if index == 0 { own.into_owned() } else { format!("{name}:{own}") };
            ensure!(
                all.insert(id.as_bytes())?.1,
                "two nodes would have the id {}; rename one, or its table",
                quoted(&id)
            );
        }
    }
    IdLookup::Named(Box::new(all)).into_texts()
}

/// A spreadsheet's last row of sums would pass for a node without edges.
fn refuse_sums(kind: &Kind, edges: &[Edge]) -> Result<()> {
    let last = kind.ids.nodes() - 1;
    let id = kind.ids.id(last);
    ensure!(
        !cell::is_one_of(id.as_bytes(), &["total", "totals", "grand total", "sum"])
            || edges.as_flattened().contains(&(kind.first + last as u32)),
        "the last row, {}, looks like sums and no edge touches it; remove it, or move it up if \
         it is a node",
        quoted(&*id)
    );
    Ok(())
}
