// The column sums of a gradient, for each split of the rows. kernels/sum_partials.cu adds those.
//
// A block owns a strip, and common/strips.cuh fixes the order of summation. Each element is read
// once.

#include "common/strips.cuh"

inline namespace mirrored {

struct BiasGradientArgs {
    Strips strips;
    MatrixIn gradient;
    // As PartialSums has them, with a weight of no elements.
    float* partials;
};

} // namespace mirrored

namespace {

template <typename T>
DEVICE void sum_columns(const BiasGradientArgs& args) {
    for_each_strip(args.strips, [&](const Strip& strip) {
        Float8 sum{};
        if (strip.has_column)
            strip.for_each_row<T>(
                [&](u32 row) { return load_packed(row_of<T>(args.gradient, row) + strip.column); },
                [&](u32, const Packed<T>& unit) { add(sum, unpack(unit)); });
        write_strip_sums(args.strips, strip, sum,
                         args.partials + u64(strip.split) * args.strips.stride);
    });
}

} // namespace

TYPED_KERNEL(bias_gradient, BiasGradientArgs, STRIP_THREADS, 2, sum_columns<T>)
