//! Reads a list of nodes by the user's ids: one a line, or a table's column of them.

use std::path::Path;

use anyhow::{Result, bail, ensure};
use vrgnn_store::schema::{Role, Schema, keys_with};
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
    let recipe = dataset.provenance.recipe.as_ref();
    let of_kinds = recipe.map(|recipe| id_headings(&recipe.schema)).unwrap_or_default();
    let is_listed = |kind: &String| among.kind.as_ref() == Some(kind);
    let of_edges = of_kinds.iter().filter(|(_, kind)| is_listed(kind)).map(|(heading, _)| *heading);
    let of_first_kind = dataset.provenance.id_column.as_ref().filter(|_| among.first == 0);
    let own_headings = [options.id.as_ref(), of_first_kind, among.kind.as_ref()];
    let own_headings = Vec::from_iter(own_headings.into_iter().flatten().chain(of_edges));
    let is_among = |heading: &[u8], known: &String| {
        known.parse::<usize>().is_err()
            && !heading.is_empty()
            && simplified(known) == simplified(heading)
    };
    let is_own = |heading: &[u8]| own_headings.iter().any(|own| is_among(heading, own));
    let owner = |heading: &[u8]| {
        of_kinds.iter().find(|(known, _)| is_among(heading, known)).map(|(_, kind)| kind)
    };
    // R heads a plain vector with `x`.
    let is_heading = |cell: &[u8]| {
        is_id_heading(cell)
            || is_own(cell)
            || (owner(cell).is_some() && lookup.find(cell).is_none())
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
    if let Some(heading) = columns.name(column).filter(|heading| !is_own(heading.as_bytes()))
        && let Some((owner, predicted)) = owner(heading.as_bytes()).zip(among.kind.as_ref())
    {
        bail!(
            "{} lists nodes of {}, and predictions are for {}; list some of those",
            columns.file,
            quoted(owner),
            quoted(predicted)
        );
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

/// The headings under which the data's own tables have the ids of one kind of node, each with that kind.
fn id_headings(schema: &Schema) -> Vec<(&String, &String)> {
    let mut headings = Vec::new();
    for table in &schema.nodes {
        headings.extend(keys_with(&table.columns, Role::Id).map(|key| (key, &table.kind)));
    }
    for table in schema.edges.iter().filter(|table| table.from != table.to) {
        for (role, kinds) in [(Role::Source, &table.from), (Role::Target, &table.to)] {
            if let [kind] = &kinds[..] {
                headings.extend(keys_with(&table.columns, role).map(|key| (key, kind)));
            }
        }
    }
    headings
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
