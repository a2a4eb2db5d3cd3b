// What the samplers share: the frontier, and one hop from a level of it to the next.
#pragma once

#include "graph.cuh"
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
    Frontier frontier;
    u64 key;
    const u32* step;
    EdgesOut block;
    ScalesOut block_scales;
};

} // namespace mirrored

DEVICE Key step_key(const Hop& hop) { return Key{hop.key}.at(*hop.step); }

DEVICE void mark(const Frontier& frontier, u32 node) {
    atomicOr(&frontier.marks[node / 32], 1u << node % 32);
}

DEVICE void unmark(const Frontier& frontier, u32 node) {
    atomicAnd(&frontier.marks[node / 32], ~(1u << node % 32));
}
