//! The list of hubs that a GPU keeps beside the edges that it writes.

use anyhow::{Result, ensure};

use super::Size;
use crate::backend::{Backend, Edges, GIANT_EDGES, HUB_EDGES};

pub fn ensure_hubs_are_listed<B: Backend>(
    backend: &mut B,
    edges: &Edges<B>,
    rows: Size,
) -> Result<()> {
    let Some(list) = edges.hubs.as_ref().filter(|_| !B::IS_HOST) else { return Ok(()) };
    let list = backend.read(list, 2 + rows.capacity)?;
    let offsets = backend.read(&edges.offsets, rows.live + 1)?;
    let degree = |row: u32| offsets[row as usize + 1].wrapping_sub(offsets[row as usize]) as usize;
    let hubs = (0..rows.live as u32).filter(|&row| degree(row) > HUB_EDGES);
    let (giants, ordinary): (Vec<u32>, Vec<u32>) = hubs.partition(|&row| degree(row) > GIANT_EDGES);
    let sorted = |rows: &[u32]| {
        let mut rows = rows.to_vec();
        rows.sort_unstable();
        rows
    };
    ensure!(
        list[..2] == [ordinary.len() as u32, giants.len() as u32]
            && sorted(&list[2..][..ordinary.len()]) == ordinary
            && sorted(&list[list.len() - giants.len()..]) == giants,
        "the list of hubs is wrong"
    );
    Ok(())
}
