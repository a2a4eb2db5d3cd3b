//! A table of edges, whose ends are the nodes' ids.

use std::path::Path;

use anyhow::{Result, ensure};
use rayon::prelude::*;

use crate::data::buffer::Buffer;
use crate::data::graph::Edge;
use crate::data::import::{Importer, UnknownIds};
use crate::data::table::{Reading, Table, is_index_heading, simplified};
use crate::data::workspace::Workspace;
use crate::data::{IdLookup, ImportOptions};

const ROWS_A_TASK: usize = 1024;

const END_WORDS: [&[&str]; 2] = [
    &["source", "src", "from", "start"],
    &["target", "dst", "dest", "destination", "tgt", "to", "end"],
];
const END_SUFFIXES: [&str; 7] = ["", "id", "node", "nodeid", "idx", "index", "vertex"];
/// Headings that mark a header without saying which end is which.
const OTHER_HEADINGS: [&str; 8] = ["u", "v", "id1", "id2", "node1", "node2", "weight", "edgeid"];

/// Whether a heading customarily stands for the source (0) or the target (1).
fn names_end(heading: &str, end: usize) -> bool {
    END_WORDS[end]
        .iter()
        .any(|word| heading.strip_prefix(word).is_some_and(|suffix| END_SUFFIXES.contains(&suffix)))
}

/// The edges, and how many were dropped for an unknown end.
pub fn read(
    importer: &mut Importer,
    path: &Path,
    lookup: &IdLookup,
) -> Result<(Buffer<Edge>, u64)> {
    let options = &importer.options;
    let named = [&options.source_column, &options.target_column].into_iter().flatten();
    let named: Vec<String> =
        named.filter(|name| name.parse::<usize>().is_err()).map(simplified).collect();
    let is_heading = |cell: &[u8]| {
        let heading = simplified(cell);
        let is_customary = names_end(&heading, 0) || names_end(&heading, 1);
        is_customary
            || named.contains(&heading)
            || (OTHER_HEADINGS.contains(&&*heading) && lookup.find(cell).is_none())
    };
    let reading = Reading {
        delimiter: options.delimiter,
        header: options.edges_header,
        skip: options.edges_skip.unwrap_or(0),
        flags: "edges",
        is_heading: &is_heading,
        ids: Some((lookup, 2)),
        keep_empty_rows: false,
    };
    let mut table = Table::open(path, reading)?;
    if table.sample.rows() == 0 {
        return Ok(Default::default());
    }
    let (ends, columns) = (choose_ends(&table, options, lookup)?, table.columns.clone());
    importer.notes.append(&mut table.notes);
    importer.note(format!(
        "{}: took edges from {} to {}",
        columns.file,
        columns.title(ends[0]),
        columns.title(ends[1])
    ));
    if columns.width > 2 {
        let unused = columns.titles((0..columns.width).filter(|column| !ends.contains(column)));
        importer.note(format!(
            "warning: {}: left unused {unused}; edges have no weights or other attributes",
            columns.file
        ));
    }

    let (edges, unknown) = look_up(table, ends, lookup, importer.workspace)?;
    if importer.options.drop_dangling != Some(true) {
        let mut remedy = "add the nodes, or drop such edges with --drop-dangling".to_owned();
        if columns.names.is_none() {
            remedy += "; for a header pass --edges-header, and for a title --edges-skip";
        }
        if columns.width > 2 || edges.is_empty() {
            remedy += "; if the wrong columns were taken, give --source-column and --target-column, or \
                 the nodes' --id";
        }
        unknown.refuse(&columns, lookup, "edge", &remedy)?;
    }
    Ok((edges, unknown.rows))
}

