// The list of a sparse matrix's long rows. Whichever kernel writes the matrix makes it in passing,
// so that a sum over the edges needs no launch to find them.
#pragma once

#include "warp.cuh"

inline namespace mirrored {

// A row with more edges is a hub, which a whole block sums.
constexpr u32 THREAD_EDGES = 64;
// A hub with more is a giant, which several blocks share.
constexpr u32 BLOCK_EDGES = 1024;

struct Hubs {
    // Of the ordinary hubs and of the giants. Null if no list is kept.
    u32* counts;
    // The ordinary hubs from the start and the giants from the end, each in no order.
    u32* rows;
    u32 capacity;
};

} // namespace mirrored

// Called by the whole grid, in a launch before any hub is noted.
DEVICE void forget_hubs(const Hubs& hubs) {
    if (hubs.counts && thread_in_grid() < 2) hubs.counts[thread_in_grid()] = 0;
}

DEVICE void note_if_hub(const Hubs& hubs, u32 row, u32 degree) {
    if (!hubs.counts || degree <= THREAD_EDGES) return;
    const bool is_giant = degree > BLOCK_EDGES;
    const u32 index = atomicAdd(&hubs.counts[is_giant], 1u);
    hubs.rows[is_giant ? hubs.capacity - 1 - index : index] = row;
}

// Called by the whole grid. Writes each row's offset, which `start_of_row` gives, and notes the
// hubs.
template <typename Start>
DEVICE void write_offsets(u64* offsets, const Hubs& hubs, u32 rows, Start start_of_row) {
    for (u32 row = thread_in_grid(); row <= rows; row += threads_in_grid()) {
        const u64 start = start_of_row(row);
        offsets[row] = start;
        if (hubs.counts && row < rows) note_if_hub(hubs, row, u32(start_of_row(row + 1) - start));
    }
}
