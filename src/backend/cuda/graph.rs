//! The conversions to `kernels/common/graph.cuh`. Each checks the sizes that a kernel relies on.

use super::Cuda;
use super::kernels::{self, EdgesIn, EdgesOut, ScalesIn, ScalesOut, SparseIn, SparseOut};
use crate::backend::{Edges, OwnRow, Propagation, Scales, SparseMatrix};

impl Edges<Cuda> {
    pub(super) fn input(&self, rows: usize) -> EdgesIn {
        EdgesIn {
            offsets: self.offsets.range(0, rows + 1),
            columns: self.columns.range(0, self.capacity),
        }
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
        (self.edges.input(self.nodes), self.scales.input(self.nodes, self.nodes))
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
