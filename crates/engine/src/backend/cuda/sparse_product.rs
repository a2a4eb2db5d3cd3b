//! Launches `kernels/sparse_product.cu`.

use vrgnn_store::padded;

use super::Cuda;
use super::gather_rows::{RowLists, hub_bytes};
use super::kernels::{
    EdgesIn, Epilogue, Gather, MatrixIn, MatrixOut, Rows, SPARSE_PRODUCT, SPARSE_WEIGHT_GRADIENT,
    SPARSE_WEIGHT_GRADIENT_COUNT_USED, SPARSE_WEIGHT_GRADIENT_LIST_USED,
    SPARSE_WEIGHT_GRADIENT_LISTS, SparseProductArgs, SparseWeightGradientArgs, Table,
};
use super::launch::Work;
use super::prefix::{prefix, prefix_bytes};
use super::sort_entries::{sort_bytes, sort_entries};
use crate::backend::{SparseProduct, SparseWeightGradient};

/// For `sparse_product`.
pub fn scratch_bytes(rows: usize) -> usize {
    hub_bytes(rows)
}

/// For `sparse_weight_gradient`, where the sparse input has these bounds.
pub fn weight_gradient_scratch_bytes(entries: usize, width: usize, is_listed: bool) -> usize {
    let width = padded(width);
    let lists = (width + 1) * size_of::<u64>() + size_of::<u32>();
    sort_bytes(entries, width)
        + lists
        + hub_bytes(width)
        + if is_listed { prefix_bytes(entries) } else { 0 }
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
    let entries = op.input.bounds.entries;
    let mut listed = op.listed;
    let (count, columns) = match &mut listed {
        Some(list) => (list.count.range_mut(0, 1), list.capacity),
        None => (cuda.scratch::<u32>("column count", 1), width),
    };
    assert!(columns >= width.min(entries));
    let offsets = cuda.scratch::<u64>("column offsets", columns + 1);
    let mut lists = RowLists {
        gather: Gather {
            rows: Rows { count: count.into(), ..Default::default() },
            edges: EdgesIn { offsets: offsets.into(), columns: sorted.rows },
            values: sorted.values,
            stride: stride as u32,
            ..Default::default()
        },
        rows: columns,
        edges: entries,
        // A row may repeat a column, so one column may hold every entry.
        longest_row: entries,
    };
    lists.start_hub_list(cuda);
    let mut arguments = SparseWeightGradientArgs {
        gather: lists.gather,
        count,
        offsets,
        width: width as u32,
        rows: op.rows.into(),
        row_offsets: op.input.input(rows).entries.offsets,
        sorted_columns: sorted.columns,
        gradient: Table { matrix: op.gradient.input(cuda.precision, rows), ..Default::default() },
        output: MatrixOut {
            values: op.output.range_mut(0, columns * stride).cast(),
            stride: stride as u32,
            width: stride as u32,
        },
        ..Default::default()
    };
    if let Some(list) = listed {
        let (starts, each_entry) = prefix(cuda, ["column starts", "column start tiles"], entries);
        arguments.starts = starts;
        arguments.listed = list.columns.range_mut(0, columns);
        cuda.launch(SPARSE_WEIGHT_GRADIENT_COUNT_USED, each_entry, arguments);
        cuda.launch(SPARSE_WEIGHT_GRADIENT_LIST_USED, each_entry, arguments);
    } else {
        cuda.launch(SPARSE_WEIGHT_GRADIENT_LISTS, Work::Threads(width + 1), arguments);
    }
    cuda.launch(SPARSE_WEIGHT_GRADIENT, lists.work(), arguments);
}
