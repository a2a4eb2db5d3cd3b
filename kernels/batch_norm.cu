// output = mask(activation(n · weight + bias)), where n = (input − mean) · inverse deviation, by
// column; and the backward pass, which with g = gradient · slope is
// weight · inverse deviation · (g − mean(g) − n · mean(g n)).
//
// Each direction first makes two sums over the rows for every column, whose splits
// kernels/sum_partials.cu adds, and then rewrites the rows. So each input is read twice and the
// output is written once. Stored moments need no sums. A thread keeps to eight columns and holds
// their figures in registers, and common/strips.cuh fixes the order of summation.

#include "common/activation.cuh"
#include "common/mask.cuh"
#include "common/strips.cuh"

inline namespace mirrored {

struct ColumnNorm {
    Strips strips;
    MatrixIn input;
    const float* weight;
    const float* bias;
    Activation activation;
    // As PartialSums has them: two vectors for each split.
    float* partials;
};

struct BatchNormArgs {
    ColumnNorm norm;
    float epsilon;
    float momentum;
    // Null if the moments are the rows' own.
    const float* stored_mean;
    const float* stored_variance;
    // With d the difference from `origin_at`: each column's Σ d, and then its Σ d².
    const float* totals;
    // The means, and then the inverse deviations.
    float* statistics;
    // The running means, and then the running variances. It may be null.
    float* running;
    Mask mask;
    MatrixOut output;
};

struct BatchNormBackwardArgs {
    ColumnNorm norm;
    const float* statistics;
    // These are Σ g n and Σ g, once the splits have been added.
    const float* weight_gradient;
    const float* bias_gradient;
    MatrixOut gradient;
};

} // namespace mirrored

namespace {

DEVICE void write_both_sums(const ColumnNorm& norm, const Strip& strip, const Float8& first,
                            const Float8& second) {
    float* partial = norm.partials + u64(strip.split) * 2 * norm.strips.stride;
    write_strip_sums(norm.strips, strip, first, partial);
    write_strip_sums(norm.strips, strip, second, partial + norm.strips.stride);
}

// Measuring from here keeps a large mean from cancelling the variance. It is the mean of a few
// rows, because one alone may be a hub's, and lie far from the rest.
template <typename T>
DEVICE Float8 origin_at(const ColumnNorm& norm, u32 column) {
    constexpr u32 FEW_ROWS = 16;
    const u32 rows = min(*norm.strips.rows.count, FEW_ROWS);
    Float8 origin = load8(row_of<T>(norm.input, 0) + column);
    Float8 sum{};
#pragma unroll 4
    for (u32 row = 1; row < rows; ++row) {
        Float8 difference = load8(row_of<T>(norm.input, row) + column);
        add_scaled(difference, -1.0f, origin);
        add(sum, difference);
    }
    add_scaled(origin, __frcp_rn(float(rows)), sum);
    return origin;
}

template <typename T>
DEVICE void sum_differences(const BatchNormArgs& args) {
    const ColumnNorm& norm = args.norm;
    for_each_strip(norm.strips, [&](const Strip& strip) {
        Float8 sums{};
        Float8 squares{};
        if (strip.has_column) {
            const auto fetch = [&](u32 row) {
                return load_packed(row_of<T>(norm.input, row) + strip.column);
            };
            const Float8 origin = origin_at<T>(norm, strip.column);
            strip.for_each_row<T>(fetch, [&](u32, const Packed<T>& unit) {
                const Float8 x = unpack(unit);
#pragma unroll
                for (u32 i = 0; i < 8; ++i) {
                    const float difference = x[i] - origin[i];
                    sums[i] += difference;
                    squares[i] = fmaf(difference, difference, squares[i]);
                }
            });
        }
        write_both_sums(norm, strip, sums, squares);
    });
}

struct ColumnMoments {
    Float8 mean;
    Float8 variance;
};

template <typename T>
DEVICE ColumnMoments moments_at(const BatchNormArgs& args, u32 column) {
    if (args.stored_mean)
        return {load8(args.stored_mean + column), load8(args.stored_variance + column)};
    const float per_row = __frcp_rn(float(*args.norm.strips.rows.count));
    const Float8 sums = load8(args.totals + column);
    const Float8 squares = load8(args.totals + args.norm.strips.stride + column);
    ColumnMoments moments{origin_at<T>(args.norm, column), {}};
#pragma unroll
    for (u32 i = 0; i < 8; ++i) {
        const float shift = sums[i] * per_row;
        const float variance = squares[i] * per_row - shift * shift;
        moments.mean[i] += shift;
        // This form lets NaN through.
        moments.variance[i] = variance < 0.0f ? 0.0f : variance;
    }
    return moments;
}

DEVICE void move_towards(float* running, float momentum, Float8 newest) {
    Float8 figures = load8(running);
    add_scaled(newest, -1.0f, figures);
    add_scaled(figures, momentum, newest);
    store8(running, figures);
}

DEVICE void keep_statistics(const BatchNormArgs& args, u32 column, ColumnMoments moments,
                            const Float8& inverse_deviation) {
    const u32 rows = *args.norm.strips.rows.count;
    const u32 stride = args.norm.strips.stride;
    store8(args.statistics + column, moments.mean);
    store8(args.statistics + stride + column, inverse_deviation);
    if (!args.running || rows == 1) return;
    scale(moments.variance, float(rows) * __frcp_rn(float(rows - 1)));
    move_towards(args.running + column, args.momentum, moments.mean);
    move_towards(args.running + stride + column, args.momentum, moments.variance);
}

// The map from eight columns of the input to those of the activation's output. Both directions use
// it, so they agree on which side of the activation's kink a value lies.
struct ColumnMap {
    Float8 mean;
    Float8 inverse_deviation;
    // The weight times the inverse deviation.
    Float8 gain;
    Float8 bias;

