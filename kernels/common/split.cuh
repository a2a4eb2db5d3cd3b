// Sums over all rows are cut into splits, whose partial sums kernels/sum_partials.cu adds in order.
#pragma once

#include "kernel.cuh"

struct RowRange {
    u32 first, end;
};

// The rows of one of `splits` splits: an even share in whole multiples of `multiple`, but no less
// than `least`. The last splits may be empty, and then their sums are zeros, which change nothing.
// So a launcher may leave out those that are empty at full capacity.
DEVICE RowRange split_rows(u32 rows, u32 split, u32 splits, u32 least, u32 multiple) {
    const u64 share = max(least, div_ceil(div_ceil(rows, splits), multiple) * multiple);
    return {u32(min(u64(rows), share * split)), u32(min(u64(rows), share * (split + 1)))};
}
