// output[r] = cache[slot_of[nodes[r]]], or table[nodes[r]] if that node has no slot.
//
// A thread owns eight columns of a row, so the lanes of a warp read one run of each row, which is
// what a table in host memory needs to fill the bus. Each element is read once and written once.

#include "common/matrix.cuh"
#include "common/units.cuh"

inline namespace mirrored {

struct GatherArgs {
    Rows rows;
    MatrixIn table;
    const u32* slot_of;
    MatrixIn cache;
    MatrixOut output;
};

} // namespace mirrored

namespace {

template <typename T>
DEVICE void collect_rows(const GatherArgs& args) {
    for_each_unit(*args.rows.count, args.table.stride, [&](u32 row, u32 column) {
        const u32 node = args.rows.nodes[row], slot = args.slot_of[node];
        const T* from = slot == NONE ? row_of<T>(args.table, node) : row_of<T>(args.cache, slot);
        store_packed(row_of<T>(args.output, row) + column, load_packed(from + column));
    });
}

} // namespace

TYPED_KERNEL(gather, GatherArgs, 256, 8, collect_rows<T>)
