// The twin of crates/store/src/random.rs, bit for bit.
#pragma once

#include "kernel.cuh"

struct Key {
    u64 bits;

    // The child with this index.
    DEVICE Key at(u64 index) const {
        u64 x = bits + (index + 1) * 0x9E3779B97F4A7C15ull;
        x = (x ^ (x >> 30)) * 0xBF58476D1CE4E5B9ull;
        x = (x ^ (x >> 27)) * 0x94D049BB133111EBull;
        return {x ^ (x >> 31)};
    }

    // Uniform in [0, bound).
    DEVICE u64 below(u64 bound) const { return __umul64hi(bits, bound); }

    // Uniform in (0, 1], in steps of 2⁻²⁴.
    DEVICE float unit() const { return float(u32(bits >> 40) + 1) * 0x1p-24f; }

    // Sixteen bits each for columns 2 pair (low half) and 2 pair + 1 of a dropout mask.
    DEVICE u32 pair_bits(u32 pair) const {
        u32 x = u32(bits) + pair;
        x = ((x ^ (x >> 16)) * 0x21F0AAADu) ^ u32(bits >> 32);
        x = (x ^ (x >> 15)) * 0x735A2D97u;
        return x ^ (x >> 15);
    }
};
