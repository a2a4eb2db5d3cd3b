// Counts the candidates that score at least as high as each link's target. One thread owns a
// query's counts.

#include "common/score_tiles.cuh"

inline namespace mirrored {

constexpr u32 QUERY_LINKS = 32;

struct RankLinksArgs {
    Queries queries;
    const u32* targets;
    // Scratch for the targets' scores.
    float* to_reach;
    u32* ranks;
};

} // namespace mirrored

namespace {

// In a tile's order of summation, so that a target ties with itself to the bit.
DEVICE float pair_score(const Queries& queries, u32 query, u32 node) {
    const float* left = row_of<float>(queries.rows, query);
    const float* right = row_of<float>(queries.embeddings, node);
    float sum = 0.0f;
    for (u32 column = 0; column < queries.rows.stride; ++column)
        sum = fmaf(left[column], right[column], sum);
    return sum;
}

DEVICE void count_rivals(const RankLinksArgs& args) {
    u32 links = 0;
    for_each_score_tile(
        args.queries,
        [&](u32 query) {
            const u32 first = query * QUERY_LINKS;
            for (u32 link = 0; link < QUERY_LINKS; ++link) args.ranks[first + link] = 0;
            for (links = 0; links < QUERY_LINKS && args.targets[first + links] != NONE; ++links)
                args.to_reach[first + links] =
                    pair_score(args.queries, query, args.targets[first + links]);
        },
        [&](u32 query, u32, const float* scores) {
            for (u32 link = query * QUERY_LINKS; link < query * QUERY_LINKS + links; ++link) {
                const float to_reach = args.to_reach[link];
                u32 rivals = 0;
                for (u32 turn = 0; turn < SMALL_TILE; ++turn)
                    rivals += scores[score_column(turn)] >= to_reach;
                args.ranks[link] += rivals;
            }
        });
}

} // namespace

KERNEL_WITH_SHARED(rank_links, RankLinksArgs, TILE_THREADS, 3, SMALL_TILE_BYTES, count_rivals)
