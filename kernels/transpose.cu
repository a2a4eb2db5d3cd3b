// Lists, for each source, the destinations that keep an edge from it, in ascending order.
//
// Integer atomics count each source's edges and then place them, in any order; sorting each list
// makes that order irrelevant. A thread owns an edge, except that a block sorts each long list.
// Both sorts rely on a list's destinations being distinct. An edge costs about 20 bytes and two
// atomics.

#include "common/graph.cuh"
#include "common/hubs.cuh"
#include "common/matrix.cuh"
#include "common/prefix.cuh"

inline namespace mirrored {

// In a list up to this long, each entry finds its place by counting the smaller ones.
constexpr u32 SHORT_LIST = 256;

struct TransposeArgs {
    Rows destinations;
    Rows sources;
    EdgesIn edges;
    EdgesOut transposed;
    Hubs hubs;
    // By source; zero between operations.
    u32* unplaced;
    // Over the sources.
    Prefix lists;
    u32* unsorted;
    // The sources whose lists are long, in no order.
    u32* long_lists;
    u32* long_count;
};

} // namespace mirrored

namespace {

DEVICE void count_lists(const TransposeArgs& args) {
    const u64 edges = args.edges.offsets[*args.destinations.count];
    for (u64 edge = thread_in_grid(); edge < edges; edge += threads_in_grid())
        atomicAdd(&args.unplaced[args.edges.columns[edge]], 1u);
    if (thread_in_grid() == 0) *args.long_count = 0;
    forget_hubs(args.hubs);
}

DEVICE void scan_lists(const TransposeArgs& args) {
    scan(args.lists, *args.sources.count, [&](u32 source) {
        const u32 length = args.unplaced[source];
        if (length > SHORT_LIST) args.long_lists[atomicAdd(args.long_count, 1u)] = source;
        return length;
    });
}

DEVICE void fill_lists(const TransposeArgs& args) {
    const u32 destinations = *args.destinations.count, sources = *args.sources.count;
    const u64 edges = args.edges.offsets[destinations];
    for (u64 edge = thread_in_grid(); edge < edges; edge += threads_in_grid()) {
        const u32 source = args.edges.columns[edge];
        const u64 place = start_of(args.lists, source) + atomicSub(&args.unplaced[source], 1u) - 1;
        args.unsorted[place] = item_at(args.edges.offsets, destinations, edge);
    }
    write_offsets(args.transposed.offsets, args.hubs, sources,
                  [&](u32 source) { return start_of(args.lists, source); });
}

// The block sets a bit for each entry and reads the bits back in order, a window of destinations at
// a time.
DEVICE void sort_long_list(EdgeList list, u32 destinations, u32* sorted) {
    constexpr u32 SHARE = 4, WINDOW = 32 * SHARE * TILE;
    __shared__ u32 window[SHARE * TILE];
    u32* const own = window + SHARE * threadIdx.x;
    for (u32 first = 0; first < destinations; first += WINDOW) {
        for (u32 i = 0; i < SHARE; ++i) own[i] = 0;
        __syncthreads();
        for (u32 entry = threadIdx.x; entry < list.degree; entry += TILE) {
            const u32 bit = list.columns[entry] - first;
            if (bit < WINDOW) atomicOr(&window[bit / 32], 1u << bit % 32);
        }
        __syncthreads();
        u32 count = 0;
        for (u32 i = 0; i < SHARE; ++i) count += __popc(own[i]);
        const BlockSums sums = scan_block(count);
        u32* to = sorted + sums.before;
        for (u32 i = 0; i < SHARE; ++i)
            for (u32 bits = own[i]; bits; bits &= bits - 1)
                *to++ = first + 32 * (SHARE * threadIdx.x + i) + __ffs(bits) - 1;
        sorted += sums.total;
    }
}

DEVICE void sort_lists(const TransposeArgs& args) {
    const EdgesIn lists{args.transposed.offsets, args.unsorted};
    const u32 sources = *args.sources.count, long_count = *args.long_count;
    for (u32 index = blockIdx.x; index < long_count; index += gridDim.x) {
        const u32 source = args.long_lists[index];
        sort_long_list(edges_of(lists, source), *args.destinations.count,
                       args.transposed.columns + lists.offsets[source]);
    }
    const u64 edges = lists.offsets[sources];
    for (u64 edge = thread_in_grid(); edge < edges; edge += threads_in_grid()) {
        const u32 destination = lists.columns[edge], source = item_at(lists.offsets, sources, edge);
        const EdgeList list = edges_of(lists, source);
        if (list.degree > SHORT_LIST) continue;
        u32 smaller = 0;
#pragma unroll 8
        for (u32 entry = 0; entry < list.degree; ++entry)
            smaller += list.columns[entry] < destination;
        args.transposed.columns[lists.offsets[source] + smaller] = destination;
    }
}

} // namespace

KERNEL(transpose_count, TransposeArgs, TILE, 4, count_lists)
KERNEL(transpose_scan, TransposeArgs, TILE, 4, scan_lists)
KERNEL(transpose_fill, TransposeArgs, TILE, 4, fill_lists)
KERNEL(transpose_sort, TransposeArgs, TILE, 6, sort_lists)
