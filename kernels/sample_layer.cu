// LADIES and FastGCN: keeps the `layer_size` candidates v of the largest priority w_v / r_v, and
// every edge from a row to the new level.
//
// Rows are cut into segments of 128 edges, and a warp owns a segment, so hubs spread over the grid.
// An edge of a row is read twice. The first time it adds to a score, by an atomic that returns
// nothing, and the second time it tests a bit. Scores are swept twice, in order of id, and one that
// is not zero shows a candidate. Scores are integers and ranks are distinct, so the order in which
// atomics land changes nothing.
//
// The kernels stand in the order of their launch.

#include "common/frontier.cuh"
#include "common/radix_select.cuh"

inline namespace mirrored {

// Edges that a lane has in flight.
constexpr u32 SEGMENT_WORDS = 4;
constexpr u32 SEGMENT_EDGES = 32 * SEGMENT_WORDS;
// Words of marks whose scores a warp has in flight.
constexpr u32 SWEEP_WORDS = 4;

struct Segment {
    u64 first_edge;
    u32 edges;
    // One bit an edge.
    u32 kept[4];
};

// How a sweep learns which nodes may be candidates.
enum class Marking : u32 {
    // It reads every score.
    None,
    // A plain store marks the whole word of each neighbour. This is for a graph so large that the
    // rows reach little of it.
    Words,
    // An atomic marks each neighbour, because the scores are given and say nothing of the rows.
    Nodes,
};

struct SampleLayerArgs {
    Hop hop;
    u32 layer_size;
    u64* scores;
    u32 nodes;
    Marking marking;
    bool has_unit_column_scales;
    // Of the graph's edges. Null if they have none.
    const float* weights;
    // One bit a node: first the rows, and then the kept nodes too. Zero between operations.
    u32* members;
    NewNodes fresh;
    Segment* segments;
    // Over the rows.
    Prefix row_segments;
    // Over the segments.
    Prefix kept_edges;
    // Of the ranks' top digit; zero between operations.
    u32* histogram;
    u32* arrivals;
    // In the end its rank is the threshold: a candidate is kept if its own is larger.
    Selection* selection;
    // The ranks that share the threshold's top digit, in no order.
    u64* undecided;
    u32* undecided_count;
};

} // namespace mirrored

