// Takes a step's links, draws their negatives, and lists the nodes of both in ascending order.
//
// A thread owns a slot, and moves 12 bytes for it. The first launch writes each slot's node and
// marks it. Unless the batch has every node, the second counts the marks, and the third lists the
// nodes and turns each slot's into its place.

#include "common/frontier.cuh"
#include "common/links.cuh"

inline namespace mirrored {

struct SelectLinksArgs {
    const u32* order;
    u32 len;
    u32 batch_size;
    u32 rank;
    u32 ranks;
    u32 first_target;
    u32 targets;
    u32 negatives;
    u32 popular;
    u64 key;
    const u32* step;
    u32 graph_nodes;
    // Only its marks are used. They are null if the batch has every node.
    Frontier frontier;
    NewNodes fresh;
    u32* counts;
    u32* slots;
    u32* nodes;
    PairSet hidden;
};

} // namespace mirrored

namespace {

DEVICE void draw_links(const SelectLinksArgs& args) {
    const u32 first = *args.step % div_ceil(u64(args.len), args.batch_size) * args.batch_size;
    const u32 shared = min(args.batch_size, args.len - first);
    const u32* chunk = args.order + 2 * u64(first);
    if (args.hidden.cells) {
        for (u64 link = thread_in_grid(); link < shared; link += threads_in_grid())
            insert_pair(args.hidden, pair_of(chunk[2 * link], chunk[2 * link + 1]));
    }

    const u32 links = shared > args.rank ? div_ceil(shared - args.rank, args.ranks) : 0;
    const u32 slots = 2 * links + link_groups(links) * args.negatives;
    const Key key = Key{args.key}.at(*args.step);
    for (u32 slot = thread_in_grid(); slot < slots; slot += threads_in_grid()) {
        u32 node;
        if (slot < 2 * links) {
            node = chunk[2 * (u64(slot % links) * args.ranks + args.rank) + slot / links];
        } else {
            const u32 index = (slot - 2 * links) % args.negatives;
            const Key draw = key.at((slot - 2 * links) / args.negatives).at(index);
            node = index < args.popular ? args.order[2 * draw.below(args.len) + 1]
                                        : args.first_target + u32(draw.below(args.targets));
        }
        args.slots[slot] = node;
        if (args.frontier.marks) set_bit(args.frontier.marks, node);
    }
    if (thread_in_grid() == 0) {
        args.counts[OWN_LINKS] = links;
        args.counts[SHARED_LINKS] = shared;
        args.counts[LINK_SLOTS] = slots;
        args.counts[LINK_NODES] = args.graph_nodes;
    }
}

DEVICE void count_link_nodes(const SelectLinksArgs& args) {
    count_new_nodes(args.frontier, args.fresh);
}

DEVICE void place_link_nodes(const SelectLinksArgs& args) {
    const NewNodes& fresh = args.fresh;
    const u32 slots = args.counts[LINK_SLOTS];
    const u32 words = args.frontier.mark_words;
    for (u32 word = thread_in_grid(); word < words; word += threads_in_grid()) {
        u32 place = u32(start_of(fresh.before, word));
        for (u32 bits = fresh.bits[word]; bits; bits &= bits - 1)
            args.nodes[place++] = word * 32 + __ffs(bits) - 1;
    }
    for (u32 slot = thread_in_grid(); slot < slots; slot += threads_in_grid()) {
        const u32 node = args.slots[slot];
        const u32 lower = fresh.bits[node / 32] & ((1u << node % 32) - 1);
        args.slots[slot] = u32(start_of(fresh.before, node / 32)) + __popc(lower);
    }
    if (thread_in_grid() == 0) args.counts[LINK_NODES] = u32(start_of(fresh.before, words));
}

} // namespace

KERNEL(select_links_draw, SelectLinksArgs, TILE, 4, draw_links)
KERNEL(select_links_count, SelectLinksArgs, TILE, 4, count_link_nodes)
KERNEL(select_links_place, SelectLinksArgs, TILE, 4, place_link_nodes)
