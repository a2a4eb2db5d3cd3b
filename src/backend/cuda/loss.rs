//! Launches `kernels/loss.cu`.

use super::Cuda;
use crate::backend::*;

pub fn loss(cuda: &mut Cuda, _op: Loss<Cuda>) {
    cuda.fail(anyhow::anyhow!("loss has no kernel"));
}
