// The weighted sums over each row's edges that aggregation and the sparse products share.
//
// A thread sums eight columns over a list of edges, in order, with several neighbours in flight.
// An ordinary row is one list. A hub is cut by columns into slices; a block owns a slice, deals the
// hub's edges in turn to groups of threads, and adds the groups' sums in order. The larger the hub,
// the narrower its slices and the more groups, so no partial sum ever leaves a block. The degree
// and the width alone decide all this, and with it the order of summation.
#pragma once

#include "graph.cuh"
#include "matrix.cuh"
#include "prefix.cuh"
#include "units.cuh"

inline namespace mirrored {

// A row with more edges is a hub.
constexpr u32 THREAD_EDGES = 64;

struct Gather {
    Rows rows;
    EdgesIn edges;
    ScalesIn scales;
    // By edge. Only `Term::Valued` reads them, in place of the scales.
    const float* values;
    // Each row's index in `edges` and `scales.row`; null if that is the row itself.
    const u32* lists;
    // How many columns are summed.
    u32 stride;
    // Over the rows. Null if none can be a hub.
    Prefix hub_slices;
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
    // scales.column[c] · source[c]. The row's scale then multiplies the sum.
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

// An ordinary row has none.
DEVICE u32 slices_of(const Gather& gather, u32 degree) {
    return degree > THREAD_EDGES ? div_ceil(gather.stride / 8, slice_units(gather, degree)) : 0;
}

DEVICE void count_hub_slices(const Gather& gather) {
    scan(gather.hub_slices, *gather.rows.count,
         [&](u32 row) { return slices_of(gather, list_of(gather, row).degree); });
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

// The sum of the terms of `count` edges that lie `step` apart.
template <typename T, Term TERM>
DEVICE Float8 sum_edges(const Gather& gather, const Table& source, const Table& baseline,
                        const u32* edges, u32 count, u32 step, u32 column) {
    constexpr bool CONTROL = TERM == Term::Controlled;
    // Up to 96 bytes. With 128, ptxas runs short of registers and holds the last loads back.
    constexpr u32 IN_FLIGHT = 12 / sizeof(T) / (CONTROL ? 2 : 1);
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
                weights[i] = i < live
                                 ? gather.values[edges - gather.edges.columns + (done + i) * step]
                                 : 0.0f;
            else
                weights[i] = gather.scales.column[columns[i]];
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

// Called by the whole grid. `sum_of(row, edges, count, step, column)` gives the `Partial` of some
// of a hub's edges, `add` joins two, and `finish(row, column, sum)` gets each unit's whole sum
// once.
template <typename Partial, typename Sum, typename Finish>
DEVICE void for_each_hub_unit(const Gather& gather, u32 rows, Sum sum_of, Finish finish) {
    __shared__ Partial partials[TILE];
    const u64 slices = gather.hub_slices.tiles ? start_of(gather.hub_slices, rows) : 0;
    for (u64 slice = blockIdx.x; slice < slices; slice += gridDim.x) {
        const u32 row = item_at_for_warp(gather.hub_slices, rows, slice);
        const EdgeList list = list_of(gather, row);
        const u32 units = slice_units(gather, list.degree), groups = TILE / units;
        const u32 group = threadIdx.x / units, part = u32(slice - start_of(gather.hub_slices, row));
        const u32 column = 8 * (part * units + threadIdx.x % units);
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

// Called by the whole grid. Calls `finish(row, node, column, sum)` once for each unit of each live
// row, with the row's scale applied. Hubs come first, so that the longest work starts earliest.
template <typename T, Term TERM, typename Finish>
DEVICE void gather_rows(const Gather& gather, const Table& source, const Table& baseline,
                        Finish finish) {
    const u32 rows = *gather.rows.count;
    for_each_hub_unit<Float8>(
        gather, rows,
        [&](u32, const u32* edges, u32 count, u32 step, u32 column) {
            return sum_edges<T, TERM>(gather, source, baseline, edges, count, step, column);
        },
        [&](u32 row, u32 column, Float8 sum) {
            // Loaded again, because the loop over the edges has no register to spare.
            const RowHead head = head_of<TERM>(gather, row);
            scale(sum, head.scale);
            finish(row, head.node, column, sum);
        });
    for_each_unit(rows, gather.stride, [&](u32 row, u32 column) {
        const auto [node, row_scale, list] = head_of<TERM>(gather, row);
        if (list.degree > THREAD_EDGES) return;
        Float8 sum =
            sum_edges<T, TERM>(gather, source, baseline, list.columns, list.degree, 1, column);
        scale(sum, row_scale);
        finish(row, node, column, sum);
    });
}
