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

// Turing (sm_75) has neither bf16 nor asynchronous copies.
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ < 800
#define IS_TURING
#endif

// The threads that one SM holds.
#if defined(IS_TURING)
constexpr u32 SM_THREADS = 1024;
#elif __CUDA_ARCH__ == 800 || __CUDA_ARCH__ == 900 || __CUDA_ARCH__ == 1000
constexpr u32 SM_THREADS = 2048;
#else
constexpr u32 SM_THREADS = 1536;
#endif

#define DEFINE_KERNEL(name, Element, Args, threads, resident, ...)                                 \
    extern "C" __global__ void __launch_bounds__(                                                  \
        threads, resident* threads <= SM_THREADS ? resident : SM_THREADS / threads)                \
        name(const __grid_constant__ Args args) {                                                  \
        using T [[maybe_unused]] = Element;                                                        \
        __VA_ARGS__(args);                                                                         \
    }                                                                                              \
    REGISTER_KERNEL(name, Args, threads)

#ifdef IS_TURING
#define DEFINE_BF16_KERNEL(...)
// What only the bf16 kernels call is then unused.
#pragma nv_diag_suppress 177
#else
#define DEFINE_BF16_KERNEL(...) DEFINE_KERNEL(__VA_ARGS__)
#endif

// An entry point that calls its last argument with the mirrored struct `Args`. A block has
// `threads` threads (a literal or a mirrored constant), and registers are rationed so that an SM
// holds `resident` blocks, if it has the threads for them. The grid may have any size: a kernel
// loops over its work.
#define KERNEL(name, Args, threads, resident, ...)                                                 \
    DEFINE_KERNEL(name, void, Args, threads, resident, __VA_ARGS__)

// One entry point for each precision. The last argument may name the element type `T`.
#define TYPED_KERNEL(name, Args, threads, resident, ...)                                           \
    DEFINE_KERNEL(name##_f32, float, Args, threads, resident, __VA_ARGS__)                         \
    DEFINE_BF16_KERNEL(name##_bf16, bf16, Args, threads, resident, __VA_ARGS__)

// The same, for blocks that get `bytes` (a mirrored constant) of dynamic shared memory.
#define TYPED_KERNEL_WITH_SHARED(name, Args, threads, resident, bytes, ...)                        \
    TYPED_KERNEL(name, Args, threads, resident, __VA_ARGS__)

#define KERNEL_WITH_SHARED(name, Args, threads, resident, bytes, ...)                              \
    KERNEL(name, Args, threads, resident, __VA_ARGS__)

template <typename Integer>
DEVICE constexpr Integer div_ceil(Integer value, u32 divisor) {
    return (value + divisor - 1) / divisor;
}
