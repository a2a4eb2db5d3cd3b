// Eight consecutive elements, the unit in which rows are read and written: one 16-byte access in
// bf16, two in float32. Rows are padded to a multiple of eight, so every unit is aligned and whole.
#pragma once

#include "ptx.cuh"

// `Float8 x{}` is zero. Index it only with constants, or it leaves the registers.
struct Float8 {
    float values[8];
    DEVICE float& operator[](u32 i) { return values[i]; }
    DEVICE float operator[](u32 i) const { return values[i]; }
};

// Eight elements as memory holds them. Loads in flight take half the registers this way in bf16.
template <typename T>
struct Packed {
    uint4 words[sizeof(T) / 2];
};

template <typename T>
DEVICE Packed<T> load_packed(const T* from) {
    Packed<T> packed;
#pragma unroll
    for (u32 i = 0; i < sizeof(T) / 2; ++i)
        packed.words[i] = reinterpret_cast<const uint4*>(from)[i];
    return packed;
}

template <typename T>
DEVICE void store_packed(T* to, const Packed<T>& packed) {
#pragma unroll
    for (u32 i = 0; i < sizeof(T) / 2; ++i) reinterpret_cast<uint4*>(to)[i] = packed.words[i];
}

DEVICE Float8 unpack(const Packed<float>& packed) {
    const uint4 a = packed.words[0], b = packed.words[1];
    return {{__uint_as_float(a.x), __uint_as_float(a.y), __uint_as_float(a.z), __uint_as_float(a.w),
             __uint_as_float(b.x), __uint_as_float(b.y), __uint_as_float(b.z),
             __uint_as_float(b.w)}};
}

DEVICE float low_bf16(u32 pair) { return __uint_as_float(pair << 16); }
DEVICE float high_bf16(u32 pair) { return __uint_as_float(pair & 0xFFFF0000u); }

DEVICE Float8 unpack(const Packed<bf16>& packed) {
    const uint4 w = packed.words[0];
    return {{low_bf16(w.x), high_bf16(w.x), low_bf16(w.y), high_bf16(w.y), low_bf16(w.z),
             high_bf16(w.z), low_bf16(w.w), high_bf16(w.w)}};
}

template <typename T>
DEVICE Packed<T> pack(const Float8& x) {
    if constexpr (sizeof(T) == 2) {
        return {{{pack_bf16(x[0], x[1]), pack_bf16(x[2], x[3]), pack_bf16(x[4], x[5]),
                  pack_bf16(x[6], x[7])}}};
    } else {
        return {{{__float_as_uint(x[0]), __float_as_uint(x[1]), __float_as_uint(x[2]),
                  __float_as_uint(x[3])},
                 {__float_as_uint(x[4]), __float_as_uint(x[5]), __float_as_uint(x[6]),
                  __float_as_uint(x[7])}}};
    }
}

template <typename T>
DEVICE Float8 load8(const T* from) {
    return unpack(load_packed(from));
}

template <typename T>
DEVICE void store8(T* to, const Float8& x) {
    store_packed(to, pack<T>(x));
}

DEVICE void add(Float8& sum, const Float8& x) {
#pragma unroll
    for (u32 i = 0; i < 8; ++i) sum[i] += x[i];
}

DEVICE void add_scaled(Float8& sum, float factor, const Float8& x) {
#pragma unroll
    for (u32 i = 0; i < 8; ++i) sum[i] = fmaf(factor, x[i], sum[i]);
}

DEVICE float dot(const Float8& left, const Float8& right) {
    float sum = 0.0f;
#pragma unroll
    for (u32 i = 0; i < 8; ++i) sum = fmaf(left[i], right[i], sum);
    return sum;
}

DEVICE void scale(Float8& x, float factor) {
#pragma unroll
    for (u32 i = 0; i < 8; ++i) x[i] *= factor;
}
