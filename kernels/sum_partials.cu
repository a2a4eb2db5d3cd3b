// Adds up the splits' partial sums for the gradients of a weight and of its bias.
//
// `lanes` lanes own eight elements. Each adds every `lanes`-th split in order, and a fixed tree
// joins them.

#include "common/vector.cuh"
#include "common/warp.cuh"

inline namespace mirrored {

struct SumPartialsArgs {
    // For each split, the weight's elements and then the bias's.
    const float* partials;
    u32 splits;
    u32 lanes;
    u64 weight_len;
    u64 bias_len;
    float* weight;
    float* bias;
};

} // namespace mirrored

namespace {

DEVICE void add_splits(const SumPartialsArgs& args) {
    const u64 len = args.weight_len + args.bias_len;
    const u32 in_warp = 8 * WARP / args.lanes, own_split = lane_index() % args.lanes;
    for (u64 first = u64(warp_in_grid()) * in_warp; first < len;
         first += u64(warps_in_grid()) * in_warp) {
        const u64 element = first + lane_index() / args.lanes * 8;
        const u32 splits = element < len ? args.splits : 0;
        Float8 sum{};
#pragma unroll 4
        for (u32 split = own_split; split < splits; split += args.lanes)
            add(sum, load8(args.partials + split * len + element));
#pragma unroll
        for (u32 i = 0; i < 8; ++i) sum[i] = group_sum(sum[i], args.lanes);
        if (own_split == 0 && element < len)
            store8(element < args.weight_len ? args.weight + element
                                             : args.bias + (element - args.weight_len),
                   sum);
    }
}

} // namespace

KERNEL(sum_partials, SumPartialsArgs, 256, 4, add_splits)
