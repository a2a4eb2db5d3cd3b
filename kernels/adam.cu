// One update of PyTorch's Adam over all parameters, which also refreshes their bf16 shadow and
// advances the clock.
//
// A thread owns four parameters, so that a warp's accesses are contiguous: 30 bytes move for each
// parameter in bf16, and 28 in float32.

#include "common/ptx.cuh"
#include "common/warp.cuh"

inline namespace mirrored {

struct AdamArgs {
    // A multiple of four.
    u64 len;
    float learning_rate;
    float weight_decay;
    float epsilon;
    // 1 − β and ln β, for each moment.
    float rates[2];
    float log_betas[2];
    u32* step;
    u32* arrivals;
    const float* gradients;
    float* first_moments;
    float* second_moments;
    float* master;
    // Null in float32.
    bf16* shadow;
};

} // namespace mirrored

namespace {

DEVICE void update_parameters(const AdamArgs& args) {
    // 1 − βᵗ by expm1f, because the subtraction would cancel most of its digits at first.
    const float updates = float(*args.step) + 1.0f;
    const float step_size = args.learning_rate / -expm1f(updates * args.log_betas[0]);
    const float root_correction = rsqrtf(-expm1f(updates * args.log_betas[1]));
    const auto update = [&](float gradient, float& first, float& second, float& weight) {
        gradient += args.weight_decay * weight;
        first += args.rates[0] * (gradient - first);
        second += args.rates[1] * (gradient * gradient - second);
        weight -= step_size * first / (sqrtf(second) * root_correction + args.epsilon);
    };

    float4* firsts = reinterpret_cast<float4*>(args.first_moments);
    float4* seconds = reinterpret_cast<float4*>(args.second_moments);
    float4* weights = reinterpret_cast<float4*>(args.master);
    for (u64 i = thread_in_grid(); i < args.len / 4; i += threads_in_grid()) {
        const float4 gradient = reinterpret_cast<const float4*>(args.gradients)[i];
        float4 first = firsts[i], second = seconds[i], weight = weights[i];
        update(gradient.x, first.x, second.x, weight.x);
        update(gradient.y, first.y, second.y, weight.y);
        update(gradient.z, first.z, second.z, weight.z);
        update(gradient.w, first.w, second.w, weight.w);
        firsts[i] = first;
        seconds[i] = second;
        weights[i] = weight;
        if (args.shadow)
            reinterpret_cast<uint2*>(args.shadow)[i] = {pack_bf16(weight.x, weight.y),
                                                        pack_bf16(weight.z, weight.w)};
    }
    // Every block must first have read the step.
    if (arrives_last(args.arrivals, gridDim.x) && threadIdx.x == 0) *args.step += 1;
}

} // namespace

KERNEL(adam, AdamArgs, 256, 4, update_parameters)
