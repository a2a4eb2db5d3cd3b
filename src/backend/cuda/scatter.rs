//! Launches `kernels/scatter.cu`.

use super::Cuda;
use crate::backend::*;

pub fn scatter(cuda: &mut Cuda, _op: Scatter<Cuda>) {
    cuda.fail(anyhow::anyhow!("scatter has no kernel"));
}
