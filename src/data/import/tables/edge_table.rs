//! A table of edges, whose ends are the nodes' ids.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use rayon::prelude::*;

use super::edge_summary::EdgeSummary;
use super::ends;
use crate::data::IdLookup;
use crate::data::buffer::Buffer;
use crate::data::edge_weights::checked_weight;
use crate::data::graph::Edge;
use crate::data::import::{COUNT, Importer, Parts, UnknownIds};
use crate::data::table::{Batch, Columns, Table, cell};
use crate::data::wording::counted;
use crate::data::workspace::Workspace;

const ROWS_A_TASK: usize = 1024;

/// Sets the edges with their weights, and adds any summary of them to the features.
pub fn read(
    importer: &mut Importer,
    path: &Path,
    lookup: &IdLookup,
    parts: &mut Parts,
) -> Result<()> {
    let options = importer.options.clone();
    let mut table = ends::open(path, &options, Some(lookup))?;
    let columns = table.columns.clone();
    let has_rows = table.sample.rows() > 0;
    let is_column =
        |name: &&String| has_rows && (*name != COUNT || !columns.named(name).is_empty());
    let weight = options.preparation.edge_weight.as_ref().filter(is_column);
    let weight = weight.map(|name| columns.find(name, "--edge-weight")).transpose()?;
    let summarised =
        Vec::from_iter(options.preparation.edge_summary.iter().filter(is_column).cloned());
    let summarised = columns.find_all(&summarised, "--edge-summary")?;
    let attributes = Vec::from_iter(summarised.iter().copied().chain(weight));
    let ends = if has_rows { ends::choose(&table, &options, lookup, &attributes)? } else { [0, 1] };
    importer.notes.append(&mut table.notes);
    if has_rows {
        explain(importer, &columns, ends, weight, &summarised);
    }

    let workspace = importer.workspace;
    let headings = match has_rows {
        true => Vec::from_iter(summarised.iter().map(|&column| columns.reference(column))),
        false => {
            options.preparation.edge_summary.iter().filter(|name| *name != COUNT).cloned().collect()
        }
    };
    if !headings.is_empty() {
        importer.remember("edge-summary", headings.clone());
    }
    let is_summarised = !options.preparation.edge_summary.is_empty();
    let mut summary =
        is_summarised.then(|| EdgeSummary::new(headings, lookup.nodes(), workspace)).transpose()?;
    parts.weights = weight.map(|_| workspace.spill.empty());
    let unused_weight =
        columns.customary(&["weight"]).filter(|column| weight.is_none() && !ends.contains(column));
    let decimal_comma = table.decimal_comma(&options);
    let counts_from_one = counts_from_one(&table, lookup)?;
    parts.is_symmetric =
        table.matrix_banner.as_ref().is_some_and(|banner| !banner.contains("general"));

    let mut numbers = Vec::new();
    let mut weightless = 0;
    let has_attributes = is_summarised || weight.or(unused_weight).is_some();
    let columns = &columns;
    let take_attributes = |batch: &Batch, edges: &mut [Edge]| {
        for (row, edge) in edges.iter_mut().enumerate().take_while(|_| has_attributes) {
            let place = |column| {
                move || format!("{}, {}", columns.place(batch.line(row)), columns.title(column))
            };
            let number = |column| {
                cell::quantity(batch.cell(row, column), decimal_comma).with_context(place(column))
            };
            numbers.clear();
            summarised
                .iter()
                .try_for_each(|&column| number(column).map(|number| numbers.push(number)))?;
            summary.iter_mut().for_each(|summary| summary.add(*edge, &numbers));
            weightless += u64::from(
                unused_weight
                    .is_some_and(|column| cell::number(batch.cell(row, column)) == Some(0.0)),
            );
            let Some((column, weights)) = weight.zip(parts.weights.as_mut()) else { continue };
            match checked_weight(number(column)?).with_context(place(column))? {
                _ if edge.contains(&IdLookup::UNKNOWN) => {}
                Some(weight) => weights.push(weight)?,
                None => {
                    *edge = [IdLookup::UNKNOWN; 2];
                    parts.weightless_edges += 1;
                }
            }
        }
        Ok(())
    };
    let (edges, unknown) =
        look_up_with(table, ends, counts_from_one, lookup, workspace, take_attributes)?;
    if weightless > 0 {
        importer.note(format!(
            "warning: {}: made edges of {} whose weight is 0; --edge-weight drops them",
            columns.file,
            counted(weightless, "row")
        ));
    }
    settle_dangling(importer, columns, lookup, &unknown, edges.len())?;
    parts.further_numbers = summary.map(|summary| summary.finish(importer)).transpose()?;
    parts.edges = edges;
    parts.dangling_edges = unknown.rows;
    Ok(())
}

