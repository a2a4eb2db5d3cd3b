// One square tile of a matrix product, left in shared memory in float32 for an epilogue.
//
// tile[i][j] = Σ left(i, d) · right(j, d), summed by ascending depth d whatever the tile's size.
// Slices of both operands, 128 bytes deep, stream through a ring of stages by cp.async. Turing has
// no such copy, so it takes one stage, and overlaps blocks instead.
#pragma once

#include "matrix.cuh"
#include "split.cuh"
#include "warp.cuh"

inline namespace mirrored {

constexpr u32 TILE_THREADS = 128;
constexpr u32 TILE_STAGES = 3;
constexpr u32 SLICE_BYTES = 128;

// A large tile gives each of four warps 64 × 64 sums, the least at which shared memory keeps up
// with an H100's tensor cores. Two such blocks fit its SM, so one's epilogue hides behind the
// other's products. A chip that holds fewer takes small tiles.
constexpr u32 LARGE_TILE = 128;
constexpr u32 LARGE_TILE_BYTES = TILE_STAGES * 2 * LARGE_TILE * SLICE_BYTES;
constexpr u32 SMALL_TILE = 64;
constexpr u32 SMALL_TILE_BYTES = TILE_STAGES * 2 * SMALL_TILE * SLICE_BYTES;
// The sums are then larger than the one stage. Three such blocks fit a T4's SM, against one.
constexpr u32 TURING_TILE_BYTES = SMALL_TILE * (SMALL_TILE + 8) * 4;

} // namespace mirrored

// The way in which the depth runs through an operand's row-major matrix.
enum class Depth { Across, Down };

// The part of a matrix from a tile's first element on. Whatever lies past its rows or its columns
// is never read, and counts as zero.
template <typename T>
struct Window {
    const T* first;
    u32 stride, rows, columns;
};

template <typename T>
DEVICE Window<T> window(const MatrixIn& matrix, u32 first_row, u32 end_row, u32 first_column) {
    return {row_of<T>(matrix, first_row) + first_column, matrix.stride, end_row - first_row,
            matrix.stride - first_column};
}

// How a stage holds one operand's slice: as in global memory, in rows of 16-byte chunks.
template <typename T, u32 SIZE, Depth DEPTH>
struct Slice {
    static constexpr bool DOWN = DEPTH == Depth::Down;
    static constexpr u32 BYTES = SIZE * SLICE_BYTES, DEEP = SLICE_BYTES / sizeof(T);
    static constexpr u32 IN_CHUNK = 16 / sizeof(T);
    static constexpr u32 ROWS = DOWN ? DEEP : SIZE, CHUNKS = (DOWN ? SIZE : DEEP) / IN_CHUNK;

    // The xor spreads a column of eight chunks over all banks.
    static DEVICE u32 offset(u32 row, u32 chunk) { return (row * CHUNKS + (chunk ^ row % 8)) * 16; }

    // The offset of (row ^ rows, chunk ^ chunks), given that of (row, chunk), where `row` and
    // `rows` share no bit. With constants it costs one xor at most; nvcc does not find this by
    // itself.
    static DEVICE u32 moved(u32 offset, u32 rows, u32 chunks) {
        return (offset ^ (chunks ^ rows % 8) * 16) + rows * CHUNKS * 16;
    }

    static DEVICE void start_copy(SharedAddress to, const Window<T>& from, u32 index) {
        constexpr u32 ROWS_AT_ONCE = TILE_THREADS / CHUNKS;
        const u32 own_row = threadIdx.x / CHUNKS, chunk = threadIdx.x % CHUNKS;
        const u32 row = own_row + (DOWN ? index * DEEP : 0);
        const u32 column = chunk * IN_CHUNK + (DOWN ? 0 : index * DEEP);
        const u32 rows_left = column < from.columns && row < from.rows ? from.rows - row : 0;
        const T* source = from.first + u64(row) * from.stride + column;
#pragma unroll
        for (u32 i = 0; i < ROWS; i += ROWS_AT_ONCE) {
            copy_async(to + moved(offset(own_row, chunk), i, 0), source, i < rows_left);
            source += u64(ROWS_AT_ONCE) * from.stride;
        }
    }
};

