// Keeps min(fanout, degree) neighbours of each row, by Floyd's algorithm or by LABOR's rule.
//
// After a scan of the rows' sizes a thread owns one draw of a row, or under a large fan-out one
// kept edge, so that a hub that keeps everything spreads over the grid. An edge costs one random
// read of the graph, and one of `position` if it is relabelled. Nothing is summed in floating
// point. For LABOR a warp owns a row, and reads all its neighbours a few times.

#include "common/frontier.cuh"
#include "common/units.cuh"

inline namespace mirrored {

// Up to this fan-out, the slots that short rows leave idle cost less than a search for each edge's
// row.
constexpr u32 MOST_DRAW_SLOTS = 64;

struct SampleNeighborArgs {
    Hop hop;
    u32 fanout;
    // Whether the columns stay node ids, and the frontier as it is.
    bool by_node;
    // Over the rows.
    Prefix kept;
    NewNodes fresh;
};

} // namespace mirrored

namespace {

DEVICE void count_draws(const SampleNeighborArgs& args) {
    const Hop& hop = args.hop;
    forget_hubs(hop.block_hubs);
    scan(args.kept, *hop.lists.count, [&](u32 row) {
        const u32 node = hop.lists.nodes[row], degree = edges_of(hop.graph, node).degree;
        const float factor = degree > args.fanout ? float(degree) / float(args.fanout) : 1.0f;
        hop.block_scales.row[row] = hop.graph_scales.row[node] * factor;
        return min(degree, args.fanout);
    });
}

// What one draw of Floyd's algorithm takes, without the results of the draws before it. Draw i
// proposes a position up to `spare + i`, and falls back on that bound if the proposal is taken. It
// is taken if an earlier draw proposed it too, or if it is the bound of one that fell back.
DEVICE u32 floyd_position(Key key, u32 spare, u32 draw) {
    const auto propose = [&](u32 i) { return u32(key.at(i).below(spare + i + 1)); };
    const u32 own = propose(draw);
    for (u32 i = draw, proposal = own;; proposal = propose(i)) {
        for (u32 earlier = 0; earlier < i; ++earlier)
            if (propose(earlier) == proposal) return spare + draw;
        if (proposal < spare || proposal == spare + i) return own;
        i = proposal - spare;
    }
}

DEVICE void keep_edge(const SampleNeighborArgs& args, u64 edge, u32 neighbor) {
    const Hop& hop = args.hop;
    hop.block.columns[edge] = neighbor;
    if (!args.by_node && hop.frontier.position[neighbor] == NONE)
        set_bit(hop.frontier.marks, neighbor);
}

DEVICE void close_rows(const SampleNeighborArgs& args, u32 rows) {
    const Hop& hop = args.hop;
    write_offsets(hop.block.offsets, hop.block_hubs, rows,
                  [&](u32 row) { return start_of(args.kept, row); });
    if (args.by_node && thread_in_grid() == 0) hop.frontier.counts[1] = hop.frontier.counts[0];
}

DEVICE void draw_edges(const SampleNeighborArgs& args) {
    const Hop& hop = args.hop;
    const Key key = step_key(hop);
    const u32 rows = *hop.lists.count;
    const auto take = [&](u32 row, u32 draw) {
        const u32 node = hop.lists.nodes[row];
        const EdgeList list = edges_of(hop.graph, node);
        if (draw >= list.degree) return;
        const u32 place = list.degree > args.fanout
                              ? floyd_position(key.at(node), list.degree - args.fanout, draw)
                              : draw;
        keep_edge(args, start_of(args.kept, row) + draw, list.columns[place]);
    };
    if (0 < args.fanout && args.fanout <= MOST_DRAW_SLOTS) {
        for_each_slot(rows, args.fanout, take);
    } else {
        const u64 edges = start_of(args.kept, rows);
        for (u64 edge = thread_in_grid(); edge < edges; edge += threads_in_grid()) {
            const u32 row = item_at(args.kept, rows, edge);
            take(row, u32(edge - start_of(args.kept, row)));
        }
    }
    close_rows(args, rows);
}

// A bound that just `wanted` of the neighbours' draws are below. The draws are uniform, so
// interpolating finds one in a few passes. The whole warp calls it.
DEVICE u64 labor_bound(Key key, EdgeList list, u32 wanted) {
    u64 low = 0;
    u64 high = 1ull << 32;
    u32 below_low = 0;
    u32 below_high = list.degree;
    while (below_high > wanted && high - low > 1) {
        const u64 bound =
            low + max(u64(1), (high - low) * (wanted - below_low) / (below_high - below_low));
        u32 below = 0;
#pragma unroll 4
        for (u32 place = lane_index(); place < list.degree; place += WARP)
            below += key.pair_bits(list.columns[place]) < bound;
        below = warp_sum(below);
        if (below < wanted) {
            low = bound;
            below_low = below;
        } else {
            high = bound;
            below_high = below;
        }
    }
    return high;
}

DEVICE void draw_labor_edges(const SampleNeighborArgs& args) {
    const Hop& hop = args.hop;
    const Key key = step_key(hop);
    const u32 rows = *hop.lists.count;
    for (u32 row = warp_in_grid(); row < rows; row += warps_in_grid()) {
        const EdgeList list = edges_of(hop.graph, hop.lists.nodes[row]);
        const u32 wanted = min(list.degree, args.fanout);
        const u64 bound = labor_bound(key, list, wanted);
        const u64 first_edge = start_of(args.kept, row);
        for (u32 first = 0, kept = 0; kept < wanted; first += WARP) {
            const bool has_neighbor = first + lane_index() < list.degree;
            const u32 neighbor = has_neighbor ? list.columns[first + lane_index()] : 0;
            const bool keeps = has_neighbor && key.pair_bits(neighbor) < bound;
            const u32 keepers = __ballot_sync(ALL_LANES, keeps);
            const u32 place = kept + __popc(keepers & ((1u << lane_index()) - 1));
            // Only a list that names a neighbour twice could have too many.
            if (keeps && place < wanted) keep_edge(args, first_edge + place, neighbor);
            kept += __popc(keepers);
        }
    }
    close_rows(args, rows);
}

DEVICE void number_neighbors(const SampleNeighborArgs& args) {
    count_new_nodes(args.hop.frontier, args.fresh);
}

// Also grows the frontier.
DEVICE void relabel_edges(const SampleNeighborArgs& args) {
    const Hop& hop = args.hop;
    const u64 edges = hop.block.offsets[*hop.lists.count];
    for (u64 edge = thread_in_grid(); edge < edges; edge += threads_in_grid())
        hop.block.columns[edge] = next_position(hop.frontier, args.fresh, hop.block.columns[edge]);
    append_new_nodes(hop.frontier, args.fresh, [&](u32 source, u32 node, bool) {
        hop.block_scales.column[source] = hop.graph_scales.column[node];
    });
}

} // namespace

KERNEL(sample_neighbor_count, SampleNeighborArgs, TILE, 4, count_draws)
KERNEL(sample_neighbor_draw, SampleNeighborArgs, TILE, 6, draw_edges)
KERNEL(sample_labor, SampleNeighborArgs, TILE, 6, draw_labor_edges)
KERNEL(sample_neighbor_number, SampleNeighborArgs, TILE, 4, number_neighbors)
KERNEL(sample_neighbor_relabel, SampleNeighborArgs, TILE, 4, relabel_edges)
