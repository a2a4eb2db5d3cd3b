// What becomes of a product on its way to the output: mask(activation(product + bias)).
#pragma once

#include "activation.cuh"
#include "mask.cuh"

inline namespace mirrored {

struct Epilogue {
    // Null if there is none.
    const float* bias;
    Activation activation;
    Mask mask;
    MatrixOut output;
    bool output_is_f32;
};

} // namespace mirrored

// Finishes and stores eight columns of a row.
template <typename T>
DEVICE void store_product(const Epilogue& epilogue, u32 row, u32 node, u32 column, Float8 x) {
    if (epilogue.bias) add(x, load8(epilogue.bias + column));
    activate<T>(epilogue.activation, x);
    const StepMask mask(epilogue.mask);
    mask.apply(mask.row(node), column, x);
    if (sizeof(T) == 4 || epilogue.output_is_f32)
        store8(row_of<float>(epilogue.output, row) + column, x);
    else
        store8(row_of<T>(epilogue.output, row) + column, x);
}
