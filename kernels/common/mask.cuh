// Dropout as an epilogue. A mask is never stored: it follows from the step, the node and the
// column.
#pragma once

#include "random.cuh"
#include "vector.cuh"

inline namespace mirrored {

// No dropout if `step` is null.
struct Mask {
    u64 key;
    const u32* step;
    u32 threshold;
    float scale;
};

} // namespace mirrored

// Make one when the kernel starts, call `row` once a row, and `apply` for each eight columns.
struct StepMask {
    const Mask& mask;
    Key key;

    DEVICE explicit StepMask(const Mask& mask)
        : mask(mask), key(mask.step ? Key{mask.key}.at(*mask.step) : Key{}) {}

    DEVICE bool drops() const { return mask.step != nullptr; }

    DEVICE Key row(u32 node) const { return key.at(node); }

    // `column`, a multiple of eight, is that of x[0] in the output.
    DEVICE void apply(Key row, u32 column, Float8& x) const {
        if (!drops()) return;
#pragma unroll
        for (u32 i = 0; i < 8; i += 2) {
            const u32 bits = row.pair_bits((column + i) / 2);
            // Each half is compared at the top of a word, where the bits below cannot matter.
            x[i] = bits << 16 >= mask.threshold << 16 ? x[i] * mask.scale : 0.0f;
            x[i + 1] = bits >= mask.threshold << 16 ? x[i + 1] * mask.scale : 0.0f;
        }
    }

    // For one value, which stands in this column of the output.
    DEVICE float applied(Key row, u32 column, float x) const {
        if (!drops()) return x;
        const u32 draw = row.pair_bits(column / 2) >> column % 2 * 16 & 0xFFFF;
        return draw >= mask.threshold ? x * mask.scale : 0.0f;
    }
};
