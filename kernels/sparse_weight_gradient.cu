// The gradient of weight[c] is Σ value · gradient[row] over the entries of column c, which
// kernels/sort_entries.cu has listed in the order of the rows.
//
// A word may be in every row, and its list would then keep a few blocks busy long after the rest.
// So the sorted entries are cut into pieces of one length. A column that holds the first entries of
// two pieces in a row leaves the later piece to a list of its own, and `_join` adds those in order.
//
// A thread owns eight columns of a list's sum, and common/gather.cuh fixes the order of summation.
// Each entry reads one dense row, an index and a value; each row of the result is written once.

#include "common/gather.cuh"

inline namespace mirrored {

// Its sum takes each thread THREAD_EDGES entries, which is the most that any other list does.
constexpr u32 PIECE_ENTRIES = 4096;

struct SparseWeightGradientArgs {
    // Its rows are the pieces, and then the input's columns: all of them, or those that have
    // entries. The kernels before the sum fill it in, through the next four.
    Gather gather;
    u32* list_count;
    // Two a list: its start and its end.
    u64* bounds;
    u32* lists;
    float* sorted_values;
    u32 width;
    // The input's rows and offsets, which give the number of entries.
    Rows rows;
    const u64* row_offsets;
    const float* values;
    // By sorted entry: its column, and its place in `values`.
    const u32* sorted_columns;
    const u32* origins;
    // Only for a list of the columns that have entries: the list, its length, and by entry how many
    // such columns start before it.
    u32* listed;
    u32* listed_count;
    Prefix starts;
    u32 pieces;
    // By piece: the row of the output that it belongs to, or NONE if its list is empty.
    u32* piece_rows;
    MatrixOut piece_sums;
    Table gradient;
    // Float32 in every precision.
    MatrixOut output;
};

} // namespace mirrored

namespace {

DEVICE u32 live_entries(const SparseWeightGradientArgs& args) {
    return u32(args.row_offsets[*args.rows.count]);
}

// How many of the ascending values lie below `bound`.
DEVICE u32 count_below(const u32* values, u32 count, u32 bound) {
    u32 below = 0;
    while (below < count) {
        const u32 middle = below + (count - below) / 2;
        if (values[middle] < bound)
            below = middle + 1;
        else
            count = middle;
    }
    return below;
}

// Gives a list the column's entries from `start` on, up to `limit`.
DEVICE void write_list(const SparseWeightGradientArgs& args, u32 list, u32 column, u32 start,
                       u32 limit) {
    const u32 count = count_below(args.sorted_columns + start, limit - start, column + 1);
    args.lists[list] = 2 * list;
    args.bounds[2 * list] = start;
    args.bounds[2 * list + 1] = start + count;
    note_if_hub(args.gather.hubs, list, count);
}

// For the column that has this row of the output.
DEVICE void write_column_list(const SparseWeightGradientArgs& args, u32 row, u32 column,
                              u32 start) {
    const u32 cut = (div_ceil(start, PIECE_ENTRIES) + 1) * PIECE_ENTRIES;
    write_list(args, args.pieces + row, column, start, min(cut, live_entries(args)));
}

// Called by the whole grid. `output_row(entry)` gives the row for that entry's column.
template <typename OutputRow>
DEVICE void write_values_and_pieces(const SparseWeightGradientArgs& args, OutputRow output_row) {
    const u32 entries = live_entries(args);
    for (u32 entry = thread_in_grid(); entry < entries; entry += threads_in_grid())
        args.sorted_values[entry] = args.values[args.origins[entry]];
    for (u32 piece = thread_in_grid(); piece < args.pieces; piece += threads_in_grid()) {
        // The entries' first piece follows no other, and is not counted.
        const u32 start = (piece + 1) * PIECE_ENTRIES;
        const bool is_cut_off = start < entries && args.sorted_columns[start] ==
                                                       args.sorted_columns[start - PIECE_ENTRIES];
        args.piece_rows[piece] = is_cut_off ? output_row(start) : NONE;
        if (is_cut_off)
            write_list(args, piece, args.sorted_columns[start], start,
                       min(start + PIECE_ENTRIES, entries));
        else
            write_list(args, piece, 0, 0, 0);
    }
}

DEVICE void list_all_columns(const SparseWeightGradientArgs& args) {
    if (thread_in_grid() == 0) *args.list_count = args.pieces + args.width;
    for (u32 column = thread_in_grid(); column < args.width; column += threads_in_grid())
        write_column_list(args, column, column,
                          count_below(args.sorted_columns, live_entries(args), column));
    write_values_and_pieces(args, [&](u32 entry) { return args.sorted_columns[entry]; });
}

DEVICE bool starts_column(const SparseWeightGradientArgs& args, u32 entry) {
    return entry == 0 || args.sorted_columns[entry] != args.sorted_columns[entry - 1];
}

DEVICE void count_used_columns(const SparseWeightGradientArgs& args) {
    scan(args.starts, live_entries(args), [&](u32 entry) { return starts_column(args, entry); });
}

DEVICE void list_used_columns(const SparseWeightGradientArgs& args) {
    const u32 entries = live_entries(args);
    const auto used_before = [&](u32 entry) { return u32(start_of(args.starts, entry)); };
    if (thread_in_grid() == 0) {
        *args.listed_count = used_before(entries);
        *args.list_count = args.pieces + used_before(entries);
    }
    for (u32 entry = thread_in_grid(); entry < entries; entry += threads_in_grid()) {
        if (!starts_column(args, entry)) continue;
        const u32 row = used_before(entry);
        args.listed[row] = args.sorted_columns[entry];
        write_column_list(args, row, args.sorted_columns[entry], entry);
    }
    write_values_and_pieces(args, [&](u32 entry) { return used_before(entry) - 1; });
}

template <typename T>
DEVICE void sum_column_lists(const SparseWeightGradientArgs& args) {
    const auto finish = [&](u32 list, u32, u32 column, const Float8& sum) {
        float* to = list < args.pieces ? row_of<float>(args.piece_sums, list)
                                       : row_of<float>(args.output, list - args.pieces);
        store8(to + column, sum);
    };
    gather_rows<T, Term::Valued>(args.gather, args.gradient, Table{}, finish);
}

// The block of a column's first piece adds all its pieces, with a thread for each value.
DEVICE void join_pieces(const SparseWeightGradientArgs& args) {
    for (u32 first = blockIdx.x; first < args.pieces; first += gridDim.x) {
        const u32 row = args.piece_rows[first];
        if (row == NONE || (first > 0 && args.piece_rows[first - 1] == row)) continue;
        u32 end = first + 1;
        while (end < args.pieces && args.piece_rows[end] == row) ++end;
        float* totals = row_of<float>(args.output, row);
        for (u32 column = threadIdx.x; column < args.output.stride; column += TILE) {
            float total = totals[column];
#pragma unroll 8
            for (u32 piece = first; piece < end; ++piece)
                total += row_of<float>(args.piece_sums, piece)[column];
            totals[column] = total;
        }
    }
}

} // namespace

KERNEL(sparse_weight_gradient_list_all, SparseWeightGradientArgs, TILE, 4, list_all_columns)
KERNEL(sparse_weight_gradient_count_used, SparseWeightGradientArgs, TILE, 4, count_used_columns)
KERNEL(sparse_weight_gradient_list_used, SparseWeightGradientArgs, TILE, 4, list_used_columns)
TYPED_KERNEL(sparse_weight_gradient, SparseWeightGradientArgs, TILE, 4, sum_column_lists<T>)
KERNEL(sparse_weight_gradient_join, SparseWeightGradientArgs, TILE, 4, join_pieces)
