// Lists, for each row, the entries of its terms: its own node's if that stands beside, each edge's
// source's, and its own node's again if that is added. Each value is multiplied by its term's
// factor and then by the mask. Nothing is summed, so the bits are the CPU's.
//
// One scan numbers the rows' terms and another the terms' entries, which spreads a hub over the
// whole grid. Half a warp then copies each term. An entry is 8 bytes read and 8 written.

#include "common/gather.cuh"
#include "common/mask.cuh"

inline namespace mirrored {

constexpr u32 COLLECT_LANES = 16;

struct CollectSparseArgs {
    // If it has no edges, each row is one term: its own node's entries, as they are.
    Gather gather;
    // Each column's node; null if that is the column itself.
    const u32* column_nodes;
    ScalesIn graph_scales;
    OwnRow own_row;
    // It has a row for every node.
    SparseIn table;
    u32 table_width;
    // Over the rows, if there are edges.
    Prefix terms;
    // Over the terms.
    Prefix entries;
    Mask mask;
    SparseOut output;
};

} // namespace mirrored

namespace {

DEVICE bool mixes(const CollectSparseArgs& args) { return args.gather.edges.offsets != nullptr; }

// The row may be one past the last.
DEVICE u32 first_term(const CollectSparseArgs& args, u32 row) {
    return mixes(args) ? u32(start_of(args.terms, row)) : row;
}

// A node's entries as they go into an output row.
struct SparseTerm {
    u32 row;
    u32 node;
    u32 first_column;
    float factor;
};

DEVICE SparseTerm term_at(const CollectSparseArgs& args, u32 term) {
    const Gather& gather = args.gather;
    if (!mixes(args)) return {term, gather.rows.nodes[term], 0, 1.0f};
    const u32 row = item_at(args.terms, *gather.rows.count, term);
    const RowHead head = head_of<Term::Scaled>(gather, row);
    u32 edge = term - first_term(args, row);
    u32 first_column = 0;
    if (args.own_row.is_beside) {
        if (edge == 0) return {row, head.node, 0, 1.0f};
        edge -= 1;
        first_column = args.table_width;
    }
    if (edge == head.list.degree)
        return {row, head.node, first_column, own_weight(args.graph_scales, head.node)};
    const u32 column = head.list.columns[edge];
    const u32 node = args.column_nodes ? args.column_nodes[column] : column;
    const float weight = weight_at(gather, head.list.columns + edge);
    return {row, node, first_column, head.scale * gather.scales.column[column] * weight};
}

DEVICE void count_terms(const CollectSparseArgs& args) {
    const u32 own_terms = u32(args.own_row.is_added) + u32(args.own_row.is_beside);
    scan(args.terms, *args.gather.rows.count,
         [&](u32 row) { return list_of(args.gather, row).degree + own_terms; });
}

DEVICE void count_term_entries(const CollectSparseArgs& args) {
    scan(args.entries, first_term(args, *args.gather.rows.count),
         [&](u32 term) { return edges_of(args.table.entries, term_at(args, term).node).degree; });
}

DEVICE void copy_terms(const CollectSparseArgs& args) {
    const StepMask mask(args.mask);
    const u32 rows = *args.gather.rows.count;
    for (u32 row = thread_in_grid(); row <= rows; row += threads_in_grid())
        args.output.entries.offsets[row] = start_of(args.entries, first_term(args, row));

    const u32 terms = first_term(args, rows);
    for (u64 index = thread_in_grid() / COLLECT_LANES; index < terms;
         index += threads_in_grid() / COLLECT_LANES) {
        const SparseTerm term = term_at(args, u32(index));
        const EdgeList list = edges_of(args.table.entries, term.node);
        const float* values = args.table.values + args.table.entries.offsets[term.node];
        const u64 first_place = start_of(args.entries, u32(index));
        const Key key = mask.row(args.gather.rows.nodes[term.row]);
        for (u32 entry = threadIdx.x % COLLECT_LANES; entry < list.degree; entry += COLLECT_LANES) {
            const u32 column = term.first_column + list.columns[entry];
            const float value = mask.applied(key, column, term.factor * values[entry]);
            args.output.entries.columns[first_place + entry] = column;
            args.output.values[first_place + entry] = value;
        }
    }
}

} // namespace

KERNEL(collect_sparse_terms, CollectSparseArgs, TILE, 4, count_terms)
KERNEL(collect_sparse_count, CollectSparseArgs, TILE, 4, count_term_entries)
KERNEL(collect_sparse, CollectSparseArgs, TILE, 4, copy_terms)
