//! Launches `kernels/top_k.cu`.

use super::Cuda;
use super::kernels::{TOP_K, TopKArgs};
use crate::backend::TopK;

pub fn top_k(cuda: &mut Cuda, op: TopK<Cuda>) {
    assert!(op.k > 0);
    let (queries, work) = op.queries.input();
    let best = op.best.range_mut(0, op.queries.count * op.k);
    cuda.launch(TOP_K, work, TopKArgs { queries, k: op.k as u32, best });
}
