//! Operands of a first layer whose input is mostly zeros.

use anyhow::Result;

use super::{Clock, Epilogue, Home, Mask, Matrix, Memory, Neighbors, OwnRow, Propagation, Rows};

/// Compressed rows of float32, in every precision. A row's columns are in no order, and may repeat:
/// the matrix holds the sum of their values.
pub struct SparseMatrix<M: Memory> {
    /// From 0. Valid up to and including the live row count.
    pub offsets: M::Buffer<u64>,
    pub columns: M::Buffer<u32>,
    pub values: M::Buffer<f32>,
    /// Every column is below this, which is a multiple of eight.
    pub width: usize,
    pub bounds: SparseBounds,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct SparseBounds {
    /// Of all rows together. For a step's rows it is below `u32::MAX`.
    pub entries: usize,
    pub longest_row: usize,
}

impl<M: Memory> SparseMatrix<M> {
    /// Contents unspecified. Any home but the device's is overflow memory.
    pub fn new(
        memory: &mut M,
        home: Home,
        rows: usize,
        width: usize,
        bounds: SparseBounds,
    ) -> Result<Self> {
        let (columns, values) = match home {
            Home::Device => (memory.allocate(bounds.entries)?, memory.allocate(bounds.entries)?),
            _ => (
                memory.allocate_overflow(bounds.entries)?,
                memory.allocate_overflow(bounds.entries)?,
            ),
        };
        Ok(SparseMatrix { offsets: memory.allocate(rows + 1)?, columns, values, width, bounds })
    }
}

/// The edges over which [`CollectSparse`] aggregates.
pub struct SparseMixing<'a, M: Memory> {
    pub graph: &'a Propagation<M>,
    pub neighbors: Neighbors<'a, M>,
    pub own_row: OwnRow,
}

/// Makes the sparse form of what [`super::Aggregate`] gives, or with no `mixing` of what
/// [`super::Dropout`] gives, by listing the terms and not adding them up.
///
/// Row r gets, in this order: its node's entries, if there is no mixing or the own row stands
/// beside; for each edge, the source's entries times `row_scale[r] · column_scale[c]`; and its node's
/// entries times `P_uu`, if the own row is added. Where the own row stands beside, the columns of all
/// but the first group are `table.width` higher. Each value then goes through the mask of its output
/// column, and a dropped one stays as a 0.
pub struct CollectSparse<'a, M: Memory> {
    pub rows: Rows<'a, M>,
    /// It has a row for every node.
    pub table: &'a SparseMatrix<M>,
    pub mixing: Option<SparseMixing<'a, M>>,
    pub mask: Option<Mask<'a, M>>,
    pub output: &'a mut SparseMatrix<M>,
}

/// `output = epilogue(input · weight)`. The output may be float32 in bf16, for logits.
pub struct SparseProduct<'a, M: Memory> {
    pub rows: Rows<'a, M>,
    pub input: &'a SparseMatrix<M>,
    /// It starts with a row for each column of the input, as long as the output's stride.
    pub weight: &'a M::Buffer<f32>,
    pub epilogue: Option<Epilogue<'a, M>>,
    pub output: &'a mut Matrix<M>,
}

/// The columns in which a sparse matrix's live rows have entries, each once, in the back end's own order.
/// It may lack those whose entries are all 0.
pub struct ColumnList<M: Memory> {
    pub columns: M::Buffer<u32>,
    /// One element.
    pub count: M::Buffer<u32>,
    /// A bound on the count.
    pub capacity: usize,
    /// By column of the matrix, for the back end's own use.
    pub places: M::Buffer<u32>,
}

impl<M: Memory> ColumnList<M> {
    /// An empty list, for a matrix of this width and at most this many entries.
    pub fn new(memory: &mut M, width: usize, entries: usize) -> Result<Self> {
        let capacity = width.min(entries);
        Ok(ColumnList {
            columns: memory.allocate(capacity)?,
            count: memory.filled(1, 0)?,
            capacity,
            places: memory.filled(width, 0)?,
        })
    }

    pub fn read(&self, memory: &mut M) -> Result<Vec<u32>> {
        let count = memory.read(&self.count, 1)?[0];
        memory.read(&self.columns, count as usize)
    }
}

/// Overwrites the start of `output`, which lies as [`SparseProduct::weight`] does, with `inputᵀ gradient`.
pub struct SparseWeightGradient<'a, M: Memory> {
    pub rows: Rows<'a, M>,
    pub input: &'a SparseMatrix<M>,
    /// Whether only the input's values have changed since this operation last ran on this back end,
    /// which may then use what it kept of their order.
    pub repeats_entries: bool,
    pub gradient: &'a Matrix<M>,
    /// If there is one, it is made the input's. Row k of the output is then that of the k-th listed
    /// column, and no other row is written.
    pub listed: Option<&'a mut ColumnList<M>>,
    pub output: &'a mut M::Buffer<f32>,
}

/// The weight of a sparse product: `rows` rows, each of `parts` runs of `part_len` values.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct WeightRows {
    pub rows: usize,
    pub parts: usize,
    /// A multiple of eight.
    pub part_len: usize,
}

impl WeightRows {
    pub fn row_len(self) -> usize {
        self.parts * self.part_len
    }

    pub fn values(self) -> usize {
        self.rows * self.row_len()
    }
}

/// Update number `step + 1` of PyTorch's `SparseAdam`, for the weight with which the buffers start.
/// A run whose gradient is all zeros keeps its weights and its moments. The others also decay.
pub struct LazyAdam<'a, M: Memory> {
    pub learning_rate: f32,
    pub weight_decay: f32,
    pub clock: &'a Clock<M>,
    pub shape: WeightRows,
    /// As [`SparseWeightGradient::listed`]: the rows that `gradients` has, if it has not all.
    pub listed: Option<&'a ColumnList<M>>,
    pub gradients: &'a M::Buffer<f32>,
    pub first_moments: &'a mut M::Buffer<f32>,
    pub second_moments: &'a mut M::Buffer<f32>,
    pub weights: &'a mut M::Buffer<f32>,
}
