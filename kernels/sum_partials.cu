// Adds up the splits' partial sums for the gradients of several weights and of their biases.
//
// A block's threads form groups that cover the same elements, eight a thread. The splits are dealt
// to the groups in turn, and the first group adds the others' sums in order.

#include "common/vector.cuh"
#include "common/warp.cuh"

inline namespace mirrored {

constexpr u32 SUM_PARTIALS_THREADS = 256;

struct PartialSums {
    // For each split, the weight's elements and then the bias's.
    const float* partials;
    u32 splits;
    // A power of two.
    u32 groups;
    u64 weight_len;
    u64 bias_len;
    float* weight;
    float* bias;
    // The launch's pieces of work, each for one block, up to the end of this sum.
    u32 end_piece;
};

struct SumPartialsArgs {
    PartialSums sums[8];
    u32 pieces;
};

} // namespace mirrored

namespace {

DEVICE void add_splits(const PartialSums& sums, u32 piece) {
    __shared__ __align__(16) float of_threads[8 * SUM_PARTIALS_THREADS];
    const u64 len = sums.weight_len + sums.bias_len;
    const u32 in_group = SUM_PARTIALS_THREADS / sums.groups;
    const u32 group = threadIdx.x / in_group;
    const u64 element = (u64(piece) * in_group + threadIdx.x % in_group) * 8;
    const u32 splits = element < len ? sums.splits : 0;
    Float8 sum{};
#pragma unroll 4
    for (u32 split = group; split < splits; split += sums.groups)
        add(sum, load8(sums.partials + split * len + element));
    store8(of_threads + 8 * threadIdx.x, sum);
    __syncthreads();
    if (group == 0 && element < len) {
        for (u32 other = 1; other < sums.groups; ++other)
            add(sum, load8(of_threads + 8 * (other * in_group + threadIdx.x)));
        store8(element < sums.weight_len ? sums.weight + element
                                         : sums.bias + (element - sums.weight_len),
               sum);
    }
    __syncthreads();
}

DEVICE void add_all_splits(const SumPartialsArgs& args) {
    u32 index = 0;
    u32 first_piece = 0;
    for (u32 piece = blockIdx.x; piece < args.pieces; piece += gridDim.x) {
        while (piece >= args.sums[index].end_piece) first_piece = args.sums[index++].end_piece;
        add_splits(args.sums[index], piece - first_piece);
    }
}

} // namespace

KERNEL(sum_partials, SumPartialsArgs, SUM_PARTIALS_THREADS, 4, add_all_splits)
