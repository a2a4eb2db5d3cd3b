//! Launches `kernels/root_scales.cu`.

use super::Cuda;
use crate::backend::*;

pub fn root_scales(cuda: &mut Cuda, _op: RootScales<Cuda>) {
    cuda.fail(anyhow::anyhow!("root_scales has no kernel"));
}