/// The edges between known nodes, and the rest.
pub fn look_up(
    table: Table,
    ends: [usize; 2],
    lookup: &IdLookup,
    workspace: &Workspace,
) -> Result<(Buffer<Edge>, UnknownIds)> {
    let (mut edges, mut unknown, mut found) =
        (workspace.spill.empty(), UnknownIds::default(), Vec::new());
    table.for_each_batch(|batch| {
        found.resize(batch.rows(), [0; 2]);
        found.par_chunks_mut(ROWS_A_TASK).enumerate().for_each(
            |(task, found): (usize, &mut [Edge])| {
                let rows = (task * ROWS_A_TASK..).take(found.len());
                let ids: Vec<[&[u8]; 2]> =
                    rows.map(|row| ends.map(|column| batch.cell(row, column))).collect();
                lookup.find_all(ids.as_flattened(), found.as_flattened_mut());
            },
        );
        let is_known = |edge: &Edge| !edge.contains(&IdLookup::UNKNOWN);
        for (row, edge) in found.iter().enumerate().filter(|(_, edge)| !is_known(edge)) {
            let unknown_ends = (0..2).filter(|&end| edge[end] == IdLookup::UNKNOWN);
            unknown.add(batch.line(row), unknown_ends.map(|end| batch.cell(row, ends[end])));
        }
        found.retain(is_known);
        workspace.observer.progress("reading edges", edges.len() as u64, None);
        edges.extend(&found)
    })?;
    Ok((edges, unknown))
}

/// The columns that are named, or have customary headings, or else the first that hold ids.
fn choose_ends(table: &Table, options: &ImportOptions, lookup: &IdLookup) -> Result<[usize; 2]> {
    let Table { columns, sample, .. } = table;
    let file = &columns.file;
    ensure!(
        columns.width >= 2,
        "{file} has one column, but an edge has two ends; if they are in it, give --delimiter"
    );
    let holds_ids = |column: usize| {
        2 * sample.column(column).filter(|id| lookup.find(id).is_some()).count() >= sample.rows()
    };
    let named = |name: &Option<String>, flag| {
        name.as_ref().map(|name| columns.find(name, flag)).transpose()
    };
    let named = [
        named(&options.source_column, "--source-column")?,
        named(&options.target_column, "--target-column")?,
    ];
    let customary = [0, 1].map(|end| {
        let found = columns.matching(|name| names_end(&simplified(name), end));
        found.iter().copied().find(|&column| holds_ids(column)).or(found.first().copied())
    });
    // One such heading alone may mean something else, such as where an edge was learnt from.
    let is_pair = customary.iter().all(Option::is_some);
    let chosen = [0, 1].map(|end| {
        named[end].or(customary[end].filter(|&column| is_pair && !named.contains(&Some(column))))
    });

    let is_numbering = |name: &str| {
        is_index_heading(name) || ["id", "edgeid", "edge"].contains(&&*simplified(name))
    };
    let mut free: Vec<usize> =
        (0..columns.width).filter(|&column| !chosen.contains(&Some(column))).collect();
    free.sort_by_key(|&column| {
        (columns.width > 2 && columns.name(column).is_some_and(is_numbering), !holds_ids(column))
    });
    free.truncate(chosen.iter().filter(|end| end.is_none()).count());
    free.sort_unstable();
    let mut free = free.into_iter();
    let ends = chosen.map(|end| end.or_else(|| free.next()).unwrap_or_default());
    ensure!(
        ends[0] != ends[1],
        "{file}: {} cannot be both ends of an edge; name two columns",
        columns.title(ends[0])
    );

    let may_be_index = chosen == [None; 2]
        && ends[0] == 0
        && columns.width > 2
        && sample.rows() > 2
        && sample.counts_rows(0);
    ensure!(
        !(may_be_index
            && (0..columns.width).any(|column| !ends.contains(&column) && holds_ids(column))),
        "{file}: {} may hold sources or count the rows; name the ends with --source-column and \
         --target-column",
        columns.title(0)
    );
    // A rating's few small numbers are ids too, where the nodes are numbered.
    let variety =
        |column: usize| sample.column(column).collect::<std::collections::BTreeSet<_>>().len();
    let is_rival = |column: &usize| {
        !ends.contains(column)
            && columns.name(*column).is_some_and(|name| !is_numbering(name))
            && holds_ids(*column)
            && ends.iter().any(|&end| 4 * variety(end) < variety(*column))
    };
    if let Some(rival) = (0..columns.width).find(is_rival).filter(|_| chosen == [None; 2]) {
        anyhow::bail!(
            "{file}: any two of {} may be the ends; name them with --source-column and --target-column",
            columns.titles([ends[0], ends[1], rival])
        );
    }
    Ok(ends)
}
