// `attention` takes each edge's score, the softmax and the weighted sum in one pass, with a running
// maximum, and saves the sums. A correction is a second launch, which adds to them.
// `attention_join` then sets the heads side by side or averages them, and applies the epilogue.
//
// A thread owns eight columns of a row. common/gather.cuh splits hubs and fixes the order of
// summation. Each edge reads one g, a score, an index and a scale, and nothing is stored by edge.
#include "common/attention.cuh"
#include "common/epilogue.cuh"

inline namespace mirrored {

struct AttentionArgs {
    Gather gather;
    // Its first column is that of g.
    Table scored;
    bool scored_by_node;
    const float* graph_row_scales;
    Heads heads;
    bool is_correction;
    MatrixOut saved;
};

struct AttentionJoinArgs {
    Rows rows;
    Heads heads;
    MatrixIn saved;
    // The scored rows that hold the residual term.
    Source own;
    Epilogue epilogue;
};

} // namespace mirrored

namespace {

template <typename T>
DEVICE void attend(const AttentionArgs& args) {
    const Gather& gather = args.gather;
    const Heads& heads = args.heads;
    const auto own_row = [&](u32 row) {
        return row_of<T>(args.scored.matrix, args.scored_by_node ? gather.rows.nodes[row] : row);
    };
    const auto sum_of = [&](u32 row, const u32* edges, u32 count, u32 step, u32 column) {
        constexpr u32 IN_FLIGHT = 8 / sizeof(T);
        const u32 scores = score_column(heads, column);
        const float target_score = load_score(own_row(row) + scores + 2);
        AttentionSums sums{};
        // The row's own term is always there, so the maximum may start from it.
        sums.shift = leaky_relu(heads, target_score + load_score(own_row(row) + scores));
        for (u32 done = 0; done < count; done += IN_FLIGHT) {
            const u32 live = count - done;
            u32 columns[IN_FLIGHT];
            Packed<T> values[IN_FLIGHT];
            AttentionTerm terms[IN_FLIGHT];
            // The last edge stands in for those that are missing, with a scale of zero.
#pragma unroll
            for (u32 i = 0; i < IN_FLIGHT; ++i) columns[i] = edges[min(done + i, count - 1) * step];
            load_units(args.scored, columns, live, column, values);
            float shift = sums.shift;
#pragma unroll
            for (u32 i = 0; i < IN_FLIGHT; ++i) {
                const u32 source = args.scored.rows ? args.scored.rows[columns[i]] : columns[i];
                terms[i].score =
                    target_score + load_score(row_of<T>(args.scored.matrix, source) + scores);
                terms[i].scale = i < live ? gather.scales.column[columns[i]] : 0.0f;
                shift = fmaxf(shift, leaky_relu(heads, terms[i].score));
            }
            raise_shift(sums, shift);
#pragma unroll
            for (u32 i = 0; i < IN_FLIGHT; ++i) {
                // Read any earlier, the weight takes a register that sm_80 does not have.
                if (i < live) terms[i].scale *= weight_at(gather, edges + (done + i) * step);
                add_term(sums, heads, {terms[i].score, shift, terms[i].scale, 1.0f},
                         unpack(values[i]));
            }
        }
        return sums;
    };
    const auto finish = [&](u32 row, u32 column, AttentionSums sums) {
        const RowHead head = head_of<Term::Scaled>(gather, row);
        scale(sums, head.scale / args.graph_row_scales[head.node]);
        const T* own = own_row(row);
        const T* own_scores = own + score_column(heads, column);
        const float own_score = load_score(own_scores + 2) + load_score(own_scores);
        add_term(sums, heads, {own_score, sums.shift, 1.0f, 1.0f},
                 load8(own + heads.first_value + column));
        float* saved = row_of<float>(args.saved, row);
        float2* totals = reinterpret_cast<float2*>(saved + totals_column(heads, column));
        if (args.is_correction) {
            // Its terms are not in the softmax's divisor, so the totals stay.
            scale(sums, expf(sums.shift - totals->x));
            add(sums.values, load8(saved + column));
            add(sums.sloped_values, load8(saved + heads.values_stride + column));
        } else {
            const float log_divisor = sums.shift + logf(sums.total);
            scale(sums, 1.0f / sums.total);
            *totals = {log_divisor, sums.sloped_total};
        }
        store8(saved + column, sums.values);
        store8(saved + heads.values_stride + column, sums.sloped_values);
    };
    attend_rows(gather, sum_of, finish);
}

template <typename T>
DEVICE void join_heads(const AttentionJoinArgs& args) {
    const Heads& heads = args.heads;
    for_each_unit(*args.rows.count, args.epilogue.output.stride, [&](u32 row, u32 column) {
        const u32 node = args.rows.nodes[row];
        const float* sums = row_of<float>(args.saved, row);
        Float8 joined{};
        if (heads.is_averaged) {
            for (u32 head = 0; head < heads.count; ++head)
                add_scaled(joined, 1.0f / float(heads.count),
                           load8(sums + head * heads.head_stride + column));
        } else if (heads.width == heads.head_stride) {
            joined = load8(sums + column);
        } else {
#pragma unroll
            for (u32 i = 0; i < 8; ++i) {
                const u32 head = (column + i) / heads.width;
                if (head < heads.count)
                    joined[i] = sums[head * heads.head_stride + (column + i) % heads.width];
            }
        }
        if (heads.first_value > 0) add(joined, load8(row_of<T>(args.own, row, node) + column));
        store_product<T>(args.epilogue, row, node, column, joined);
    });
}

} // namespace

TYPED_KERNEL(attention, AttentionArgs, TILE, 3, attend<T>)
TYPED_KERNEL(attention_join, AttentionJoinArgs, TILE, 4, join_heads<T>)
