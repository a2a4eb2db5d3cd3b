//! The tables of edges, whose ends are the nodes' ids.

use anyhow::{Context, Result, bail, ensure};
use rayon::prelude::*;
use vrgnn_store::IdLookup;
use vrgnn_store::buffer::Buffer;
use vrgnn_store::edge_weights::checked_weight;
use vrgnn_store::graph::Edge;
use vrgnn_store::ids::Interner;
use vrgnn_store::schema::{EdgeTable, Role, Schema, keys_with};
use vrgnn_store::wording::{listed, quoted};
use vrgnn_store::workspace::Workspace;

use super::Kind;
use super::bulk_lookup::BulkLookup;
use super::cutoff::Timely;
use super::edge_summary::{EdgeSummary, NO_EDGE};
use crate::convert::edge_kinds::EdgeKinds;
use crate::convert::{Importer, Parts, UnknownIds};
use crate::table::dates::SortKeys;
use crate::table::{Batch, Columns, Placed, Table, cell};

const ROWS_A_TASK: usize = 1024;

/// `None` for a table without rows, which need have no columns.
pub fn open<'a>(
    importer: &Importer,
    table: &'a EdgeTable,
) -> Result<Option<(Table, Placed<'a>, [usize; 2])>> {
    let path = table.file.as_deref().context("a table of edges has no file")?;
    let opened = importer.opener.spelt(path, table.spelling, "edges")?;
    if opened.sample.rows() == 0 {
        return Ok(None);
    }
    let placed = Placed::all(&table.columns, &opened.columns)?;
    let ends = placed.first(Role::Source).zip(placed.first(Role::Target));
    let ends = ends.with_context(|| {
        format!("{} needs a source and a target in the schema", opened.columns.file)
    })?;
    Ok(Some((opened, placed, ends.into())))
}

/// A column's dates or numbers, for each row.
pub fn sort_keys(
    importer: &Importer,
    table: &EdgeTable,
    opened: Table,
    column: usize,
) -> Result<Buffer<f64>> {
    let columns = opened.columns.clone();
    let mut keys = SortKeys::new(&importer.workspace.spill, table.spelling.decimal_comma);
    opened.for_each_batch(|batch| {
        let push =
            |row| keys.push(batch, row, column).with_context(|| columns.place(batch.line(row)));
        (0..batch.rows()).try_for_each(push)
    })?;
    keys.finish().with_context(|| format!("{}, {}", columns.file, columns.title(column)))
}

/// The places of the kinds that each end may be.
fn kinds_at(table: &EdgeTable, kinds: &[Kind]) -> [Vec<usize>; 2] {
    [&table.from, &table.to].map(|names| {
        Vec::from_iter((0..kinds.len()).filter(|&kind| names.contains(&kinds[kind].name)))
    })
}

/// Gives the open kinds the nodes that only the edges name, in the order in which they come.
pub fn add_named_nodes(
    importer: &Importer,
    schema: &Schema,
    timely: &[Timely],
    kinds: &mut [Kind],
) -> Result<()> {
    for (table, timely) in schema.edges.iter().zip(timely) {
        let at_ends = kinds_at(table, kinds);
        let open_kinds = at_ends
            .each_ref()
            .map(|places| places.iter().copied().find(|&kind| kinds[kind].is_open));
        if open_kinds == [None; 2] {
            continue;
        }
        let Some((opened, _, ends)) = open(importer, table)? else { continue };
        let columns = opened.columns.clone();
        let mut first_row = 0;
        opened.for_each_batch(|batch| {
            let is_timely =
                |&row: &usize| timely.as_ref().is_none_or(|timely| timely[first_row + row] == 1);
            for row in (0..batch.rows()).filter(is_timely) {
                for (end, kind) in (0..2).filter_map(|end| Some((end, open_kinds[end]?))) {
                    let id = end_id(batch.cell(row, ends[end]), table.counts_from_one);
                    let is_known =
                        at_ends[end].iter().any(|&kind| kinds[kind].ids.find(&id).is_some());
                    // As a node, a gap would join all the rows that have one.
                    let is_gap = cell::is_missing(&id) && !batch.is_text_na(row, ends[end]);
                    if let (IdLookup::Named(ids), false) =
                        (&mut kinds[kind].ids, is_known || is_gap)
                    {
                        add_node(ids, &id).with_context(|| columns.place(batch.line(row)))?;
                    }
                }
            }
            first_row += batch.rows();
            Ok(())
        })?;
    }
    Ok(())
}

