// Prefix sums in one launch, and searches in them. No block waits for another: each scans whole
// tiles, the last to finish scans the tiles' totals, and readers add the two parts.
#pragma once

#include "warp.cuh"

inline namespace mirrored {

// The block size of every kernel that scans, and so the items in a tile.
constexpr u32 TILE = 256;

struct Prefix {
    // By item, and one more: the sum of the items before it in its tile.
    u64* within;
    // By tile: the sum of the tiles before it.
    u64* tiles;
    u32* arrivals;
};

} // namespace mirrored

struct BlockSums {
    u64 before;
    u64 total;
};

// Called by the whole block. `before` is the sum over the threads below this one.
DEVICE BlockSums scan_block(u64 value) {
    __shared__ u64 warp_totals[TILE / WARP];
    const u64 inclusive = warp_inclusive_sum(value);
    if (lane_index() == WARP - 1) warp_totals[warp_in_block()] = inclusive;
    __syncthreads();
    BlockSums sums{inclusive - value, 0};
#pragma unroll
    for (u32 warp = 0; warp < TILE / WARP; ++warp) {
        if (warp < warp_in_block()) sums.before += warp_totals[warp];
        sums.total += warp_totals[warp];
    }
    __syncthreads();
    return sums;
}

// Called by the whole grid; calls `value` once for each item. Later kernels may read the result.
template <typename Value>
DEVICE void scan(const Prefix& prefix, u32 items, Value value) {
    const u32 tiles = items / TILE + 1;
    if (blockIdx.x >= tiles) return;
    for (u32 tile = blockIdx.x; tile < tiles; tile += gridDim.x) {
        const u32 item = tile * TILE + threadIdx.x;
        const BlockSums sums = scan_block(item < items ? u64(value(item)) : 0);
        if (item <= items) prefix.within[item] = sums.before;
        if (threadIdx.x == 0) prefix.tiles[tile] = sums.total;
    }
    if (!arrives_last(prefix.arrivals, min(tiles, gridDim.x))) return;

    const u32 share = div_ceil(tiles, TILE);
    const u32 first = threadIdx.x * share, end = min(first + share, tiles);
    u64 sum = 0;
    for (u32 tile = first; tile < end; ++tile) sum += __ldcg(&prefix.tiles[tile]);
    sum = scan_block(sum).before;
    for (u32 tile = first; tile < end; ++tile) {
        const u64 total = __ldcg(&prefix.tiles[tile]);
        prefix.tiles[tile] = sum;
        sum += total;
    }
}

// The sum of the items before this one, which may be one past the last.
DEVICE u64 start_of(const Prefix& prefix, u32 item) {
    return prefix.tiles[item / TILE] + prefix.within[item];
}

DEVICE u64 start_of(const u64* offsets, u32 item) { return offsets[item]; }

// The item whose range holds `index`, which must be below the total.
template <typename Starts>
DEVICE u32 item_at(const Starts& starts, u32 items, u64 index) {
    u32 first = 0;
    while (items > 1) {
        const u32 half = items / 2;
        if (start_of(starts, first + half) <= index) first += half;
        items -= half;
    }
    return first;
}

// The same for a whole warp with one `index`: 32 probes at a time cut the loads that wait for each
// other to a fifth.
DEVICE u32 item_at_for_warp(const Prefix& prefix, u32 items, u64 index) {
    u32 first = 0;
    while (items > 1) {
        const u32 span = div_ceil(items, WARP), probe = lane_index() * span;
        const bool reached = probe < items && start_of(prefix, first + probe) <= index;
        const u32 skipped = (__popc(__ballot_sync(ALL_LANES, reached)) - 1) * span;
        first += skipped;
        items = min(span, items - skipped);
    }
    return first;
}
