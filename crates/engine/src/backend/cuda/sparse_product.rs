//! Launches `kernels/sparse_product.cu`.

use vrgnn_store::padded;

use super::Cuda;
use super::gather_rows::{RowLists, hub_bytes};
use super::kernels::{
    EdgesIn, Epilogue, Gather, MatrixIn, MatrixOut, Rows, SPARSE_PRODUCT, SPARSE_WEIGHT_GRADIENT,
    SPARSE_WEIGHT_GRADIENT_LISTS, SparseProductArgs, SparseWeightGradientArgs, Table,
};
use super::launch::Work;
use super::sort_entries::{sort_bytes, sort_entries};
use crate::backend::{SparseProduct, SparseWeightGradient};

/// For `sparse_product`.
pub fn scratch_bytes(rows: usize) -> usize {
    hub_bytes(rows)
}

/// For `sparse_weight_gradient`, where the sparse input has these bounds.
pub fn weight_gradient_scratch_bytes(entries: usize, width: usize) -> usize {
    let width = padded(width);
    let lists = (width + 1) * size_of::<u64>() + size_of::<u32>();
    sort_bytes(entries, width) + lists + hub_bytes(width)
}

pub fn sparse_product(cuda: &mut Cuda, op: SparseProduct<Cuda>) {
    let rows = op.rows.capacity;
    let stride = op.output.stride();
    let input = op.input.input(rows);
    let mut lists = RowLists {
        gather: Gather {
            rows: op.rows.into(),
            edges: input.entries,
            values: input.values,
            stride: stride as u32,
            ..Default::default()
        },
        rows,
        edges: op.input.bounds.entries,
        longest_row: op.input.bounds.longest_row,
    };
    lists.list_hubs(cuda);
    let weight = MatrixIn {
        values: op.weight.range(0, op.input.width * stride).cast(),
        stride: stride as u32,
        width: stride as u32,
    };
    let arguments = SparseProductArgs {
        gather: lists.gather,
        weight: Table { matrix: weight, ..Default::default() },
        epilogue: Epilogue::new(op.epilogue, op.output, cuda.precision, rows),
    };
    cuda.launch(SPARSE_PRODUCT, lists.work(), arguments);
}

pub fn sparse_weight_gradient(cuda: &mut Cuda, op: SparseWeightGradient<Cuda>) {
    let rows = op.rows.capacity;
    let width = op.input.width;
    let stride = op.gradient.stride();
    let sorted = sort_entries(cuda, op.rows, op.input);
    let count = cuda.scratch::<u32>("column count", 1);
    let offsets = cuda.scratch::<u64>("column offsets", width + 1);
    let mut lists = RowLists {
        gather: Gather {
            rows: Rows { count: count.into(), ..Default::default() },
            edges: EdgesIn { offsets: offsets.into(), columns: sorted.rows },
            values: sorted.values,
            stride: stride as u32,
            ..Default::default()
        },
        rows: width,
        edges: op.input.bounds.entries,
        // A row may repeat a column, so one column may hold every entry.
        longest_row: op.input.bounds.entries,
    };
    lists.start_hub_list(cuda);
    let arguments = SparseWeightGradientArgs {
        gather: lists.gather,
        count,
        offsets,
        width: width as u32,
        rows: op.rows.into(),
        row_offsets: op.input.input(rows).entries.offsets,
        sorted_columns: sorted.columns,
        gradient: Table { matrix: op.gradient.input(cuda.precision, rows), ..Default::default() },
        output: MatrixOut {
            values: op.output.range_mut(0, width * stride).cast(),
            stride: stride as u32,
            width: stride as u32,
        },
    };
    cuda.launch(SPARSE_WEIGHT_GRADIENT_LISTS, Work::Threads(width + 1), arguments);
    cuda.launch(SPARSE_WEIGHT_GRADIENT, lists.work(), arguments);
}