template <typename T, u32 TILE, Depth LEFT, Depth RIGHT>
struct Tile {
    static constexpr u32 SIZE = TILE;
    using Left = Slice<T, SIZE, LEFT>;
    using Right = Slice<T, SIZE, RIGHT>;
    static constexpr u32 STAGE_BYTES = Left::BYTES + Right::BYTES;
    // Eight more than the size keeps the tensor cores' stores of their sums off each other's banks.
    static constexpr u32 SUMS_STRIDE = SIZE + 8;
    static_assert(SIZE * SUMS_STRIDE * sizeof(float) <= TILE_STAGES * STAGE_BYTES);
    static_assert(SIZE != SMALL_TILE || (STAGE_BYTES <= TURING_TILE_BYTES &&
                                         SIZE * SUMS_STRIDE * sizeof(float) <= TURING_TILE_BYTES));

    Window<T> left, right;

    DEVICE u32 slices() const {
        return div_ceil(Left::DOWN ? left.rows : left.columns, Left::DEEP);
    }

    DEVICE void start_left(u32 index, u32 stage) const {
        if (index < slices())
            Left::start_copy(shared_address(dynamic_shared()) + stage * STAGE_BYTES, left, index);
    }

    // Closes the slice's group, even if it is past the end, so that waits can count groups.
    DEVICE void start_right(u32 index, u32 stage) const {
        if (index < slices())
            Right::start_copy(shared_address(dynamic_shared()) + stage * STAGE_BYTES + Left::BYTES,
                              right, index);
        commit_copies();
    }

    DEVICE void fill_pipeline() const {
        // The last tile's sums may still be in use.
        __syncthreads();
#pragma unroll
        for (u32 index = 0; index < TILE_STAGES - 1; ++index) {
            start_left(index, index);
            start_right(index, index);
        }
    }

    // Past this, the oldest slice in flight has arrived, and nobody reads the one before it.
    static DEVICE void await_slice() {
        wait_for_copies<TILE_STAGES - 2>();
        __syncthreads();
    }

    static DEVICE u32 after(u32 stage) { return stage == TILE_STAGES - 1 ? 0 : stage + 1; }
    static DEVICE u32 before(u32 stage) { return stage == 0 ? TILE_STAGES - 1 : stage - 1; }

    // The sums take the place of the stages. Element SIZE of a row is Σ left(i, d), if asked for.
    static DEVICE float* sums(u32 row) {
        return reinterpret_cast<float*>(dynamic_shared()) + row * SUMS_STRIDE;
    }
};

// In bf16, on tensor cores. Each warp owns a quarter of the tile.

// Loads 16 indices by 16 depths: one left fragment of `multiply_add`, or two right ones. They are
// the warp's fragment number `i` from `first_index` on, at depth 16 `step`.
template <typename Slice, bool IS_LEFT>
DEVICE void load_fragment(u32 (&to)[4], SharedAddress slice, u32 first_index, u32 i, u32 step) {
    const u32 matrix = lane_index() / 8, row = lane_index() % 8;
    const u32 index = first_index + 8 * (IS_LEFT ? matrix % 2 : matrix / 2);
    const u32 depth = 8 * (IS_LEFT ? matrix / 2 : matrix % 2);
    const u32 offset = Slice::DOWN
                           ? Slice::moved(Slice::offset(depth + row, index / 8), 16 * step, 2 * i)
                           : Slice::moved(Slice::offset(index + row, depth / 8), 16 * i, 2 * step);
    load_matrices<Slice::DOWN>(to, slice + offset);
}

