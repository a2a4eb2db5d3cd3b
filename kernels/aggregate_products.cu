// Forward: row_scale[r] · Σ column_scale[c] · g[c] over r's edges, plus P_uu g[r] if the own row is
// added, plus o[r] if it stands beside, and then the epilogue. A source row is [o, g], or g alone.
// Backward: the gradient of g is the same sum over the transposed edges, with the own row's term,
// and that of o is a copy of the destination's.
//
// A thread owns eight columns of a row. common/gather.cuh splits hubs and fixes the order of
// summation. Each edge reads one g, an index and a scale; each output row is written once.

#include "common/epilogue.cuh"
#include "common/gather.cuh"

inline namespace mirrored {

struct AggregateProductsArgs {
    Gather gather;
    // Its first column is that of g.
    Table source;
    bool source_by_node;
    ScalesIn graph_scales;
    OwnRow own_row;
    Epilogue epilogue;
};

struct AggregateProductsBackwardArgs {
    // Its rows are the sources.
    Gather gather;
    Table gradient;
    Rows destinations;
    ScalesIn graph_scales;
    OwnRow own_row;
    MatrixOut output;
};

} // namespace mirrored

namespace {

template <typename T>
DEVICE void aggregate_product_rows(const AggregateProductsArgs& args) {
    const auto finish = [&](u32 row, u32 node, u32 column, Float8 sum) {
        const T* own = row_of<T>(args.source.matrix, args.source_by_node ? node : row) + column;
        if (args.own_row.is_added)
            add_scaled(sum, own_weight(args.graph_scales, node),
                       load8(own + args.source.first_column));
        if (args.own_row.is_beside) add(sum, load8(own));
        store_product<T>(args.epilogue, row, node, column, sum);
    };
    gather_rows<T, Term::Scaled>(args.gather, args.source, Table{}, finish);
}

template <typename T>
DEVICE void aggregate_product_gradients(const AggregateProductsBackwardArgs& args) {
    const bool reads_own = args.own_row.is_added || args.own_row.is_beside;
    const u32 own_rows = reads_own ? *args.destinations.count : 0;
    const auto finish = [&](u32 row, u32 node, u32 column, Float8 sum) {
        Packed<T> own{};
        if (row < own_rows) {
            own = load_packed(row_of<T>(args.gradient.matrix, row) + column);
            if (args.own_row.is_added)
                add_scaled(sum, own_weight(args.graph_scales, node), unpack(own));
        }
        T* to = row_of<T>(args.output, row) + column;
        if (args.own_row.is_beside) {
            store_packed(to, own);
            to += args.gather.stride;
        }
        store8(to, sum);
    };
    gather_rows<T, Term::Scaled, Lists::MostlyOneEdge>(args.gather, args.gradient, Table{}, finish);
}

} // namespace

TYPED_KERNEL(aggregate_products, AggregateProductsArgs, TILE, 4, aggregate_product_rows<T>)
TYPED_KERNEL(aggregate_products_backward, AggregateProductsBackwardArgs, TILE, 4,
             aggregate_product_gradients<T>)
