// For one head, let d be a destination's gradient, z its sum, α an edge's weight and λ the leaky
// ReLU's slope there. The edge's score has the gradient λ α (d · g − d · z). Dot products add up
// over a head's units, so each thread finds its own unit's share, and only the last kernel adds
// them.
//
// `attention_backward_prepare` turns each saved unit into d and its figures.
// `attention_backward` makes α again over each source's transposed edges, and sums α d and the
// share of the source's score. It runs once more for a correction.
// `attention_backward_finish` writes the products' gradients, and sums those of the two vectors
// over the strips of common/strips.cuh.
//
// Each edge reads one d, 16 bytes of figures a unit, an index and a scale.
#include "common/attention.cuh"
#include "common/strips.cuh"

inline namespace mirrored {

struct AttentionPrepareArgs {
    Rows destinations;
    Heads heads;
    const float* graph_row_scales;
    MatrixIn scored;
    MatrixIn gradient;
    MatrixOut saved;
};

// One set of edges, from their sources.
struct AttentionSide {
    Rows sources;
    MatrixIn scored;
    // By source: Σ α d, as long as g.
    float* direct;
    // By source and unit: its share of the gradient of the source's score.
    float* shares;
    MatrixOut output;
};

struct AttentionBackwardArgs {
    // Its rows are the sources.
    Gather gather;
    Table saved;
    Rows destinations;
    Heads heads;
    AttentionSide side;
    bool is_correction;
};

struct AttentionFinishArgs {
    // Over the main sources and the columns of g.
    Strips strips;
    Rows destinations;
    Heads heads;
    AttentionSide main;
    AttentionSide correction;
    // By node. Null if there is no correction.
    const u32* correction_position;
    MatrixIn gradient;
    MatrixIn saved;
    const float* source_vector;
    const float* target_vector;
    // As PartialSums has them.
    float* partials;
};

} // namespace mirrored