template <bool SUM_LEFT, u32 SIZE, Depth LEFT, Depth RIGHT>
DEVICE void multiply(const Tile<bf16, SIZE, LEFT, RIGHT>& tile) {
    using Tile = Tile<bf16, SIZE, LEFT, RIGHT>;
    constexpr u32 FRAGMENTS = SIZE / 32, STEPS = Tile::Left::DEEP / 16, ONES = 0x3F803F80u;
    const u32 warp_row = warp_in_block() / 2, warp_column = warp_in_block() % 2;
    const u32 first_row = warp_row * SIZE / 2, first_column = warp_column * SIZE / 2;
    // Two warps hold the same left fragments. One numbers them i ^ 1, so that each can sum its even
    // ones without a branch.
    static_assert(!SUM_LEFT || LEFT == Depth::Down);
    const u32 swap = SUM_LEFT ? warp_column : 0;
    float sums[FRAGMENTS][2 * FRAGMENTS][4] = {}, left_sums[FRAGMENTS / 2][4] = {};

    // Two sets of fragments, so that one loads while the other is multiplied.
    u32 left[2][FRAGMENTS][4], right[2][FRAGMENTS][4];
    const auto load = [&](u32 stage, u32 step) {
        const SharedAddress slices = shared_address(dynamic_shared()) + stage * Tile::STAGE_BYTES;
#pragma unroll
        for (u32 i = 0; i < FRAGMENTS; ++i) {
            load_fragment<typename Tile::Left, true>(left[step % 2][i], slices,
                                                     first_row + 16 * swap, i, step);
            load_fragment<typename Tile::Right, false>(
                right[step % 2][i], slices + Tile::Left::BYTES, first_column, i, step);
        }
    };

    tile.fill_pipeline();
    tile.await_slice();
    load(0, 0);
#pragma unroll 1
    for (u32 index = 0, stage = 0; index < tile.slices(); ++index) {
#pragma unroll
        for (u32 step = 0; step < STEPS; ++step) {
            if (step == STEPS - 1) {
                tile.await_slice();
                stage = tile.after(stage);
            }
            load(stage, (step + 1) % STEPS);
            if (step == 0) tile.start_left(index + TILE_STAGES - 1, tile.before(stage));
            if (step == 1) tile.start_right(index + TILE_STAGES - 1, tile.before(stage));
            const auto &a = left[step % 2], &b = right[step % 2];
#pragma unroll
            for (u32 i = 0; i < FRAGMENTS; ++i) {
#pragma unroll
                for (u32 j = 0; j < 2 * FRAGMENTS; ++j)
                    multiply_add(sums[i][j], a[i], b[j / 2][j % 2 * 2], b[j / 2][j % 2 * 2 + 1]);
                if (SUM_LEFT && i % 2 == 0) multiply_add(left_sums[i / 2], a[i], ONES, ONES);
            }
        }
    }

    // The loop ends by loading fragments that it never uses, from where the sums go.
    __syncthreads();
#pragma unroll
    for (u32 i = 0; i < FRAGMENTS; ++i) {
#pragma unroll
        for (u32 half = 0; half < 2; ++half) {
            float* row = Tile::sums(first_row + 16 * (i ^ swap) + 8 * half + lane_index() / 4);
            float2* pairs = reinterpret_cast<float2*>(row + first_column) + lane_index() % 4;
#pragma unroll
            for (u32 j = 0; j < 2 * FRAGMENTS; ++j)
                pairs[4 * j] = {sums[i][j][2 * half], sums[i][j][2 * half + 1]};
            if (SUM_LEFT && i % 2 == 0 && lane_index() % 4 == 0)
                row[SIZE] = left_sums[i / 2][2 * half];
        }
    }
    __syncthreads();
}

// In float32. The threads form a grid of 8 × 16, and each keeps its share of the tile in registers.

// The indices of one operand that fall to one of THREADS threads, chosen so that neighbouring
// threads read different banks.
template <typename Slice, u32 SIZE, u32 THREADS>
struct Share {
    static constexpr u32 COUNT = SIZE / THREADS;
    u32 thread;

    DEVICE u32 index(u32 i) const {
        return Slice::DOWN ? (i / 4 * THREADS + thread) * 4 + i % 4 : i * THREADS + thread;
    }

