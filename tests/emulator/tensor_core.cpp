// ldmatrix and mma, after the fragment tables of the PTX manual.

#include "builtins.h"

namespace emulator {
namespace {

template <typename Operand>
Operand& of_lane(void* const (&operands)[32], u32 lane) {
    if (!operands[lane]) fault("ldmatrix and mma need all 32 lanes");
    return *static_cast<Operand*>(operands[lane]);
}

// Element i of a fragment, which holds two to a register, the first in the low half.
float element(const u32* fragment, u32 i) {
    return __uint_as_float(fragment[i / 2] >> (i % 2 * 16) << 16);
}

} // namespace

void resolve_matrix_load(void* const (&operands)[32]) {
    for (u32 m = 0; m < 4; ++m) {
        u16 matrix[8][8];
        u32 bank_groups = 0;
        for (u32 row = 0; row < 8; ++row) {
            const SharedAddress address = of_lane<MatrixLoad>(operands, 8 * m + row).row;
            if (address % 16) fault("ldmatrix is misaligned");
            __builtin_memcpy(matrix[row], shared_memory(address, 16), 16);
            bank_groups |= 1u << (address / 16 % 8);
        }
        // Legal, but up to eight times slower, and no other test without a GPU would show it.
        if (bank_groups != 0xFF) fault("ldmatrix has a bank conflict");
        for (u32 lane = 0; lane < 32; ++lane) {
            const MatrixLoad& load = of_lane<MatrixLoad>(operands, lane);
            const u32 i = lane / 4, j = lane % 4 * 2;
            load.to[m] = load.transpose ? matrix[j][i] | u32(matrix[j + 1][i]) << 16
                                        : matrix[i][j] | u32(matrix[i][j + 1]) << 16;
        }
    }
}

void resolve_product(void* const (&operands)[32]) {
    float a[16][16], b[16][8], product[16][8] = {};
    for (u32 lane = 0; lane < 32; ++lane) {
        const Product& own = of_lane<Product>(operands, lane);
        const u32 group = lane >> 2, in_group = lane % 4;
#pragma GCC unroll 8
        for (u32 i = 0; i < 8; ++i) {
            const u32 row = i < 2 || (4 <= i && i < 6) ? group : group + 8;
            a[row][in_group * 2 + (i & 1) + (i >= 4 ? 8 : 0)] = element(own.a, i);
        }
#pragma GCC unroll 4
        for (u32 i = 0; i < 4; ++i)
            b[in_group * 2 + (i & 1) + (i >= 2 ? 8 : 0)][group] = element(own.b, i);
    }
    for (u32 row = 0; row < 16; ++row)
        for (u32 k = 0; k < 16; ++k)
#pragma GCC unroll 8
            for (u32 column = 0; column < 8; ++column)
                product[row][column] += a[row][k] * b[k][column];
    for (u32 lane = 0; lane < 32; ++lane) {
        float* sums = of_lane<Product>(operands, lane).sums;
#pragma GCC unroll 4
        for (u32 i = 0; i < 4; ++i)
            sums[i] += product[(lane >> 2) + (i >= 2 ? 8 : 0)][lane % 4 * 2 + (i & 1)];
    }
}

} // namespace emulator
