//! Reads one file about nodes, and finds the node of each of its rows.

use anyhow::{Result, ensure};
use vrgnn_store::IdLookup;
use vrgnn_store::buffer::{Buffer, Spill};
use vrgnn_store::element::is_npy;
use vrgnn_store::ids::Interner;
use vrgnn_store::npy::Npy;
use vrgnn_store::schema::{Holds, NodeTable};
use vrgnn_store::wording::quoted;

use super::node_rows::{self, NodeRows};
use super::{Kind, feature_json};
use crate::convert::categories::CategoryColumn;
use crate::convert::labels::Classes;
use crate::convert::unencoded::Numbers;
use crate::convert::words::TextColumn;
use crate::convert::{Importer, UnknownIds, check_rows};
use crate::table::{Columns, Placed};

/// Its numbers are by node within its kind, and the rest is by row.
#[derive(Default)]
pub struct NodeFile {
    /// What messages call it.
    pub name: String,
    pub node_of_row: Buffer<u32>,
    pub numbers: Option<Numbers>,
    pub are_positions: bool,
    pub categories: Vec<CategoryColumn>,
    pub texts: Vec<TextColumn>,
    pub classes: Option<Classes>,
    pub split_parts: Option<Buffer<u8>>,
    pub split_keys: Option<Buffer<f64>>,
}

/// The first file of a kind, for which `earlier` is `None`, gives that kind too.
pub fn read(
    importer: &mut Importer,
    table: &NodeTable,
    earlier: Option<&Kind>,
) -> Result<(Option<Kind>, NodeFile)> {
    let spill = &importer.workspace.spill;
    let name = table.file.as_deref().map(|path| path.display().to_string()).unwrap_or_default();
    let mut file = NodeFile { name: name.clone(), ..NodeFile::default() };
    let mut has_order = true;
    let ids = match (table.file.as_deref(), table.holds) {
        (None, _) => IdLookup::Named(Box::new(Interner::new(spill)?)),
        (Some(path), None) => {
            let opened = importer.opener.spelt(path, table.spelling, "nodes")?;
            let columns = opened.columns.clone();
            let placed = Placed::all(&table.columns, &columns)?;
            let NodeRows { ids, lines, numbers, file: read } =
                node_rows::read(importer, opened, &placed, table.spelling.decimal_comma)?;
            file = NodeFile { name: name.clone(), ..read };
            file.node_of_row = match (earlier, &ids) {
                (Some(kind), IdLookup::Named(ids)) => {
                    join(ids, &lines, &kind.ids, &columns, spill)?
                }
                _ => in_order(ids.nodes(), earlier, &name, spill)?,
            };
            if let Some(kind) = earlier.filter(|_| numbers.width() > 0) {
                check_rows(file.node_of_row.len(), kind.ids.nodes(), &name)?;
            }
            file.numbers = numbers.finish(importer, &columns, &file.node_of_row)?;
            ids
        }
        (Some(path), Some(holds))
            if holds == Holds::Labels
                || is_npy(importer.opener.place(path))
                || name.ends_with(".npy") =>
        {
            let place = importer.opener.place(path).to_owned();
            let array = Npy::open(&place)?;
            let rows = array.matrix()?.0;
            file.node_of_row = in_order(rows, earlier, &name, spill)?;
            match holds {
                Holds::Labels => file.classes = Some(importer.classes(array, rows)?),
                Holds::Features | Holds::Positions => {
                    let mut numbers = importer.numbers(array, &[])?;
                    if !numbers.offsets.is_empty() {
                        numbers = importer.numbers(Npy::open(&place)?, &numbers.offsets)?;
                    }
                    file.numbers = Some(numbers);
                }
            }
            IdLookup::Rows(rows)
        }
        (Some(path), Some(holds)) => {
            let lists = super::super::read_json(importer.opener.place(path))?;
            let own = feature_json::json_nodes(&lists, &name, spill)?;
            file.are_positions = holds == Holds::Positions;
            let ids = earlier.map_or(&own, |kind| &kind.ids);
            file.numbers =
                Some(feature_json::read(importer, lists, &name, ids, file.are_positions)?);
            has_order = matches!(own, IdLookup::Rows(_));
            own
        }
    };
    if earlier.is_some() {
        return Ok((None, file));
    }
    let ids = match ids {
        IdLookup::Rows(rows) if table.first_id == Some(1) || table.open => {
            let mut ids = Interner::new(spill)?;
            let numbers = (usize::from(table.first_id.unwrap_or(0))..).take(rows);
            numbers
                .into_iter()
                .try_for_each(|id| ids.insert(id.to_string().as_bytes()).map(drop))?;
            IdLookup::Named(Box::new(ids))
        }
        ids if table.open => ids,
        ids => ids.simplified(),
    };
    let kind = Kind {
        name: table.kind.clone(),
        file: name,
        ids,
        has_order,
        is_open: table.open,
        first: 0,
    };
    Ok((Some(kind), file))
}

/// The nodes of a file without ids.
fn in_order(rows: usize, earlier: Option<&Kind>, file: &str, spill: &Spill) -> Result<Buffer<u32>> {
    if let Some(kind) = earlier {
        ensure!(
            kind.has_order,
            "{file} has no ids, and the nodes of a JSON file have no order; add a column of ids"
        );
        check_rows(rows, kind.ids.nodes(), file)?;
    }
    spill.collect(0..rows as u32)
}

/// The node of each row of a table that has ids of its own.
fn join(
    ids: &Interner,
    lines: &[u64],
    lookup: &IdLookup,
    columns: &Columns,
    spill: &Spill,
) -> Result<Buffer<u32>> {
    let mut nodes = spill.empty();
    let mut unknown = UnknownIds::default();
    let mut seen = spill.zeros::<u8>(lookup.nodes())?;
    for (row, &line) in lines.iter().enumerate() {
        let Some(node) = lookup.find(ids.get(row)) else {
            unknown.add(line, [ids.get(row)]);
            continue;
        };
        let is_repeat = std::mem::replace(&mut seen[node as usize], 1) == 1;
        ensure!(
            !is_repeat,
            "{}: node {} has a row already; keep one",
            columns.place(line),
            quoted(ids.get(row))
        );
        nodes.push(node)?;
    }
    unknown.refuse(columns, lookup, "row", "add these nodes, or remove the rows")?;
    Ok(nodes)
}
