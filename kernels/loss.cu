// Softmax and sigmoid cross-entropy and the squared error, Σ w · loss / Σ w over the rows, with the
// logits' gradient.
//
// Eight lanes own a row. Each row's term goes to scratch, and the block that ends last adds the
// terms in an order that their number alone fixes.

#include "common/matrix.cuh"
#include "common/warp.cuh"

inline namespace mirrored {

constexpr u32 LOSS_THREADS = 256;
constexpr u32 LOSS_LANES = 8;

struct LossArgs {
    Rows rows;
    MatrixIn logits;
    // Two of these are null. A node has a class, or for each column a flag that is negative if
    // unknown, or a quantity that is then NaN.
    const i32* classes;
    const i8* flags;
    const float* quantities;
    // All are 1 if this is null.
    const float* class_weights;
    // Σ w is this step's element of `given_weights`, or else what `loss_weight` writes to
    // `total_weight`. If both are null, it is the number of rows.
    const float* given_weights;
    float* total_weight;
    float* row_terms;
    u32* arrivals;
    const u32* step;
    u32 steps_per_epoch;
    float* losses;
    MatrixOut gradient;
};

} // namespace mirrored

namespace {

// Writes the sum over the rows of `term(row, node)`, on which a row's lanes agree.
template <typename Term>
DEVICE void sum_row_terms(const LossArgs& args, float* total, Term term) {
    const u32 rows = *args.rows.count;
    for (u32 row = thread_in_grid() / LOSS_LANES; row < rows;
         row += threads_in_grid() / LOSS_LANES) {
        const float value = term(row, args.rows.nodes[row]);
        if (threadIdx.x % LOSS_LANES == 0) args.row_terms[row] = value;
    }
    if (!arrives_last(args.arrivals, gridDim.x)) return;
    write_block_sum<LOSS_THREADS>(rows, total,
                                  [&](u32 row) { return __ldcg(args.row_terms + row); });
}

// Calls `visit(column)` for this lane's units of a row.
template <typename Visit>
DEVICE void for_each_class_unit(const LossArgs& args, Visit visit) {
    for (u32 column = threadIdx.x % LOSS_LANES * 8; column < args.logits.stride;
         column += LOSS_LANES * 8)
        visit(column);
}

DEVICE float class_weight(const LossArgs& args, u32 index) {
    return args.class_weights ? args.class_weights[index] : 1.0f;
}

// Padding is unknown.
DEVICE i32 flag_of(const LossArgs& args, u32 node, u32 column) {
    return column < args.logits.width ? args.flags[u64(node) * args.logits.width + column] : -1;
}

DEVICE float quantity_of(const LossArgs& args, u32 node, u32 column) {
    const u32 width = args.logits.width;
    return column < width ? args.quantities[u64(node) * width + column] : NAN;
}

DEVICE bool is_known(float quantity) { return quantity == quantity; }

DEVICE void sum_loss_weights(const LossArgs& args) {
    sum_row_terms(args, args.total_weight, [&](u32, u32 node) {
        if (args.classes) return class_weight(args, args.classes[node]);
        float sum = 0.0f;
        for (u32 column = threadIdx.x % LOSS_LANES; column < args.logits.width;
             column += LOSS_LANES) {
            if (args.quantities) {
                sum += float(is_known(quantity_of(args, node, column)));
            } else if (const i32 flag = flag_of(args, node, column); flag >= 0) {
                sum += class_weight(args, 2 * column + flag);
            }
        }
        return warp_sum<LOSS_LANES>(sum);
    });
}

template <typename T>
DEVICE float softmax_row(const LossArgs& args, u32 row, u32 node, float share) {
    const u32 label = args.classes[node];
    const float weight = share * class_weight(args, label);
    const float* logits = row_of<float>(args.logits, row);
    const auto load = [&](u32 column) {
        Float8 x = load8(logits + column);
#pragma unroll
        for (u32 i = 0; i < 8; ++i) x[i] = column + i < args.logits.width ? x[i] : -INFINITY;
        return x;
    };

    float largest = -INFINITY, sum = 0.0f;
    for_each_class_unit(args, [&](u32 column) {
        const Float8 x = load(column);
#pragma unroll
        for (u32 i = 0; i < 8; ++i) largest = fmaxf(largest, x[i]);
    });
    largest = warp_max<LOSS_LANES>(largest);
    for_each_class_unit(args, [&](u32 column) {
        const Float8 x = load(column);
#pragma unroll
        for (u32 i = 0; i < 8; ++i) sum += expf(x[i] - largest);
    });
    sum = warp_sum<LOSS_LANES>(sum);
    const float per_sum = __frcp_rn(sum);
    for_each_class_unit(args, [&](u32 column) {
        Float8 x = load(column);
#pragma unroll
        for (u32 i = 0; i < 8; ++i)
            x[i] = weight * (expf(x[i] - largest) * per_sum - float(column + i == label));
        store8(row_of<T>(args.gradient, row) + column, x);
    });
    return weight * (largest - logits[label] + logf(sum));
}

template <typename T>
DEVICE float sigmoid_row(const LossArgs& args, u32 row, u32 node, float share) {
    float sum = 0.0f;
    for_each_class_unit(args, [&](u32 column) {
        const Float8 logits = load8(row_of<float>(args.logits, row) + column);
        Float8 gradient{};
#pragma unroll
        for (u32 i = 0; i < 8; ++i) {
            const i32 flag = flag_of(args, node, column + i);
            if (flag < 0) continue;
            const float weight = share * class_weight(args, 2 * (column + i) + flag);
            const float x = logits[i], power = expf(-fabsf(x));
            gradient[i] =
                weight * ((x >= 0.0f ? 1.0f : power) * __frcp_rn(1.0f + power) - float(flag));
            sum += weight * (fmaxf(x, 0.0f) - x * float(flag) + log1pf(power));
        }
        store8(row_of<T>(args.gradient, row) + column, gradient);
    });
    return warp_sum<LOSS_LANES>(sum);
}

template <typename T>
DEVICE float squared_error_row(const LossArgs& args, u32 row, u32 node, float share) {
    float sum = 0.0f;
    for_each_class_unit(args, [&](u32 column) {
        Float8 values = load8(row_of<float>(args.logits, row) + column);
#pragma unroll
        for (u32 i = 0; i < 8; ++i) {
            const float quantity = quantity_of(args, node, column + i);
            const float error = is_known(quantity) ? values[i] - quantity : 0.0f;
            values[i] = 2.0f * share * error;
            sum += share * error * error;
        }
        store8(row_of<T>(args.gradient, row) + column, values);
    });
    return warp_sum<LOSS_LANES>(sum);
}

template <typename T>
DEVICE void mean_loss(const LossArgs& args) {
    const u32 step = *args.step % args.steps_per_epoch;
    const float total_weight = args.given_weights  ? args.given_weights[step]
                               : args.total_weight ? *args.total_weight
                                                   : float(*args.rows.count);
    const float share = total_weight > 0.0f ? __frcp_rn(total_weight) : 0.0f;
    sum_row_terms(args, args.losses + step, [&](u32 row, u32 node) {
        if (args.quantities) return squared_error_row<T>(args, row, node, share);
        return args.classes ? softmax_row<T>(args, row, node, share)
                            : sigmoid_row<T>(args, row, node, share);
    });
}

} // namespace

KERNEL(loss_weight, LossArgs, LOSS_THREADS, 4, sum_loss_weights)
TYPED_KERNEL(loss, LossArgs, LOSS_THREADS, 3, mean_loss<T>)
