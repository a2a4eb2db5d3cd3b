//! Launches `kernels/adam.cu`.

use super::Cuda;
use crate::backend::*;

pub fn adam(cuda: &mut Cuda, _op: Adam<Cuda>) {
    cuda.fail(anyhow::anyhow!("adam has no kernel"));
}
