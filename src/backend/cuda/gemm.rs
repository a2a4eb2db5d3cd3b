//! Launches `kernels/gemm.cu`.

use super::Cuda;
use crate::backend::*;

pub fn gemm(cuda: &mut Cuda, _op: Gemm<Cuda>) {
    cuda.fail(anyhow::anyhow!("gemm has no kernel"));
}

pub fn gemm_input_gradient(cuda: &mut Cuda, _op: GemmInputGradient<Cuda>) {
    cuda.fail(anyhow::anyhow!("gemm_input_gradient has no kernel"));
}

pub fn gemm_weight_gradient(cuda: &mut Cuda, _op: GemmWeightGradient<Cuda>) {
    cuda.fail(anyhow::anyhow!("gemm_weight_gradient has no kernel"));
}
