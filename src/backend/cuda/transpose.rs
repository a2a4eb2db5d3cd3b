//! Launches `kernels/transpose.cu`.

use super::Cuda;
use crate::backend::*;

pub fn transpose(cuda: &mut Cuda, _op: Transpose<Cuda>) {
    cuda.fail(anyhow::anyhow!("transpose has no kernel"));
}
