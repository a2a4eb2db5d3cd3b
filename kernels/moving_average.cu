// The bookkeeping of SpSC, SCO and SCSC: look up each row's slot, decay its mass over the steps
// since it was written, and give the row its slot for this step.
//
// A thread owns a row, and moves about 44 bytes for it. The means are left to the blend. Training
// launches only the fused kernel; the other three exist to be tested and timed.

#include "common/blend.cuh"
#include "common/warp.cuh"

inline namespace mirrored {

struct MovingAverageArgs {
    Rows rows;
    Beta beta;
    const u32* step;
    // 0 if each node is its own slot.
    u32 chunk_rows;
    u32 lifetime;
    u32* slot_of;
    u32* owner;
    u32* stamp;
    float* mass;
    u32* found;
    float* previous_mass;
};

} // namespace mirrored

namespace {

// Of a ring.
DEVICE u32 first_new_slot(const MovingAverageArgs& args, u32 step) {
    return step % (args.lifetime + 1) * args.chunk_rows;
}

DEVICE u32 look_up_slot(const MovingAverageArgs& args, u32 node, u32 step) {
    u32 slot = node;
    if (args.chunk_rows) {
        slot = args.slot_of[node];
        // This step's chunk has expired. The fused kernel is rewriting it, and the old owner beside
        // the new stamp would pass for a hit.
        if (slot == NONE || slot - first_new_slot(args, step) < args.chunk_rows) return NONE;
        if (args.owner[slot] != node) return NONE;
    }
    const u32 stamp = args.stamp[slot];
    return stamp != NONE && step - stamp <= args.lifetime ? slot : NONE;
}

// Multiplies in the order of `Beta::decay`, and so gets its bits.
DEVICE float decay_mass(const MovingAverageArgs& args, u32 slot, u32 step) {
    if (slot == NONE) return 0.0f;
    const u32 bounds[] = {0, args.beta.halve_at[0], args.beta.halve_at[1], NONE};
    const u32 written = args.stamp[slot];
    float product = 1.0f;
#pragma unroll
    for (u32 run = 0; run < 3; ++run) {
        const u32 first = max(bounds[run], written + 1), end = min(bounds[run + 1], step);
        float base = 1.0f - beta_at(args.beta, bounds[run]);
        for (u32 exponent = end - min(first, end); exponent; exponent /= 2, base *= base)
            if (exponent & 1) product *= base;
    }
    return args.mass[slot] * product;
}

DEVICE void invalidate_slots(const MovingAverageArgs& args, u32 row, u32 node, u32 step) {
    u32 slot = node;
    if (args.chunk_rows) {
        slot = first_new_slot(args, step) + row;
        args.slot_of[node] = slot;
        args.owner[slot] = node;
    }
    args.stamp[slot] = step;
    args.mass[slot] = next_mass(beta_at(args.beta, step), args.previous_mass[row]);
}

template <bool LOOKUP, bool DECAY, bool INVALIDATE>
DEVICE void keep_books(const MovingAverageArgs& args) {
    const u32 rows = *args.rows.count, step = *args.step;
    for (u32 row = thread_in_grid(); row < rows; row += threads_in_grid()) {
        const u32 node = args.rows.nodes[row];
        if (LOOKUP) args.found[row] = look_up_slot(args, node, step);
        if (DECAY) args.previous_mass[row] = decay_mass(args, args.found[row], step);
        if (INVALIDATE) invalidate_slots(args, row, node, step);
    }
}

} // namespace

KERNEL(moving_average_lookup, MovingAverageArgs, 256, 4, keep_books<true, false, false>)
KERNEL(moving_average_decay, MovingAverageArgs, 256, 4, keep_books<false, true, false>)
KERNEL(moving_average_invalidate, MovingAverageArgs, 256, 4, keep_books<false, false, true>)
KERNEL(moving_average, MovingAverageArgs, 256, 4, keep_books<true, true, true>)
