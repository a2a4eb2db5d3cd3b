// Each query's k best candidates. Its entries are a heap with the least of them on top, which one
// thread owns. No two entries are equal, so the order in which they come changes nothing.

#include "common/score_tiles.cuh"

inline namespace mirrored {

struct TopKArgs {
    Queries queries;
    u32 k;
    u64* best;
};

} // namespace mirrored

namespace {

// As Scored::entry.
DEVICE u64 scored_entry(float score, u32 node) {
    const u32 bits = score == 0.0f ? 0 : __float_as_uint(score);
    return u64(bits >> 31 ? ~bits : bits | 1u << 31) << 32 | ~node;
}

DEVICE void replace_least(u64* heap, u32 len, u64 entry) {
    u64 place = 0;
    for (u64 child = 1; child < len; child = 2 * place + 1) {
        if (child + 1 < len && heap[child + 1] < heap[child]) ++child;
        if (heap[child] >= entry) break;
        heap[place] = heap[child];
        place = child;
    }
    heap[place] = entry;
}

DEVICE void keep_best_candidates(const TopKArgs& args) {
    u64 least = 0;
    for_each_score_tile(
        args.queries,
        [&](u32 query) {
            for (u32 place = 0; place < args.k; ++place) args.best[u64(query) * args.k + place] = 0;
            least = 0;
        },
        [&](u32 query, u32 first_candidate, const float* scores) {
            u64* heap = args.best + u64(query) * args.k;
            for (u32 turn = 0; turn < SMALL_TILE; ++turn) {
                const float score = scores[score_column(turn)];
                const u64 entry = scored_entry(score, first_candidate + score_column(turn));
                if (score != score || entry <= least) continue;
                replace_least(heap, args.k, entry);
                least = heap[0];
            }
        });
}

} // namespace

KERNEL_WITH_SHARED(top_k, TopKArgs, TILE_THREADS, 3, SMALL_TILE_BYTES, keep_best_candidates)
