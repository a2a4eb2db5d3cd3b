// A step's links, as crates/engine/src/backend/links.rs defines them.
#pragma once

#include "random.cuh"

inline namespace mirrored {

constexpr u32 GROUP_LINKS = 512;

struct PairSet {
    // Null if there is no set.
    u64* cells;
    // One less than their number, which is a power of two.
    u64 last;
};

} // namespace mirrored

// The places of a batch's counts.
constexpr u32 OWN_LINKS = 0;
constexpr u32 SHARED_LINKS = 1;
constexpr u32 LINK_SLOTS = 2;
constexpr u32 LINK_NODES = 3;

constexpr u64 NO_PAIR = ~0ull;

DEVICE u32 link_groups(u32 links) { return max(div_ceil(links, GROUP_LINKS), 1u); }

DEVICE u64 pair_of(u32 one, u32 other) { return u64(min(one, other)) << 32 | max(one, other); }

DEVICE u64 first_cell(const PairSet& set, u64 pair) { return Key{pair}.at(0).bits & set.last; }

// Which cell a pair gets depends on the threads' order, but no search's answer does.
DEVICE void insert_pair(const PairSet& set, u64 pair) {
    for (u64 cell = first_cell(set, pair);; cell = (cell + 1) & set.last) {
        const u64 held = atomicCAS(&set.cells[cell], NO_PAIR, pair);
        if (held == NO_PAIR || held == pair) return;
    }
}

DEVICE bool has_pair(const PairSet& set, u64 pair) {
    u64 cell = first_cell(set, pair);
    while (set.cells[cell] != pair && set.cells[cell] != NO_PAIR) cell = (cell + 1) & set.last;
    return set.cells[cell] == pair;
}
