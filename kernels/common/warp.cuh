// A thread's place in the grid, and exchanges between threads. Grids and blocks have one dimension.
#pragma once

#include "kernel.cuh"

constexpr u32 WARP = 32;
constexpr u32 ALL_LANES = 0xFFFFFFFFu;

DEVICE u32 lane_index() { return threadIdx.x % WARP; }
DEVICE u32 warp_in_block() { return threadIdx.x / WARP; }
DEVICE u32 thread_in_grid() { return blockIdx.x * blockDim.x + threadIdx.x; }
DEVICE u32 threads_in_grid() { return gridDim.x * blockDim.x; }
DEVICE u32 warp_in_grid() { return thread_in_grid() / WARP; }
DEVICE u32 warps_in_grid() { return threads_in_grid() / WARP; }

// The mask of the aligned group of LANES lanes that this one is in.
template <u32 LANES>
DEVICE u32 group_mask() {
    return (ALL_LANES >> (WARP - LANES)) << (lane_index() / LANES * LANES);
}

// Every lane of the group gets the same bits.
template <u32 LANES = WARP, typename Number>
DEVICE Number warp_sum(Number x) {
#pragma unroll
    for (u32 distance = LANES / 2; distance > 0; distance /= 2)
        x += __shfl_xor_sync(group_mask<LANES>(), x, distance);
    return x;
}

// As warp_sum, where the power of two `lanes` is known only at run time. The whole warp calls it.
DEVICE float group_sum(float x, u32 lanes) {
#pragma unroll
    for (u32 distance = WARP / 2; distance > 0; distance /= 2)
        if (distance < lanes) x += __shfl_xor_sync(ALL_LANES, x, distance);
    return x;
}

template <u32 LANES = WARP>
DEVICE float warp_max(float x) {
#pragma unroll
    for (u32 distance = LANES / 2; distance > 0; distance /= 2)
        x = fmaxf(x, __shfl_xor_sync(group_mask<LANES>(), x, distance));
    return x;
}

// The sum over this lane and those below it.
template <typename Integer>
DEVICE Integer warp_inclusive_sum(Integer x) {
#pragma unroll
    for (u32 distance = 1; distance < WARP; distance *= 2) {
        const Integer below = __shfl_up_sync(ALL_LANES, x, distance);
        if (lane_index() >= distance) x += below;
    }
    return x;
}

// Called by every thread of `blocks` blocks; true in the block that comes last. That block sees
// what the others wrote before their calls, if it reads past its L1 cache, with __ldcg.
// `*arrivals` is zero before and after.
DEVICE bool arrives_last(u32* arrivals, u32 blocks) {
    // The barrier puts the whole block's writes before the one thread's fence.
    __syncthreads();
    bool last = false;
    if (threadIdx.x == 0) {
        __threadfence();
        last = atomicInc(arrivals, blocks - 1) == blocks - 1;
        if (last) __threadfence();
    }
    return __syncthreads_or(last);
}

// Writes the sum of `term(index)` over `count` indices, added as doubles in a fixed order. The
// whole block calls it, and has THREADS threads.
template <u32 THREADS, typename Term>
DEVICE void write_block_sum(u32 count, float* total, Term term) {
    __shared__ double of_warps[THREADS / WARP];
    double sum = 0.0;
#pragma unroll 8
    for (u32 index = threadIdx.x; index < count; index += THREADS) sum += term(index);
    sum = warp_sum(sum);
    if (lane_index() == 0) of_warps[warp_in_block()] = sum;
    __syncthreads();
    if (threadIdx.x == 0) {
        for (u32 warp = 1; warp < THREADS / WARP; ++warp) sum += of_warps[warp];
        *total = float(sum);
    }
}
