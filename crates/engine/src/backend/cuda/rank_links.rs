//! Launches `kernels/rank_links.cu`.

use super::Cuda;
use super::kernels::{self, RANK_LINKS, RankLinksArgs};
use crate::backend::{QUERY_LINKS, RankLinks};

const _: () = assert!(QUERY_LINKS == kernels::QUERY_LINKS as usize);

pub fn scratch_bytes(queries: usize) -> usize {
    queries * QUERY_LINKS * size_of::<f32>()
}

pub fn rank_links(cuda: &mut Cuda, op: RankLinks<Cuda>) {
    let links = op.queries.count * QUERY_LINKS;
    assert!(links < u32::MAX as usize);
    let (queries, work) = op.queries.input();
    let arguments = RankLinksArgs {
        queries,
        targets: op.targets.range(0, links),
        to_reach: cuda.scratch("scores to reach", links),
        ranks: op.ranks.range_mut(0, links),
    };
    cuda.launch(RANK_LINKS, work, arguments);
}
