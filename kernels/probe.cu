// Loops that do nothing but move memory or multiply, from which `vrgnn bench` learns the device's
// limits. No training step launches them.

#include "common/vector.cuh"
#include "common/warp.cuh"

inline namespace mirrored {

struct ProbeMemoryArgs {
    const u32* from;
    // As long as `from` for a copy, and one word for a read.
    u32* to;
    // Of 16 bytes each.
    u64 units;
};

struct ProbeArithmeticArgs {
    // At most 2^19, up to which float32 counts exactly.
    u32 rounds;
    // Must be 1, which the compiler must not know.
    float one;
    // Grows by the number of multiply-adds.
    u64* count;
};

} // namespace mirrored

namespace {

// A thread has four 16-byte loads in flight, and a warp's loads are contiguous.
template <bool COPY>
DEVICE void sweep_memory(const ProbeMemoryArgs& args) {
    constexpr u32 IN_FLIGHT = 4;
    const uint4* from = reinterpret_cast<const uint4*>(args.from);
    const u64 span = threads_in_grid();
    u32 seen = 0;
    for (u64 first = thread_in_grid(); first < args.units; first += IN_FLIGHT * span) {
        uint4 loaded[IN_FLIGHT] = {};
#pragma unroll
        for (u32 i = 0; i < IN_FLIGHT; ++i)
            if (first + i * span < args.units) loaded[i] = from[first + i * span];
#pragma unroll
        for (u32 i = 0; i < IN_FLIGHT; ++i) {
            if constexpr (COPY) {
                if (first + i * span < args.units)
                    reinterpret_cast<uint4*>(args.to)[first + i * span] = loaded[i];
            } else {
                seen |= loaded[i].x | loaded[i].y | loaded[i].z | loaded[i].w;
            }
        }
    }
    // The host's filling never gives this value, but the loads cannot be left out.
    if (seen == NONE) *args.to = seen;
}

// Independent chains of the instruction that the products use: FMA in float32, `mma` in bf16. Every
// multiply-add adds one to a sum, so the sums count them. Sums start apart to keep chains apart.
template <typename T>
DEVICE void run_chains(const ProbeArithmeticArgs& args) {
    constexpr u32 CHAINS = 8;
    float sums[CHAINS][4];
#pragma unroll
    for (u32 i = 0; i < 4 * CHAINS; ++i) sums[i / 4][i % 4] = i;
    for (u32 round = 0; round < args.rounds; ++round) {
        if constexpr (sizeof(T) == 2) {
            const u32 ones = pack_bf16(args.one, args.one);
#pragma unroll
            for (u32 i = 0; i < CHAINS; ++i)
                multiply_add(sums[i], {ones, ones, ones, ones}, ones, ones);
        } else {
#pragma unroll
            for (u32 i = 0; i < 32 * CHAINS; ++i) {
                float& sum = sums[i / 4 % CHAINS][i % 4];
                sum = fmaf(sum, args.one, 1.0f);
            }
        }
    }
    u32 done = 0;
#pragma unroll
    for (u32 i = 0; i < 4 * CHAINS; ++i) done += static_cast<u32>(sums[i / 4][i % 4]) - i;
    // Every lane did the same.
    if (lane_index() == 0) atomicAdd(args.count, u64{done} * WARP);
}

} // namespace

KERNEL(probe_read, ProbeMemoryArgs, 256, 4, sweep_memory<false>)
KERNEL(probe_copy, ProbeMemoryArgs, 256, 4, sweep_memory<true>)
TYPED_KERNEL(probe_arithmetic, ProbeArithmeticArgs, 256, 4, run_chains<T>)
