//! Launches `kernels/layer_norm.cu`.

use super::Cuda;
use crate::backend::*;

pub fn layer_norm(cuda: &mut Cuda, _op: LayerNorm<Cuda>) {
    cuda.fail(anyhow::anyhow!("layer_norm has no kernel"));
}

pub fn layer_norm_backward(cuda: &mut Cuda, _op: LayerNormBackward<Cuda>) {
    cuda.fail(anyhow::anyhow!("layer_norm_backward has no kernel"));
}
