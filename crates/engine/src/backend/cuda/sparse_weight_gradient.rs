//! Launches `kernels/sparse_weight_gradient.cu`.

use vrgnn_store::padded;

use super::Cuda;
use super::gather_rows::{RowLists, hub_bytes};
use super::kernels::{
    EdgesIn, Gather, MatrixOut, PIECE_ENTRIES, Rows, SPARSE_WEIGHT_GRADIENT,
    SPARSE_WEIGHT_GRADIENT_COUNT_USED, SPARSE_WEIGHT_GRADIENT_JOIN,
    SPARSE_WEIGHT_GRADIENT_LIST_ALL, SPARSE_WEIGHT_GRADIENT_LIST_USED, SparseWeightGradientArgs,
    Table,
};
use super::launch::Work;
use super::prefix::{prefix, prefix_bytes};
use super::sort_entries::{sort_bytes, sort_entries};
use crate::backend::{Memory, SparseWeightGradient};

/// Those that can be cut off a column's list, which are all but the first.
fn pieces(entries: usize) -> usize {
    entries.saturating_sub(1) / PIECE_ENTRIES as usize
}

pub fn scratch_bytes<M: Memory>(op: &SparseWeightGradient<M>) -> usize {
    let entries = op.input.bounds.entries;
    let width = padded(op.input.width);
    let lists = pieces(entries) + width;
    // A value an entry, five words a list, a row and its place a piece, and the count.
    let words = entries + 5 * lists + pieces(entries) * (op.gradient.stride() + 1) + 1;
    sort_bytes(entries, width)
        + words * size_of::<u32>()
        + hub_bytes(lists)
        + if op.listed.is_some() { prefix_bytes(entries) } else { 0 }
}

pub fn sparse_weight_gradient(cuda: &mut Cuda, op: SparseWeightGradient<Cuda>) {
    let rows = op.rows.capacity;
    let width = op.input.width;
    let stride = op.gradient.stride();
    let input = op.input.input(rows);
    let sorted = sort_entries(cuda, op.rows, op.input, op.repeats_entries);
    let entries = op.input.bounds.entries;
    let columns = op.listed.as_ref().map_or(width, |list| list.capacity);
    assert!(columns >= width.min(entries));
    let pieces = pieces(entries);
    let most_lists = pieces + columns;
    let in_f32 = |values| MatrixOut { values, stride: stride as u32, width: stride as u32 };
    let mut arguments = SparseWeightGradientArgs {
        list_count: cuda.scratch("column list count", 1),
        bounds: cuda.scratch("column list bounds", 2 * most_lists),
        lists: cuda.scratch("column lists", most_lists),
        sorted_values: cuda.scratch("sorted values", entries),
        width: width as u32,
        rows: op.rows.into(),
        row_offsets: input.entries.offsets,
        values: input.values,
        sorted_columns: sorted.columns,
        origins: sorted.origins,
        pieces: pieces as u32,
        piece_rows: cuda.scratch("piece rows", pieces),
        piece_sums: in_f32(cuda.scratch::<f32>("piece sums", pieces * stride).cast()),
        gradient: Table { matrix: op.gradient.input(cuda.precision, rows), ..Default::default() },
        output: in_f32(op.output.range_mut(0, columns * stride).cast()),
        ..Default::default()
    };
    let mut lists = RowLists {
        gather: Gather {
            rows: Rows { count: arguments.list_count.into(), ..Default::default() },
            edges: EdgesIn { offsets: arguments.bounds.into(), columns: sorted.rows },
            values: arguments.sorted_values.into(),
            lists: arguments.lists.into(),
            stride: stride as u32,
            ..Default::default()
        },
        rows: most_lists,
        edges: entries,
        // A row may repeat a column, so one column may hold every entry.
        longest_row: entries,
    };
    lists.start_hub_list(cuda);
    arguments.gather = lists.gather;

    if let Some(list) = op.listed {
        let (starts, each_entry) = prefix(cuda, ["column starts", "column start tiles"], entries);
        arguments.starts = starts;
        arguments.listed = list.columns.range_mut(0, columns);
        arguments.listed_count = list.count.range_mut(0, 1);
        cuda.launch(SPARSE_WEIGHT_GRADIENT_COUNT_USED, each_entry, arguments);
        cuda.launch(SPARSE_WEIGHT_GRADIENT_LIST_USED, each_entry, arguments);
    } else {
        cuda.launch(SPARSE_WEIGHT_GRADIENT_LIST_ALL, Work::Threads(width.max(entries)), arguments);
    }
    cuda.launch(SPARSE_WEIGHT_GRADIENT, lists.work(), arguments);
    if pieces > 0 {
        cuda.launch(SPARSE_WEIGHT_GRADIENT_JOIN, Work::Blocks(pieces), arguments);
    }
}
