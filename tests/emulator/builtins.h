// CUDA's keywords and built-in functions for an ordinary C++ compiler. It precedes each kernel
// file.
#pragma once

#include <cmath>
#include <type_traits>

#include "emulator.h"

#define __global__
#define __device__
#define __forceinline__ inline
#define __grid_constant__
#define __launch_bounds__(...)
#define __align__(bytes) __attribute__((aligned(bytes)))
// One block runs at a time on a host thread.
#define __shared__ static thread_local

#define threadIdx (emulator::host.place->thread)
#define blockIdx (emulator::host.place->block)
#define blockDim (emulator::host.place->threads)
#define gridDim (emulator::host.place->blocks)

#define REGISTER_KERNEL(name, Args, threads)                                                       \
    static const emulator::Kernel name##_entry(                                                    \
        #name, [](const void* args) { name(*static_cast<const Args*>(args)); }, sizeof(Args),      \
        threads);

#include "../../kernels/common/kernel.cuh"

struct alignas(8) uint2 {
    u32 x, y;
};
struct alignas(16) uint4 {
    u32 x, y, z, w;
};
struct alignas(8) float2 {
    float x, y;
};
struct alignas(16) float4 {
    float x, y, z, w;
};

inline float __uint_as_float(u32 bits) { return __builtin_bit_cast(float, bits); }
inline u32 __float_as_uint(float x) { return __builtin_bit_cast(u32, x); }
inline int __popc(u32 x) { return __builtin_popcount(x); }
inline int __popcll(u64 x) { return __builtin_popcountll(x); }
inline int __ffs(u32 x) { return __builtin_ffs(x); }
inline int __ffsll(u64 x) { return __builtin_ffsll(x); }
inline int __clz(u32 x) { return x ? __builtin_clz(x) : 32; }
inline u64 __umul64hi(u64 a, u64 b) { return (static_cast<unsigned __int128>(a) * b) >> 64; }
inline float __fmul_rn(float a, float b) { return a * b; }
inline float __frcp_rn(float x) { return 1.0f / x; }
inline float rsqrtf(float x) { return 1.0 / std::sqrt(double(x)); }
inline float __fadd_rn(float a, float b) { return a + b; }

// The product is exact in double. Unlike the C library's function, this is inlined on every chip.
#define fmaf(a, b, c) static_cast<float>(static_cast<double>(a) * (b) + (c))
#define __expf expf

template <typename Integer>
Integer min(Integer a, Integer b) {
    return b < a ? b : a;
}
template <typename Integer>
Integer max(Integer a, Integer b) {
    return a < b ? b : a;
}

template <typename T>
T __ldg(const T* from) {
    return *from;
}
template <typename T>
T __ldcg(const T* from) {
    return *from;
}

inline void __threadfence() {}
inline void __syncthreads() { emulator::barrier(false); }
inline int __syncthreads_or(int vote) { return emulator::barrier(vote) != 0; }
inline int __syncthreads_count(int vote) { return emulator::barrier(vote); }

// Threads take turns only where they wait, so a plain update is atomic.
#define ATOMIC(name, updated)                                                                      \
    template <typename Integer>                                                                    \
    Integer name(Integer* at, std::common_type_t<Integer> value) {                                 \
        static_assert(std::is_integral_v<Integer>,                                                 \
                      "a floating-point atomic sums in no fixed order");                           \
        const Integer old = *at;                                                                   \
        *at = updated;                                                                             \
        return old;                                                                                \
    }
ATOMIC(atomicAdd, old + value)
ATOMIC(atomicSub, old - value)
ATOMIC(atomicOr, old | value)
ATOMIC(atomicAnd, old& value)
ATOMIC(atomicMin, min(old, value))
ATOMIC(atomicMax, max(old, value))
ATOMIC(atomicExch, value)
ATOMIC(atomicInc, old >= value ? 0 : old + 1)
#undef ATOMIC

template <typename Integer>
Integer atomicCAS(Integer* at, std::common_type_t<Integer> expected,
                  std::common_type_t<Integer> value) {
    return *at == expected ? atomicExch(at, value) : *at;
}

namespace emulator {

inline u32 lane() { return threadIdx.x % 32; }

// Calls `combine(own, all)` for each lane's operand once the lanes of `mask` have all arrived.
template <typename Operand, void (*combine)(Operand&, Operand* const (&)[32])>
Operand collective(u32 mask, Operand operand) {
    const Resolve resolve = [](void* const(&operands)[32]) {
        const auto& all = reinterpret_cast<Operand* const(&)[32]>(operands);
        for (Operand* own : all)
            if (own) combine(*own, all);
    };
    meet(mask, resolve, &operand);
    return operand;
}

struct Shuffle {
    u64 value;
    u32 source;
    u64 result;
};

// What an absent lane gives is undefined.
inline void take_from_source(Shuffle& own, Shuffle* const (&all)[32]) {
    own.result = all[own.source] ? all[own.source]->value : ~0ull;
}

template <typename T>
T shuffle(u32 mask, T value, u32 source) {
    Shuffle operand{0, source, 0};
    __builtin_memcpy(&operand.value, &value, sizeof value);
    operand = collective<Shuffle, take_from_source>(mask, operand);
    __builtin_memcpy(&value, &operand.result, sizeof value);
    return value;
}

struct Vote {
    u64 value, wanted;
    u32 result;
};

inline void find_wanted(Vote& own, Vote* const (&all)[32]) {
    for (u32 i = 0; i < 32; ++i) own.result |= u32(all[i] && all[i]->value == own.wanted) << i;
}

} // namespace emulator

inline void __syncwarp(u32 mask = ~0u) {
    emulator::meet(mask, [](void* const(&)[32]) {}, nullptr);
}

template <typename T>
T __shfl_sync(u32 mask, T value, u32 source, u32 width = 32) {
    return emulator::shuffle(mask, value, emulator::lane() / width * width + source % width);
}
template <typename T>
T __shfl_xor_sync(u32 mask, T value, u32 bits, u32 width = 32) {
    const u32 lane = emulator::lane(), source = lane ^ bits;
    return emulator::shuffle(mask, value, source / width > lane / width ? lane : source);
}
template <typename T>
T __shfl_up_sync(u32 mask, T value, u32 distance, u32 width = 32) {
    const u32 lane = emulator::lane();
    return emulator::shuffle(mask, value, lane % width >= distance ? lane - distance : lane);
}
template <typename T>
T __shfl_down_sync(u32 mask, T value, u32 distance, u32 width = 32) {
    const u32 lane = emulator::lane();
    return emulator::shuffle(mask, value, lane % width + distance < width ? lane + distance : lane);
}

inline u32 __ballot_sync(u32 mask, int vote) {
    return emulator::collective<emulator::Vote, emulator::find_wanted>(mask, {vote != 0, 1, 0})
        .result;
}
inline u32 __match_any_sync(u32 mask, u64 value) {
    return emulator::collective<emulator::Vote, emulator::find_wanted>(mask, {value, value, 0})
        .result;
}
inline int __any_sync(u32 mask, int vote) { return __ballot_sync(mask, vote) != 0; }
inline int __all_sync(u32 mask, int vote) { return __ballot_sync(mask, !vote) == 0; }

#include "ptx.h"