fn add_node(ids: &mut Interner, id: &[u8]) -> Result<()> {
    let text = cell::text(id)?;
    let whole = vrgnn_store::names::same_number(text);
    let twin = if whole == text { format!("{text}.0") } else { whole.to_owned() };
    ensure!(
        whole.parse::<i64>().is_err() || ids.find(twin.as_bytes()).is_none(),
        "ids are text, so {} and {} would be two nodes; write them alike",
        quoted(text),
        quoted(&twin)
    );
    ids.insert(id).map(drop)
}

fn end_id(cell: &[u8], counts_from_one: bool) -> std::borrow::Cow<'_, [u8]> {
    let lowered = counts_from_one.then(|| cell::number(cell)).flatten();
    lowered.map_or(cell.into(), |number| (number - 1.0).to_string().into_bytes().into())
}

/// Finds the nodes that an edge table's ends name.
struct EndFinder<'a> {
    columns: [usize; 2],
    /// For each end, the ids of the kinds that it may be, each with its first node.
    kinds: [Vec<(&'a BulkLookup<'a>, u32)>; 2],
    counts_from_one: bool,
}

impl EndFinder<'_> {
    /// What two kinds both have as an id.
    const AMBIGUOUS: u32 = IdLookup::UNKNOWN - 1;

    /// One edge for each row, with [`IdLookup::UNKNOWN`] for an end that is no node.
    fn find(&self, batch: &Batch, edges: &mut Vec<Edge>) {
        edges.clear();
        edges.resize(batch.rows(), [IdLookup::UNKNOWN; 2]);
        edges.par_chunks_mut(ROWS_A_TASK).enumerate().for_each(|(task, edges)| {
            let rows = task * ROWS_A_TASK..task * ROWS_A_TASK + edges.len();
            let mut found = vec![0; edges.len()];
            for (end, column) in self.columns.into_iter().enumerate() {
                let cells = rows.clone().map(|row| batch.cell(row, column));
                let lowered = Vec::from_iter(
                    cells.clone().take_while(|_| self.counts_from_one).map(|id| end_id(id, true)),
                );
                let ids = if self.counts_from_one {
                    lowered.iter().map(|id| &**id).collect()
                } else {
                    Vec::from_iter(cells)
                };
                for &(lookup, first) in &self.kinds[end] {
                    lookup.find_all(&ids, &mut found);
                    for (edge, &node) in
                        edges.iter_mut().zip(&found).filter(|(_, node)| **node != IdLookup::UNKNOWN)
                    {
                        edge[end] = if edge[end] == IdLookup::UNKNOWN {
                            first + node
                        } else {
                            Self::AMBIGUOUS
                        };
                    }
                }
            }
        });
    }

    /// Says whether both of a row's ends are nodes, and records those that are not.
    fn check(
        &self,
        batch: &Batch,
        row: usize,
        edge: Edge,
        unknown: &mut UnknownIds,
    ) -> Result<bool> {
        if edge[0].max(edge[1]) < Self::AMBIGUOUS {
            return Ok(true);
        }
        let ids = |wanted: u32| {
            (0..2)
                .filter(move |&end| edge[end] == wanted)
                .map(|end| batch.cell(row, self.columns[end]))
        };
        if let Some(id) = ids(Self::AMBIGUOUS).next() {
            bail!(
                "several tables have the id {}; say which kinds of node the ends are with --ends",
                quoted(id)
            );
        }
        unknown.add(batch.line(row), ids(IdLookup::UNKNOWN));
        Ok(false)
    }
}

