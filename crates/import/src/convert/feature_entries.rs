//! Features that a source lists entry by entry. Time, memory and disk follow the entries, however
//! many columns there are.

use anyhow::Result;
use bytemuck::{Pod, Zeroable};
use rayon::prelude::*;
use vrgnn_store::buffer::Buffer;
use vrgnn_store::workspace::{REPORT_EVERY, Workspace};
use vrgnn_store::{FeatureValues, Features, SparseFeatures};

use super::features::finite;

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Entry {
    node: u32,
    column: u32,
    /// Repeats are summed in the order of the source, and a stable sort would allocate.
    position: u64,
    number: f64,
}

/// Entries in any order. Those of one cell are summed, as SciPy does.
pub struct FeatureEntries<'a> {
    entries: Buffer<Entry>,
    workspace: &'a Workspace<'a>,
}

impl<'a> FeatureEntries<'a> {
    /// The disk that an entry takes while it is sorted and stored.
    pub const BYTES_AN_ENTRY: u64 = size_of::<Entry>() as u64 + 16;

    pub fn new(workspace: &'a Workspace<'a>) -> Self {
        FeatureEntries { entries: workspace.spill.empty(), workspace }
    }

    pub fn add(&mut self, node: usize, column: usize, number: f64) -> Result<()> {
        if number == 0.0 {
            return Ok(());
        }
        finite(number, node, column)?;
        let position = self.entries.len() as u64;
        if position.is_multiple_of(REPORT_EVERY as u64) {
            self.workspace.observer.progress("reading features", position, None);
        }
        self.entries.push(Entry { node: node as u32, column: column as u32, position, number })
    }

    /// Every entry must lie within these nodes and this width.
    pub fn finish(mut self, nodes: usize, width: usize) -> Result<Features> {
        let spill = &self.workspace.spill;
        self.entries.par_sort_unstable_by_key(|entry| (entry.node, entry.column, entry.position));
        let mut offsets = spill.zeros::<u64>(nodes + 1)?;
        let mut columns = spill.empty();
        let mut values = spill.empty();
        for cell in self.entries.chunk_by(|a, b| a.node == b.node && a.column == b.column) {
            let Entry { node, column, .. } = cell[0];
            let mut value = 0.0;
            for entry in cell {
                let sum = finite(f64::from(value) + entry.number, node as usize, column as usize)?;
                value = self.workspace.rounded(sum);
            }
            if value != 0.0 {
                offsets[node as usize + 1] += 1;
                columns.push(column)?;
                values.push(value)?;
            }
        }
        for node in 0..nodes {
            offsets[node + 1] += offsets[node];
        }
        let sparse = SparseFeatures {
            offsets: offsets.into_array()?,
            columns: columns.into_array()?,
            values: values.into_array()?,
        };
        Ok(Features { values: FeatureValues::Sparse(sparse), width })
    }
}
