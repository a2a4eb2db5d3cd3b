//! Launches `kernels/select_batch.cu`.

use super::Cuda;
use crate::backend::*;

pub fn select_batch(cuda: &mut Cuda, _op: SelectBatch<Cuda>) {
    cuda.fail(anyhow::anyhow!("select_batch has no kernel"));
}
