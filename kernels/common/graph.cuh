// Sparse matrices, as src/backend/sampling.rs defines them.
#pragma once

#include "kernel.cuh"

inline namespace mirrored {

struct EdgesIn {
    const u64* offsets;
    const u32* columns;
};

struct EdgesOut {
    u64* offsets;
    u32* columns;
};

// An edge's weight is the product of its row's scale and its column's.
struct ScalesIn {
    const float* row;
    const float* column;
};

struct ScalesOut {
    float* row;
    float* column;
};

} // namespace mirrored

// The columns of one row.
struct EdgeList {
    const u32* columns;
    u32 degree;
};

DEVICE EdgeList edges_of(const EdgesIn& edges, u32 row) {
    const u64 first = edges.offsets[row];
    return {edges.columns + first, u32(edges.offsets[row + 1] - first)};
}
