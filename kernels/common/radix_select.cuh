// Finds the 63-bit rank that has a given number of larger ones, a digit at a time. Every function
// is called by a whole block.
#pragma once

#include "prefix.cuh"

inline namespace mirrored {

constexpr u32 RADIX_BITS = 11;
constexpr u32 RADIX_BINS = 1 << RADIX_BITS;

// A search under way: the leading digits of the rank, and how many ranks with these digits are
// larger.
struct Selection {
    u64 rank;
    u32 larger;
};

} // namespace mirrored

constexpr u32 TOP_DIGIT_SHIFT = 63 - RADIX_BITS;

DEVICE void clear_bins(u32* bins) {
    for (u32 bin = threadIdx.x; bin < RADIX_BINS; bin += TILE) bins[bin] = 0;
    __syncthreads();
}

// Settles the digit at `shift`, given its histogram in shared memory. Bin 0 is bottomless, so a
// search among too few ranks ends below them all.
DEVICE Selection select_digit(const u32* bins, u32 shift, Selection selection) {
    constexpr u32 SHARE = RADIX_BINS / TILE;
    __shared__ Selection chosen;
    __syncthreads();
    const u32 top = RADIX_BINS - 1 - threadIdx.x * SHARE;
    u32 counts[SHARE], sum = 0;
#pragma unroll
    for (u32 i = 0; i < SHARE; ++i) sum += counts[i] = bins[top - i];
    u32 above = u32(scan_block(sum).before);
#pragma unroll
    for (u32 i = 0; i < SHARE; above += counts[i++]) {
        if (above <= selection.larger && (selection.larger - above < counts[i] || top == i))
            chosen = {selection.rank | u64(top - i) << shift, selection.larger - above};
    }
    __syncthreads();
    return chosen;
}

// Settles all digits but the top one, among ranks that share it and that other blocks wrote. The
// result has the exact high word, and only the larger ranks exceed it.
DEVICE u64 select_rank(const u64* ranks, u32 count, u32* bins, Selection selection) {
    u32 settled = TOP_DIGIT_SHIFT;
    while (settled > 32 || (settled > 0 && selection.larger > 0)) {
        const u32 shift = settled - min(settled, RADIX_BITS);
        clear_bins(bins);
        for (u32 i = threadIdx.x; i < count; i += TILE) {
            const u64 rank = __ldcg(&ranks[i]);
            if (rank >> settled == selection.rank >> settled)
                atomicAdd(&bins[(rank >> shift) % RADIX_BINS], 1u);
        }
        selection = select_digit(bins, shift, selection);
        settled = shift;
    }
    return selection.rank | ((1ull << settled) - 1);
}
