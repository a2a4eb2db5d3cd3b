// The three products with a weight W for each part, whose rows lie together:
//   relation_gemm                  output = input Wᵀ
//   relation_gemm_input_gradient   output = mask(gradient W)
//   relation_gemm_weight_gradient  gradientᵀ input, for each piece of a part's rows, and then the
//                                  sum of each part's pieces in order
//
// One launch serves all the parts. Each part's rows are cut into pieces, and a block owns a tile
// (common/tile.cuh) of one piece, so the work follows the rows that exist. The live counts and the
// widths alone fix the pieces, and with them the order of summation.

#include "common/mask.cuh"
#include "common/tile.cuh"

inline namespace mirrored {

struct Parts {
    // Where each part's rows start, and where the last one's end.
    const u32* starts;
    u32 count;
};

struct RelationGemmArgs {
    Parts parts;
    // The input, or for the input's gradient that of the product.
    MatrixIn left;
    // All the weights, as one tall matrix.
    MatrixIn weights;
    // By row, for the mask.
    const u32* lists;
    Mask mask;
    MatrixOut output;
};

// With fewer rows, a piece would spend more on writing its sums than on making them.
constexpr u32 LEAST_PIECE_ROWS = 256;

struct RelationWeightGradientArgs {
    Parts parts;
    MatrixIn gradient;
    MatrixIn input;
    // There are at most this many pieces, and one more for each part.
    u32 splits;
    // A weight's elements for each piece.
    float* partials;
    float* gradients;
};

} // namespace mirrored

namespace {

struct Piece {
    // NONE past the last piece.
    u32 part;
    RowRange rows;
};

DEVICE u32 pieces_of(const Parts& parts, u32 part, u32 piece_rows) {
    return div_ceil(parts.starts[part + 1] - parts.starts[part], piece_rows);
}

// Finds pieces by their numbers, which must never descend.
struct PieceFinder {
    u32 part = 0;
    u32 first_piece = 0;

    DEVICE Piece find(const Parts& parts, u32 piece_rows, u32 piece) {
        for (; part < parts.count; ++part) {
            const u32 pieces = pieces_of(parts, part, piece_rows);
            if (piece < first_piece + pieces) {
                const u32 first = parts.starts[part] + (piece - first_piece) * piece_rows;
                return {part, {first, first + min(piece_rows, parts.starts[part + 1] - first)}};
            }
            first_piece += pieces;
        }
        return {NONE, {}};
    }
};

template <typename T, Depth WEIGHT>
DEVICE void multiply_parts(const RelationGemmArgs& args) {
    using Tile = Tile<T, SMALL_TILE, Depth::Across, WEIGHT>;
    const u32 columns = args.output.stride;
    const u32 across = div_ceil(columns, SMALL_TILE);
    const u32 height = WEIGHT == Depth::Across ? columns : args.left.stride;
    PieceFinder finder;
    for (u32 tile = blockIdx.x;; tile += gridDim.x) {
        const Piece piece = finder.find(args.parts, SMALL_TILE, tile / across);
        if (piece.part == NONE) return;
        const u32 first_column = tile % across * SMALL_TILE;
        const u32 top = piece.part * height;
        multiply<false>(Tile{window<T>(args.left, piece.rows.first, piece.rows.end, 0),
                             WEIGHT == Depth::Across
                                 ? window<T>(args.weights, top + first_column, top + height, 0)
                                 : window<T>(args.weights, top, top + height, first_column)});
        const StepMask mask(args.mask);
        const auto fetch = [&](u32 row, u32) { return mask.drops() ? args.lists[row] : 0; };
        finish_tile<Tile, 4>(piece.rows, first_column, columns, fetch,
                             [&](u32 row, u32 column, u32 list, Float8 x) {
                                 mask.apply(mask.row(list), column, x);
                                 store8(row_of<T>(args.output, row) + column, x);
                             });
    }
}

DEVICE u32 rows_of_piece(const RelationWeightGradientArgs& args) {
    const u32 share = div_ceil(args.parts.starts[args.parts.count], args.splits);
    return max(LEAST_PIECE_ROWS, div_ceil(share, 64) * 64);
}

template <typename T>
DEVICE void multiply_pieces(const RelationWeightGradientArgs& args) {
    using Tile = Tile<T, SMALL_TILE, Depth::Down, Depth::Down>;
    const u32 outputs = args.gradient.stride;
    const u32 inputs = args.input.stride;
    const u32 across = div_ceil(inputs, SMALL_TILE);
    const u32 tiles = div_ceil(outputs, SMALL_TILE) * across;
    const u32 piece_rows = rows_of_piece(args);
    PieceFinder finder;
    for (u32 tile = blockIdx.x;; tile += gridDim.x) {
        const Piece piece = finder.find(args.parts, piece_rows, tile / tiles);
        if (piece.part == NONE) return;
        const u32 first_output = tile % tiles / across * SMALL_TILE;
        const u32 first_input = tile % across * SMALL_TILE;
        const RowRange rows = piece.rows;
        multiply<false>(Tile{window<T>(args.gradient, rows.first, rows.end, first_output),
                             window<T>(args.input, rows.first, rows.end, first_input)});
        float* sums = args.partials + u64(tile / tiles) * outputs * inputs;
        finish_tile<Tile, 4>(
            {first_output, outputs}, first_input, inputs, [](u32, u32) { return 0; },
            [&](u32 output, u32 input, int, const Float8& x) {
                store8(sums + u64(output) * inputs + input, x);
            });
    }
}

// A thread owns eight elements of a weight.
DEVICE void add_pieces(const RelationWeightGradientArgs& args) {
    const u64 len = u64(args.gradient.stride) * args.input.stride;
    const u32 piece_rows = rows_of_piece(args);
    u32 part = 0;
    u32 first_piece = 0;
    for (u64 element = 8 * u64(thread_in_grid()); element < args.parts.count * len;
         element += 8 * u64(threads_in_grid())) {
        for (; element >= (part + 1) * len; ++part)
            first_piece += pieces_of(args.parts, part, piece_rows);
        const u32 pieces = pieces_of(args.parts, part, piece_rows);
        const float* partials = args.partials + first_piece * len + (element - part * len);
        Float8 sum{};
#pragma unroll 4
        for (u32 piece = 0; piece < pieces; ++piece) add(sum, load8(partials + piece * len));
        store8(args.gradients + element, sum);
    }
}

} // namespace

TYPED_KERNEL_WITH_SHARED(relation_gemm, RelationGemmArgs, TILE_THREADS, 3, SMALL_TILE_BYTES,
                         multiply_parts<T, Depth::Across>)
TYPED_KERNEL_WITH_SHARED(relation_gemm_input_gradient, RelationGemmArgs, TILE_THREADS, 3,
                         SMALL_TILE_BYTES, multiply_parts<T, Depth::Down>)
TYPED_KERNEL_WITH_SHARED(relation_gemm_weight_gradient, RelationWeightGradientArgs, TILE_THREADS, 3,
                         SMALL_TILE_BYTES, multiply_pieces<T>)
KERNEL(relation_gemm_sum, RelationWeightGradientArgs, 256, 4, add_pieces)
