// output = mask(activation(n · weight + bias)), where n = (input − mean) · inverse deviation; and
// the backward pass, which with g = gradient · slope · weight is
// inverse deviation · (g − mean(g) − n · mean(g n)).
//
// `lanes` lanes own a row and hold a panel of it in registers, 16 values each, while the next row
// loads. Up to 512 columns the panel is the row, and each element is read once and written once.
// Further columns are read again through the cache. The width alone fixes the order of a row's
// sums.

#include "common/activation.cuh"
#include "common/mask.cuh"
#include "common/split.cuh"
#include "common/warp.cuh"

inline namespace mirrored {

constexpr u32 LAYER_NORM_THREADS = 128;
// Units of eight columns that a lane holds.
constexpr u32 LAYER_NORM_UNITS = 2;
constexpr u32 LAYER_NORM_SPLIT_ROWS = 32;

struct Norm {
    Rows rows;
    MatrixIn input;
    const float* weight;
    const float* bias;
    Activation activation;
    // A power of two, at most 32.
    u32 lanes;
};

struct LayerNormArgs {
    Norm norm;
    float epsilon;
    Mask mask;
    // Each row's mean and inverse deviation.
    float* statistics;
    MatrixOut output;
};

struct LayerNormBackwardArgs {
    Norm norm;
    const float* statistics;
    MatrixOut gradient;
    u32 splits;
    // As PartialSums has them.
    float* partials;
};

} // namespace mirrored

namespace {

// A lane's columns: every `step`-th unit from `first` on. The first few are in its registers.
struct LaneColumns {
    u32 first, step, end;

    // Lanes without a live row have no columns, but still take part in shuffles.
    DEVICE LaneColumns(const Norm& norm, u32 panel, bool live)
        : first((panel * LAYER_NORM_UNITS * norm.lanes + (threadIdx.x & (norm.lanes - 1))) * 8),
          step(norm.lanes * 8), end(live ? norm.input.stride : 0) {}

    // Calls `visit(unit, column)`.
    template <typename Visit>
    DEVICE void held(Visit visit) const {
#pragma unroll
        for (u32 unit = 0; unit < LAYER_NORM_UNITS; ++unit)
            if (first + unit * step < end) visit(unit, first + unit * step);
    }

