//! Launches `kernels/sample_layer.cu`.

use super::Cuda;
use crate::backend::*;

pub fn sample_layer(cuda: &mut Cuda, _op: SampleLayer<Cuda>) {
    cuda.fail(anyhow::anyhow!("sample_layer has no kernel"));
}
