// Lists the pairs of some rows, part by part, and within a part in the order of the rows.
//
// A table has a bit for each part and row, so a pair's place is the number of bits before its own.
// A warp marks 32 rows, a scan counts the table's words, and then a thread places one row's pairs.
// A row costs 20 bytes, and a pair 12 and two reads of the table. Nothing is summed in floating
// point.

#include "common/graph.cuh"
#include "common/matrix.cuh"
#include "common/prefix.cuh"

inline namespace mirrored {

struct ListPairsArgs {
    Rows rows;
    // By node.
    const u64* present;
    const u32* first;
    // Those beside part 0, which every row has.
    u32 other_parts;
    // For each of those parts, a word for every 32 live rows.
    u32* table;
    // Over the words of the table.
    Prefix before;
    // Over the rows.
    Prefix owned;
    u32* lists;
    u32* owners;
    u32* starts;
    EdgesOut by_owner;
};

} // namespace mirrored

namespace {

DEVICE u32 words_of_part(const ListPairsArgs& args) { return div_ceil(*args.rows.count, WARP); }

DEVICE u64 present_in(const ListPairsArgs& args, u32 row) {
    return args.present[args.rows.nodes[row]];
}

DEVICE void mark_pairs(const ListPairsArgs& args) {
    const u32 rows = *args.rows.count;
    const u32 words = words_of_part(args);
    for (u32 word = warp_in_grid(); word < words; word += warps_in_grid()) {
        const u32 row = word * WARP + lane_index();
        const u64 present = row < rows ? present_in(args, row) : 0;
        for (u32 bit = 0; bit < args.other_parts; ++bit) {
            const u32 holders = __ballot_sync(ALL_LANES, present >> bit & 1);
            if (lane_index() == 0) args.table[bit * words + word] = holders;
        }
    }
    scan(args.owned, rows, [&](u32 row) {
        const u64 present = present_in(args, row);
        return 1 + __popc(u32(present)) + __popc(u32(present >> 32));
    });
}

DEVICE void count_pairs(const ListPairsArgs& args) {
    scan(args.before, args.other_parts * words_of_part(args),
         [&](u32 word) { return __popc(args.table[word]); });
}

DEVICE void place_pairs(const ListPairsArgs& args) {
    const u32 rows = *args.rows.count;
    const u32 words = words_of_part(args);
    for (u32 owner = thread_in_grid(); owner < rows; owner += threads_in_grid()) {
        u32* owned = args.by_owner.columns + start_of(args.owned, owner);
        const auto place = [&](u32 row, u32 list) {
            args.lists[row] = list;
            args.owners[row] = owner;
            *owned++ = row;
        };
        const u32 node = args.rows.nodes[owner];
        place(owner, node);
        u32 list = args.first[node];
        u64 rest = args.present[node];
        for (u32 bit = 0; rest; ++bit, rest >>= 1) {
            if (!(rest & 1)) continue;
            const u32 word = bit * words + owner / WARP;
            const u32 earlier = __popc(args.table[word] & ((1u << owner % WARP) - 1));
            place(rows + u32(start_of(args.before, word)) + earlier, list++);
        }
    }
    for (u32 owner = thread_in_grid(); owner <= rows; owner += threads_in_grid())
        args.by_owner.offsets[owner] = start_of(args.owned, owner);
    for (u32 bit = thread_in_grid(); bit <= args.other_parts; bit += threads_in_grid())
        args.starts[bit + 1] = rows + u32(start_of(args.before, bit * words));
    if (thread_in_grid() == 0) args.starts[0] = 0;
}

} // namespace

KERNEL(list_pairs_mark, ListPairsArgs, TILE, 4, mark_pairs)
KERNEL(list_pairs_count, ListPairsArgs, TILE, 4, count_pairs)
KERNEL(list_pairs_place, ListPairsArgs, TILE, 4, place_pairs)
