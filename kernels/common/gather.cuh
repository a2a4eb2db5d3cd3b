// The weighted sums over each row's edges that aggregation and the sparse products share.
//
// A thread sums eight columns over a list of edges, in order, with several neighbours in flight.
// An ordinary row is one list. A hub is cut by columns into slices; a block owns a slice, deals the
// hub's edges in turn to groups of threads, and adds the groups' sums in order. The larger the hub,
// the narrower its slices and the more groups, so no partial sum ever leaves a block. The degree
// and the width alone decide all this, and with it the order of summation.
#pragma once

#include "graph.cuh"
#include "hubs.cuh"
#include "matrix.cuh"
#include "prefix.cuh"
#include "units.cuh"

inline namespace mirrored {

struct Gather {
    Rows rows;
    EdgesIn edges;
    ScalesIn scales;
    // By edge: a sparse matrix's values, or a graph's weights. Null if it has none.
    const float* values;
    // Each row's index in `edges` and `scales.row`; null if that is the row itself.
    const u32* lists;
    // How many columns are summed.
    u32 stride;
    // No list is kept if no row can be a hub.
    Hubs hubs;
};

// The rows that edges point at, from `first_column` on.
struct Table {
    MatrixIn matrix;
    u32 first_column;
    // Each column's row of the matrix; null if that is the column itself.
    const u32* rows;
};

} // namespace mirrored

// What an edge to column c adds to its row's sum.
enum class Term {
    // scales.column[c] · source[c], times the edge's value if it has one. The row's scale then
    // multiplies the sum.
    Scaled,
    // The same, with source[c] − baseline[c].
    Controlled,
    // The edge's value times source[c].
    Valued,
};

// Loaded ahead of a row's sum, so that its epilogue need not wait for any of it.
struct RowHead {
    u32 node;
    float scale;
    EdgeList list;
};

DEVICE u32 list_index(const Gather& gather, u32 row) {
    return gather.lists ? gather.lists[row] : row;
}

DEVICE EdgeList list_of(const Gather& gather, u32 row) {
    return edges_of(gather.edges, list_index(gather, row));
}

template <Term TERM>
DEVICE RowHead head_of(const Gather& gather, u32 row) {
    // The rows of a transposed sparse matrix are not nodes.
    if constexpr (TERM == Term::Valued)
        return {gather.rows.nodes ? gather.rows.nodes[row] : NONE, 1.0f, list_of(gather, row)};
    else
        return {gather.rows.nodes[row], gather.scales.row[list_index(gather, row)],
                list_of(gather, row)};
}

// The units in a slice of a hub, a power of two. Two are the least that fill a 32-byte sector.
DEVICE u32 slice_units(const Gather& gather, u32 degree) {
    u32 units = WARP;
    while (units > 2 && (units * 4 >= gather.stride || degree > TILE / units * THREAD_EDGES))
        units /= 2;
    return units;
}

DEVICE void list_hubs(const Gather& gather) {
    const u32 rows = *gather.rows.count;
    for (u32 row = thread_in_grid(); row < rows; row += threads_in_grid())
        note_if_hub(gather.hubs, row, list_of(gather, row).degree);
}

// Loads a unit for each of the first `live` columns, all at once, and zeros for the rest.
template <typename T, u32 COUNT>
DEVICE void load_units(const Table& table, const u32 (&columns)[COUNT], u32 live, u32 column,
                       Packed<T> (&units)[COUNT]) {
    u32 rows[COUNT];
#pragma unroll
    for (u32 i = 0; i < COUNT; ++i) rows[i] = columns[i];
    if (table.rows) {
#pragma unroll
        for (u32 i = 0; i < COUNT; ++i) rows[i] = table.rows[columns[i]];
    }
    // In bytes, an address is one wide multiply-add.
    const T* first = row_of<T>(table.matrix, 0) + table.first_column + column;
    const u32 row_bytes = table.matrix.stride * u32(sizeof(T));
#pragma unroll
    for (u32 i = 0; i < COUNT; ++i) {
        const char* unit = reinterpret_cast<const char*>(first) + u64(rows[i]) * row_bytes;
        units[i] = i < live ? load_packed(reinterpret_cast<const T*>(unit)) : Packed<T>{};
    }
}

// `column` points into the gather's edges, which have values.
DEVICE float value_at(const Gather& gather, const u32* column) {
    return gather.values[column - gather.edges.columns];
}

// The same for edges that may have none.
DEVICE float weight_at(const Gather& gather, const u32* column) {
    return gather.values ? value_at(gather, column) : 1.0f;
}

// Up to 96 bytes. With 128, ptxas runs short of registers and holds the last loads back.
template <typename T, Term TERM>
constexpr u32 MOST_IN_FLIGHT = 12 / sizeof(T) / (TERM == Term::Controlled ? 2 : 1);

