// output[r] = epilogue(Σ value · weight[column]) over the entries of row r.
//
// A thread owns eight columns of a row of the result. common/gather.cuh splits long lists and fixes
// the order of summation. Each entry reads one dense row, an index and a value; each row of the
// result is written once.

#include "common/epilogue.cuh"
#include "common/gather.cuh"

inline namespace mirrored {

struct SparseProductArgs {
    Gather gather;
    // Float32 in every precision.
    Table weight;
    Epilogue epilogue;
};

} // namespace mirrored

namespace {

template <typename T>
DEVICE void multiply_sparse_rows(const SparseProductArgs& args) {
    const auto finish = [&](u32 row, u32 node, u32 column, const Float8& sum) {
        store_product<T>(args.epilogue, row, node, column, sum);
    };
    gather_rows<float, Term::Valued>(args.gather, args.weight, Table{}, finish);
}

} // namespace

TYPED_KERNEL(sparse_product, SparseProductArgs, TILE, 4, multiply_sparse_rows<T>)
