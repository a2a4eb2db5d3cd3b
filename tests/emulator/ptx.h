// The twins of kernels/common/ptx.cuh.
#pragma once

inline u32 pack_bf16(float low, float high) {
    if (emulator::capability() < 80) emulator::fault("this chip has no bf16");
    const auto round = [](float x) {
        const u32 bits = __float_as_uint(x);
        return x != x ? 0x7FFFu : (bits + 0x7FFFu + (bits >> 16 & 1)) >> 16;
    };
    return round(high) << 16 | round(low);
}

// The address must be one that could be loaded.
inline void prefetch(const void* from) { (void)*static_cast<const volatile char*>(from); }

// An offset into dynamic shared memory.
using SharedAddress = u32;

inline char* dynamic_shared() { return emulator::shared_memory(0, 0); }

inline SharedAddress shared_address(const void* pointer) {
    return static_cast<const char*>(pointer) - dynamic_shared();
}

inline bool copies_are_async() { return emulator::capability() >= 80; }

inline void copy_async(SharedAddress to, const void* from, bool valid) {
    if (to % 16 || reinterpret_cast<size_t>(from) % 16) emulator::fault("cp.async is misaligned");
    emulator::start_copy(emulator::shared_memory(to, 16), valid ? from : nullptr);
    if (emulator::capability() < 80) {
        // Turing's copy is over at once, where the others' land as late as they may.
        emulator::commit_copies();
        emulator::finish_copies(0);
    }
}

inline void commit_copies() { emulator::commit_copies(); }

template <u32 PENDING>
void wait_for_copies() {
    emulator::finish_copies(PENDING);
}

namespace emulator {

struct MatrixLoad {
    u32* to;
    SharedAddress row;
    bool transpose;
};

struct Product {
    float* sums;
    const u32* a;
    u32 b[2];
};

// ldmatrix.m8n8.x4 and mma.m16n8k16, for a whole warp.
void resolve_matrix_load(void* const (&operands)[32]);
void resolve_product(void* const (&operands)[32]);

} // namespace emulator

template <bool TRANSPOSE>
void load_matrices(u32 (&to)[4], SharedAddress row) {
    emulator::MatrixLoad operand{to, row, TRANSPOSE};
    emulator::meet(~0u, emulator::resolve_matrix_load, &operand);
}

inline void multiply_add(float (&sums)[4], const u32 (&a)[4], u32 b0, u32 b1) {
    emulator::Product operand{sums, a, {b0, b1}};
    emulator::meet(~0u, emulator::resolve_product, &operand);
}
