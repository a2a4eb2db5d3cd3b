// root = sqrt(block's scale · graph's scale), for each destination and each source.
//
// A thread owns a row on each side, and moves 16 bytes for it.

#include "common/graph.cuh"
#include "common/matrix.cuh"
#include "common/warp.cuh"

inline namespace mirrored {

struct RootScalesArgs {
    Rows destinations;
    Rows sources;
    ScalesIn graph_scales;
    ScalesIn block_scales;
    ScalesOut roots;
};

} // namespace mirrored

namespace {

DEVICE void take_roots(Rows rows, const float* of_graph, const float* of_block, float* roots) {
    const u32 count = *rows.count;
    for (u32 row = thread_in_grid(); row < count; row += threads_in_grid())
        roots[row] = sqrtf(of_block[row] * of_graph[rows.nodes[row]]);
}

DEVICE void take_both_roots(const RootScalesArgs& args) {
    take_roots(args.destinations, args.graph_scales.row, args.block_scales.row, args.roots.row);
    take_roots(args.sources, args.graph_scales.column, args.block_scales.column, args.roots.column);
}

} // namespace

KERNEL(root_scales, RootScalesArgs, 256, 4, take_both_roots)