// The sum of the terms of `count` edges that lie `step` apart.
template <typename T, Term TERM, u32 IN_FLIGHT = MOST_IN_FLIGHT<T, TERM>, bool WEIGHTED = false>
DEVICE Float8 sum_edges(const Gather& gather, const Table& source, const Table& baseline,
                        const u32* edges, u32 count, u32 step, u32 column) {
    constexpr bool CONTROL = TERM == Term::Controlled;
    Float8 sum{};
    for (u32 done = 0; done < count; done += IN_FLIGHT) {
        const u32 live = count - done;
        u32 columns[IN_FLIGHT];
        float weights[IN_FLIGHT];
        Packed<T> values[IN_FLIGHT], baselines[IN_FLIGHT];
        // Repeating the last edge spares these loads a condition; its value is then taken as zero.
#pragma unroll
        for (u32 i = 0; i < IN_FLIGHT; ++i) columns[i] = edges[min(done + i, count - 1) * step];
        load_units(source, columns, live, column, values);
        if constexpr (CONTROL) load_units(baseline, columns, live, column, baselines);
#pragma unroll
        for (u32 i = 0; i < IN_FLIGHT; ++i) {
            if constexpr (TERM == Term::Valued)
                weights[i] = i < live ? value_at(gather, edges + (done + i) * step) : 0.0f;
            else
                weights[i] = gather.scales.column[columns[i]];
            if constexpr (WEIGHTED)
                weights[i] *= value_at(gather, edges + min(done + i, count - 1) * step);
        }
#pragma unroll
        for (u32 i = 0; i < IN_FLIGHT; ++i) {
            Float8 value = unpack(values[i]);
            if constexpr (CONTROL) add_scaled(value, -1.0f, unpack(baselines[i]));
            add_scaled(sum, weights[i], value);
        }
    }
    return sum;
}

// Edges with weights have a loop of their own, with fewer in flight. So it has registers for the
// weights, and the others' loop is as fast as it can be.
template <typename T, Term TERM>
DEVICE Float8 sum_any_edges(const Gather& gather, const Table& source, const Table& baseline,
                            const u32* edges, u32 count, u32 step, u32 column) {
    if (TERM != Term::Valued && gather.values) {
        constexpr u32 IN_FLIGHT = (MOST_IN_FLIGHT<T, TERM> + 1) / 2;
        return sum_edges<T, TERM, IN_FLIGHT, true>(gather, source, baseline, edges, count, step,
                                                   column);
    }
    return sum_edges<T, TERM>(gather, source, baseline, edges, count, step, column);
}

// Called by the whole grid. `sum_of(row, edges, count, step, column)` gives the `Partial` of some
// of a hub's edges, `add` joins two, and `finish(row, column, sum)` gets each unit's whole sum
// once.
template <typename Partial, typename Sum, typename Finish>
DEVICE void for_each_hub_unit(const Gather& gather, Sum sum_of, Finish finish) {
    // The blocks that share a giant.
    constexpr u32 SHARES = 32;
    __shared__ Partial partials[TILE];
    const Hubs& hubs = gather.hubs;
    if (!hubs.counts) return;
    for (u32 item = blockIdx.x; item < hubs.counts[0] + SHARES * hubs.counts[1];
         item += gridDim.x) {
        const u32 giants = hubs.counts[1];
        const bool is_giant = item < SHARES * giants;
        const u32 row =
            hubs.rows[is_giant ? hubs.capacity - 1 - item % giants : item - SHARES * giants];
        for (u32 slice = is_giant ? item / giants : 0;; slice += is_giant ? SHARES : 1) {
            const EdgeList list = list_of(gather, row);
            const u32 units = slice_units(gather, list.degree);
            if (8 * slice * units >= gather.stride) break;
            const u32 groups = TILE / units;
            const u32 group = threadIdx.x / units;
            const u32 column = 8 * (slice * units + threadIdx.x % units);
            const bool has_column = column < gather.stride;
            const u32 count = has_column ? (list.degree + groups - 1 - group) / groups : 0;
            Partial sum = sum_of(row, list.columns + group, count, groups, column);
            partials[threadIdx.x] = sum;
            __syncthreads();
            if (group == 0)
                for (u32 other = threadIdx.x + units; other < TILE; other += units)
                    add(sum, partials[other]);
            __syncthreads();
            if (group == 0 && has_column) finish(row, column, sum);
        }
    }
}

// Which rows a gather mostly meets. Nearly every source of a sampled block has one edge.
enum class Lists { Any, MostlyOneEdge };

// Called by the whole grid. Calls `finish(row, node, column, sum)` once for each unit of each live
// row, with the row's scale applied. Hubs come first, so that the longest work starts earliest.
// `announce(row, column)` precedes the sum of an ordinary row's unit.
template <typename T, Term TERM, Lists LISTS, typename Announce, typename Finish>
DEVICE void gather_rows(const Gather& gather, const Table& source, const Table& baseline,
                        Announce announce, Finish finish) {
    for_each_hub_unit<Float8>(
        gather,
        [&](u32, const u32* edges, u32 count, u32 step, u32 column) {
            return sum_any_edges<T, TERM>(gather, source, baseline, edges, count, step, column);
        },
        [&](u32 row, u32 column, Float8 sum) {
            // Loaded again, because the loop over the edges has no register to spare.
            const RowHead head = head_of<TERM>(gather, row);
            scale(sum, head.scale);
            finish(row, head.node, column, sum);
        });
    for_each_unit(*gather.rows.count, gather.stride, [&](u32 row, u32 column) {
        announce(row, column);
        const auto [node, row_scale, list] = head_of<TERM>(gather, row);
        if (list.degree > THREAD_EDGES) return;
        Float8 sum = LISTS == Lists::MostlyOneEdge && list.degree <= 1 && !gather.values
                         ? sum_edges<T, TERM, 1>(gather, source, baseline, list.columns,
                                                 min(list.degree, 1u), 1, column)
                         : sum_any_edges<T, TERM>(gather, source, baseline, list.columns,
                                                  list.degree, 1, column);
        scale(sum, row_scale);
        finish(row, node, column, sum);
    });
}

template <typename T, Term TERM, Lists LISTS = Lists::Any, typename Finish>
DEVICE void gather_rows(const Gather& gather, const Table& source, const Table& baseline,
                        Finish finish) {
    gather_rows<T, TERM, LISTS>(gather, source, baseline, [](u32, u32) {}, finish);
}