fn explain(
    importer: &mut Importer,
    columns: &Columns,
    ends: [usize; 2],
    weight: Option<usize>,
    summarised: &[usize],
) {
    let [source, target] = ends.map(|column| columns.title(column));
    let mut taken = format!("{}: took edges from {source} to {target}", columns.file);
    taken.extend(weight.map(|column| format!("; weights from {}", columns.title(column))));
    if !summarised.is_empty() {
        taken += &format!("; summaries of {}", columns.titles(summarised.iter().copied()));
    }
    importer.note(taken);
    importer.remember("source-column", columns.reference(ends[0]));
    importer.remember("target-column", columns.reference(ends[1]));
    weight.inspect(|&column| importer.remember("edge-weight", columns.reference(column)));
    let is_unused = |column: &usize| {
        !ends.contains(column) && !summarised.contains(column) && weight != Some(*column)
    };
    let unused = Vec::from_iter((0..columns.width).filter(is_unused));
    if !unused.is_empty() && importer.given.expectation().is_none() {
        importer.note(format!(
            "warning: {}: left unused {}; --edge-weight and --edge-summary take numbers from such columns",
            columns.file,
            columns.titles(unused)
        ));
    }
}

/// Whether the file counts from 1, as Matrix Market's do, and the nodes from 0.
fn counts_from_one(table: &Table, lookup: &IdLookup) -> Result<bool> {
    let Some(banner) = &table.matrix_banner else { return Ok(false) };
    ensure!(
        banner.contains("coordinate"),
        "{} is a dense Matrix Market file; save the matrix as a sparse one",
        table.columns.file
    );
    Ok(lookup.find("0").is_some())
}

fn settle_dangling(
    importer: &mut Importer,
    columns: &Columns,
    lookup: &IdLookup,
    unknown: &UnknownIds,
    kept: usize,
) -> Result<()> {
    const OTHER_COLUMNS: &str = "give --source-column and --target-column, or the nodes' --id";
    let most_dangle = unknown.rows > kept as u64;
    if importer.options.drop_dangling == Some(true) {
        if most_dangle {
            importer.note(format!(
                "warning: {}: most edges dangle; if the wrong columns were taken, {OTHER_COLUMNS}",
                columns.file
            ));
        }
        return Ok(());
    }
    let mut remedy = "add the nodes".to_owned();
    if !most_dangle {
        remedy += ", or drop such edges with --drop-dangling";
    }
    if columns.names.is_none() {
        remedy += "; for a header pass --edges-header, and for a title --edges-skip";
    }
    if columns.width > 2 || most_dangle {
        remedy += &format!("; if the wrong columns were taken, {OTHER_COLUMNS}");
    }
    unknown.refuse(columns, lookup, "edge", &remedy)
}

/// The edges between known nodes, and the rest.
pub fn look_up(
    table: Table,
    ends: [usize; 2],
    lookup: &IdLookup,
    workspace: &Workspace,
) -> Result<(Buffer<Edge>, UnknownIds)> {
    look_up_with(table, ends, false, lookup, workspace, |_, _| Ok(()))
}

/// `visit` gets each batch with its edges, and may drop one by making its ends unknown.
fn look_up_with(
    table: Table,
    ends: [usize; 2],
    counts_from_one: bool,
    lookup: &IdLookup,
    workspace: &Workspace,
    mut visit: impl FnMut(&Batch, &mut [Edge]) -> Result<()> + Send,
) -> Result<(Buffer<Edge>, UnknownIds)> {
    let mut edges = workspace.spill.empty();
    let mut unknown = UnknownIds::default();
    let mut found = Vec::new();
    let find_lowered = |id: &[u8]| lookup.find((cell::number(id)? - 1.0).to_string());
    table.for_each_batch(|batch| {
        found.resize(batch.rows(), [0; 2]);
        found.par_chunks_mut(ROWS_A_TASK).enumerate().for_each(
            |(task, found): (usize, &mut [Edge])| {
                let rows = (task * ROWS_A_TASK..).take(found.len());
                let ids: Vec<[&[u8]; 2]> =
                    rows.map(|row| ends.map(|column| batch.cell(row, column))).collect();
                if !counts_from_one {
                    return lookup.find_all(ids.as_flattened(), found.as_flattened_mut());
                }
                for (edge, ids) in found.iter_mut().zip(ids) {
                    *edge = ids.map(|id| find_lowered(id).unwrap_or(IdLookup::UNKNOWN));
                }
            },
        );
        let is_known = |edge: &Edge| !edge.contains(&IdLookup::UNKNOWN);
        for (row, edge) in found.iter().enumerate().filter(|(_, edge)| !is_known(edge)) {
            let unknown_ends = (0..2).filter(|&end| edge[end] == IdLookup::UNKNOWN);
            unknown.add(batch.line(row), unknown_ends.map(|end| batch.cell(row, ends[end])));
        }
        visit(batch, &mut found)?;
        found.retain(is_known);
        workspace.observer.progress("reading edges", edges.len() as u64, None);
        edges.extend(&found)
    })?;
    Ok((edges, unknown))
}
