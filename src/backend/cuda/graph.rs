//! The conversions to `kernels/common/graph.cuh`. Each checks the sizes that a kernel relies on.

use super::Cuda;
use super::kernels::{EdgesIn, EdgesOut, ScalesIn, ScalesOut};
use crate::backend::{Edges, Propagation, Scales};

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
