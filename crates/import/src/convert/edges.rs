//! Edges given as numbers.

use anyhow::{Context, Result, anyhow, bail};
use vrgnn_store::buffer::Buffer;
use vrgnn_store::graph::Edge;
use vrgnn_store::npy::{Npy, whole_below};
use vrgnn_store::workspace::REPORT_EVERY;

use super::Importer;

/// The node with this number.
pub fn node(number: f64, nodes: usize) -> Result<u32> {
    whole_below(number, nodes).map(|node| node as u32).ok_or_else(|| {
        let hint = match number >= nodes as f64 {
            true => {
                "; if these ids are 1-based, subtract 1 from each, or else add the missing nodes"
            }
            false => "",
        };
        anyhow!(
            "there is no node {number}: the {nodes} nodes have the ids 0 to {}{hint}",
            nodes.saturating_sub(1)
        )
    })
}

impl Importer<'_> {
    /// From an array of shape (2, E) or (E, 2). One of shape (2, 2) has an edge in each row
    /// only if `prefer_rows`.
    pub(super) fn edges(
        &self,
        array: Npy,
        nodes: usize,
        prefer_rows: bool,
    ) -> Result<Buffer<Edge>> {
        let in_rows = match array.shape[..] {
            [2, 2] => prefer_rows,
            [2, _] => false,
            [_, 2] | [0] => true,
            _ => bail!(
                "{} has the shape {:?}; edges need (2, E) or (E, 2)",
                array.place,
                array.shape
            ),
        };
        let mut buffer = self.workspace.spill.zeros::<Edge>(array.count() / 2)?;
        let (total, edges, mut read) = (array.count() as u64, &mut *buffer, 0u64);
        array.for_each(|row, column, number| {
            let (edge, end) = if in_rows { (row, column) } else { (column, row) };
            edges[edge][end] = node(number, nodes).with_context(|| format!("edge {edge}"))?;
            read += 1;
            if read.is_multiple_of(REPORT_EVERY as u64) {
                self.workspace.observer.progress("reading edges", read, Some(total));
            }
            Ok(())
        })?;
        Ok(buffer)
    }
}
