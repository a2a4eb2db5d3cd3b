// Copies a block's edges, but for those whose ends are one of the step's links.
//
// A thread owns an edge, so a hub costs no more than other rows. The first launch searches for its
// row and its pair, and counts the kept edges before it. The second moves it there. An edge takes
// about 32 bytes.

#include "common/graph.cuh"
#include "common/hubs.cuh"
#include "common/links.cuh"
#include "common/matrix.cuh"
#include "common/prefix.cuh"

inline namespace mirrored {

struct HideLinksArgs {
    PairSet hidden;
    Rows rows;
    // Null if each row is its own place in the frontier.
    const u32* owners;
    // Its nodes go on through the frontier's later levels.
    Rows batch;
    bool by_node;
    EdgesIn edges;
    Prefix kept;
    EdgesOut output;
    Hubs hubs;
};

} // namespace mirrored

namespace {

DEVICE void count_unhidden_edges(const HideLinksArgs& args) {
    forget_hubs(args.hubs);
    const u32 rows = *args.rows.count;
    scan(args.kept, u32(args.edges.offsets[rows]), [&](u32 edge) {
        const u32 row = item_at(args.edges.offsets, rows, edge);
        const u32 owner = args.owners ? args.owners[row] : row;
        if (owner >= *args.batch.count) return true;
        const u32 column = args.edges.columns[edge];
        const u32 other = args.by_node ? column : args.batch.nodes[column];
        return !has_pair(args.hidden, pair_of(args.batch.nodes[owner], other));
    });
}

DEVICE void move_unhidden_edges(const HideLinksArgs& args) {
    const u32 rows = *args.rows.count;
    const u32 edges = u32(args.edges.offsets[rows]);
    for (u64 edge = thread_in_grid(); edge < edges; edge += threads_in_grid()) {
        const u64 place = start_of(args.kept, u32(edge));
        if (start_of(args.kept, u32(edge) + 1) > place)
            args.output.columns[place] = args.edges.columns[edge];
    }
    write_offsets(args.output.offsets, args.hubs, rows,
                  [&](u32 row) { return start_of(args.kept, u32(args.edges.offsets[row])); });
}

} // namespace

KERNEL(hide_links_count, HideLinksArgs, TILE, 4, count_unhidden_edges)
KERNEL(hide_links_move, HideLinksArgs, TILE, 4, move_unhidden_edges)
