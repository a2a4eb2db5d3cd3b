// Matrices and their live rows, as crates/engine/src/backend/memory.rs defines them.
#pragma once

#include "vector.cuh"

inline namespace mirrored {

// Row r, below *count, is node nodes[r].
struct Rows {
    const u32* nodes;
    const u32* count;
};

// Row-major. The stride is the width padded to a multiple of eight.
struct MatrixIn {
    const void* values;
    u32 stride;
    u32 width;
};

struct MatrixOut {
    void* values;
    u32 stride;
    u32 width;
};

// Has a row for every node of the graph, or one for each row of the step.
struct Source {
    MatrixIn matrix;
    bool by_node;
};

} // namespace mirrored

template <typename T>
DEVICE const T* row_of(const MatrixIn& matrix, u32 row) {
    return static_cast<const T*>(matrix.values) + u64(row) * matrix.stride;
}

template <typename T>
DEVICE T* row_of(const MatrixOut& matrix, u32 row) {
    return static_cast<T*>(matrix.values) + u64(row) * matrix.stride;
}

template <typename T>
DEVICE const T* row_of(const Source& source, u32 row, u32 node) {
    return row_of<T>(source.matrix, source.by_node ? node : row);
}
