// output[r, first_column + j] = mask(source[r or nodes[r], j]): a gather with dropout.
//
// Half a warp owns a row, and has up to four loads a lane in flight. Each element is read once and
// written once.

#include "common/mask.cuh"
#include "common/matrix.cuh"
#include "common/warp.cuh"

inline namespace mirrored {

constexpr u32 DROPOUT_LANES = 16;

struct DropoutArgs {
    Rows rows;
    Source source;
    Mask mask;
    u32 first_column;
    MatrixOut output;
};

} // namespace mirrored

namespace {

template <typename T>
DEVICE void drop_rows(const DropoutArgs& args) {
    constexpr u32 IN_FLIGHT = 4, SPAN = 8 * DROPOUT_LANES;
    const StepMask mask(args.mask);
    const u32 rows = *args.rows.count, stride = args.source.matrix.stride;
    for (u32 row = thread_in_grid() / DROPOUT_LANES; row < rows;
         row += threads_in_grid() / DROPOUT_LANES) {
        const u32 node = args.rows.nodes[row];
        const T* from = row_of<T>(args.source, row, node);
        T* to = row_of<T>(args.output, row) + args.first_column;
        const Key key = mask.row(node);
        for (u32 first = threadIdx.x % DROPOUT_LANES * 8; first < stride;
             first += IN_FLIGHT * SPAN) {
            Packed<T> loaded[IN_FLIGHT] = {};
#pragma unroll
            for (u32 i = 0; i < IN_FLIGHT; ++i)
                if (first + i * SPAN < stride) loaded[i] = load_packed(from + first + i * SPAN);
#pragma unroll
            for (u32 i = 0; i < IN_FLIGHT; ++i) {
                const u32 column = first + i * SPAN;
                if (column >= stride) break;
                Float8 x = unpack(loaded[i]);
                mask.apply(key, args.first_column + column, x);
                store8(to + column, x);
            }
        }
    }
}

} // namespace

TYPED_KERNEL(dropout, DropoutArgs, 256, 4, drop_rows<T>)
