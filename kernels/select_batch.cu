// Forgets the positions of the frontier's last level, and makes level 0 this step's chunk of
// `order`.
//
// A thread owns a row, of the old frontier and of the new batch, and moves 8 and 12 bytes for them.

#include "common/frontier.cuh"

inline namespace mirrored {

struct SelectBatchArgs {
    const u32* order;
    u32 len;
    u32 batch_size;
    u32 batches;
    const u32* step;
    // If it is not null, the batch is this many nodes from the start of `order`.
    const u32* given_count;
    Frontier frontier;
    u32 last_level;
    u32* arrivals;
};

} // namespace mirrored

namespace {

DEVICE void replace_batch(const SelectBatchArgs& args) {
    const Frontier& frontier = args.frontier;
    const u32 first = args.given_count ? 0 : *args.step % args.batches * args.batch_size;
    const u32 rows = args.given_count ? *args.given_count : min(args.batch_size, args.len - first);
    const u32 old_rows = frontier.counts[args.last_level];
    for (u32 row = thread_in_grid(); row < max(rows, old_rows); row += threads_in_grid()) {
        // A node of both the old frontier and the batch ends with its new position, whichever of
        // its two threads comes first.
        if (row < old_rows) atomicCAS(&frontier.position[frontier.nodes[row]], row, NONE);
        if (row < rows) {
            const u32 node = args.order[first + row];
            frontier.nodes[row] = node;
            atomicExch(&frontier.position[node], row);
        }
    }
    // If level 0 is also the last, every block must first have read its old size.
    const bool writes = args.last_level ? blockIdx.x == 0 : arrives_last(args.arrivals, gridDim.x);
    if (writes && threadIdx.x == 0) frontier.counts[0] = rows;
}

} // namespace

KERNEL(select_batch, SelectBatchArgs, 256, 4, replace_batch)
