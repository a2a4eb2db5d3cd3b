//! Launches `kernels/transpose.cu`.

use super::Cuda;
use super::kernels::{
    SHORT_LIST, TRANSPOSE_COUNT, TRANSPOSE_FILL, TRANSPOSE_SCAN, TRANSPOSE_SORT, TransposeArgs,
};
use super::launch::Work;
use super::prefix::{prefix, prefix_bytes};
use crate::backend::Transpose;

/// For `transpose`.
pub fn scratch_bytes(sources: usize, edges: usize) -> usize {
    let indices = sources + edges + most_long_lists(sources, edges) + 1;
    prefix_bytes(sources) + indices * size_of::<u32>()
}

fn most_long_lists(sources: usize, edges: usize) -> usize {
    sources.min(edges / SHORT_LIST as usize)
}

pub fn transpose(cuda: &mut Cuda, op: Transpose<Cuda>) {
    let (sources, edges) = (op.sources.capacity, op.edges.capacity);
    assert!(edges <= op.transposed.capacity);
    let (lists, each_source) = prefix(cuda, ["lists", "list tiles"], sources);
    let arguments = TransposeArgs {
        destinations: op.destinations.into(),
        sources: op.sources.into(),
        edges: op.edges.input(op.destinations.capacity),
        transposed: op.transposed.output(sources),
        hubs: op.transposed.hub_list(sources),
        unplaced: cuda.zeroed_scratch("unplaced", sources),
        lists,
        unsorted: cuda.scratch("unsorted", edges),
        long_lists: cuda.scratch("long lists", most_long_lists(sources, edges)),
        long_count: cuda.scratch("long list count", 1),
    };
    let each_edge = Work::Threads(edges.max(sources));
    cuda.launch(TRANSPOSE_COUNT, each_edge, arguments);
    cuda.launch(TRANSPOSE_SCAN, each_source, arguments);
    cuda.launch(TRANSPOSE_FILL, each_edge, arguments);
    cuda.launch(TRANSPOSE_SORT, each_edge, arguments);
}