    // Calls `visit(values, column)` on the held values, then on `fetch(column)` for the others.
    template <typename Values, typename Fetch, typename Visit>
    DEVICE void all(const Values (&values)[LAYER_NORM_UNITS], Fetch fetch, Visit visit) const {
        held([&](u32 unit, u32 column) { visit(values[unit], column); });
#pragma unroll 1
        for (u32 column = first + LAYER_NORM_UNITS * step; column < end; column += step)
            visit(fetch(column), column);
    }
};

DEVICE void clear_padding(Float8& x, u32 column, u32 width) {
    if (column + 8 <= width) return;
#pragma unroll
    for (u32 i = 0; i < 8; ++i) x[i] = column + i < width ? x[i] : 0.0f;
}

DEVICE void subtract(Float8& x, float mean) {
#pragma unroll
    for (u32 i = 0; i < 8; ++i) x[i] -= mean;
}

// The parameters' padding is zero, and so is the result's.
template <typename T>
DEVICE Float8 activated(const Norm& norm, u32 column, const Float8& normalized,
                        const Float8& weight) {
    Float8 y = load8(norm.bias + column);
#pragma unroll
    for (u32 i = 0; i < 8; ++i) y[i] = fmaf(normalized[i], weight[i], y[i]);
    activate<T>(norm.activation, y);
    return y;
}

template <typename T>
DEVICE void normalize_rows(const LayerNormArgs& args) {
    const Norm& norm = args.norm;
    const StepMask mask(args.mask);
    const u32 rows = *norm.rows.count, width = norm.input.width;
    const u32 row_step = threads_in_grid() / norm.lanes, in_warp = lane_index() / norm.lanes;
    const float per_column = __frcp_rn(float(width));

    Packed<T> next[LAYER_NORM_UNITS] = {};
    const auto prefetch = [&](u32 row) {
        LaneColumns(norm, 0, row < rows).held([&](u32 unit, u32 column) {
            next[unit] = load_packed(row_of<T>(norm.input, row) + column);
        });
    };
    u32 row = thread_in_grid() / norm.lanes;
    for (prefetch(row); row - in_warp < rows; row += row_step) {
        const LaneColumns columns(norm, 0, row < rows);
        Float8 held[LAYER_NORM_UNITS];
#pragma unroll
        for (u32 unit = 0; unit < LAYER_NORM_UNITS; ++unit) held[unit] = unpack(next[unit]);
        const u32 node = mask.drops() && row < rows ? norm.rows.nodes[row] : 0;
        prefetch(row + row_step);
        const auto fetch = [&](u32 column) { return load8(row_of<T>(norm.input, row) + column); };

        float sum = 0.0f, squares = 0.0f;
        columns.all(held, fetch, [&](const Float8& x, u32) {
#pragma unroll
            for (u32 i = 0; i < 8; ++i) sum += x[i];
        });
        const float mean = group_sum(sum, norm.lanes) * per_column;
        columns.all(held, fetch, [&](Float8 x, u32 column) {
            subtract(x, mean);
            clear_padding(x, column, width);
#pragma unroll
            for (u32 i = 0; i < 8; ++i) squares = fmaf(x[i], x[i], squares);
        });
        const float inverse = rsqrtf(group_sum(squares, norm.lanes) * per_column + args.epsilon);
        if (row < rows && columns.first == 0)
            reinterpret_cast<float2*>(args.statistics)[row] = {mean, inverse};

        const Key key = mask.row(node);
        columns.all(held, fetch, [&](Float8 x, u32 column) {
            subtract(x, mean);
            scale(x, inverse);
            x = activated<T>(norm, column, x, load8(norm.weight + column));
            mask.apply(key, column, x);
            store8(row_of<T>(args.output, row) + column, x);
        });
    }
}

template <typename T>
struct SavedUnit {
    Packed<T> input, gradient;
};

struct BackwardUnit {
    Float8 normalized;
    // Of the norm's output, and of `normalized`.
    Float8 outer, inner;
};

template <typename T>
DEVICE BackwardUnit unwind(const Norm& norm, const SavedUnit<T>& saved, float2 statistics,
                           u32 column) {
    BackwardUnit unit{unpack(saved.input), unpack(saved.gradient), load8(norm.weight + column)};
    subtract(unit.normalized, statistics.x);
    scale(unit.normalized, statistics.y);
    apply_slope(norm.activation, activated<T>(norm, column, unit.normalized, unit.inner),
                unit.outer);
#pragma unroll
    for (u32 i = 0; i < 8; ++i) unit.inner[i] *= unit.outer[i];
    return unit;
}

// Replaces a row's gradient. `fetch(column)` gives a unit that is not held.
template <typename T, typename Fetch>
DEVICE void write_input_gradient(const LayerNormBackwardArgs& args, const LaneColumns& columns,
                                 u32 row, float inverse,
                                 const BackwardUnit (&held)[LAYER_NORM_UNITS], Fetch fetch) {
    const u32 width = args.norm.input.width;
    float shift = 0.0f, tilt = 0.0f;
    columns.all(held, fetch, [&](const BackwardUnit& unit, u32) {
#pragma unroll
        for (u32 i = 0; i < 8; ++i) {
            shift += unit.inner[i];
            tilt = fmaf(unit.inner[i], unit.normalized[i], tilt);
        }
    });
    const float per_column = __frcp_rn(float(width));
    shift = group_sum(shift, args.norm.lanes) * per_column;
    tilt = group_sum(tilt, args.norm.lanes) * per_column;
    columns.all(held, fetch, [&](const BackwardUnit& unit, u32 column) {
        Float8 x = unit.inner;
        subtract(x, shift);
        add_scaled(x, -tilt, unit.normalized);
        scale(x, inverse);
        clear_padding(x, column, width);
        store8(row_of<T>(args.gradient, row) + column, x);
    });
}

// Adds the sums of the block's groups of lanes for one panel, in the groups' order.
DEVICE void write_column_sums(const Norm& norm, u32 panel, const Float8 (&sums)[LAYER_NORM_UNITS],
                              float* to) {
    __shared__ __align__(16) float of_groups[LAYER_NORM_THREADS * LAYER_NORM_UNITS * 8];
    const u32 panel_width = norm.lanes * LAYER_NORM_UNITS * 8, first = panel * panel_width;
    float* own = of_groups + threadIdx.x / norm.lanes * panel_width;
    __syncthreads();
    LaneColumns(norm, panel, true).held([&](u32 unit, u32 column) {
        store8(own + (column - first), sums[unit]);
    });
    __syncthreads();
    for (u32 i = threadIdx.x; i < min(panel_width, norm.input.stride - first);
         i += LAYER_NORM_THREADS) {
        float sum = 0.0f;
        for (u32 at = i; at < LAYER_NORM_THREADS * LAYER_NORM_UNITS * 8; at += panel_width)
            sum += of_groups[at];
        to[first + i] = sum;
    }
}

// Sums the parameters' gradients over some rows for one panel. Panel 0 also replaces the rows'
// gradients, and so must come last.
template <typename T>
DEVICE void unwind_panel(const LayerNormBackwardArgs& args, RowRange rows, u32 panel,
                         float* partial) {
    const Norm& norm = args.norm;
    const u32 row_step = LAYER_NORM_THREADS / norm.lanes, in_warp = lane_index() / norm.lanes;
    const auto load = [&](u32 row, u32 column) {
        return SavedUnit<T>{load_packed(row_of<T>(norm.input, row) + column),
                            load_packed(row_of<T>(args.gradient, row) + column)};
    };
    SavedUnit<T> next[LAYER_NORM_UNITS] = {};
    float2 next_statistics = {};
    const auto prefetch = [&](u32 row) {
        LaneColumns(norm, panel, row < rows.end).held([&](u32 unit, u32 column) {
            next[unit] = load(row, column);
        });
        if (row < rows.end) next_statistics = reinterpret_cast<const float2*>(args.statistics)[row];
    };

    Float8 weight_sums[LAYER_NORM_UNITS] = {}, bias_sums[LAYER_NORM_UNITS] = {};
    u32 row = rows.first + threadIdx.x / norm.lanes;
    for (prefetch(row); row - in_warp < rows.end; row += row_step) {
        const LaneColumns columns(norm, panel, row < rows.end);
        const float2 statistics = next_statistics;
        SavedUnit<T> saved[LAYER_NORM_UNITS];
#pragma unroll
        for (u32 unit = 0; unit < LAYER_NORM_UNITS; ++unit) saved[unit] = next[unit];
        prefetch(row + row_step);

        BackwardUnit held[LAYER_NORM_UNITS] = {};
        columns.held([&](u32 unit, u32 column) {
            held[unit] = unwind(norm, saved[unit], statistics, column);
            add(bias_sums[unit], held[unit].outer);
#pragma unroll
            for (u32 i = 0; i < 8; ++i)
                weight_sums[unit][i] =
                    fmaf(held[unit].outer[i], held[unit].normalized[i], weight_sums[unit][i]);
        });
        const auto fetch = [&](u32 column) {
            return unwind(norm, load(row, column), statistics, column);
        };
        if (panel == 0) write_input_gradient<T>(args, columns, row, statistics.y, held, fetch);
    }
    write_column_sums(norm, panel, weight_sums, partial);
    write_column_sums(norm, panel, bias_sums, partial + norm.input.stride);
}

// A block owns a split of the rows.
template <typename T>
DEVICE void unwind_rows(const LayerNormBackwardArgs& args) {
    const u32 stride = args.norm.input.stride;
    for (u32 split = blockIdx.x; split < args.splits; split += gridDim.x) {
        const RowRange rows =
            split_rows(*args.norm.rows.count, split, args.splits, LAYER_NORM_SPLIT_ROWS, 1);
        for (u32 panel = div_ceil(stride, args.norm.lanes * LAYER_NORM_UNITS * 8); panel-- > 0;)
            unwind_panel<T>(args, rows, panel, args.partials + u64(split) * 2 * stride);
    }
}

} // namespace

TYPED_KERNEL(layer_norm, LayerNormArgs, LAYER_NORM_THREADS, 6, normalize_rows<T>)
TYPED_KERNEL(layer_norm_backward, LayerNormBackwardArgs, LAYER_NORM_THREADS, 3, unwind_rows<T>)
