// Scores queries against all candidates, as crates/engine/src/backend/retrieval.rs defines that.
//
// A block owns a tile's worth of queries, and goes through the candidates a tile at a time. Each
// query then has one thread, which reads its scores from shared memory. So no score is ever stored,
// and the candidates are read once for each block.
#pragma once

#include "graph.cuh"
#include "tile.cuh"

inline namespace mirrored {

struct Queries {
    u32 count;
    MatrixIn rows;
    MatrixIn embeddings;
    u32 first_candidate;
    u32 candidates_end;
    EdgesIn left_out;
};

} // namespace mirrored

// The column that this thread reads in the given turn. Each starts elsewhere, to keep off the
// others' banks.
DEVICE u32 score_column(u32 turn) { return (turn + threadIdx.x) % SMALL_TILE; }

// Called by the whole grid. A query's thread calls `begin(query)`, and then `take(query,
// first_candidate, scores)` for each tile. A score is NaN where there is no candidate that counts.
template <typename Begin, typename Take>
DEVICE void for_each_score_tile(const Queries& queries, Begin begin, Take take) {
    using Tile = Tile<float, SMALL_TILE, Depth::Across, Depth::Across>;
    const float no_score = __uint_as_float(0x7FC00000u);
    const u32 end = queries.candidates_end;
    for (u32 first = blockIdx.x * SMALL_TILE; first < queries.count;
         first += gridDim.x * SMALL_TILE) {
        const u32 query = first + threadIdx.x;
        const bool has_query = threadIdx.x < SMALL_TILE && query < queries.count;
        EdgeList left_out{};
        if (has_query) {
            left_out = edges_of(queries.left_out, query);
            begin(query);
        }
        for (u32 node = queries.first_candidate; node < end; node += min(SMALL_TILE, end - node)) {
            multiply<false>(Tile{window<float>(queries.rows, first, queries.count, 0),
                                 window<float>(queries.embeddings, node, end, 0)});
            if (!has_query) continue;
            float* scores = Tile::sums(threadIdx.x);
            for (u32 column = end - node; column < SMALL_TILE; ++column) scores[column] = no_score;
            for (; left_out.degree && *left_out.columns - node < SMALL_TILE; --left_out.degree)
                scores[*left_out.columns++ - node] = no_score;
            take(query, node, scores);
        }
    }
}
