// table[nodes[r]] = source[r].
//
// A thread owns eight columns of a row. Each element is read once and written once.

#include "common/matrix.cuh"
#include "common/units.cuh"

inline namespace mirrored {

struct ScatterArgs {
    Rows rows;
    MatrixIn source;
    MatrixOut table;
};

} // namespace mirrored

namespace {

template <typename T>
DEVICE void scatter_rows(const ScatterArgs& args) {
    for_each_unit(*args.rows.count, args.source.stride, [&](u32 row, u32 column) {
        store_packed(row_of<T>(args.table, args.rows.nodes[row]) + column,
                     load_packed(row_of<T>(args.source, row) + column));
    });
}

} // namespace

TYPED_KERNEL(scatter, ScatterArgs, 256, 8, scatter_rows<T>)
