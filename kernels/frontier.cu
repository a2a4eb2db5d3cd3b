// Grows the frontier: appends the marked nodes, none of which is in it yet, in ascending order, and
// clears the marks.
//
// A thread owns a word of marks, and a node's place is the number of marks before it. The two
// launches move about 24 bytes a word and 8 a new node.

#include "common/frontier.cuh"

inline namespace mirrored {

struct FrontierArgs {
    Frontier frontier;
    // Over the words of marks.
    Prefix marked;
};

} // namespace mirrored

namespace {

DEVICE void count_marks(const FrontierArgs& args) {
    const Frontier& frontier = args.frontier;
    scan(args.marked, frontier.mark_words, [&](u32 word) { return __popc(frontier.marks[word]); });
}

DEVICE void append_marked(const FrontierArgs& args) {
    const Frontier& frontier = args.frontier;
    const u32 rows = frontier.counts[0];
    for (u32 word = thread_in_grid(); word < frontier.mark_words; word += threads_in_grid()) {
        u32 bits = frontier.marks[word];
        if (bits == 0) continue;
        frontier.marks[word] = 0;
        for (u32 row = rows + u32(start_of(args.marked, word)); bits; bits &= bits - 1, ++row) {
            const u32 node = word * 32 + __ffs(bits) - 1;
            frontier.nodes[row] = node;
            frontier.position[node] = row;
        }
    }
    if (thread_in_grid() == 0)
        frontier.counts[1] = rows + u32(start_of(args.marked, frontier.mark_words));
}

} // namespace

KERNEL(frontier_count, FrontierArgs, TILE, 4, count_marks)
KERNEL(frontier_append, FrontierArgs, TILE, 4, append_marked)
