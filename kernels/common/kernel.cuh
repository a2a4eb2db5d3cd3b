// Number types, and the macros that define entry points. build/mirror.rs reads each use of a macro
// and gives Rust a typed constant, so an entry point is declared nowhere else.
#pragma once

using i8 = signed char;
using u16 = unsigned short;
using i32 = int;
using u32 = unsigned int;
using u64 = unsigned long long;

struct bf16 {
    u16 bits;
};

// No node, row or slot.
constexpr u32 NONE = 0xFFFFFFFFu;

#define DEVICE __device__ __forceinline__

// The emulator's hook for finding kernels.
#ifndef REGISTER_KERNEL
#define REGISTER_KERNEL(name, Args, threads)
#endif

#define DEFINE_KERNEL(name, Element, Args, threads, resident, ...)                                 \
    extern "C" __global__ void __launch_bounds__(threads, resident)                                \
        name(const __grid_constant__ Args args) {                                                  \
        using T [[maybe_unused]] = Element;                                                        \
        __VA_ARGS__(args);                                                                         \
    }                                                                                              \
    REGISTER_KERNEL(name, Args, threads)

// An entry point that calls its last argument with the mirrored struct `Args`. A block has
// `threads` threads (a literal or a mirrored constant), and registers are rationed so that an SM
// holds at least `resident` blocks. The grid may have any size: a kernel loops over its work.
#define KERNEL(name, Args, threads, resident, ...)                                                 \
    DEFINE_KERNEL(name, void, Args, threads, resident, __VA_ARGS__)

// One entry point for each precision. The last argument may name the element type `T`.
#define TYPED_KERNEL(name, Args, threads, resident, ...)                                           \
    DEFINE_KERNEL(name##_f32, float, Args, threads, resident, __VA_ARGS__)                         \
    DEFINE_KERNEL(name##_bf16, bf16, Args, threads, resident, __VA_ARGS__)

// The same, for blocks that get `bytes` (a mirrored constant) of dynamic shared memory.
#define TYPED_KERNEL_WITH_SHARED(name, Args, threads, resident, bytes, ...)                        \
    static_assert(bytes <= 99 * 1024, "sm_86 and sm_89 give a block no more");                     \
    TYPED_KERNEL(name, Args, threads, resident, __VA_ARGS__)

template <typename Integer>
DEVICE constexpr Integer div_ceil(Integer value, u32 divisor) {
    return (value + divisor - 1) / divisor;
}
