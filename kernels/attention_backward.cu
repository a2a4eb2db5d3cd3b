// For one head, let d be a destination's gradient, z its sum, α an edge's weight and λ the leaky
// ReLU's slope there. The edge's score has the gradient λ α (d · g − d · z). Dot products add up
// over a head's units, so each thread finds its own unit's share, and only the last kernel adds
// them.
//
// `attention_backward_prepare` writes what each destination tells its sources.
// `attention_backward` makes α again over each source's transposed edges, and sums α d and the
// share of the source's score. It runs once more for a correction.
// `attention_backward_finish` writes the products' gradients, and sums those of the two vectors
// over the strips of common/strips.cuh.
//
// Each edge reads one d in the element type, 16 bytes of figures a head, an index and a scale.
#include "common/attention.cuh"
#include "common/strips.cuh"

inline namespace mirrored {

// By destination.
struct AttentionTold {
    // It lies as g does. Where the heads are averaged, it is not yet divided by their number.
    MatrixOut gradient;
    // Four a head, in the order of `Figures`.
    float* figures;
    // One a head: the gradient of the target's score.
    float* target_gradients;
};

struct AttentionPrepareArgs {
    Rows destinations;
    Heads heads;
    // Of a group: a power of two, at most 32.
    u32 lanes;
    const float* graph_row_scales;
    MatrixIn scored;
    MatrixIn gradient;
    MatrixIn saved;
    AttentionTold told;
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
    // What the destinations have told.
    Table gradient;
    const float* figures;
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
    const float* target_gradients;
    const float* source_vector;
    const float* target_vector;
    // As PartialSums has them.
    float* partials;
};

} // namespace mirrored

namespace {

struct alignas(16) Figures {
    float target_score;
    float log_divisor;
    // d · z.
    float along_sum;
    // The inverse of the graph's scale of the row.
    float row_factor;
};

// A head's factor in the output.
DEVICE float head_share(const Heads& heads) {
    return heads.is_averaged ? 1.0f / float(heads.count) : 1.0f;
}

DEVICE float widened(float value) { return value; }

DEVICE float widened(bf16 value) { return low_bf16(value.bits); }

// The output's gradient for the unit of g at this column.
template <typename T>
DEVICE Float8 unit_of_output(const Heads& heads, const T* of_output, u32 column) {
    const u32 within = column % heads.head_stride;
    if (heads.is_averaged) return load8(of_output + within);
    if (heads.width == heads.head_stride) return load8(of_output + column);
    const T* of_unit = of_output + column / heads.head_stride * heads.width + within;
    Float8 gradient{};
#pragma unroll
    for (u32 i = 0; i < 8; ++i)
        if (within + i < heads.width) gradient[i] = widened(of_unit[i]);
    return gradient;
}

template <typename T>
DEVICE void prepare_destinations(const AttentionPrepareArgs& args) {
    const Heads& heads = args.heads;
    const u32 rows = *args.destinations.count;
    for_each_head(heads, rows, args.lanes, [&](u32 row, u32 head, u32 first, u32 end) {
        const float* saved = row_of<float>(args.saved, row);
        float along_sum = 0.0f;
        float along_sloped = 0.0f;
        for (u32 column = first; column < end; column += 8 * args.lanes) {
            const Float8 gradient = unit_of_output(heads, row_of<T>(args.gradient, row), column);
            along_sum += dot(gradient, load8(saved + column));
            along_sloped += dot(gradient, load8(saved + heads.values_stride + column));
            store8(row_of<T>(args.told.gradient, row) + column, gradient);
        }
        along_sum = head_share(heads) * group_sum(along_sum, args.lanes);
        along_sloped = head_share(heads) * group_sum(along_sloped, args.lanes);
        if (!leads_head(heads, first, end)) return;
        const float* totals = saved + totals_column(heads, first);
        const u64 place = u64(row) * heads.count + head;
        reinterpret_cast<Figures*>(args.told.figures)[place] = {
            load_score(row_of<T>(args.scored, row) + score_column(heads, first) + 2), totals[0],
            along_sum, 1.0f / args.graph_row_scales[args.destinations.nodes[row]]};
        args.told.target_gradients[place] = along_sloped - along_sum * totals[1];
    });
}

template <typename T>
DEVICE void attend_backward(const AttentionBackwardArgs& args) {
    const Gather& gather = args.gather;
    const Heads& heads = args.heads;
    const auto source_score_of = [&](u32 row, u32 column) {
        return load_score(row_of<T>(args.side.scored, row) + score_column(heads, column));
    };
    // Those of the first destination, for this column's head.
    const auto figures_at = [&](u32 column) {
        return reinterpret_cast<const Figures*>(args.figures) + column / heads.head_stride;
    };
    const auto sum_of = [&](u32 row, const u32* edges, u32 count, u32 step, u32 column) {
        constexpr u32 IN_FLIGHT = 8 / sizeof(T);
        const float source_score = source_score_of(row, column);
        const Figures* of_head = figures_at(column);
        AttentionSums sums{};
        for (u32 done = 0; done < count; done += IN_FLIGHT) {
            const u32 live = count - done;
            u32 destinations[IN_FLIGHT];
            Packed<T> gradients[IN_FLIGHT];
            AttentionTerm terms[IN_FLIGHT];
#pragma unroll
            for (u32 i = 0; i < IN_FLIGHT; ++i)
                destinations[i] = edges[min(done + i, count - 1) * step];
            load_units(args.gradient, destinations, live, column, gradients);
#pragma unroll
            for (u32 i = 0; i < IN_FLIGHT; ++i) {
                const Figures told = of_head[u64(destinations[i]) * heads.count];
                const float scale =
                    i < live ? told.row_factor * gather.scales.column[destinations[i]] : 0.0f;
                terms[i] = {told.target_score + source_score, told.log_divisor, scale,
                            told.along_sum};
            }
#pragma unroll
            for (u32 i = 0; i < IN_FLIGHT; ++i) {
                if (i < live) terms[i].scale *= weight_at(gather, edges + (done + i) * step);
                add_term(sums, heads, terms[i], unpack(gradients[i]));
            }
        }
        return sums;
    };
    const auto finish = [&](u32 row, u32 column, AttentionSums sums) {
        scale(sums, gather.scales.row[row]);
        if (row < *args.destinations.count) {
            const Figures own = figures_at(column)[u64(row) * heads.count];
            const float score = own.target_score + source_score_of(row, column);
            add_term(sums, heads, {score, own.log_divisor, 1.0f, own.along_sum},
                     load8(row_of<T>(args.gradient.matrix, row) + column));
        }
        const Float8 values = load8(row_of<T>(args.side.scored, row) + heads.first_value + column);
        const u64 element = u64(row) * heads.values_stride + column;
        scale(sums.values, head_share(heads));
        store8(args.side.direct + element, sums.values);
        // d · z is the whole head's, so one unit takes it. A correction's terms are not in z's
        // divisor.
        const bool takes_total = column % heads.head_stride == 0 && !args.is_correction;
        args.side.shares[element / 8] = head_share(heads) * dot(values, sums.sloped_values) -
                                        (takes_total ? sums.sloped_total : 0.0f);
    };
    attend_rows(gather, sum_of, finish);
}

// The sum of a head's shares.
DEVICE float head_total(const Heads& heads, const float* shares) {
    float total = 0.0f;
    for (u32 unit = 0; unit < heads.head_stride / 8; ++unit) total += shares[unit];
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
                              side.shares + (u64(row) * heads.values_stride + head_start) / 8);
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
                const float of_target =
                    args.target_gradients[u64(row) * heads.count + column / heads.head_stride];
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
