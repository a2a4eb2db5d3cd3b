// The moving averages' β, and the blend that ends an aggregation;
// crates/engine/src/backend/moving_average.rs defines both.
#pragma once

#include "matrix.cuh"

inline namespace mirrored {

struct Beta {
    float initial;
    u32 halve_at[2];
};

enum class BlendPass : u32 { None, Average, Recall, Correct };

struct Blend {
    BlendPass pass;
    bool debias;
    Beta beta;
    const u32* step;
    const u32* found;
    const float* previous_mass;
    // Null if each node is its own slot.
    const u32* slot_of;
    MatrixOut mean;
    // Float32: z of the pass with the previous weights, as Recall writes it and Correct reads it.
    MatrixOut recalled;
    MatrixIn old;
};

} // namespace mirrored

DEVICE float beta_at(const Beta& beta, u32 step) {
    return beta.initial * (step >= beta.halve_at[0] ? 0.5f : 1.0f) *
           (step >= beta.halve_at[1] ? 0.5f : 1.0f);
}

// Rounds twice, as the CPU does, where nvcc would fuse.
DEVICE float next_mass(float beta, float previous_mass) {
    return __fmul_rn(1.0f - beta, previous_mass) + beta;
}

// Turns eight columns of z into y. No thread reads a mean that another writes: nodes are distinct,
// and a ring writes only to the chunk that has expired.
template <typename T>
DEVICE void apply_blend(const Blend& blend, u32 row, u32 node, u32 column, Float8& z) {
    if (blend.pass == BlendPass::None) return;
    const u32 found = blend.found[row], slot = blend.slot_of ? blend.slot_of[node] : node;
    const float previous_mass = blend.previous_mass[row], beta = beta_at(blend.beta, *blend.step);
    Float8 previous{};
    if (found != NONE) previous = load8(row_of<T>(blend.mean, found) + column);
    if (!blend.debias) scale(previous, previous_mass);
    if (blend.pass == BlendPass::Recall) {
        store8(row_of<float>(blend.recalled, row) + column, z);
        if (found != NONE) z = previous;
        return;
    }
    const bool corrects = blend.pass == BlendPass::Correct;
    add_scaled(previous, -1.0f, corrects ? load8(row_of<float>(blend.old, row) + column) : z);
    const float ratio = (blend.debias ? beta : 1.0f) / next_mass(beta, previous_mass);
    add_scaled(z, 1.0f - (blend.debias ? ratio : beta), previous);
    Float8 mean = z;
    if (!blend.debias) scale(mean, ratio);
    store8(row_of<T>(blend.mean, slot) + column, mean);
}
