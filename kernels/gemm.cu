// The three products of a dense step, with W holding one row for each output column:
//   gemm                  output = mask(activation(input Wᵀ + b))
//   gemm_input_gradient   output = gate(mask(gradient W))
//   gemm_weight_gradient  gradientᵀ input, and the column sums of gradient, for each split of the
//   rows
//
// A block owns a tile of the output (common/tile.cuh), and then each thread finishes eight columns
// of some of its rows. Tiles that run together share their rows, so those come from memory once.

#include "common/activation.cuh"
#include "common/mask.cuh"
#include "common/split.cuh"
#include "common/tile.cuh"

inline namespace mirrored {

struct GemmArgs {
    Rows rows;
    MatrixIn input;
    MatrixIn weight;
    const float* bias;
    Activation activation;
    Mask mask;
    MatrixOut output;
    bool output_is_f32;
};

struct GemmInputGradientArgs {
    Rows rows;
    MatrixIn gradient;
    MatrixIn weight;
    Mask mask;
    Gate gate;
    MatrixOut output;
};

// With fewer rows, a split would spend more on writing its sums than on making them.
constexpr u32 GEMM_SPLIT_ROWS = 256;

struct GemmWeightGradientArgs {
    Rows rows;
    MatrixIn gradient;
    MatrixIn input;
    u32 splits;
    // As PartialSums has them.
    float* partials;
};

} // namespace mirrored

namespace {

// Calls `work(rows, first_column)` for this block's tiles of a matrix.
template <u32 SIZE, typename Work>
DEVICE void for_each_tile(u32 rows, u32 columns, Work work) {
    const u32 across = div_ceil(columns, SIZE), tiles = div_ceil(rows, SIZE) * across;
    for (u32 tile = blockIdx.x; tile < tiles; tile += gridDim.x)
        work(RowRange{tile / across * SIZE, rows}, tile % across * SIZE);
}

template <typename T, u32 SIZE>
DEVICE void forward_product(const GemmArgs& args) {
    using Tile = Tile<T, SIZE, Depth::Across, Depth::Across>;
    const u32 columns = args.output.stride;
    for_each_tile<SIZE>(*args.rows.count, columns, [&](RowRange rows, u32 first_column) {
        multiply<false>(Tile{window<T>(args.input, rows.first, rows.end, 0),
                             window<T>(args.weight, first_column, columns, 0)});
        const StepMask mask(args.mask);
        const auto fetch = [&](u32 row, u32) { return mask.drops() ? args.rows.nodes[row] : 0; };
        const Float8 bias =
            load8(args.bias + min(first_column + threadIdx.x * 8 % SIZE, columns - 8));
        finish_tile<Tile, 4>(rows, first_column, columns, fetch,
                             [&](u32 row, u32 column, u32 node, Float8 x) {
                                 add(x, bias);
                                 activate<T>(args.activation, x);
                                 mask.apply(mask.row(node), column, x);
                                 if (sizeof(T) == 4 || args.output_is_f32) {
                                     store8(row_of<float>(args.output, row) + column, x);
                                 } else {
                                     store8(row_of<T>(args.output, row) + column, x);
                                 }
                             });
    });
}

template <typename T>
struct GateInput {
    u32 node;
    Packed<T> output;
};

template <typename T, u32 SIZE>
DEVICE void input_gradient_product(const GemmInputGradientArgs& args) {
    using Tile = Tile<T, SIZE, Depth::Across, Depth::Down>;
    const u32 columns = args.output.stride;
    const bool gated = args.gate.activation != Activation::None;
    for_each_tile<SIZE>(*args.rows.count, columns, [&](RowRange rows, u32 first_column) {
        multiply<false>(Tile{window<T>(args.gradient, rows.first, rows.end, 0),
                             window<T>(args.weight, 0, args.gradient.stride, first_column)});
        const StepMask mask(args.mask);
        const float unscale = __frcp_rn(args.mask.scale);
        const auto fetch = [&](u32 row, u32 column) {
            GateInput<T> input{};
            if (mask.drops()) input.node = args.rows.nodes[row];
            if (gated) input.output = load_packed(row_of<T>(args.gate.output, row) + column);
            return input;
        };
        finish_tile<Tile, SIZE / 16>(rows, first_column, columns, fetch,
                                     [&](u32 row, u32 column, const GateInput<T>& input, Float8 x) {
                                         mask.apply(mask.row(input.node), column, x);
                                         if (gated) {
                                             Float8 output = unpack(input.output);
                                             scale(output, unscale);
                                             apply_slope(args.gate.activation, output, x);
                                         }
                                         store8(row_of<T>(args.output, row) + column, x);
                                     });
    });
}

template <typename T, u32 SIZE>
DEVICE void weight_gradient_product(const GemmWeightGradientArgs& args) {
    using Tile = Tile<T, SIZE, Depth::Down, Depth::Down>;
    const u32 outputs = args.gradient.stride, inputs = args.input.stride;
    // The splits' sums are tiled as one tall matrix, in which each starts on a tile's edge.
    const u32 height = div_ceil(outputs, SIZE) * SIZE;
    for_each_tile<SIZE>(args.splits * height, inputs, [&](RowRange tall, u32 first_input) {
        const u32 split = tall.first / height, first_output = tall.first % height;
        const RowRange rows = split_rows(*args.rows.count, split, args.splits, GEMM_SPLIT_ROWS, 64);
        multiply<true>(Tile{window<T>(args.gradient, rows.first, rows.end, first_output),
                            window<T>(args.input, rows.first, rows.end, first_input)});
        float* weight = args.partials + u64(split) * outputs * (inputs + 1);
        float* bias = weight + u64(outputs) * inputs;
        finish_tile<Tile, 4>(
            {first_output, outputs}, first_input, inputs, [](u32, u32) { return 0; },
            [&](u32 output, u32 input, int, const Float8& x) {
                store8(weight + u64(output) * inputs + input, x);
                if (input == 0) bias[output] = Tile::sums(output - first_output)[SIZE];
            });
    });
}

} // namespace

TYPED_KERNEL_WITH_SHARED(gemm_large, GemmArgs, TILE_THREADS, 2, LARGE_TILE_BYTES,
                         forward_product<T, LARGE_TILE>)
TYPED_KERNEL_WITH_SHARED(gemm_small, GemmArgs, TILE_THREADS, 3, SMALL_TILE_BYTES,
                         forward_product<T, SMALL_TILE>)
TYPED_KERNEL_WITH_SHARED(gemm_input_gradient_large, GemmInputGradientArgs, TILE_THREADS, 2,
                         LARGE_TILE_BYTES, input_gradient_product<T, LARGE_TILE>)
TYPED_KERNEL_WITH_SHARED(gemm_input_gradient_small, GemmInputGradientArgs, TILE_THREADS, 3,
                         SMALL_TILE_BYTES, input_gradient_product<T, SMALL_TILE>)
TYPED_KERNEL_WITH_SHARED(gemm_weight_gradient_large, GemmWeightGradientArgs, TILE_THREADS, 2,
                         LARGE_TILE_BYTES, weight_gradient_product<T, LARGE_TILE>)
TYPED_KERNEL_WITH_SHARED(gemm_weight_gradient_small, GemmWeightGradientArgs, TILE_THREADS, 3,
                         SMALL_TILE_BYTES, weight_gradient_product<T, SMALL_TILE>)