/// Sets the edges with their weights and kinds, and any summaries of them.
pub fn read(
    importer: &mut Importer,
    schema: &Schema,
    timely: &[Timely],
    kinds: &[Kind],
    parts: &mut Parts,
) -> Result<()> {
    let spill = &importer.workspace.spill;
    let share = &spill.shared_by(kinds.len());
    let lookups =
        kinds.iter().map(|kind| BulkLookup::new(&kind.ids, share)).collect::<Result<Vec<_>>>()?;
    parts.edges = spill.empty();
    parts.weights = schema.keys_with(Role::Weight).next().map(|_| spill.empty());
    let has_kinds = schema.edges.len() > 1 || schema.keys_with(Role::Kind).next().is_some();
    parts.edge_kinds = has_kinds.then(|| EdgeKinds::new(spill)).transpose()?;
    let mut orders = schema.edges.iter().flat_map(|table| keys_with(&table.columns, Role::Order));
    parts.edge_keys = orders.next().map(|_| spill.empty());
    parts.is_symmetric = schema.edges.iter().all(|table| table.symmetric);
    for (table, timely) in schema.edges.iter().zip(timely) {
        let headings = Vec::from_iter(keys_with(&table.columns, Role::Summary).cloned());
        let is_summarised = table.count_rows || !headings.is_empty();
        let prefix =
            if schema.edges.len() > 1 { format!("{}.", table.kind) } else { String::new() };
        let mut summary = is_summarised
            .then(|| EdgeSummary::new(headings, prefix, parts.nodes, importer))
            .transpose()?;
        read_table(importer, table, timely, kinds, &lookups, summary.as_mut(), parts)?;
        match summary {
            Some(summary) if schema.rules.is_of_links() => parts.waiting_summaries.push(summary),
            summary => parts.summaries.extend(summary.map(|it| it.finish(importer)).transpose()?),
        }
    }
    Ok(())
}

fn read_table(
    importer: &mut Importer,
    table: &EdgeTable,
    timely: &Timely,
    kinds: &[Kind],
    lookups: &[BulkLookup],
    mut summary: Option<&mut EdgeSummary>,
    parts: &mut Parts,
) -> Result<()> {
    let Some((mut opened, placed, ends)) = open(importer, table)? else { return Ok(()) };
    let columns = &opened.columns.clone();
    let finder = EndFinder {
        columns: ends,
        kinds: kinds_at(table, kinds)
            .map(|places| places.iter().map(|&kind| (&lookups[kind], kinds[kind].first)).collect()),
        counts_from_one: table.counts_from_one,
    };
    let summarised = placed.places(Role::Summary);
    let weight_column = placed.first(Role::Weight);
    let kind_column = placed.first(Role::Kind);
    let order_keys = placed.first(Role::Order).map(|column| {
        let (again, ..) = open(importer, table)?.context("the table has lost its rows")?;
        sort_keys(importer, table, again, column)
    });
    let order_keys = order_keys.transpose()?;
    let is_number = |&column: &usize| !ends.contains(&column) && Some(column) != kind_column;
    opened.need_no_text(&Vec::from_iter((0..columns.width).filter(is_number)));
    let is_plain = summary.is_none()
        && timely.is_none()
        && parts.weights.is_none()
        && parts.edge_keys.is_none()
        && parts.edge_kinds.is_none();
    // Beside one-way tables, a symmetric one must list its other direction itself.
    let is_mirrored = table.symmetric && !parts.is_symmetric;

    let observer = importer.workspace.observer;
    let edges_before = parts.edges.len();
    let mut unknown = UnknownIds::default();
    let mut found = Vec::new();
    let mut numbers = Vec::new();
    let mut first_row = 0;
    opened.for_each_batch(|batch| {
        observer.progress("reading edges", parts.edges.len() as u64, None);
        finder.find(batch, &mut found);
        if is_plain && found.as_flattened().iter().all(|&end| end < EndFinder::AMBIGUOUS) {
            return parts.edges.extend(&found);
        }
        let mut take = |row: usize, edge: Edge| {
            let is_known = finder.check(batch, row, edge, &mut unknown)?;
            let number = |column| {
                batch
                    .quantity(row, column, table.spelling.decimal_comma)
                    .with_context(|| columns.title(column))
            };
            numbers.clear();
            summarised
                .iter()
                .try_for_each(|&column| number(column).map(|number| numbers.push(number)))?;
            let weigh = |column| {
                let weight = number(column)
                    .and_then(|weight| checked_weight(weight).context(columns.title(column)));
                weight.map_err(|error| {
                    anyhow::anyhow!("{error:#}; --edge-weight none reads no weights")
                })
            };
            let weight = weight_column.map_or(Ok(Some(1.0)), weigh)?;
            let weight = weight.filter(|_| is_known);
            let place = weight.map_or(NO_EDGE, |_| parts.edges.len());
            summary.iter_mut().try_for_each(|summary| summary.take(edge, place, &numbers))?;
            let Some(weight) = weight else {
                parts.weightless_edges += u64::from(is_known);
                return Ok(());
            };
            let kind =
                kind_column.map(|column| batch.cell(row, column)).filter(|kind| !kind.is_empty());
            for edge in [edge, [edge[1], edge[0]]].into_iter().take(1 + usize::from(is_mirrored)) {
                parts.edges.push(edge)?;
                let key = order_keys.as_ref().map_or(f64::NAN, |keys| keys[first_row + row]);
                parts.edge_keys.as_mut().map_or(Ok(()), |keys| keys.push(key))?;
                parts.weights.as_mut().map_or(Ok(()), |weights| weights.push(weight))?;
                parts
                    .edge_kinds
                    .as_mut()
                    .map_or(Ok(()), |kinds| kinds.push(kind.unwrap_or(table.kind.as_bytes())))?;
            }
            anyhow::Ok(())
        };
        for (row, &edge) in found.iter().enumerate() {
            if timely.as_ref().is_none_or(|timely| timely[first_row + row] == 1) {
                take(row, edge).with_context(|| columns.place(batch.line(row)))?;
            }
        }
        first_row += batch.rows();
        Ok(())
    })?;
    parts.dangling_edges += unknown.rows;
    let lookups = Vec::from_iter(finder.kinds.iter().flatten().map(|(bulk, _)| bulk.lookup));
    let kinds = (kinds.len() > 1)
        .then(|| [&table.from, &table.to].map(|kinds| listed(kinds.iter().map(quoted))));
    settle_dangling(importer, columns, &lookups, kinds, &unknown, parts.edges.len() - edges_before)
}