    DEVICE ColumnMap(const ColumnNorm& norm, u32 column, const Float8& mean,
                     const Float8& inverse_deviation)
        : mean(mean), inverse_deviation(inverse_deviation), gain(load8(norm.weight + column)),
          bias(load8(norm.bias + column)) {
#pragma unroll
        for (u32 i = 0; i < 8; ++i) gain[i] *= inverse_deviation[i];
    }

    // The parameters' padding is zero, and so is the result's.
    template <typename T>
    DEVICE Float8 output(Activation activation, Float8 x) const {
#pragma unroll
        for (u32 i = 0; i < 8; ++i) x[i] = fmaf(x[i] - mean[i], gain[i], bias[i]);
        activate<T>(activation, x);
        return x;
    }
};

template <typename T>
struct NodeUnit {
    Packed<T> input;
    u32 node;
};

template <typename T>
DEVICE void normalize_columns(const BatchNormArgs& args) {
    const ColumnNorm& norm = args.norm;
    const StepMask mask(args.mask);
    for_each_strip(norm.strips, [&](const Strip& strip) {
        if (!strip.has_column || strip.first_row >= strip.end_row) return;
        const u32 column = strip.column;
        const ColumnMoments moments = moments_at<T>(args, column);
        Float8 inverse_deviation;
#pragma unroll
        for (u32 i = 0; i < 8; ++i)
            inverse_deviation[i] = rsqrtf(moments.variance[i] + args.epsilon);
        // Every thread of these columns has the same figures, and the one with row 0 keeps them.
        if (!args.stored_mean && strip.first_row == 0)
            keep_statistics(args, column, moments, inverse_deviation);

        const ColumnMap map(norm, column, moments.mean, inverse_deviation);
        const auto fetch = [&](u32 row) {
            return NodeUnit<T>{load_packed(row_of<T>(norm.input, row) + column),
                               mask.drops() ? norm.strips.rows.nodes[row] : 0};
        };
        strip.for_each_row<T>(fetch, [&](u32 row, const NodeUnit<T>& unit) {
            Float8 y = map.output<T>(norm.activation, unpack(unit.input));
            mask.apply(mask.row(unit.node), column, y);
            store8(row_of<T>(args.output, row) + column, y);
        });
    });
}

template <typename T>
struct GradientUnit {
    Packed<T> input;
    Packed<T> gradient;
};

DEVICE ColumnMap saved_map(const BatchNormBackwardArgs& args, u32 column) {
    const float* means = args.statistics + column;
    return {args.norm, column, load8(means), load8(means + args.norm.strips.stride)};
}

// Calls `visit(row, n, g)` for the thread's rows.
template <typename T, typename Visit>
DEVICE void for_each_gated_row(const BatchNormBackwardArgs& args, const Strip& strip,
                               const ColumnMap& map, Visit visit) {
    const auto fetch = [&](u32 row) {
        return GradientUnit<T>{load_packed(row_of<T>(args.norm.input, row) + strip.column),
                               load_packed(row_of<T>(args.gradient, row) + strip.column)};
    };
    strip.for_each_row<T>(fetch, [&](u32 row, const GradientUnit<T>& unit) {
        Float8 x = unpack(unit.input);
        Float8 g = unpack(unit.gradient);
        apply_slope(args.norm.activation, map.output<T>(args.norm.activation, x), g);
#pragma unroll
        for (u32 i = 0; i < 8; ++i) x[i] = (x[i] - map.mean[i]) * map.inverse_deviation[i];
        visit(row, x, g);
    });
}

template <typename T>
DEVICE void sum_affine_gradients(const BatchNormBackwardArgs& args) {
    for_each_strip(args.norm.strips, [&](const Strip& strip) {
        Float8 weight_sums{};
        Float8 bias_sums{};
        const auto add_row = [&](u32, const Float8& n, const Float8& g) {
            add(bias_sums, g);
#pragma unroll
            for (u32 i = 0; i < 8; ++i) weight_sums[i] = fmaf(g[i], n[i], weight_sums[i]);
        };
        if (strip.has_column)
            for_each_gated_row<T>(args, strip, saved_map(args, strip.column), add_row);
        write_both_sums(args.norm, strip, weight_sums, bias_sums);
    });
}

template <typename T>
DEVICE void unwind_columns(const BatchNormBackwardArgs& args) {
    const float per_row = __frcp_rn(float(*args.norm.strips.rows.count));
    for_each_strip(args.norm.strips, [&](const Strip& strip) {
        if (!strip.has_column) return;
        const ColumnMap map = saved_map(args, strip.column);
        const Float8 weight_sums = load8(args.weight_gradient + strip.column);
        const Float8 bias_sums = load8(args.bias_gradient + strip.column);
        for_each_gated_row<T>(args, strip, map, [&](u32 row, const Float8& n, Float8 g) {
#pragma unroll
            for (u32 i = 0; i < 8; ++i)
                g[i] = map.gain[i] * (g[i] - per_row * fmaf(n[i], weight_sums[i], bias_sums[i]));
            store8(row_of<T>(args.gradient, row) + strip.column, g);
        });
    });
}

} // namespace

TYPED_KERNEL(batch_norm_sums, BatchNormArgs, STRIP_THREADS, 2, sum_differences<T>)
TYPED_KERNEL(batch_norm, BatchNormArgs, STRIP_THREADS, 2, normalize_columns<T>)
TYPED_KERNEL(batch_norm_backward_sums, BatchNormBackwardArgs, STRIP_THREADS, 2,
             sum_affine_gradients<T>)
TYPED_KERNEL(batch_norm_backward, BatchNormBackwardArgs, STRIP_THREADS, 2, unwind_columns<T>)
