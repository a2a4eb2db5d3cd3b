// `adam` is one update of PyTorch's Adam, which also refreshes the bf16 shadow and advances the
// clock. A thread owns four parameters, so that a warp's accesses are contiguous: 30 bytes move for
// each parameter in bf16, and 28 in float32.
//
// `lazy_adam` is one of SparseAdam. A warp owns a run of a weight's row. It reads the run's
// gradient, and the rest only if that is not all zeros.

#include "common/ptx.cuh"
#include "common/warp.cuh"

inline namespace mirrored {

// What both updates work on.
struct AdamState {
    float learning_rate;
    float weight_decay;
    float epsilon;
    // 1 − β and ln β, for each moment.
    float rates[2];
    float log_betas[2];
    const float* gradients;
    float* first_moments;
    float* second_moments;
    float* master;
};

struct AdamArgs {
    AdamState state;
    // A multiple of four.
    u64 len;
    u32* step;
    u32* arrivals;
    // Null in float32.
    bf16* shadow;
};

struct LazyAdamArgs {
    AdamState state;
    const u32* step;
    u32 rows;
    u32 parts;
    // A multiple of four.
    u32 part_len;
    // The rows that the gradients are of, and their number. Both are null if they are of all rows.
    const u32* listed;
    const u32* count;
};

} // namespace mirrored

namespace {

// A weight moves by step_size · first / (√second · root_scale + ε).
struct AdamUpdate {
    float step_size;
    float root_scale;
};

DEVICE AdamUpdate update_after(const AdamState& state, u32 steps) {
    // 1 − βᵗ by expm1f, because the subtraction would cancel most of its digits at first.
    const float updates = float(steps) + 1.0f;
    return {state.learning_rate / -expm1f(updates * state.log_betas[0]),
            rsqrtf(-expm1f(updates * state.log_betas[1]))};
}

// Updates four parameters, which are the state's group number `group`, and gives their new values.
DEVICE float4 update_four(const AdamState& state, AdamUpdate update, float4 gradient, u64 group) {
    const auto update_one = [&](float gradient, float& first, float& second, float& weight) {
        gradient += state.weight_decay * weight;
        first += state.rates[0] * (gradient - first);
        second += state.rates[1] * (gradient * gradient - second);
        weight -= update.step_size * first / (sqrtf(second) * update.root_scale + state.epsilon);
    };
    float4* const firsts = reinterpret_cast<float4*>(state.first_moments);
    float4* const seconds = reinterpret_cast<float4*>(state.second_moments);
    float4* const weights = reinterpret_cast<float4*>(state.master);
    float4 first = firsts[group];
    float4 second = seconds[group];
    float4 weight = weights[group];
    update_one(gradient.x, first.x, second.x, weight.x);
    update_one(gradient.y, first.y, second.y, weight.y);
    update_one(gradient.z, first.z, second.z, weight.z);
    update_one(gradient.w, first.w, second.w, weight.w);
    firsts[group] = first;
    seconds[group] = second;
    weights[group] = weight;
    return weight;
}

DEVICE void update_parameters(const AdamArgs& args) {
    const AdamUpdate update = update_after(args.state, *args.step);
    const float4* const gradients = reinterpret_cast<const float4*>(args.state.gradients);
    for (u64 i = thread_in_grid(); i < args.len / 4; i += threads_in_grid()) {
        const float4 weight = update_four(args.state, update, gradients[i], i);
        if (args.shadow)
            reinterpret_cast<uint2*>(args.shadow)[i] = {pack_bf16(weight.x, weight.y),
                                                        pack_bf16(weight.z, weight.w)};
    }
    // Every block must first have read the step.
    if (arrives_last(args.arrivals, gridDim.x) && threadIdx.x == 0) *args.step += 1;
}

DEVICE void update_touched_runs(const LazyAdamArgs& args) {
    // SparseAdam adds ε before it corrects the root, and Adam after.
    const AdamUpdate dense = update_after(args.state, *args.step);
    const AdamUpdate update{dense.step_size / dense.root_scale, 1.0f};
    const u32 groups = args.part_len / 4;
    const u32 runs = (args.count ? *args.count : args.rows) * args.parts;
    for (u32 run = warp_in_grid(); run < runs; run += warps_in_grid()) {
        const float4* const gradients =
            reinterpret_cast<const float4*>(args.state.gradients) + u64(run) * groups;
        bool is_touched = false;
        for (u32 i = lane_index(); i < groups; i += WARP) {
            const float4 four = gradients[i];
            is_touched |= four.x != 0.0f || four.y != 0.0f || four.z != 0.0f || four.w != 0.0f;
        }
        if (!__any_sync(ALL_LANES, is_touched)) continue;
        const u32 row = args.listed ? args.listed[run / args.parts] : run / args.parts;
        const u64 first = (u64(row) * args.parts + run % args.parts) * groups;
        for (u32 i = lane_index(); i < groups; i += WARP)
            update_four(args.state, update, gradients[i], first + i);
    }
}

} // namespace

KERNEL(adam, AdamArgs, 256, 4, update_parameters)
KERNEL(lazy_adam, LazyAdamArgs, 256, 4, update_touched_runs)
