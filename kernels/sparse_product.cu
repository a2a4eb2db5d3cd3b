// Forward: output[r] = epilogue(Σ value · weight[column]) over the entries of row r. Backward: the
// gradient of weight[c] is Σ value · gradient[row] over the entries of column c, which
// kernels/sort_entries.cu has listed in the order of the rows.
//
// A thread owns eight columns of a row of the result. common/gather.cuh splits long lists and fixes
// the order of summation. Each entry reads one dense row, an index and a value; each row of the
// result is written once.

#include "common/epilogue.cuh"
#include "common/gather.cuh"

inline namespace mirrored {

struct SparseProductArgs {
    Gather gather;
    // Float32 in every precision.
    Table weight;
    Epilogue epilogue;
};

struct SparseWeightGradientArgs {
    // Its rows are the input's columns: all of them, or those that have entries. The kernels before
    // the sum fill in their count, offsets and hubs.
    Gather gather;
    u32* count;
    u64* offsets;
    u32 width;
    // The input's rows and offsets, which give the number of entries.
    Rows rows;
    const u64* row_offsets;
    // By entry, ascending.
    const u32* sorted_columns;
    // Only for a list of the columns that have entries: the list, and by entry how many such
    // columns start before it.
    u32* listed;
    Prefix starts;
    Table gradient;
    // Float32 in every precision.
    MatrixOut output;
};

} // namespace mirrored

namespace {

template <typename T>
DEVICE void multiply_sparse_rows(const SparseProductArgs& args) {
    const auto finish = [&](u32 row, u32 node, u32 column, const Float8& sum) {
        store_product<T>(args.epilogue, row, node, column, sum);
    };
    gather_rows<float, Term::Valued>(args.gather, args.weight, Table{}, finish);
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

DEVICE void find_column_lists(const SparseWeightGradientArgs& args) {
    const u32 entries = u32(args.row_offsets[*args.rows.count]);
    if (thread_in_grid() == 0) *args.count = args.width;
    write_offsets(args.offsets, args.gather.hubs, args.width, [&](u32 column) {
        return u64(count_below(args.sorted_columns, entries, column));
    });
}

DEVICE bool starts_column(const SparseWeightGradientArgs& args, u32 entry) {
    return entry == 0 || args.sorted_columns[entry] != args.sorted_columns[entry - 1];
}

DEVICE void count_used_columns(const SparseWeightGradientArgs& args) {
    const u32 entries = u32(args.row_offsets[*args.rows.count]);
    scan(args.starts, entries, [&](u32 entry) { return starts_column(args, entry); });
}

DEVICE void list_used_columns(const SparseWeightGradientArgs& args) {
    const u32 entries = u32(args.row_offsets[*args.rows.count]);
    for (u32 entry = thread_in_grid(); entry <= entries; entry += threads_in_grid()) {
        if (entry < entries && !starts_column(args, entry)) continue;
        const u32 place = u32(start_of(args.starts, entry));
        args.offsets[place] = entry;
        if (entry == entries) {
            *args.count = place;
        } else {
            const u32 column = args.sorted_columns[entry];
            args.listed[place] = column;
            // One look tells that most columns are no hubs, and spares them the search.
            if (entries - entry > THREAD_EDGES &&
                args.sorted_columns[entry + THREAD_EDGES] == column)
                note_if_hub(args.gather.hubs, place,
                            count_below(args.sorted_columns + entry, entries - entry, column + 1));
        }
    }
}

template <typename T>
DEVICE void sum_column_lists(const SparseWeightGradientArgs& args) {
    const auto finish = [&](u32 row, u32, u32 column, const Float8& sum) {
        store8(row_of<float>(args.output, row) + column, sum);
    };
    gather_rows<T, Term::Valued>(args.gather, args.gradient, Table{}, finish);
}

} // namespace

TYPED_KERNEL(sparse_product, SparseProductArgs, TILE, 4, multiply_sparse_rows<T>)
KERNEL(sparse_weight_gradient_lists, SparseWeightGradientArgs, TILE, 4, find_column_lists)
KERNEL(sparse_weight_gradient_count_used, SparseWeightGradientArgs, TILE, 4, count_used_columns)
KERNEL(sparse_weight_gradient_list_used, SparseWeightGradientArgs, TILE, 4, list_used_columns)
TYPED_KERNEL(sparse_weight_gradient, SparseWeightGradientArgs, TILE, 4, sum_column_lists<T>)
