// Adds up the splits' partial sums for the gradients of a weight and of its bias.
//
// A block's threads form groups that cover the same elements, eight a thread. The splits are dealt
// to the groups in turn, and the first group adds the others' sums in order.

#include "common/vector.cuh"
#include "common/warp.cuh"

inline namespace mirrored {

constexpr u32 SUM_PARTIALS_THREADS = 256;

struct SumPartialsArgs {
    // For each split, the weight's elements and then the bias's.
    const float* partials;
    u32 splits;
    // A power of two.
    u32 groups;
    u64 weight_len;
    u64 bias_len;
    float* weight;
    float* bias;
};

} // namespace mirrored

namespace {

DEVICE void add_splits(const SumPartialsArgs& args) {
    __shared__ __align__(16) float of_threads[8 * SUM_PARTIALS_THREADS];
    const u64 len = args.weight_len + args.bias_len;
    const u32 in_group = SUM_PARTIALS_THREADS / args.groups, group = threadIdx.x / in_group;
    for (u64 first = u64(blockIdx.x) * in_group * 8; first < len;
         first += u64(gridDim.x) * in_group * 8) {
        const u64 element = first + threadIdx.x % in_group * 8;
        const u32 splits = element < len ? args.splits : 0;
        Float8 sum{};
#pragma unroll 4
        for (u32 split = group; split < splits; split += args.groups)
            add(sum, load8(args.partials + split * len + element));
        store8(of_threads + 8 * threadIdx.x, sum);
        __syncthreads();
        if (group == 0 && element < len) {
            for (u32 other = 1; other < args.groups; ++other)
                add(sum, load8(of_threads + 8 * (other * in_group + threadIdx.x)));
            store8(element < args.weight_len ? args.weight + element
                                             : args.bias + (element - args.weight_len),
                   sum);
        }
        __syncthreads();
    }
}

} // namespace

KERNEL(sum_partials, SumPartialsArgs, SUM_PARTIALS_THREADS, 4, add_splits)