/// `kinds` names those of the two ends, where there are several.
fn settle_dangling(
    importer: &mut Importer,
    columns: &Columns,
    lookups: &[&IdLookup],
    kinds: Option<[String; 2]>,
    unknown: &UnknownIds,
    kept: usize,
) -> Result<()> {
    const OTHER_COLUMNS: &str = "give --source-column and --target-column, or the nodes' --id";
    let most_dangle = unknown.rows > kept as u64;
    if importer.rules.drop_dangling == Some(true) {
        if most_dangle {
            importer.note(format!(
                "warning: {}: most edges dangle; if the wrong columns were taken, {OTHER_COLUMNS}",
                columns.file
            ));
        }
        return Ok(());
    }
    // Dropping would only hide ids that are off by one, or spelt otherwise.
    let suspect = lookups.iter().find(|lookup| unknown.hint(lookup).is_some());
    let mut remedy = "add the nodes".to_owned();
    if !most_dangle && suspect.is_none() {
        remedy += ", or drop such edges with --drop-dangling";
    }
    if columns.names.is_none() {
        remedy += "; for a header pass --edges-header, and for a title --edges-skip";
    }
    if columns.width > 2 || most_dangle {
        remedy += &format!("; if the wrong columns were taken, {OTHER_COLUMNS}");
    }
    match kinds {
        Some([from, to]) => {
            remedy += &format!("; the edges were read as from {from} to {to}, which --ends changes")
        }
        None if most_dangle => {
            remedy += "; if the ends are two kinds of node, pass --ends different"
        }
        None => {}
    }
    unknown.refuse(columns, suspect.unwrap_or(&lookups[0]), "edge", &remedy)
}

/// The edges in the first two columns that are between known nodes, and the rest.
pub fn look_up(
    table: Table,
    lookup: &IdLookup,
    workspace: &Workspace,
) -> Result<(Buffer<Edge>, UnknownIds)> {
    let lookup = &BulkLookup::new(lookup, &workspace.spill)?;
    let finder = EndFinder {
        columns: [0, 1],
        kinds: [vec![(lookup, 0)], vec![(lookup, 0)]],
        counts_from_one: false,
    };
    let mut edges = workspace.spill.empty();
    let mut unknown = UnknownIds::default();
    let mut found = Vec::new();
    table.for_each_batch(|batch| {
        workspace.observer.progress("reading edges", edges.len() as u64, None);
        finder.find(batch, &mut found);
        for (row, &edge) in found.iter().enumerate() {
            finder.check(batch, row, edge, &mut unknown)?;
        }
        found.retain(|edge| !edge.contains(&IdLookup::UNKNOWN));
        edges.extend(&found)
    })?;
    Ok((edges, unknown))
}
