// One pass of a stable radix sort of a sparse matrix's entries by column: it orders them by eight
// bits of the column, and keeps the order of those that agree there. After the last pass each
// column's entries stand in the order that they had in the matrix, whatever the scheduling.
//
// A block owns a split of the entries. The first kernel counts each split's digits, and the block
// that ends last turns the counts into places. In the second, each warp moves a run of its split's
// entries in order. A pass reads 20 bytes an entry and writes 12, however long the columns are.

#include "common/graph.cuh"
#include "common/matrix.cuh"
#include "common/prefix.cuh"
#include "common/split.cuh"

inline namespace mirrored {

constexpr u32 DIGIT_BITS = 8;
constexpr u32 DIGITS = 1 << DIGIT_BITS;
// With fewer entries, a split would spend more on its counts than on moving them.
constexpr u32 SORT_SPLIT_ENTRIES = 2048;

// Three arrays, by entry.
struct EntriesIn {
    const u32* columns;
    // These two are null while the entries are still the matrix's, whose offsets give their rows.
    const u32* rows;
    // Each one's place in the matrix. Values would change with each step's dropout.
    const u32* origins;
};

struct EntriesOut {
    u32* columns;
    u32* rows;
    u32* origins;
};

struct SortEntriesArgs {
    Rows rows;
    const u64* row_offsets;
    EntriesIn from;
    EntriesOut to;
    // Where the digit starts in a column's bits.
    u32 shift;
    u32 splits;
    // By split and digit: first its count, and then the count of that digit in the splits before.
    u32* counts;
    // By digit: the count of all smaller digits.
    u32* digit_starts;
    u32* arrivals;
};

} // namespace mirrored

namespace {

static_assert(DIGITS == TILE, "a thread looks after a digit");

DEVICE u32 digit_of(const SortEntriesArgs& args, u32 column) {
    return (column >> args.shift) % DIGITS;
}

// The run of a split's entries that this warp looks after.
DEVICE RowRange run_of_warp(const SortEntriesArgs& args, u32 split) {
    const u32 entries = u32(args.row_offsets[*args.rows.count]);
    const RowRange whole = split_rows(entries, split, args.splits, SORT_SPLIT_ENTRIES, TILE);
    const RowRange run = split_rows(whole.end - whole.first, warp_in_block(), TILE / WARP, 0, WARP);
    return {whole.first + run.first, whole.first + run.end};
}

DEVICE void count_run(const SortEntriesArgs& args, RowRange run, u32* counts) {
#pragma unroll 4
    for (u32 entry = run.first + lane_index(); entry < run.end; entry += WARP)
        atomicAdd(&counts[digit_of(args, args.from.columns[entry])], 1u);
}

DEVICE void count_digits(const SortEntriesArgs& args) {
    __shared__ u32 counts[DIGITS];
    const u32 digit = threadIdx.x;
    for (u32 split = blockIdx.x; split < args.splits; split += gridDim.x) {
        counts[digit] = 0;
        __syncthreads();
        count_run(args, run_of_warp(args, split), counts);
        __syncthreads();
        args.counts[split * DIGITS + digit] = counts[digit];
    }
    if (!arrives_last(args.arrivals, gridDim.x)) return;

    // A store would hold back the loads after it, so a batch of loads comes first.
    constexpr u32 IN_FLIGHT = 16;
    u32 total = 0;
    for (u32 first = 0; first < args.splits; first += IN_FLIGHT) {
        u32* const cells = args.counts + first * DIGITS + digit;
        u32 loaded[IN_FLIGHT];
#pragma unroll
        for (u32 i = 0; i < IN_FLIGHT; ++i)
            loaded[i] = first + i < args.splits ? __ldcg(&cells[i * DIGITS]) : 0;
#pragma unroll
        for (u32 i = 0; i < IN_FLIGHT; ++i) {
            if (first + i < args.splits) cells[i * DIGITS] = total;
            total += loaded[i];
        }
    }
    args.digit_starts[digit] = u32(scan_block(total).before);
}

// Called by a whole warp. `places` has the next free place for each digit.
DEVICE void move_run(const SortEntriesArgs& args, RowRange run, u32* places) {
    if (run.first == run.end) return;
    // An entry's row is sought only among the few that the run touches.
    u32 first_row = 0;
    u32 row_count = 0;
    if (!args.from.rows) {
        first_row = item_at(args.row_offsets, *args.rows.count, run.first);
        row_count = item_at(args.row_offsets, *args.rows.count, run.end - 1) + 1 - first_row;
    }
    for (u32 first = run.first; first < run.end; first += WARP) {
        const bool is_live = lane_index() < run.end - first;
        // Repeating the last entry spares the loads a condition.
        const u32 entry = is_live ? first + lane_index() : run.end - 1;
        const u32 column = args.from.columns[entry];
        const u32 origin = args.from.origins ? args.from.origins[entry] : entry;
        const u32 row = args.from.rows
                            ? args.from.rows[entry]
                            : first_row + item_at(args.row_offsets + first_row, row_count, entry);
        const u32 digit = digit_of(args, column);
        const u32 alike = __match_any_sync(ALL_LANES, is_live ? digit : NONE);
        const u32 alike_before = __popc(alike & ((1u << lane_index()) - 1));
        const u32 place = places[digit] + alike_before;
        __syncwarp();
        if (is_live) {
            if (alike_before == 0) places[digit] = place + __popc(alike);
            args.to.columns[place] = column;
            args.to.rows[place] = row;
            args.to.origins[place] = origin;
        }
        __syncwarp();
    }
}

DEVICE void move_entries(const SortEntriesArgs& args) {
    // By warp and digit: first a count, and then a place.
    __shared__ u32 of_warps[TILE / WARP][DIGITS];
    const u32 digit = threadIdx.x;
    for (u32 split = blockIdx.x; split < args.splits; split += gridDim.x) {
        const RowRange run = run_of_warp(args, split);
        for (u32 warp = 0; warp < TILE / WARP; ++warp) of_warps[warp][digit] = 0;
        __syncthreads();
        count_run(args, run, of_warps[warp_in_block()]);
        __syncthreads();
        u32 place = args.digit_starts[digit] + args.counts[split * DIGITS + digit];
        for (u32 warp = 0; warp < TILE / WARP; ++warp) {
            const u32 count = of_warps[warp][digit];
            of_warps[warp][digit] = place;
            place += count;
        }
        __syncthreads();
        move_run(args, run, of_warps[warp_in_block()]);
        __syncthreads();
    }
}

} // namespace

KERNEL(sort_entries_count, SortEntriesArgs, TILE, 4, count_digits)
KERNEL(sort_entries_move, SortEntriesArgs, TILE, 4, move_entries)
