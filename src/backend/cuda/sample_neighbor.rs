//! Launches `kernels/sample_neighbor.cu`.

use super::Cuda;
use crate::backend::*;

pub fn sample_neighbor(cuda: &mut Cuda, _op: SampleNeighbor<Cuda>) {
    cuda.fail(anyhow::anyhow!("sample_neighbor has no kernel"));
}
