//! Splits given as ids or masks. Every list is put in order, so that a split is
//! the same however it came.

use std::path::Path;

use anyhow::{Result, bail, ensure};
use vrgnn_store::buffer::{Buffer, Spill};
use vrgnn_store::npy::Npy;
use vrgnn_store::{Array, Split, limits};

use super::edges;
use crate::table::{Reading, Table};

pub fn sorted(mut nodes: Buffer<u32>) -> Result<Array<u32>> {
    nodes.sort_unstable();
    nodes.into_array()
}

/// The nodes that a list of ids names.
pub fn from_ids(array: Npy, nodes: usize, spill: &Spill) -> Result<Array<u32>> {
    let (place, (rows, columns)) = (array.place.clone(), array.matrix()?);
    ensure!(
        rows <= 1 || columns <= 1,
        "{place} has the shape {:?}; make it a list of ids",
        array.shape
    );
    if array.is_boolean() && array.count() > 0 {
        return Ok(from_masks(array, nodes, false, spill)?.swap_remove(0));
    }
    let ids = array.map(spill, |_, _, number| edges::node(number, nodes))?;
    ensure!(
        ids.len() != nodes || nodes <= 2 || ids.iter().any(|&id| id > 1),
        "{place} is ambiguous: it has a 0 or 1 for each node, like a mask, under a name for ids; \
         save a mask under a name that ends in _mask, or list the ids"
    );
    sorted(ids)
}

/// The nodes that a text file lists, one a line, in its order.
pub fn from_text(path: &Path, nodes: usize, spill: &Spill) -> Result<Buffer<u32>> {
    let (table, mut ids) = (Table::open(path, Reading::BARE)?, spill.empty());
    ensure!(table.columns.width <= 1, "{} has several columns; give one id a line", path.display());
    table.for_each_number(|_, _, number| ids.push(edges::node(number, nodes)?))?;
    Ok(ids)
}

/// The nodes of each mask in an array of shape (N), (N, K) or (K, N). A square one has a mask in
/// each row only if `prefer_rows`.
pub fn from_masks(
    array: Npy,
    nodes: usize,
    prefer_rows: bool,
    spill: &Spill,
) -> Result<Vec<Array<u32>>> {
    let (masks, in_rows) = match array.matrix()? {
        (masks @ 1.., columns) if columns == nodes && (prefer_rows || masks != nodes) => {
            (masks, true)
        }
        (rows, masks @ 1..) if rows == nodes => (masks, false),
        _ => bail!(
            "{} has the shape {:?}, but a mask needs one entry for each of {nodes} nodes",
            array.place,
            array.shape
        ),
    };
    ensure!(
        masks <= limits::SPLITS,
        "{} holds {masks} masks, above the limit of {}",
        array.place,
        limits::SPLITS
    );
    let mut members: Vec<Buffer<u32>> =
        (0..masks).map(|_| spill.shared_by(masks).empty()).collect();
    array.for_each(|row, column, number| {
        let (mask, node) = if in_rows { (row, column) } else { (column, row) };
        ensure!(
            number == 0.0 || number == 1.0,
            "entry {node} is {number}, but a mask holds only 0 and 1; ids go under a name that \
             ends in _idx"
        );
        if number == 1.0 { members[mask].push(node as u32) } else { Ok(()) }
    })?;
    members.into_iter().map(Buffer::into_array).collect()
}

/// Splits from the alternatives for each part. A part with one list has it in every split.
pub fn combine(parts: [Vec<Array<u32>>; 3]) -> Result<Vec<Split>> {
    let count = parts.iter().map(Vec::len).max().unwrap_or(0);
    ensure!(
        parts.iter().all(|lists| lists.len() <= 1 || lists.len() == count),
        "train, val and test differ in their number of masks"
    );
    let split = |index: usize| {
        let [train, val, test] = parts.each_ref().map(|lists| {
            lists.get(index).or(lists.first()).map_or(Vec::new().into(), Array::clone)
        });
        Split { train, val, test }
    };
    Ok((0..count).map(split).collect())
}

/// The split in which each of these nodes has this part. One above 2 is none.
pub fn from_parts(
    members: impl Iterator<Item = (u32, u8)> + Clone,
    spill: &Spill,
) -> Result<Split> {
    from_lists([0, 1, 2], |part| {
        spill.collect(members.clone().filter(|&(_, own)| own == part).map(|(node, _)| node))
    })
}

/// The split whose three parts `read` makes of these.
pub fn from_lists<T>(
    parts: [T; 3],
    mut read: impl FnMut(T) -> Result<Buffer<u32>>,
) -> Result<Split> {
    let [train, val, test] = parts.map(|part| sorted(read(part)?));
    Ok(Split { train: train?, val: val?, test: test? })
}
