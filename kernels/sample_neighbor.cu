// Keeps min(fanout, degree) neighbours of each row, by Floyd's algorithm or by LABOR's rule.
//
// After a scan of the rows' sizes a thread owns one draw of a row, or under a large fan-out one
// kept edge, so that a hub that keeps everything spreads over the grid. An edge costs one random
// read of the graph, and one of `position` if it is relabelled. Nothing is summed in floating
// point. For LABOR a warp owns a row, or a block a giant, and reads all its neighbours a few times.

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

// The threads that share a row: a warp, or a whole block. All of them call each function.
template <u32 THREADS>
struct Team {
    static DEVICE u32 member() { return threadIdx.x % THREADS; }

    static DEVICE u32 sum(u32 value) {
        if constexpr (THREADS == WARP)
            return warp_sum(value);
        else
            return u32(scan_block(value).total);
    }

    // How many members vote yes: before this one, and in all.
    static DEVICE uint2 count(bool vote) {
        if constexpr (THREADS == WARP) {
            const u32 voters = __ballot_sync(ALL_LANES, vote);
            return {u32(__popc(voters & ((1u << lane_index()) - 1))), u32(__popc(voters))};
        } else {
            const BlockSums sums = scan_block(vote);
            return {u32(sums.before), u32(sums.total)};
        }
    }
};

// A bound that just `wanted` of the neighbours' draws are below. The draws are uniform, so
// interpolating finds one in a few passes.
template <u32 THREADS>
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
        for (u32 place = Team<THREADS>::member(); place < list.degree; place += THREADS)
            below += key.pair_bits(list.columns[place]) < bound;
        below = Team<THREADS>::sum(below);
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

template <u32 THREADS>
DEVICE void keep_lowest_draws(const SampleNeighborArgs& args, Key key, u32 row, EdgeList list) {
    const u32 wanted = min(list.degree, args.fanout);
    const u64 bound = labor_bound<THREADS>(key, list, wanted);
    const u64 first_edge = start_of(args.kept, row);
    for (u32 own = Team<THREADS>::member(), kept = 0; kept < wanted; own += THREADS) {
        const u32 neighbor = own < list.degree ? list.columns[own] : 0;
        const bool keeps = own < list.degree && key.pair_bits(neighbor) < bound;
        const auto [before, keepers] = Team<THREADS>::count(keeps);
        // Only a list that names a neighbour twice could have too many.
        if (keeps && kept + before < wanted) keep_edge(args, first_edge + kept + before, neighbor);
        kept += keepers;
    }
}

// The giants come first, so that the longest work starts earliest. The rows are dealt to the blocks
// in turn, which spreads a run of giants over the grid.
DEVICE void draw_labor_edges(const SampleNeighborArgs& args) {
    __shared__ u32 giants[TILE];
    const Hop& hop = args.hop;
    const Key key = step_key(hop);
    const u32 rows = *hop.lists.count;
    const auto list_at = [&](u32 row) { return edges_of(hop.graph, hop.lists.nodes[row]); };
    for (u32 first = blockIdx.x; first < rows; first += threads_in_grid()) {
        const u32 row = first + threadIdx.x * gridDim.x;
        const bool is_giant = row < rows && list_at(row).degree > BLOCK_EDGES;
        const auto [before, count] = Team<TILE>::count(is_giant);
        if (is_giant) giants[before] = row;
        __syncthreads();
        for (u32 giant = 0; giant < count; ++giant)
            keep_lowest_draws<TILE>(args, key, giants[giant], list_at(giants[giant]));
    }
    for (u32 row = warp_in_grid(); row < rows; row += warps_in_grid()) {
        const EdgeList list = list_at(row);
        if (list.degree <= BLOCK_EDGES) keep_lowest_draws<WARP>(args, key, row, list);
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
