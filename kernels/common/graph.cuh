// Sparse matrices, as crates/engine/src/backend/sampling.rs defines them.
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

// An edge counts by the product of its row's scale and its column's.
struct ScalesIn {
    const float* row;
    const float* column;
};

struct ScalesOut {
    float* row;
    float* column;
};

// What becomes of a node's own row: `P_uu` times it is added to the neighbours' sum, it stands
// beside that sum, both, or neither.
struct OwnRow {
    bool is_added;
    bool is_beside;
};

// As crates/engine/src/backend/sparse_features.rs defines it. Each entry is an edge with a value.
struct SparseIn {
    EdgesIn entries;
    const float* values;
};

struct SparseOut {
    EdgesOut entries;
    float* values;
};

} // namespace mirrored

DEVICE float own_weight(const ScalesIn& graph_scales, u32 node) {
    return graph_scales.row[node] * graph_scales.column[node];
}

// The columns of one row.
struct EdgeList {
    const u32* columns;
    u32 degree;
};

DEVICE EdgeList edges_of(const EdgesIn& edges, u32 row) {
    const u64 first = edges.offsets[row];
    return {edges.columns + first, u32(edges.offsets[row + 1] - first)};
}
