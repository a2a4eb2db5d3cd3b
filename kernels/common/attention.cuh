// What attention's kernels share. crates/engine/src/backend/attention.rs defines the heads and the
// scored rows.
//
// Every head is padded, so a unit of eight columns lies in one head, and its thread works out that
// head's weights for itself. That costs an exponential an edge, and spares every exchange of lanes.
#pragma once
#include "gather.cuh"

inline namespace mirrored {

constexpr u32 SCORE_COLUMNS = 4;

struct Heads {
    u32 count;
    u32 width;
    u32 head_stride;
    u32 first_value;
    u32 values_stride;
    bool is_averaged;
    // That of the leaky ReLU below zero.
    float slope;
};

} // namespace mirrored

// The column of the source's score, for the head that has this column of g. The target's is two on.
DEVICE u32 score_column(const Heads& heads, u32 column) {
    return heads.first_value + heads.values_stride + SCORE_COLUMNS * (column / heads.head_stride);
}

DEVICE float load_score(const float* from) { return *from; }

DEVICE float load_score(const bf16* from) {
    const u32 pair = *reinterpret_cast<const u32*>(from);
    return low_bf16(pair) + high_bf16(pair);
}

DEVICE float slope_at(const Heads& heads, float score) { return score > 0.0f ? 1.0f : heads.slope; }

DEVICE float leaky_relu(const Heads& heads, float score) { return score * slope_at(heads, score); }

// Sums under the weights exp(exponent − shift), and under those times the leaky ReLU's slope.
struct AttentionSums {
    Float8 values;
    Float8 sloped_values;
    float total;
    float sloped_total;
    float shift;
};

DEVICE void scale(AttentionSums& sums, float factor) {
    scale(sums.values, factor);
    scale(sums.sloped_values, factor);
    sums.total *= factor;
    sums.sloped_total *= factor;
}

// Raises the shift to this, if it is lower.
DEVICE void raise_shift(AttentionSums& sums, float shift) {
    if (!(shift > sums.shift)) return;
    scale(sums, expf(sums.shift - shift));
    sums.shift = shift;
}

DEVICE void add(AttentionSums& sums, const AttentionSums& other) {
    raise_shift(sums, other.shift);
    const float factor = expf(other.shift - sums.shift);
    add_scaled(sums.values, factor, other.values);
    add_scaled(sums.sloped_values, factor, other.sloped_values);
    sums.total += factor * other.total;
    sums.sloped_total += factor * other.sloped_total;
}

struct AttentionTerm {
    // Before the leaky ReLU.
    float score;
    float shift;
    float scale;
    // Its factor in the sloped total.
    float counted;
};

DEVICE void add_term(AttentionSums& sums, const Heads& heads, const AttentionTerm& term,
                     const Float8& values) {
    const float weight = term.scale * expf(leaky_relu(heads, term.score) - term.shift);
    const float sloped_weight = weight * slope_at(heads, term.score);
    add_scaled(sums.values, weight, values);
    add_scaled(sums.sloped_values, sloped_weight, values);
    sums.total += weight;
    sums.sloped_total += sloped_weight * term.counted;
}

// Called by the whole grid, with the two functions that `for_each_hub_unit` takes.
template <typename Sum, typename Finish>
DEVICE void attend_rows(const Gather& gather, Sum sum_of, Finish finish) {
    const u32 rows = *gather.rows.count;
    for_each_hub_unit<AttentionSums>(
        gather,
        [&](u32 row, const u32* edges, u32 count, u32 step, u32 column) {
            // A thread past the last column has no edges, but still reads a head's scores.
            return sum_of(row, edges, count, step, min(column, gather.stride - 8));
        },
        finish);
    for_each_unit(rows, gather.stride, [&](u32 row, u32 column) {
        const EdgeList list = list_of(gather, row);
        if (list.degree <= THREAD_EDGES)
            finish(row, column, sum_of(row, list.columns, list.degree, 1, column));
    });
}

// Called by the whole grid. A group of `lanes` lanes owns one head of a row, and each lane calls
// `visit(row, head, first_column, end_column)`: its units lie `8 * lanes` columns apart. A warp's
// groups loop together, so that they can exchange sums, and one without a head gets no columns.
template <typename Visit>
DEVICE void for_each_head(const Heads& heads, u32 rows, u32 lanes, Visit visit) {
    const u32 groups_a_warp = WARP / lanes;
    const u64 items = u64(rows) * heads.count;
    for (u64 first = u64(warp_in_grid()) * groups_a_warp; first < items;
         first += u64(warps_in_grid()) * groups_a_warp) {
        const u64 item = first + lane_index() / lanes;
        const bool is_live = item < items;
        const u32 head = u32(item % heads.count);
        visit(is_live ? u32(item / heads.count) : 0, head,
              head * heads.head_stride + 8 * (lane_index() % lanes),
              is_live ? (head + 1) * heads.head_stride : 0);
    }
}

// Whether a lane with these columns is the first of a group that has a head.
DEVICE bool leads_head(const Heads& heads, u32 first_column, u32 end_column) {
    return first_column + heads.head_stride == end_column;
}

// A saved row is the sum, the sloped sum, and then for each unit the logarithm of the softmax's
// divisor and the sloped total.
DEVICE u32 totals_column(const Heads& heads, u32 column) {
    return 2 * heads.values_stride + column / 4;
}
