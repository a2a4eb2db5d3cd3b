//! Reads a list of nodes by the user's ids: one a line, or a table's column of them.

use std::path::Path;

use anyhow::{Result, bail, ensure};
use vrgnn_store::schema::{NodeTable, Role, keys_with};
use vrgnn_store::wording::quoted;
use vrgnn_store::{Dataset, KindLookup, TableFlags};

use crate::convert::UnknownIds;
use crate::table::{Reading, Table, is_id_heading, is_index_heading, simplified};

/// The nodes in the order of the file, repeats included. Of `options`, those about reading a node table count.
pub fn read_node_list(path: &Path, dataset: &Dataset, options: &TableFlags) -> Result<Vec<u32>> {
    let kind = dataset.node_kinds.first().map(|kind| kind.name.clone());
    read_among(path, dataset, KindLookup { ids: dataset.id_lookup(), first: 0, kind }, options)
}

/// The same for a list of nodes that are all of this one's kind, by their own table's ids.
pub fn read_nodes_like(
    node: u32,
    path: &Path,
    dataset: &Dataset,
    options: &TableFlags,
) -> Result<Vec<u32>> {
    read_among(path, dataset, dataset.node_names().lookup_like(node)?, options)
}

fn read_among(
    path: &Path,
    dataset: &Dataset,
    among: KindLookup,
    options: &TableFlags,
) -> Result<Vec<u32>> {
    let lookup = &among.ids;
    let own_headings =
        [options.id.as_ref(), dataset.provenance.id_column.as_ref(), among.kind.as_ref()];
    let is_own = |heading: &[u8]| {
        own_headings.iter().flatten().any(|own| {
            own.parse::<usize>().is_err()
                && !heading.is_empty()
                && simplified(own) == simplified(heading)
        })
    };
    // R heads a plain vector with `x`.
    let is_heading = |cell: &[u8]| {
        is_id_heading(cell)
            || is_own(cell)
            || ["ids", "nodes", "nodeids", "x"].contains(&&*simplified(cell))
    };
    let reading = Reading {
        delimiter: options.delimiter,
        header: options.nodes_header,
        is_heading: &is_heading,
        ids: Some((lookup, 1)),
        ..Reading::BARE
    };
    // An id may hold spaces and commas, so whole lines come first.
    let are_ids = |lines: &Table| {
        let ids: Vec<&[u8]> = lines.sample.column(0).collect();
        // The first of several lines may be a header.
        let below_header = &ids[usize::from(ids.len() > 1)..];
        lookup.find_each(below_header).any(|node| node.is_some())
    };
    let lines = path
        .is_file()
        .then(|| Table::open(path, Reading { delimiter: Some('\0'), ..reading }).ok())
        .flatten();
    let table = match lines.filter(|lines| lines.columns.width == 1 && are_ids(lines)) {
        Some(lines) => lines,
        None => Table::open(path, reading)?,
    };
    let columns = table.columns.clone();
    ensure!(table.sample.rows() > 0, "{} lists no nodes; give one id a line", columns.file);

    let first_row = Vec::from_iter((0..columns.width).map(|column| table.sample.cell(0, column)));
    if columns.names.is_none()
        && table.sample.rows() == 1
        && columns.width > 1
        && options.id.is_none()
    {
        ensure!(
            lookup.find_each(&first_row).skip(1).any(|node| node.is_none()),
            "{} has its ids on one line; give one id a line",
            columns.file
        );
    }

    let column = match &options.id {
        Some(id) if columns.width > 1 => columns.find(id, "--id")?,
        _ => (columns.matching(|name| is_own(name.as_bytes())).first().copied())
            .or(columns.customary_id())
            .or(columns
                .matching(|name| !is_index_heading(name))
                .first()
                .copied()
                .filter(|_| table.sample.counts_rows(0)))
            .unwrap_or(0),
    };
    if let Some((heading, recipe)) = columns.name(column).zip(dataset.provenance.recipe.as_ref()) {
        let is_its_id =
            |table: &&NodeTable| keys_with(&table.columns, Role::Id).any(|id| id == heading);
        let owners =
            Vec::from_iter(recipe.schema.nodes.iter().filter(is_its_id).map(|table| &table.kind));
        let predicted = among.kind.as_ref();
        if let Some((owner, predicted)) =
            owners.first().zip(predicted).filter(|(_, predicted)| !owners.contains(predicted))
        {
            bail!(
                "{} lists nodes of {}, and predictions are for {}; list some of those",
                columns.file,
                quoted(owner),
                quoted(predicted)
            );
        }
    }
    let (nodes, unknown) = look_up(table, [(column, &among)])?;
    unknown.refuse(
        &columns,
        lookup,
        "row",
        "remove them, or name the column of ids with --id; for a header pass --nodes-header",
    )?;
    Ok(nodes.into_flattened())
}

/// For each row whose ids are all known, the nodes that these columns name. Each search takes a pass
/// over all of the data set's ids, so rows are held back and sought together.
pub fn look_up<const N: usize>(
    table: Table,
    columns: [(usize, &KindLookup); N],
) -> Result<(Vec<[u32; N]>, UnknownIds)> {
    /// A list of every node takes about this many searches.
    const SEARCHES: usize = 16;
    let mut nodes = Vec::new();
    let mut unknown = UnknownIds::default();
    let mut search = |held: Vec<(u64, [Vec<u8>; N])>| {
        let found: [Vec<Option<u32>>; N] = std::array::from_fn(|place| {
            let KindLookup { ids, first, .. } = columns[place].1;
            let sought = Vec::from_iter(held.iter().map(|(_, row)| row[place].as_slice()));
            ids.find_each(&sought).map(|node| Some(first + node?)).collect()
        });
        for (row, (line, ids)) in held.iter().enumerate() {
            let strangers = (0..N).filter(|&place| found[place][row].is_none());
            match strangers.clone().next() {
                None => nodes.push(found.each_ref().map(|found| found[row].unwrap_or_default())),
                Some(_) => unknown.add(*line, strangers.map(|place| ids[place].as_slice())),
            }
        }
    };
    let mut held = Vec::new();
    table.for_each_batch(|batch| {
        if held.len() > columns[0].1.ids.nodes() / SEARCHES {
            search(std::mem::take(&mut held));
        }
        let ids = |row: usize| columns.map(|(column, _)| batch.cell(row, column).to_vec());
        held.extend((0..batch.rows()).map(|row| (batch.line(row), ids(row))));
        Ok(())
    })?;
    search(held);
    Ok((nodes, unknown))
}
