// LADIES and FastGCN: keeps the `layer_size` candidates v of the largest priority w_v / r_v, and
// every edge from a row to the new level.
//
// Rows are cut into segments of 128 edges, and a warp owns a segment, so hubs spread over the grid.
// An edge of a row is read twice, with three random accesses (a scale, a score and a position); a
// candidate's score is read twice, in order of id. Scores are integers and ranks are distinct, so
// the order in which atomics land changes nothing.
//
// The kernels stand in the order of their launch. frontier.cu runs between `select` and `test`.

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

struct SampleLayerArgs {
    Hop hop;
    u32 layer_size;
    u64* scores;
    bool fixed_scores;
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

DEVICE u32 segment_count(const SampleLayerArgs& args) {
    return u32(start_of(args.row_segments, args.hop.frontier.counts[0]));
}

// The twin of `score_term` in src/backend/sampling.rs. It has no sum for the compiler to fuse.
DEVICE u64 score_term(float row_scale, float column_scale) {
    const float weight = row_scale * column_scale;
    return u64(ceilf(weight * weight * 0x1p40f));
}

// Priorities are not negative, so their bits sort as they do. The smaller id wins a tie.
DEVICE u64 rank_of(Key key, u32 node, u64 score) {
    return u64(__float_as_uint(float(score) / key.at(node).unit())) << 32 | ~node;
}

DEVICE void cut_into_segments(const SampleLayerArgs& args) {
    const Hop& hop = args.hop;
    if (thread_in_grid() == 0) *args.undecided_count = 0;
    scan(args.row_segments, hop.frontier.counts[0], [&](u32 row) {
        const u32 node = hop.frontier.nodes[row], degree = edges_of(hop.graph, node).degree;
        hop.block_scales.row[row] = hop.graph_scales.row[node];
        // The edge that finds a score at 0 marks a candidate. This keeps the rows from being
        // marked.
        if (!args.fixed_scores) args.scores[node] = 1;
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

// NONE has the position NONE.
DEVICE void load_positions(const Hop& hop, const u32 (&nodes)[SEGMENT_WORDS],
                           u32 (&positions)[SEGMENT_WORDS]) {
#pragma unroll
    for (u32 i = 0; i < SEGMENT_WORDS; ++i)
        positions[i] = nodes[i] != NONE ? hop.frontier.position[nodes[i]] : NONE;
}

DEVICE void mark_candidates(const Hop& hop, const u32 (&neighbors)[SEGMENT_WORDS]) {
    u32 positions[SEGMENT_WORDS];
    load_positions(hop, neighbors, positions);
#pragma unroll
    for (u32 i = 0; i < SEGMENT_WORDS; ++i)
        if (neighbors[i] != NONE && positions[i] == NONE) mark(hop.frontier, neighbors[i]);
}

// Also marks the candidates. It takes three loops so that the atomics are in flight together.
DEVICE void add_scores(const SampleLayerArgs& args, float row_scale,
                       const u32 (&neighbors)[SEGMENT_WORDS]) {
    const float* scales = args.hop.graph_scales.column;
    u64 values[SEGMENT_WORDS];
#pragma unroll
    for (u32 i = 0; i < SEGMENT_WORDS; ++i)
        values[i] = score_term(row_scale, scales[neighbors[i] != NONE ? neighbors[i] : 0]);
#pragma unroll
    for (u32 i = 0; i < SEGMENT_WORDS; ++i)
        if (neighbors[i] != NONE) values[i] = atomicAdd(&args.scores[neighbors[i]], values[i]);
#pragma unroll
    for (u32 i = 0; i < SEGMENT_WORDS; ++i)
        if (neighbors[i] != NONE && values[i] == 0) mark(args.hop.frontier, neighbors[i]);
}

DEVICE void score_candidates(const SampleLayerArgs& args) {
    const Hop& hop = args.hop;
    const u32 rows = hop.frontier.counts[0], segments = segment_count(args);
    for (u32 segment = warp_in_grid(); segment < segments; segment += warps_in_grid()) {
        const u32 row = item_at_for_warp(args.row_segments, rows, segment);
        const u32 node = hop.frontier.nodes[row];
        const u64 skipped = (segment - start_of(args.row_segments, row)) * SEGMENT_EDGES;
        const u64 first_edge = hop.graph.offsets[node] + skipped;
        const u32 edges = min(u32(hop.graph.offsets[node + 1] - first_edge), SEGMENT_EDGES);
        u32 neighbors[SEGMENT_WORDS];
        load_neighbors(hop, first_edge, edges, neighbors);

        if (args.fixed_scores)
            mark_candidates(hop, neighbors);
        else
            add_scores(args, hop.block_scales.row[row], neighbors);
        if (lane_index() == 0) args.segments[segment] = {first_edge, edges, {}};
    }
}

// Calls `visit(node, is_marked, rank)` in a whole warp for each word of marks that is not zero,
// with a lane for each node.
template <typename Visit>
DEVICE void sweep_candidates(const SampleLayerArgs& args, Visit visit) {
    const Frontier& frontier = args.hop.frontier;
    const Key key = step_key(args.hop);
    for (u32 first = warp_in_grid() * SWEEP_WORDS; first < frontier.mark_words;
         first += warps_in_grid() * SWEEP_WORDS) {
        u32 words[SWEEP_WORDS];
        u64 scores[SWEEP_WORDS];
        const u32 first_node = first * 32 + lane_index();
#pragma unroll
        for (u32 i = 0; i < SWEEP_WORDS; ++i)
            words[i] = first + i < frontier.mark_words ? frontier.marks[first + i] : 0;
#pragma unroll
        for (u32 i = 0; i < SWEEP_WORDS; ++i)
            scores[i] = words[i] >> lane_index() & 1 ? args.scores[first_node + 32 * i] : 1;
#pragma unroll
        for (u32 i = 0; i < SWEEP_WORDS; ++i) {
            const u32 node = first_node + 32 * i;
            if (words[i]) visit(node, words[i] >> lane_index() & 1, rank_of(key, node, scores[i]));
        }
    }
}

DEVICE void count_top_digits(const SampleLayerArgs& args) {
    __shared__ u32 bins[RADIX_BINS];
    clear_bins(bins);
    sweep_candidates(args, [&](u32, bool is_marked, u64 rank) {
        if (is_marked) atomicAdd(&bins[rank >> TOP_DIGIT_SHIFT], 1u);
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
    sweep_candidates(args, [&](u32 node, bool is_marked, u64 rank) {
        const bool stays = is_marked && rank >= selection.rank;
        const u32 word = __ballot_sync(ALL_LANES, stays);
        if (lane_index() == 0) frontier.marks[node / 32] = word;
        if (is_marked && !stays && !args.fixed_scores) args.scores[node] = 0;
        if (stays && (rank ^ selection.rank) >> TOP_DIGIT_SHIFT == 0)
            args.undecided[atomicAdd(args.undecided_count, 1u)] = rank;
    });
    if (!arrives_last(args.arrivals, gridDim.x)) return;

    const u32 count = __ldcg(args.undecided_count);
    const u64 threshold = select_rank(args.undecided, count, bins, selection);
    for (u32 i = threadIdx.x; i < count; i += TILE) {
        const u64 rank = __ldcg(&args.undecided[i]);
        if (rank > threshold) continue;
        unmark(frontier, ~u32(rank));
        if (!args.fixed_scores) args.scores[~u32(rank)] = 0;
    }
    if (threadIdx.x == 0) args.selection->rank = threshold;
}

// Notes which edges lead to the new level, gives the sources their scales, and clears the last
// scores.
DEVICE void test_edges(const SampleLayerArgs& args) {
    const Hop& hop = args.hop;
    const u32 segments = segment_count(args);
    for (u32 index = warp_in_grid(); index < segments; index += warps_in_grid()) {
        Segment& segment = args.segments[index];
        u32 neighbors[SEGMENT_WORDS], positions[SEGMENT_WORDS];
        load_neighbors(hop, segment.first_edge, segment.edges, neighbors);
        load_positions(hop, neighbors, positions);
#pragma unroll
        for (u32 i = 0; i < SEGMENT_WORDS; ++i) {
            const u32 word = __ballot_sync(ALL_LANES, positions[i] != NONE);
            if (lane_index() == 0) segment.kept[i] = word;
        }
    }

    const u32 rows = hop.frontier.counts[0], sources = hop.frontier.counts[1];
    const float threshold = __uint_as_float(u32(args.selection->rank >> 32));
    for (u32 source = thread_in_grid(); source < sources; source += threads_in_grid()) {
        const u32 node = hop.frontier.nodes[source];
        const float factor =
            source < rows ? 1.0f : fmaxf(threshold / float(args.scores[node]), 1.0f);
        hop.block_scales.column[source] = hop.graph_scales.column[node] * factor;
        if (!args.fixed_scores) args.scores[node] = 0;
    }
}

DEVICE void count_kept_edges(const SampleLayerArgs& args) {
    scan(args.kept_edges, segment_count(args), [&](u32 segment) {
        u32 kept = 0;
#pragma unroll
        for (u32 i = 0; i < SEGMENT_WORDS; ++i) kept += __popc(args.segments[segment].kept[i]);
        return kept;
    });
}

DEVICE void emit_edges(const SampleLayerArgs& args) {
    const Hop& hop = args.hop;
    const u32 rows = hop.frontier.counts[0], segments = segment_count(args);
    for (u32 index = warp_in_grid(); index < segments; index += warps_in_grid()) {
        const Segment segment = args.segments[index];
        const u32* from = hop.graph.columns + segment.first_edge + lane_index();
        u32* to = hop.block.columns + start_of(args.kept_edges, index);
        u32 neighbors[SEGMENT_WORDS], positions[SEGMENT_WORDS];
#pragma unroll
        for (u32 i = 0; i < SEGMENT_WORDS; ++i)
            neighbors[i] = segment.kept[i] >> lane_index() & 1 ? from[i * WARP] : NONE;
        load_positions(hop, neighbors, positions);
#pragma unroll
        for (u32 i = 0; i < SEGMENT_WORDS; ++i) {
            const u32 before = __popc(segment.kept[i] & ((1u << lane_index()) - 1));
            if (positions[i] != NONE) to[before] = positions[i];
            to += __popc(segment.kept[i]);
        }
    }
    for (u32 row = thread_in_grid(); row <= rows; row += threads_in_grid())
        hop.block.offsets[row] = start_of(args.kept_edges, u32(start_of(args.row_segments, row)));
}

} // namespace

KERNEL(sample_layer_split, SampleLayerArgs, TILE, 4, cut_into_segments)
KERNEL(sample_layer_score, SampleLayerArgs, TILE, 8, score_candidates)
KERNEL(sample_layer_histogram, SampleLayerArgs, TILE, 6, count_top_digits)
KERNEL(sample_layer_select, SampleLayerArgs, TILE, 6, select_candidates)
KERNEL(sample_layer_test, SampleLayerArgs, TILE, 8, test_edges)
KERNEL(sample_layer_count, SampleLayerArgs, TILE, 4, count_kept_edges)
KERNEL(sample_layer_emit, SampleLayerArgs, TILE, 8, emit_edges)
