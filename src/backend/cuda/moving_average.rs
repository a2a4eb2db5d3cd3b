//! Launches `kernels/moving_average.cu`.

use super::Cuda;
use crate::backend::*;

pub fn moving_average_lookup(cuda: &mut Cuda, _op: &mut MovingAverageStep<Cuda>) {
    cuda.fail(anyhow::anyhow!("moving_average_lookup has no kernel"));
}

pub fn moving_average_decay(cuda: &mut Cuda, _op: &mut MovingAverageStep<Cuda>) {
    cuda.fail(anyhow::anyhow!("moving_average_decay has no kernel"));
}

pub fn moving_average_invalidate(cuda: &mut Cuda, _op: &mut MovingAverageStep<Cuda>) {
    cuda.fail(anyhow::anyhow!("moving_average_invalidate has no kernel"));
}

pub fn moving_average(cuda: &mut Cuda, _op: &mut MovingAverageStep<Cuda>) {
    cuda.fail(anyhow::anyhow!("moving_average has no kernel"));
}
