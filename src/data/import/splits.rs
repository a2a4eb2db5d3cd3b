//! Splits given as ids or masks, and the seeded one.

use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use rand::seq::SliceRandom;

use super::{Importer, edges};
use crate::data::npy::Npy;
use crate::data::table::{Reading, Table};
use crate::random::{Key, Purpose};

/// The nodes that a list of ids names.
pub fn from_ids(array: Npy, nodes: usize) -> Result<Vec<u32>> {
    let (place, (rows, columns)) = (array.place.clone(), array.matrix()?);
    ensure!(
        rows <= 1 || columns <= 1,
        "{place} has the shape {:?}; make it a list of ids",
        array.shape
    );
    if array.is_boolean() {
        return Ok(from_masks(array, nodes, false)?.concat());
    }
    let ids = array.map(|_, _, number| edges::node(number, nodes))?;
    ensure!(
        ids.len() != nodes || nodes <= 2 || ids.iter().any(|&id| id > 1),
        "{place} is ambiguous: it has a 0 or 1 for each node, like a mask, under a name for ids; save a mask under a \
         name that ends in _mask, or list the ids"
    );
    Ok(ids)
}

/// The nodes that a text file lists, one a line.
pub fn from_text(path: &Path, nodes: usize) -> Result<Vec<u32>> {
    let (table, mut ids) = (Table::open(path, Reading::BARE)?, Vec::new());
    ensure!(table.columns.width <= 1, "{} has several columns; give one id a line", path.display());
    table.for_each_number(|_, _, number| edges::node(number, nodes).map(|node| ids.push(node)))?;
    Ok(ids)
}

/// The nodes of each mask in an array of shape (N), (N, K) or (K, N). A square one has a mask in
/// each row only if `prefer_rows`.
pub fn from_masks(array: Npy, nodes: usize, prefer_rows: bool) -> Result<Vec<Vec<u32>>> {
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
    let mut members = vec![Vec::new(); masks];
    array.for_each(|row, column, number| {
        let (mask, node) = if in_rows { (row, column) } else { (column, row) };
        ensure!(number == 0.0 || number == 1.0, "entry {node} is {number}, but a mask holds only 0 and 1; ids go under a name that ends in _idx");
        if number == 1.0 {
            members[mask].push(node as u32);
        }
        Ok(())
    })?;
    Ok(members)
}

/// Splits from the alternatives for each part. A part with one list has it in every split.
pub fn combine(parts: [Vec<Vec<u32>>; 3]) -> Result<Vec<[Vec<u32>; 3]>> {
    let count = parts.iter().map(Vec::len).max().unwrap_or(0);
    ensure!(
        parts.iter().all(|lists| lists.len() <= 1 || lists.len() == count),
        "train, val and test differ in their number of masks"
    );
    let list = |lists: &Vec<Vec<u32>>, index: usize| {
        lists.get(index).or(lists.first()).cloned().unwrap_or_default()
    };
    Ok((0..count).map(|index| parts.each_ref().map(|lists| list(lists, index))).collect())
}

/// The split in which each node has this part, if any.
pub fn from_parts(parts: impl IntoIterator<Item = Option<usize>>) -> [Vec<u32>; 3] {
    let mut split = [const { Vec::new() }; 3];
    parts
        .into_iter()
        .zip(0..)
        .for_each(|(part, node)| part.into_iter().for_each(|part| split[part].push(node)));
    split
}

/// The three parts, each of which `read` gets from its name.
pub fn from_names(
    names: [&str; 3],
    mut read: impl FnMut(&str) -> Result<Vec<u32>>,
) -> Result<[Vec<u32>; 3]> {
    let [train, val, test] =
        names.map(|name| read(name).with_context(|| format!("the split `{name}`")));
    Ok([train?, val?, test?])
}

impl Importer<'_> {
    pub(super) fn seeded_split(&mut self, mut labelled: Vec<u32>) -> [Vec<u32>; 3] {
        let (seed, count) = (self.options.split_seed.unwrap_or(0), labelled.len());
        if count > 0 {
            self.note(format!("no split is given, so the labelled nodes are split 60/20/20 at random (--split-seed {seed})"));
        }
        labelled.shuffle(&mut Key::new(seed, Purpose::Split, 0).stream());
        let test = labelled.split_off((8 * count + 5) / 10);
        let val = labelled.split_off((6 * count + 5) / 10);
        [labelled, val, test]
    }
}
