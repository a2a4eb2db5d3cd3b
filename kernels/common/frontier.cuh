// What the samplers share: the frontier, and one hop from a level of it to the next.
#pragma once

#include "graph.cuh"
#include "hubs.cuh"
#include "matrix.cuh"
#include "prefix.cuh"
#include "random.cuh"

inline namespace mirrored {

struct Frontier {
    u32* nodes;
    // The size of the hop's level, followed by that of the next.
    u32* counts;
    u32* position;
    // One bit a node.
    u32* marks;
    u32 mark_words;
};

struct Hop {
    EdgesIn graph;
    ScalesIn graph_scales;
    // The block's rows: the hop's level of the frontier, or its pairs.
    Rows lists;
    Frontier frontier;
    u64 key;
    const u32* step;
    EdgesOut block;
    ScalesOut block_scales;
    Hubs block_hubs;
};

// The nodes that a hop adds to the frontier. Each one's place is the number of those before it.
struct NewNodes {
    // One bit a node.
    u32* bits;
    // Over the words of `bits`.
    Prefix before;
};

} // namespace mirrored

DEVICE Key step_key(const Hop& hop) { return Key{hop.key}.at(*hop.step); }

DEVICE void set_bit(u32* bits, u32 node) { atomicOr(&bits[node / 32], 1u << node % 32); }

DEVICE void clear_bit(u32* bits, u32 node) { atomicAnd(&bits[node / 32], ~(1u << node % 32)); }

// Called by the whole grid. Takes the marked nodes, none of which is in the frontier, as the new
// ones, and clears the marks.
DEVICE void count_new_nodes(const Frontier& frontier, const NewNodes& fresh) {
    scan(fresh.before, frontier.mark_words, [&](u32 word) {
        const u32 bits = frontier.marks[word];
        fresh.bits[word] = bits;
        if (bits) frontier.marks[word] = 0;
        return __popc(bits);
    });
}

// Called by the whole grid, in a later launch. Appends the new nodes in ascending order, and calls
// `visit(row, node, is_new)` for each node of the next level.
template <typename Visit>
DEVICE void append_new_nodes(const Frontier& frontier, const NewNodes& fresh, Visit visit) {
    const u32 rows = frontier.counts[0];
    for (u32 word = thread_in_grid(); word < frontier.mark_words; word += threads_in_grid()) {
        u32 bits = fresh.bits[word];
        if (bits == 0) continue;
        for (u32 row = rows + u32(start_of(fresh.before, word)); bits; bits &= bits - 1, ++row) {
            const u32 node = word * 32 + __ffs(bits) - 1;
            frontier.nodes[row] = node;
            frontier.position[node] = row;
            visit(row, node, true);
        }
    }
    for (u32 row = thread_in_grid(); row < rows; row += threads_in_grid())
        visit(row, frontier.nodes[row], false);
    if (thread_in_grid() == 0)
        frontier.counts[1] = rows + u32(start_of(fresh.before, frontier.mark_words));
}

// A node's row in the next level. It holds even while the new nodes are being appended.
DEVICE u32 next_position(const Frontier& frontier, const NewNodes& fresh, u32 node) {
    const u32 bits = fresh.bits[node / 32];
    const u32 own_bit = 1u << node % 32;
    if (!(bits & own_bit)) return frontier.position[node];
    return frontier.counts[0] + u32(start_of(fresh.before, node / 32)) +
           __popc(bits & (own_bit - 1));
}
