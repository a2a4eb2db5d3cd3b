// Forward: z[r] = row_scale[r] · Σ column_scale[c] · h[c] over r's edges, then the own row, the
// estimator and dropout. Backward: the same sum over the transposed edges, then the own row's
// gradient and the gate.
//
// A thread owns eight columns of a row, so a warp covers 256 columns of a wide row or several
// narrow rows. common/gather.cuh splits hubs and fixes the order of summation. Each edge reads one
// source row, an index and a scale; each output row is written once.

#include "common/activation.cuh"
#include "common/blend.cuh"
#include "common/gather.cuh"
#include "common/mask.cuh"

inline namespace mirrored {

enum class OwnRow : u32 { Omitted, Added, Beside };

// The offset is float32.
struct Control {
    Table baseline;
    MatrixOut offset;
    bool accumulate;
};

struct AggregateArgs {
    Gather gather;
    Table source;
    bool source_by_node;
    ScalesIn graph_scales;
    OwnRow own_row;
    Control control;
    Blend blend;
    Mask mask;
    MatrixOut output;
    // Whether the output is float32 in every precision.
    bool exact_output;
};

struct AggregateBackwardArgs {
    // Its rows are the sources.
    Gather gather;
    Table gradient;
    Rows destinations;
    ScalesIn graph_scales;
    OwnRow own_row;
    Gate gate;
    MatrixOut output;
};

} // namespace mirrored

namespace {

DEVICE float own_weight(const ScalesIn& graph_scales, u32 node) {
    return graph_scales.row[node] * graph_scales.column[node];
}

template <typename T, bool CONTROL>
DEVICE void aggregate_rows(const AggregateArgs& args) {
    const StepMask mask(args.mask);
    const auto finish = [&](u32 row, u32 node, u32 column, Float8 sum) {
        Packed<T> own{};
        if (args.own_row != OwnRow::Omitted) {
            const u32 source_row = args.source_by_node ? node : row;
            own = load_packed(row_of<T>(args.source.matrix, source_row) + column);
        }
        if constexpr (CONTROL) {
            float* offset = row_of<float>(args.control.offset, row) + column;
            add(sum, load8(offset));
            if (args.control.accumulate) store8(offset, sum);
        }
        if (args.own_row == OwnRow::Added)
            add_scaled(sum, own_weight(args.graph_scales, node), unpack(own));
        if constexpr (!CONTROL) apply_blend<T>(args.blend, row, node, column, sum);

        const Key key = mask.row(node);
        const auto write = [&](Float8 values) {
            mask.apply(key, column, values);
            if (sizeof(T) == 2 && !CONTROL && args.exact_output)
                store8(row_of<float>(args.output, row) + column, values);
            else
                store8(row_of<T>(args.output, row) + column, values);
        };
        if (args.own_row == OwnRow::Beside) {
            write(unpack(own));
            column += args.gather.stride;
        }
        write(sum);
    };
    gather_rows<T, CONTROL>(args.gather, args.source, args.control.baseline, finish);
}

template <typename T>
DEVICE void aggregate_gradients(const AggregateBackwardArgs& args) {
    const u32 own_rows = args.own_row == OwnRow::Omitted ? 0 : *args.destinations.count;
    const auto finish = [&](u32 row, u32 node, u32 column, Float8 sum) {
        if (row < own_rows) {
            const Float8 own = load8(row_of<T>(args.gradient.matrix, row) + column);
            const bool added = args.own_row == OwnRow::Added;
            add_scaled(sum, added ? own_weight(args.graph_scales, node) : 1, own);
        }
        apply_gate<T>(args.gate, row, column, sum);
        store8(row_of<T>(args.output, row) + column, sum);
    };
    gather_rows<T, false>(args.gather, args.gradient, Table{}, finish);
}

} // namespace

KERNEL(aggregate_hubs, Gather, TILE, 4, count_hub_slices)
TYPED_KERNEL(aggregate, AggregateArgs, TILE, 4, aggregate_rows<T, false>)
TYPED_KERNEL(aggregate_control, AggregateArgs, TILE, 4, aggregate_rows<T, true>)
TYPED_KERNEL(aggregate_backward, AggregateBackwardArgs, TILE, 4, aggregate_gradients<T>)
