// Gives each edge of a block, or of its transpose, the weight that it has in the graph.
//
// A thread owns an edge. It searches for its row, and then for its source in the destination's
// list, which ascends. So the samplers and the transpose need know nothing of weights.

#include "common/graph.cuh"
#include "common/matrix.cuh"
#include "common/prefix.cuh"

inline namespace mirrored {

struct WeighEdgesArgs {
    EdgesIn graph;
    const float* graph_weights;
    Rows rows;
    // Not read if the columns are by node.
    Rows columns;
    bool by_node;
    bool is_transposed;
    EdgesIn edges;
    float* weights;
};

} // namespace mirrored

namespace {

DEVICE void look_up_weights(const WeighEdgesArgs& args) {
    const u32 rows = *args.rows.count;
    const u64 edges = args.edges.offsets[rows];
    for (u64 edge = thread_in_grid(); edge < edges; edge += threads_in_grid()) {
        const u32 own = args.rows.nodes[item_at(args.edges.offsets, rows, edge)];
        const u32 column = args.edges.columns[edge];
        const u32 other = args.by_node ? column : args.columns.nodes[column];
        const u32 source = args.is_transposed ? own : other;
        const u32 target = args.is_transposed ? other : own;
        u64 low = args.graph.offsets[target];
        u64 high = args.graph.offsets[target + 1];
        while (high - low > 1) {
            const u64 middle = low + (high - low) / 2;
            (args.graph.columns[middle] <= source ? low : high) = middle;
        }
        args.weights[edge] = args.graph_weights[low];
    }
}

} // namespace

KERNEL(weigh_edges, WeighEdgesArgs, TILE, 6, look_up_weights)
