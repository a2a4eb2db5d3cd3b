//! Sparse features on the host, and their copies on a device.

use anyhow::Result;
use vrgnn_store::padded;

use super::{Degrees, Random, Size, Sparse, load_prefix};
use crate::backend::{Memory, SparseBounds, SparseMatrix};

pub struct SparseRows {
    /// Each row's columns with their values, whose sizes sum to at most 1.
    pub rows: Vec<Vec<(u32, f32)>>,
    size: Size,
    width: usize,
}

impl SparseRows {
    /// Every third row repeats a column, as the terms of an aggregate do.
    pub fn new(size: Size, width: usize, entries: Degrees, random: &mut Random) -> Self {
        let mut lists = Sparse::block(size.live, width, entries, random).rows;
        for list in lists.iter_mut().step_by(3) {
            list.push(list.first().copied().unwrap_or(0));
        }
        let mut with_values = |list: &Vec<u32>| {
            let bound = 1.0 / list.len() as f32;
            list.iter().map(|&column| (column, random.between(-bound, bound))).collect()
        };
        SparseRows { rows: lists.iter().map(&mut with_values).collect(), size, width }
    }

    pub fn bounds(&self) -> SparseBounds {
        SparseBounds::of(self.rows.iter().map(Vec::len))
    }

    pub(super) fn load<M: Memory>(&self, memory: &mut M) -> Result<SparseMatrix<M>> {
        let (columns, values): (Vec<u32>, Vec<f32>) = self.rows.iter().flatten().copied().unzip();
        let mut offsets = vec![0];
        for row in &self.rows {
            offsets.push(offsets[offsets.len() - 1] + row.len() as u64);
        }
        let mut bounds = self.bounds();
        bounds.entries += self.size.capacity - self.size.live;
        Ok(SparseMatrix {
            offsets: load_prefix(memory, &offsets, self.size.capacity + 1)?,
            columns: load_prefix(memory, &columns, bounds.entries)?,
            values: load_prefix(memory, &values, bounds.entries)?,
            width: padded(self.width),
            bounds,
        })
    }
}