namespace {

// A unit's figures take the place of its sloped sum.
enum Figure : u32 { TARGET_SCORE, LOG_DIVISOR, ALONG_SUM, ROW_FACTOR, TARGET_SHARE };

DEVICE float widened(float value) { return value; }

DEVICE float widened(bf16 value) { return low_bf16(value.bits); }

template <typename T>
DEVICE void prepare_destinations(const AttentionPrepareArgs& args) {
    const Heads& heads = args.heads;
    for_each_unit(*args.destinations.count, heads.values_stride, [&](u32 row, u32 column) {
        const T* of_output = row_of<T>(args.gradient, row);
        const u32 within = column % heads.head_stride;
        Float8 gradient{};
        if (heads.is_averaged) {
            add_scaled(gradient, 1.0f / float(heads.count), load8(of_output + within));
        } else if (heads.width == heads.head_stride) {
            gradient = load8(of_output + column);
        } else {
            const T* of_unit = of_output + column / heads.head_stride * heads.width + within;
#pragma unroll
            for (u32 i = 0; i < 8; ++i)
                if (within + i < heads.width) gradient[i] = widened(of_unit[i]);
        }
        float* saved = row_of<float>(args.saved, row);
        float* sloped = saved + heads.values_stride + column;
        const float2 totals = *saved_totals(heads, saved, column);
        Float8 figures{};
        figures[TARGET_SCORE] =
            load_score(row_of<T>(args.scored, row) + score_column(heads, column) + 2);
        figures[LOG_DIVISOR] = totals.x;
        figures[ALONG_SUM] = dot(gradient, load8(saved + column));
        figures[ROW_FACTOR] = 1.0f / args.graph_row_scales[args.destinations.nodes[row]];
        figures[TARGET_SHARE] = dot(gradient, load8(sloped)) - figures[ALONG_SUM] * totals.y;
        store8(saved + column, gradient);
        store8(sloped, figures);
    });
}

template <typename T>
DEVICE void attend_backward(const AttentionBackwardArgs& args) {
    const Gather& gather = args.gather;
    const Heads& heads = args.heads;
    const auto source_score_of = [&](u32 row, u32 column) {
        return load_score(row_of<T>(args.side.scored, row) + score_column(heads, column));
    };
    // The first four figures, in one load.
    const auto figures_of = [&](u32 destination, u32 column) {
        const float* saved = row_of<float>(args.saved.matrix, destination);
        return *reinterpret_cast<const float4*>(saved + heads.values_stride + column);
    };
    const auto sum_of = [&](u32 row, const u32* edges, u32 count, u32 step, u32 column) {
        constexpr u32 IN_FLIGHT = 2;
        const float source_score = source_score_of(row, column);
        AttentionSums sums{};
        for (u32 done = 0; done < count; done += IN_FLIGHT) {
            const u32 live = count - done;
            u32 destinations[IN_FLIGHT];
            Packed<float> gradients[IN_FLIGHT];
            AttentionTerm terms[IN_FLIGHT];
#pragma unroll
            for (u32 i = 0; i < IN_FLIGHT; ++i)
                destinations[i] = edges[min(done + i, count - 1) * step];
            load_units(args.saved, destinations, live, column, gradients);
#pragma unroll
            for (u32 i = 0; i < IN_FLIGHT; ++i) {
                const auto [target_score, log_divisor, along_sum, row_factor] =
                    figures_of(destinations[i], column);
                const float scale = i < live ? row_factor * gather.scales.column[destinations[i]] *
                                                   weight_at(gather, edges + (done + i) * step)
                                             : 0.0f;
                terms[i] = {target_score + source_score, log_divisor, scale, along_sum};
            }
#pragma unroll
            for (u32 i = 0; i < IN_FLIGHT; ++i)
                add_term(sums, heads, terms[i], unpack(gradients[i]));
        }
        return sums;
    };
    const auto finish = [&](u32 row, u32 column, AttentionSums sums) {
        scale(sums, gather.scales.row[row]);
        if (row < *args.destinations.count) {
            const float4 own = figures_of(row, column);
            add_term(sums, heads, {own.x + source_score_of(row, column), own.y, 1.0f, own.z},
                     load8(row_of<float>(args.saved.matrix, row) + column));
        }
        const Float8 values = load8(row_of<T>(args.side.scored, row) + heads.first_value + column);
        const u64 element = u64(row) * heads.values_stride + column;
        store8(args.side.direct + element, sums.values);
        // A correction's terms are not in the softmax's divisor.
        args.side.shares[element / 8] =
            dot(values, sums.sloped_values) - (args.is_correction ? 0.0f : sums.sloped_total);
    };
    attend_rows(gather, sum_of, finish);
}

// The sum of a head's shares, which lie `step` apart.
DEVICE float head_total(const Heads& heads, const float* shares, u32 step) {
    float total = 0.0f;
    for (u32 unit = 0; unit < heads.head_stride / 8; ++unit) total += shares[unit * step];
    return total;
}

// The residual term's gradient is the output's, for the first `copied` sources, and zeros after.
template <typename T>
DEVICE void write_residual_gradients(const AttentionFinishArgs& args, const AttentionSide& side,
                                     u32 copied) {
    for_each_unit(*side.sources.count, args.heads.first_value, [&](u32 row, u32 column) {
        Packed<T> gradient{};
        if (row < copied) gradient = load_packed(row_of<T>(args.gradient, row) + column);
        store_packed(row_of<T>(side.output, row) + column, gradient);
    });
}

template <typename T>
DEVICE void finish_sources(const AttentionFinishArgs& args) {
    const Heads& heads = args.heads;
    const u32 destinations = *args.destinations.count;
    const u32 corrected = args.correction_position ? *args.correction.sources.count : 0;
    for_each_strip(args.strips, [&](const Strip& strip) {
        const u32 column = strip.column;
        const u32 head_start = column - column % heads.head_stride;
        const auto score_gradient = [&](const AttentionSide& side, u32 row) {
            return head_total(heads,
                              side.shares + (u64(row) * heads.values_stride + head_start) / 8, 1);
        };
        const auto direct_of = [&](const AttentionSide& side, u32 row) {
            return load8(side.direct + u64(row) * heads.values_stride + column);
        };
        Float8 source_sum{};
        Float8 target_sum{};
        const u32 end_row = strip.has_column ? strip.end_row : 0;
        for (u32 row = strip.first_row; row < end_row; row += strip.row_step) {
            const Float8 values =
                load8(row_of<T>(args.main.scored, row) + heads.first_value + column);
            Float8 gradient = direct_of(args.main, row);
            float of_source = score_gradient(args.main, row);
            const u32 place =
                corrected ? args.correction_position[args.main.sources.nodes[row]] : NONE;
            if (place < corrected) {
                const Float8 direct = direct_of(args.correction, place);
                store8(row_of<T>(args.correction.output, place) + heads.first_value + column,
                       direct);
                add_scaled(gradient, -1.0f, direct);
                of_source += score_gradient(args.correction, place);
            }
            add_scaled(gradient, of_source, load8(args.source_vector + column));
            add_scaled(source_sum, of_source, values);
            if (row < destinations) {
                const float* figures =
                    row_of<float>(args.saved, row) + heads.values_stride + head_start;
                const float of_target = head_total(heads, figures + TARGET_SHARE, 8);
                add_scaled(gradient, of_target, load8(args.target_vector + column));
                add_scaled(target_sum, of_target, values);
            }
            store8(row_of<T>(args.main.output, row) + heads.first_value + column, gradient);
        }
        float* partials = args.partials + u64(strip.split) * 2 * heads.values_stride;
        write_strip_sums(args.strips, strip, source_sum, partials);
        write_strip_sums(args.strips, strip, target_sum, partials + heads.values_stride);
    });
    if (heads.first_value == 0) return;
    write_residual_gradients<T>(args, args.main, corrected ? 0 : destinations);
    if (corrected) write_residual_gradients<T>(args, args.correction, destinations);
}

} // namespace

TYPED_KERNEL(attention_backward_prepare, AttentionPrepareArgs, TILE, 4, prepare_destinations<T>)
TYPED_KERNEL(attention_backward, AttentionBackwardArgs, TILE, 3, attend_backward<T>)
TYPED_KERNEL(attention_backward_finish, AttentionFinishArgs, STRIP_THREADS, 2, finish_sources<T>)
