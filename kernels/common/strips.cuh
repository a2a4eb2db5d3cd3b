// Deals a matrix out so that a thread keeps to eight columns, for work that goes by column.
//
// A block owns a strip: one split of the rows, and one panel of up to 256 columns. Its threads form
// groups that each span the panel, and the rows are dealt to the groups in turn. The width and the
// live row count alone decide all this, and with it the order of a column's sum.
#pragma once

#include "matrix.cuh"
#include "split.cuh"

inline namespace mirrored {

constexpr u32 STRIP_THREADS = 256;
// With fewer rows, a split would spend more on adding up its groups than on reading.
constexpr u32 STRIP_ROWS = 128;

struct Strips {
    Rows rows;
    u32 stride;
    // The threads in a group: a power of two, at most 32.
    u32 lanes;
    u32 splits;
};

} // namespace mirrored

// A thread's share of a strip: every `row_step`-th row from `first_row` on, if it has a column.
struct Strip {
    u32 split;
    u32 column;
    bool has_column;
    u32 first_row;
    u32 row_step;
    u32 end_row;

    // Calls `visit(row, fetch(row))` for the rows in order. Several fetches come first, so that
    // they wait together. T is the matrix's element type.
    template <typename T, typename Fetch, typename Visit>
    DEVICE void for_each_row(Fetch fetch, Visit visit) const {
        constexpr u32 IN_FLIGHT = 8 / sizeof(T);
#pragma unroll 1
        for (u32 first = first_row; first < end_row; first += IN_FLIGHT * row_step) {
            decltype(fetch(0)) fetched[IN_FLIGHT] = {};
#pragma unroll
            for (u32 i = 0; i < IN_FLIGHT; ++i)
                if (first + i * row_step < end_row) fetched[i] = fetch(first + i * row_step);
#pragma unroll
            for (u32 i = 0; i < IN_FLIGHT; ++i)
                if (first + i * row_step < end_row) visit(first + i * row_step, fetched[i]);
        }
    }
};

// Called by the whole grid. The whole block calls `work(strip)` for each of its strips.
template <typename Work>
DEVICE void for_each_strip(const Strips& strips, Work work) {
    const u32 panels = div_ceil(strips.stride, 8 * strips.lanes);
    for (u32 index = blockIdx.x; index < strips.splits * panels; index += gridDim.x) {
        const u32 split = index / panels;
        const u32 column = 8 * (index % panels * strips.lanes + threadIdx.x % strips.lanes);
        const RowRange rows = split_rows(*strips.rows.count, split, strips.splits, STRIP_ROWS, 1);
        work(Strip{split, column, column < strips.stride, rows.first + threadIdx.x / strips.lanes,
                   STRIP_THREADS / strips.lanes, rows.end});
    }
}

// Called by the whole block. Adds the groups' sums in order, and writes the totals to the strip's
// columns of `to`.
DEVICE void write_strip_sums(const Strips& strips, const Strip& strip, const Float8& sum,
                             float* to) {
    __shared__ __align__(16) float of_threads[8 * STRIP_THREADS];
    store8(of_threads + 8 * threadIdx.x, sum);
    __syncthreads();
    const u32 panel_width = 8 * strips.lanes;
    const u32 column = strip.column / panel_width * panel_width + threadIdx.x;
    if (threadIdx.x < panel_width && column < strips.stride) {
        float total = 0.0f;
#pragma unroll 8
        for (u32 at = threadIdx.x; at < 8 * STRIP_THREADS; at += panel_width)
            total += of_threads[at];
        to[column] = total;
    }
    __syncthreads();
}