    // Four depths of each index.
    DEVICE void load(float (&to)[COUNT][4], const char* slice, u32 first_depth) const {
#pragma unroll
        for (u32 i = 0; i < COUNT; ++i) {
            const u32 offset = Slice::DOWN ? Slice::offset(first_depth + i % 4, index(i) / 4)
                                           : Slice::offset(index(i), first_depth / 4);
            const float4 chunk = *reinterpret_cast<const float4*>(slice + offset);
            const float values[4] = {chunk.x, chunk.y, chunk.z, chunk.w};
#pragma unroll
            for (u32 k = 0; k < 4; ++k)
                (Slice::DOWN ? to[i / 4 * 4 + k][i % 4] : to[i][k]) = values[k];
        }
    }
};

template <bool SUM_LEFT, u32 SIZE, Depth LEFT, Depth RIGHT>
DEVICE void multiply(const Tile<float, SIZE, LEFT, RIGHT>& tile) {
    using Tile = Tile<float, SIZE, LEFT, RIGHT>;
    constexpr u32 ROWS = SIZE / 8, COLUMNS = SIZE / 16;
    const Share<typename Tile::Left, SIZE, 8> rows{threadIdx.x / 16};
    const Share<typename Tile::Right, SIZE, 16> columns{threadIdx.x % 16};
    float sums[ROWS][COLUMNS] = {}, left_sums[ROWS] = {};

    if (copies_are_async()) tile.fill_pipeline();
#pragma unroll 1
    for (u32 index = 0, stage = 0; index < tile.slices(); ++index, stage = tile.after(stage)) {
        tile.await_slice();
        const char* slices = dynamic_shared();
        if (copies_are_async()) {
            tile.start_left(index + TILE_STAGES - 1, tile.before(stage));
            tile.start_right(index + TILE_STAGES - 1, tile.before(stage));
            slices += stage * Tile::STAGE_BYTES;
        } else {
            tile.start_left(index, 0);
            tile.start_right(index, 0);
            __syncthreads();
        }
#pragma unroll 1
        for (u32 depth = 0; depth < Tile::Left::DEEP; depth += 4) {
            float a[ROWS][4], b[COLUMNS][4];
            rows.load(a, slices, depth);
            columns.load(b, slices + Tile::Left::BYTES, depth);
#pragma unroll
            for (u32 i = 0; i < ROWS; ++i) {
#pragma unroll
                for (u32 k = 0; k < 4; ++k) {
#pragma unroll
                    for (u32 j = 0; j < COLUMNS; ++j)
                        sums[i][j] = fmaf(a[i][k], b[j][k], sums[i][j]);
                    if (SUM_LEFT) left_sums[i] += a[i][k];
                }
            }
        }
    }

    __syncthreads();
#pragma unroll
    for (u32 i = 0; i < ROWS; ++i) {
        float* row = Tile::sums(rows.index(i));
#pragma unroll
        for (u32 j = 0; j < COLUMNS; ++j) row[columns.index(j)] = sums[i][j];
        if (SUM_LEFT && columns.thread == 0) row[SIZE] = left_sums[i];
    }
    __syncthreads();
}

// Calls `fetch(row, column)` and then `finish(row, column, fetched, sums)` for each eight columns
// of the tile that lie inside the output. Several fetches come first, so that they wait together.
template <typename Tile, u32 BATCH, typename Fetch, typename Finish>
DEVICE void finish_tile(RowRange rows, u32 first_column, u32 columns, Fetch fetch, Finish finish) {
    constexpr u32 IN_ROW = Tile::SIZE / 8, AT_ONCE = TILE_THREADS / IN_ROW;
    const u32 own_column = threadIdx.x % IN_ROW * 8, column = first_column + own_column;
    const u32 count = column < columns ? min(Tile::SIZE, rows.end - rows.first) : 0;
#pragma unroll 1
    for (u32 first = threadIdx.x / IN_ROW; first < count; first += BATCH * AT_ONCE) {
        decltype(fetch(0, 0)) fetched[BATCH];
#pragma unroll
        for (u32 i = 0; i < BATCH; ++i)
            fetched[i] = fetch(rows.first + min(first + i * AT_ONCE, count - 1), column);
#pragma unroll
        for (u32 i = 0; i < BATCH; ++i) {
            const u32 row = first + i * AT_ONCE;
            if (row < count)
                finish(rows.first + row, column, fetched[i], load8(Tile::sums(row) + own_column));
        }
    }
}
