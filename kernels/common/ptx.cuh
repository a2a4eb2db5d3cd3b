// All inline PTX. The emulator has a twin of each function in tests/emulator/ptx.h.
#pragma once

#include "kernel.cuh"

#ifdef __CUDACC__

// Two floats rounded to the nearest bf16, ties to even. `low` gets the lower address.
DEVICE u32 pack_bf16(float low, float high) {
#ifdef IS_TURING
    // The kernels that serve both precisions hold this call, and never reach it in float32.
    __trap();
    return __float_as_uint(low + high);
#else
    u32 packed;
    asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(packed) : "f"(high), "f"(low));
    return packed;
#endif
}

// Asks for a line of global memory that this thread will load later, without taking a register.
DEVICE void prefetch(const void* from) {
    asm volatile("prefetch.global.L2 [%0];" ::"l"(__cvta_generic_to_global(from)));
}

// A byte address in shared memory.
using SharedAddress = u32;

DEVICE SharedAddress shared_address(const void* pointer) {
    return static_cast<u32>(__cvta_generic_to_shared(pointer));
}

// The block's dynamic shared memory.
DEVICE char* dynamic_shared() {
    extern __shared__ __align__(128) char memory[];
    return memory;
}

#ifdef IS_TURING

DEVICE constexpr bool copies_are_async() { return false; }

// Each copy is over when it returns, which is the earliest that the three functions below allow.
DEVICE void copy_async(SharedAddress to, const void* from, bool valid) {
    const uint4 bytes = valid ? __ldcg(static_cast<const uint4*>(from)) : uint4{};
    *static_cast<uint4*>(__cvta_shared_to_generic(to)) = bytes;
}

DEVICE void commit_copies() {}

template <u32 PENDING>
DEVICE void wait_for_copies() {}

#else

DEVICE constexpr bool copies_are_async() { return true; }

// Starts to copy 16 aligned bytes from global memory. If not `valid`, it reads nothing and writes
// zeros.
DEVICE void copy_async(SharedAddress to, const void* from, bool valid) {
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(to),
                 "l"(__cvta_generic_to_global(from)), "r"(valid ? 16 : 0)
                 : "memory");
}

// Makes a group of the copies that this thread has started since its last group.
DEVICE void commit_copies() { asm volatile("cp.async.commit_group;" ::: "memory"); }

// Waits for all of this thread's groups but the newest PENDING. Other threads see the bytes only
// after a barrier.
template <u32 PENDING>
DEVICE void wait_for_copies() {
    asm volatile("cp.async.wait_group %0;" ::"n"(PENDING) : "memory");
}

#endif

// Loads four 8 × 8 matrices of bf16. Lane 8m + r gives the address of row r of matrix m. Lane l
// gets in `to[m]` the elements (l / 4, 2 (l % 4)) and (l / 4, 2 (l % 4) + 1) of matrix m, or of its
// transpose.
template <bool TRANSPOSE>
DEVICE void load_matrices(u32 (&to)[4], SharedAddress row) {
    if constexpr (TRANSPOSE) {
        asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
                     : "=r"(to[0]), "=r"(to[1]), "=r"(to[2]), "=r"(to[3])
                     : "r"(row)
                     : "memory");
    } else {
        asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
                     : "=r"(to[0]), "=r"(to[1]), "=r"(to[2]), "=r"(to[3])
                     : "r"(row)
                     : "memory");
    }
}

// sums (16 × 8) += a (16 × 16) b (16 × 8) on tensor cores. With g = lane / 4 and t = 2 (lane % 4),
// each register holds the element named and the next along k:
//   a:     (g, t), (g + 8, t), (g, t + 8), (g + 8, t + 8)
//   b:     (t, g), (t + 8, g)
// and sums is (g, t), (g, t + 1), (g + 8, t), (g + 8, t + 1).
DEVICE void multiply_add(float (&sums)[4], const u32 (&a)[4], u32 b0, u32 b1) {
    asm volatile("mma.sync.aligned.m16n8k16.row.col.f32.bf16.bf16.f32 "
                 "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
                 : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])
                 : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1));
}

#endif