namespace {

static_assert(sizeof(Segment::kept) == SEGMENT_WORDS * sizeof(u32));

DEVICE bool sums_scores(const SampleLayerArgs& args) { return args.marking != Marking::Nodes; }

DEVICE u32 segment_count(const SampleLayerArgs& args) {
    return u32(start_of(args.row_segments, *args.hop.lists.count));
}

// The twin of `score_term` in crates/engine/src/backend/sampling.rs. It has no sum for the compiler
// to fuse.
DEVICE u64 score_term(float row_scale, float column_scale) {
    const float weight = row_scale * column_scale;
    return u64(ceilf(weight * weight * 0x1p40f));
}

DEVICE u64 weighted_score_term(float row_scale, float column_scale, float weight) {
    return max(score_term(fminf(row_scale * weight * column_scale, 1.0f), 1.0f), u64(1));
}

// Priorities are not negative, so their bits sort as they do. The smaller id wins a tie.
DEVICE u64 rank_of(Key key, u32 node, u64 score) {
    return u64(__float_as_uint(float(score) / key.at(node).unit())) << 32 | ~node;
}

DEVICE void cut_into_segments(const SampleLayerArgs& args) {
    const Hop& hop = args.hop;
    if (thread_in_grid() == 0) *args.undecided_count = 0;
    forget_hubs(hop.block_hubs);
    scan(args.row_segments, *hop.lists.count, [&](u32 row) {
        const u32 node = hop.lists.nodes[row], degree = edges_of(hop.graph, node).degree;
        hop.block_scales.row[row] = hop.graph_scales.row[node];
        // Of the pairs, each row has one whose list is numbered as its node is.
        if (node < args.nodes) set_bit(args.members, node);
        return div_ceil(degree, SEGMENT_EDGES);
    });
}

// This lane's neighbours in a segment, and NONE past its end.
DEVICE void load_neighbors(const Hop& hop, u64 first_edge, u32 edges,
                           u32 (&neighbors)[SEGMENT_WORDS]) {
#pragma unroll
    for (u32 i = 0; i < SEGMENT_WORDS; ++i) {
        const u32 edge = i * WARP + lane_index();
        neighbors[i] = edge < edges ? hop.graph.columns[first_edge + edge] : NONE;
    }
}

DEVICE void add_scores(const SampleLayerArgs& args, float row_scale, u64 first_edge,
                       const u32 (&neighbors)[SEGMENT_WORDS]) {
    float scales[SEGMENT_WORDS];
#pragma unroll
    for (u32 i = 0; i < SEGMENT_WORDS; ++i) {
        const bool is_one = args.has_unit_column_scales || neighbors[i] == NONE;
        scales[i] = is_one ? 1.0f : args.hop.graph_scales.column[neighbors[i]];
    }
#pragma unroll
    for (u32 i = 0; i < SEGMENT_WORDS; ++i) {
        if (neighbors[i] == NONE) continue;
        const u64 edge = first_edge + i * WARP + lane_index();
        const u64 term = args.weights
                             ? weighted_score_term(row_scale, scales[i], args.weights[edge])
                             : score_term(row_scale, scales[i]);
        atomicAdd(&args.scores[neighbors[i]], term);
        if (args.marking == Marking::Words) args.hop.frontier.marks[neighbors[i] / 32] = ALL_LANES;
    }
}

DEVICE void score_candidates(const SampleLayerArgs& args) {
    const Hop& hop = args.hop;
    const u32 rows = *hop.lists.count, segments = segment_count(args);
    for (u32 segment = warp_in_grid(); segment < segments; segment += warps_in_grid()) {
        const u32 row = item_at_for_warp(args.row_segments, rows, segment);
        const u32 node = hop.lists.nodes[row];
        const u64 skipped = (segment - start_of(args.row_segments, row)) * SEGMENT_EDGES;
        const u64 first_edge = hop.graph.offsets[node] + skipped;
        const u32 edges = min(u32(hop.graph.offsets[node + 1] - first_edge), SEGMENT_EDGES);
        u32 neighbors[SEGMENT_WORDS];
        load_neighbors(hop, first_edge, edges, neighbors);

        if (sums_scores(args)) {
            add_scores(args, hop.block_scales.row[row], first_edge, neighbors);
        } else {
#pragma unroll
            for (u32 i = 0; i < SEGMENT_WORDS; ++i)
                if (neighbors[i] != NONE) set_bit(hop.frontier.marks, neighbors[i]);
        }
        if (lane_index() == 0) args.segments[segment] = {first_edge, edges, {}};
    }
}

// Calls `visit(node, is_candidate, rank)` in a whole warp for each word that may hold a candidate,
// with a lane for each node.
template <typename Visit>
DEVICE void sweep_candidates(const SampleLayerArgs& args, Visit visit) {
    const Frontier& frontier = args.hop.frontier;
    const Key key = step_key(args.hop);
    for (u32 first = warp_in_grid() * SWEEP_WORDS; first < frontier.mark_words;
         first += warps_in_grid() * SWEEP_WORDS) {
        u32 words[SWEEP_WORDS];
        bool is_open[SWEEP_WORDS];
        u64 scores[SWEEP_WORDS];
        const u32 first_node = first * 32 + lane_index();
#pragma unroll
        for (u32 i = 0; i < SWEEP_WORDS; ++i) {
            words[i] = first + i >= frontier.mark_words ? 0
                       : args.marking == Marking::None  ? ALL_LANES
                                                        : frontier.marks[first + i];
        }
#pragma unroll
        for (u32 i = 0; i < SWEEP_WORDS; ++i) {
            const u32 node = first_node + 32 * i;
            const bool is_marked = (words[i] >> lane_index() & 1) && node < args.nodes;
            scores[i] = is_marked ? args.scores[node] : 0;
            is_open[i] = is_marked && !(args.members[first + i] >> lane_index() & 1);
        }
#pragma unroll
        for (u32 i = 0; i < SWEEP_WORDS; ++i) {
            const u32 node = first_node + 32 * i;
            const bool is_candidate = is_open[i] && (scores[i] != 0 || !sums_scores(args));
            // Dividing zero would take the slow path of the division.
            if (words[i])
                visit(node, is_candidate, rank_of(key, node, is_candidate ? scores[i] : 1));
        }
    }
}

DEVICE void count_top_digits(const SampleLayerArgs& args) {
    __shared__ u32 bins[RADIX_BINS];
    clear_bins(bins);
    sweep_candidates(args, [&](u32, bool is_candidate, u64 rank) {
        if (is_candidate) atomicAdd(&bins[rank >> TOP_DIGIT_SHIFT], 1u);
    });
    __syncthreads();
    for (u32 bin = threadIdx.x; bin < RADIX_BINS; bin += TILE)
        if (bins[bin]) atomicAdd(&args.histogram[bin], bins[bin]);
    if (!arrives_last(args.arrivals, gridDim.x)) return;

#pragma unroll
    for (u32 i = 0; i < RADIX_BINS; i += TILE)
        bins[i + threadIdx.x] = atomicExch(&args.histogram[i + threadIdx.x], 0u);
    const Selection selection = select_digit(bins, TOP_DIGIT_SHIFT, {0, args.layer_size});
    if (threadIdx.x == 0) *args.selection = selection;
}

// Leaves only the kept candidates marked. The top digit spans a ratio of at most 9/8, and at most
// an eighth as many priorities are expected in such a span as above it, so one block can finish.
DEVICE void select_candidates(const SampleLayerArgs& args) {
    __shared__ u32 bins[RADIX_BINS];
    const Frontier& frontier = args.hop.frontier;
    const Selection selection = *args.selection;
    sweep_candidates(args, [&](u32 node, bool is_candidate, u64 rank) {
        const bool stays = is_candidate && rank >= selection.rank;
        const u32 word = __ballot_sync(ALL_LANES, stays);
        if (lane_index() == 0) frontier.marks[node / 32] = word;
        if (lane_index() == 0 && word) args.members[node / 32] |= word;
        if (is_candidate && !stays && sums_scores(args)) args.scores[node] = 0;
        if (stays && (rank ^ selection.rank) >> TOP_DIGIT_SHIFT == 0)
            args.undecided[atomicAdd(args.undecided_count, 1u)] = rank;
    });
    if (!arrives_last(args.arrivals, gridDim.x)) return;

    const u32 count = __ldcg(args.undecided_count);
    const u64 threshold = select_rank(args.undecided, count, bins, selection);
    for (u32 i = threadIdx.x; i < count; i += TILE) {
        const u64 rank = __ldcg(&args.undecided[i]);
        if (rank > threshold) continue;
        clear_bit(frontier.marks, ~u32(rank));
        clear_bit(args.members, ~u32(rank));
        if (sums_scores(args)) args.scores[~u32(rank)] = 0;
    }
    if (threadIdx.x == 0) args.selection->rank = threshold;
}

// Notes which edges lead to the new level, and counts its new nodes.
DEVICE void test_edges(const SampleLayerArgs& args) {
    const Hop& hop = args.hop;
    const u32 segments = segment_count(args);
    for (u32 index = warp_in_grid(); index < segments; index += warps_in_grid()) {
        Segment& segment = args.segments[index];
        u32 neighbors[SEGMENT_WORDS];
        u32 words[SEGMENT_WORDS];
        load_neighbors(hop, segment.first_edge, segment.edges, neighbors);
#pragma unroll
        for (u32 i = 0; i < SEGMENT_WORDS; ++i)
            words[i] = neighbors[i] != NONE ? args.members[neighbors[i] / 32] : 0;
#pragma unroll
        for (u32 i = 0; i < SEGMENT_WORDS; ++i) {
            const u32 kept = __ballot_sync(ALL_LANES, words[i] >> neighbors[i] % 32 & 1);
            if (lane_index() == 0) segment.kept[i] = kept;
        }
    }
    count_new_nodes(hop.frontier, args.fresh);
}

// Also grows the frontier, gives the sources their scales, and clears the last scores and the
// members.
DEVICE void count_kept_edges(const SampleLayerArgs& args) {
    const Hop& hop = args.hop;
    const float threshold = __uint_as_float(u32(args.selection->rank >> 32));
    append_new_nodes(hop.frontier, args.fresh, [&](u32 source, u32 node, bool is_new) {
        const float factor = is_new ? fmaxf(threshold / float(args.scores[node]), 1.0f) : 1.0f;
        hop.block_scales.column[source] = hop.graph_scales.column[node] * factor;
        if (sums_scores(args)) args.scores[node] = 0;
        args.members[node / 32] = 0;
    });
    scan(args.kept_edges, segment_count(args), [&](u32 segment) {
        u32 kept = 0;
#pragma unroll
        for (u32 i = 0; i < SEGMENT_WORDS; ++i) kept += __popc(args.segments[segment].kept[i]);
        return kept;
    });
}

DEVICE void emit_edges(const SampleLayerArgs& args) {
    const Hop& hop = args.hop;
    const u32 rows = *hop.lists.count, segments = segment_count(args);
    for (u32 index = warp_in_grid(); index < segments; index += warps_in_grid()) {
        const Segment segment = args.segments[index];
        const u32* from = hop.graph.columns + segment.first_edge + lane_index();
        u32* to = hop.block.columns + start_of(args.kept_edges, index);
        u32 neighbors[SEGMENT_WORDS], positions[SEGMENT_WORDS];
#pragma unroll
        for (u32 i = 0; i < SEGMENT_WORDS; ++i)
            neighbors[i] = segment.kept[i] >> lane_index() & 1 ? from[i * WARP] : NONE;
#pragma unroll
        for (u32 i = 0; i < SEGMENT_WORDS; ++i)
            positions[i] = neighbors[i] != NONE ? hop.frontier.position[neighbors[i]] : NONE;
#pragma unroll
        for (u32 i = 0; i < SEGMENT_WORDS; ++i) {
            const u32 before = __popc(segment.kept[i] & ((1u << lane_index()) - 1));
            if (positions[i] != NONE) to[before] = positions[i];
            to += __popc(segment.kept[i]);
        }
    }
    write_offsets(hop.block.offsets, hop.block_hubs, rows, [&](u32 row) {
        return start_of(args.kept_edges, u32(start_of(args.row_segments, row)));
    });
}

} // namespace

KERNEL(sample_layer_split, SampleLayerArgs, TILE, 4, cut_into_segments)
KERNEL(sample_layer_score, SampleLayerArgs, TILE, 8, score_candidates)
KERNEL(sample_layer_histogram, SampleLayerArgs, TILE, 6, count_top_digits)
KERNEL(sample_layer_select, SampleLayerArgs, TILE, 6, select_candidates)
KERNEL(sample_layer_test, SampleLayerArgs, TILE, 6, test_edges)
KERNEL(sample_layer_count, SampleLayerArgs, TILE, 4, count_kept_edges)
KERNEL(sample_layer_emit, SampleLayerArgs, TILE, 8, emit_edges)
