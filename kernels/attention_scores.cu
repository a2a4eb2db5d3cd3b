// Copies each row's products, and sets each head's two scores beside them. With a baseline, g is
// less the baseline's, and the scores are the baseline's.
//
// A group of lanes owns one head of a row. Each element is read once and written once.
#include "common/attention.cuh"

inline namespace mirrored {

struct AttentionScoresArgs {
    Rows rows;
    Heads heads;
    // Of a group: a power of two, at most 32.
    u32 lanes;
    MatrixIn products;
    const float* source_vector;
    const float* target_vector;
    MatrixIn baseline;
    // Null if there is no baseline.
    const u32* baseline_position;
    MatrixOut output;
};

} // namespace mirrored

namespace {

DEVICE void store_score(float* to, float score) { *reinterpret_cast<float2*>(to) = {score, 0.0f}; }

DEVICE void store_score(bf16* to, float score) {
    const float rounded = low_bf16(pack_bf16(score, 0.0f));
    *reinterpret_cast<u32*>(to) = pack_bf16(rounded, score - rounded);
}

template <typename T>
DEVICE void score_rows(const AttentionScoresArgs& args) {
    const Heads& heads = args.heads;
    const u32 rows = *args.rows.count;
    for_each_head(heads, rows, args.lanes, [&](u32 row, u32 head, u32 first, u32 end) {
        const T* from = row_of<T>(args.products, row);
        const T* baseline =
            args.baseline_position
                ? row_of<T>(args.baseline, args.baseline_position[args.rows.nodes[row]])
                : nullptr;
        T* to = row_of<T>(args.output, row);
        float source_score = 0.0f;
        float target_score = 0.0f;
        for (u32 column = first; column < end; column += 8 * args.lanes) {
            Float8 values = load8(from + heads.first_value + column);
            source_score += dot(values, load8(args.source_vector + column));
            target_score += dot(values, load8(args.target_vector + column));
            if (baseline) add_scaled(values, -1.0f, load8(baseline + heads.first_value + column));
            store8(to + heads.first_value + column, values);
        }
        source_score = group_sum(source_score, args.lanes);
        target_score = group_sum(target_score, args.lanes);
        if (!leads_head(heads, first, end)) return;
        const u32 scores = score_column(heads, first);
        store_score(to + scores, baseline ? load_score(baseline + scores) : source_score);
        store_score(to + scores + 2, baseline ? load_score(baseline + scores + 2) : target_score);
        if (head + 1 == heads.count && heads.count % 2 == 1) {
            store_score(to + scores + SCORE_COLUMNS, 0.0f);
            store_score(to + scores + SCORE_COLUMNS + 2, 0.0f);
        }
    });
    if (heads.first_value == 0) return;
    for_each_unit(rows, heads.first_value, [&](u32 row, u32 column) {
        store_packed(row_of<T>(args.output, row) + column,
                     load_packed(row_of<T>(args.products, row) + column));
    });
}

} // namespace

TYPED_KERNEL(attention_scores, AttentionScoresArgs, 256, 4, score_rows<T>)
