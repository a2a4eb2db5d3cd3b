// Keeps at most `fanout` edges of each row's list, evenly spaced from a start that the list's
// number draws, and scales the row up for the rest.
//
// The first kernel scans the numbers of kept edges. In the second, half a warp copies a row's.
// Each kept edge moves 8 bytes, or 16 with its weight.

#include "common/graph.cuh"
#include "common/matrix.cuh"
#include "common/prefix.cuh"
#include "common/random.cuh"

inline namespace mirrored {

constexpr u32 THINNING_LANES = 16;

struct ThinEdgesArgs {
    EdgesIn graph;
    const float* graph_scales;
    // It and `weights` are null if the graph has none.
    const float* graph_weights;
    Rows rows;
    u64 key;
    u32 fanout;
    Prefix kept;
    EdgesOut edges;
    float* weights;
    float* scales;
};

} // namespace mirrored

namespace {

DEVICE void count_thinned_edges(const ThinEdgesArgs& args) {
    scan(args.kept, *args.rows.count, [&](u32 row) {
        return min(edges_of(args.graph, args.rows.nodes[row]).degree, args.fanout);
    });
}

DEVICE void copy_thinned_edges(const ThinEdgesArgs& args) {
    const u32 rows = *args.rows.count;
    const u32 lane = threadIdx.x % THINNING_LANES;
    if (thread_in_grid() == 0) args.edges.offsets[rows] = start_of(args.kept, rows);
    for (u32 row = thread_in_grid() / THINNING_LANES; row < rows;
         row += threads_in_grid() / THINNING_LANES) {
        const u32 list = args.rows.nodes[row];
        const u64 first_in_graph = args.graph.offsets[list];
        const u32 degree = u32(args.graph.offsets[list + 1] - first_in_graph);
        const u32 count = min(degree, args.fanout);
        const u64 first = start_of(args.kept, row);
        if (lane == 0) {
            args.edges.offsets[row] = first;
            args.scales[row] =
                args.graph_scales[list] * fmaxf(float(degree) / float(args.fanout), 1.0f);
        }
        const u64 start = count < degree ? Key{args.key}.at(list).below(degree) : 0;
        for (u32 draw = lane; draw < count; draw += THINNING_LANES) {
            const u64 edge = first_in_graph + (start + u64(draw) * degree) / count;
            args.edges.columns[first + draw] = args.graph.columns[edge];
            if (args.weights) args.weights[first + draw] = args.graph_weights[edge];
        }
    }
}

} // namespace

KERNEL(thin_edges_count, ThinEdgesArgs, TILE, 4, count_thinned_edges)
KERNEL(thin_edges_copy, ThinEdgesArgs, TILE, 4, copy_thinned_edges)
