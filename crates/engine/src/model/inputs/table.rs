//! A matrix with a row for every node, wherever it lives.

use anyhow::Result;
use vrgnn_store::padded;

use crate::backend::cpu::Cpu;
use crate::backend::{Home, Matrix, Memory, Precision, Source, Values};
use crate::model::ScaledFeatures;

pub enum Table<M: Memory> {
    /// Operations read it by node.
    Addressable(Matrix<M>),
    /// The host reads the rows that are needed from the store.
    Stored(ScaledFeatures),
    /// The host keeps it in a temporary file.
    Spilled(Matrix<Cpu>),
}

impl<M: Memory> Table<M> {
    /// Contents unspecified.
    pub fn new(memory: &mut M, home: Home, rows: usize, width: usize) -> Result<Self> {
        let len = rows.saturating_mul(padded(width));
        let values = match (home, memory.precision()) {
            (Home::Staged, Precision::F32) => Values::F32(memory.spill(len)?),
            (Home::Staged, Precision::Bf16) => Values::Bf16(memory.spill(len)?),
            _ => return Matrix::at(memory, home, rows, width).map(Table::Addressable),
        };
        Ok(Table::Spilled(Matrix { values, rows, width }))
    }

    /// `None` if its rows must be staged.
    pub fn source(&self) -> Option<Source<'_, M>> {
        let Table::Addressable(matrix) = self else { return None };
        Some(Source { matrix, by_node: true })
    }

    pub fn read_ahead(&self, nodes: &[u32]) {
        match self {
            Table::Addressable(_) => {}
            Table::Stored(features) => features.read_ahead(nodes),
            Table::Spilled(matrix) => matrix.read_ahead(nodes, |node| [node]),
        }
    }

    /// Makes row r of `output`, which [`staging`] made at least as wide, that of `nodes[r]`.
    /// Operations read an addressable table themselves, so it stages nothing.
    pub fn stage(&self, memory: &mut M, nodes: &[u32], output: &mut Matrix<M>) -> Result<()> {
        let rows = 0..nodes.len();
        match self {
            Table::Addressable(_) => Ok(()),
            Table::Stored(features) => {
                output.width = features.width();
                output.write_rows(memory, rows, |r, row| features.read(nodes[r], row))
            }
            Table::Spilled(matrix) => {
                output.width = matrix.width;
                output.write_rows(memory, rows, |r, row| matrix.load_row(nodes[r] as usize, row))
            }
        }
    }
}

/// A matrix to stage rows into.
pub fn staging<M: Memory>(memory: &mut M, rows: usize, width: usize) -> Result<Matrix<M>> {
    let mut matrix = Matrix::new(memory, rows, width)?;
    // This sets aside the host's side of the largest transfer, and lets a plan count it.
    let cells = 0..rows.saturating_mul(padded(width));
    match &mut matrix.values {
        Values::F32(buffer) => memory.write_with(buffer, cells, |_| ())?,
        Values::Bf16(buffer) => memory.write_with(buffer, cells, |_| ())?,
    }
    Ok(matrix)
}
