// Activations, and the gate that is their backward pass.
#pragma once

#include "matrix.cuh"

inline namespace mirrored {

enum class Activation : u32 { None, Relu, Elu };

// `output` is the activation's, and is null if there is none.
struct Gate {
    Activation activation;
    MatrixIn output;
};

} // namespace mirrored

// Lets NaN through. T is the element type of the result: bf16 rounds away the error of the
// hardware's exponential, which takes two instructions where expm1f takes some twenty.
template <typename T>
DEVICE void activate(Activation activation, Float8& x) {
    if (activation == Activation::Relu) {
#pragma unroll
        for (u32 i = 0; i < 8; ++i) x[i] = x[i] < 0.0f ? 0.0f : x[i];
    } else if (activation == Activation::Elu) {
#pragma unroll
        for (u32 i = 0; i < 8; ++i) {
            const float below = sizeof(T) == 2 ? __expf(x[i]) - 1.0f : expm1f(x[i]);
            x[i] = x[i] > 0.0f ? x[i] : below;
        }
    }
}

// Multiplies a gradient by the slope of ReLU or ELU where its output is y.
DEVICE void apply_slope(Activation activation, const Float8& y, Float8& gradient) {
#pragma unroll
    for (u32 i = 0; i < 8; ++i) {
        const float below = activation == Activation::Elu ? y[i] + 1.0f : 0.0f;
        gradient[i] *= y[i] > 0.0f ? 1.0f : below;
    }
}

// The gate's matrix was written through a mask with this scale, which is 1 if there was none.
template <typename T>
DEVICE void apply_gate(const Gate& gate, float mask_scale, u32 row, u32 column, Float8& gradient) {
    if (gate.activation == Activation::None) return;
    Float8 y = load8(row_of<T>(gate.output, row) + column);
    scale(y, __frcp_rn(mask_scale));
    apply_slope(gate.activation, y, gradient);
}
