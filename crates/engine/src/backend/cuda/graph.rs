//! The conversions to `kernels/common/graph.cuh`. Each checks the sizes that a kernel relies on.

use super::Cuda;
use super::kernels::{
    self, BLOCK_EDGES, EdgesIn, EdgesOut, Hubs, ScalesIn, ScalesOut, SparseIn, SparseOut,
    THREAD_EDGES,
};
use super::memory::{Ptr, PtrMut};
use crate::backend::{Edges, GIANT_EDGES, HUB_EDGES, OwnRow, Propagation, Scales, SparseMatrix};

const _: () = assert!(HUB_EDGES == THREAD_EDGES as usize && GIANT_EDGES == BLOCK_EDGES as usize);

impl Hubs {
    /// `list` has room for the two counts and for `rows` rows.
    pub fn new(list: PtrMut<u32>, rows: usize) -> Self {
        Hubs { counts: list, rows: list.after(2), capacity: rows as u32 }
    }
}

impl Edges<Cuda> {
    /// For the kernel that writes these edges, and for those that sum over them.
    pub(super) fn hub_list(&self, rows: usize) -> Hubs {
        let Some(list) = &self.hubs else { return Hubs::default() };
        Hubs::new(list.shared_range(0, 2 + rows), rows)
    }

    pub(super) fn input(&self, rows: usize) -> EdgesIn {
        EdgesIn {
            offsets: self.offsets.range(0, rows + 1),
            columns: self.columns.range(0, self.capacity),
        }
    }

    /// Null if they have no weights.
    pub(super) fn weight_input(&self) -> Ptr<f32> {
        self.weights.as_ref().map(|weights| weights.range(0, self.capacity)).unwrap_or_default()
    }

    pub(super) fn output(&mut self, rows: usize) -> EdgesOut {
        EdgesOut {
            offsets: self.offsets.range_mut(0, rows + 1),
            columns: self.columns.range_mut(0, self.capacity),
        }
    }
}

impl Scales<Cuda> {
    pub(super) fn input(&self, rows: usize, columns: usize) -> ScalesIn {
        ScalesIn { row: self.row.range(0, rows), column: self.column.range(0, columns) }
    }

    pub(super) fn output(&mut self, rows: usize, columns: usize) -> ScalesOut {
        ScalesOut { row: self.row.range_mut(0, rows), column: self.column.range_mut(0, columns) }
    }
}

impl Propagation<Cuda> {
    pub(super) fn input(&self) -> (EdgesIn, ScalesIn) {
        (self.edges.input(self.lists), self.scales.input(self.lists, self.nodes))
    }
}

impl SparseMatrix<Cuda> {
    pub(super) fn input(&self, rows: usize) -> SparseIn {
        let entries = EdgesIn {
            offsets: self.offsets.range(0, rows + 1),
            columns: self.columns.range(0, self.bounds.entries),
        };
        SparseIn { entries, values: self.values.range(0, self.bounds.entries) }
    }

    pub(super) fn output(&mut self, rows: usize) -> SparseOut {
        let entries = EdgesOut {
            offsets: self.offsets.range_mut(0, rows + 1),
            columns: self.columns.range_mut(0, self.bounds.entries),
        };
        SparseOut { entries, values: self.values.range_mut(0, self.bounds.entries) }
    }
}

impl From<OwnRow> for kernels::OwnRow {
    fn from(own_row: OwnRow) -> Self {
        Self { is_added: own_row.is_added(), is_beside: own_row.is_beside() }
    }
}
