// A layer of the light model, whose rows are [e, z], or one of the two alone.
// Forward: z' = factor · (e[r] + row_scale[r] · Σ column_scale[c] · z[c] + P_uu z[r]), and e stays.
// Backward: the gradient of z is the same sum over the transposed edges, and that of e gains that
// of z'. A source with one part gets both.
//
// A thread owns eight columns of a row. common/gather.cuh splits hubs and fixes the order of
// summation. Each edge reads one z, an index and a scale; each output row is written once.

#include "common/gather.cuh"

inline namespace mirrored {

struct PropagateArgs {
    Gather gather;
    // Its first column is that of z.
    Table source;
    bool source_by_node;
    ScalesIn graph_scales;
    float factor;
    MatrixOut output;
    bool output_is_f32;
};

struct PropagateBackwardArgs {
    // Its rows are the sources.
    Gather gather;
    Table gradient;
    Rows destinations;
    ScalesIn graph_scales;
    float factor;
    MatrixOut output;
};

} // namespace mirrored

namespace {

// Stores eight columns of z, and those of e if the row has that part.
template <typename T>
DEVICE void store_parts(const MatrixOut& output, u32 row, u32 column, u32 part_stride,
                        const Float8& product, const Float8& sum) {
    T* to = row_of<T>(output, row) + column;
    if (output.stride > part_stride) store8(to, product);
    store8(to + (output.stride - part_stride), sum);
}

template <typename T>
DEVICE void propagate_rows(const PropagateArgs& args) {
    const auto finish = [&](u32 row, u32 node, u32 column, Float8 sum) {
        const T* own = row_of<T>(args.source.matrix, args.source_by_node ? node : row) + column;
        const Float8 product = load8(own);
        add_scaled(sum, own_weight(args.graph_scales, node), load8(own + args.source.first_column));
        add(sum, product);
        scale(sum, args.factor);
        if (sizeof(T) == 4 || args.output_is_f32)
            store_parts<float>(args.output, row, column, args.gather.stride, product, sum);
        else
            store_parts<T>(args.output, row, column, args.gather.stride, product, sum);
    };
    gather_rows<T, Term::Scaled>(args.gather, args.source, Table{}, finish);
}

template <typename T>
DEVICE void propagate_gradients(const PropagateBackwardArgs& args) {
    const auto finish = [&](u32 row, u32 node, u32 column, Float8 sum) {
        Float8 of_product{};
        if (row < *args.destinations.count) {
            const T* own = row_of<T>(args.gradient.matrix, row) + column;
            const Float8 of_sum = load8(own + args.gradient.first_column);
            if (args.gradient.first_column) of_product = load8(own);
            add_scaled(of_product, args.factor, of_sum);
            add_scaled(sum, own_weight(args.graph_scales, node), of_sum);
        }
        scale(sum, args.factor);
        if (args.output.stride == args.gather.stride) add(sum, of_product);
        store_parts<T>(args.output, row, column, args.gather.stride, of_product, sum);
    };
    gather_rows<T, Term::Scaled, Lists::MostlyOneEdge>(args.gather, args.gradient, Table{}, finish);
}

} // namespace

TYPED_KERNEL(propagate, PropagateArgs, TILE, 3, propagate_rows<T>)
TYPED_KERNEL(propagate_backward, PropagateBackwardArgs, TILE, 3, propagate_gradients<T>)
