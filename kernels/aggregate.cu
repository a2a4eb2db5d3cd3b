// Forward: z[r] = row_scale[r] · Σ column_scale[c] · h[c] over r's edges, then the own row, the
// estimator and dropout. Backward: the same sum over the transposed edges, then the own row's
// gradient, dropout and the gate.
//
// A thread owns eight columns of a row, so a warp covers 256 columns of a wide row or several
// narrow rows. common/gather.cuh splits hubs and fixes the order of summation. Each edge reads one
// source row, an index and a scale; each output row is written once.

#include "common/activation.cuh"
#include "common/blend.cuh"
#include "common/gather.cuh"
#include "common/mask.cuh"

inline namespace mirrored {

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
    Mask mask;
    Gate gate;
    MatrixOut output;
};

} // namespace mirrored

namespace {

template <typename T, Term TERM>
DEVICE void aggregate_rows(const AggregateArgs& args) {
    constexpr bool CONTROL = TERM == Term::Controlled;
    const StepMask mask(args.mask);
    const auto finish = [&](u32 row, u32 node, u32 column, Float8 sum) {
        Packed<T> own{};
        if (args.own_row.is_added || args.own_row.is_beside) {
            const u32 source_row = args.source_by_node ? node : row;
            own = load_packed(row_of<T>(args.source.matrix, source_row) + column);
        }
        if constexpr (CONTROL) {
            float* offset = row_of<float>(args.control.offset, row) + column;
            add(sum, load8(offset));
            if (args.control.accumulate) store8(offset, sum);
        }
        if (args.own_row.is_added)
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
        if (args.own_row.is_beside) {
            write(unpack(own));
            column += args.gather.stride;
        }
        write(sum);
    };
    gather_rows<T, TERM>(args.gather, args.source, args.control.baseline, finish);
}

template <typename T>
DEVICE void aggregate_gradients(const AggregateBackwardArgs& args) {
    const u32 own_rows = *args.destinations.count;
    const auto finish = [&](u32 row, u32 node, u32 column, Float8 sum) {
        if (row < own_rows) {
            const T* own = row_of<T>(args.gradient.matrix, row) + column;
            if (args.own_row.is_added)
                add_scaled(sum, own_weight(args.graph_scales, node),
                           load8(own + args.gradient.first_column));
            if (args.own_row.is_beside) add(sum, load8(own));
        }
        // Made here, because the loop over the edges has no register to spare.
        const StepMask mask(args.mask);
        mask.apply(mask.row(node), column, sum);
        apply_gate<T>(args.gate, args.mask.scale, row, column, sum);
        store8(row_of<T>(args.output, row) + column, sum);
    };
    const auto ask_for_gate = [&](u32 row, u32 column) {
        if (args.gate.activation != Activation::None)
            prefetch(row_of<T>(args.gate.output, row) + column);
    };
    gather_rows<T, Term::Scaled, Lists::MostlyOneEdge>(args.gather, args.gradient, Table{},
                                                       ask_for_gate, finish);
}

} // namespace

KERNEL(aggregate_hubs, Gather, TILE, 4, list_hubs)
TYPED_KERNEL(aggregate, AggregateArgs, TILE, 4, aggregate_rows<T, Term::Scaled>)
TYPED_KERNEL(aggregate_control, AggregateArgs, TILE, 4, aggregate_rows<T, Term::Controlled>)
TYPED_KERNEL(aggregate_backward, AggregateBackwardArgs, TILE, 4, aggregate_gradients<T>)
