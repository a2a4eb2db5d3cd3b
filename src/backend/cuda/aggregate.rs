//! Launches `kernels/aggregate.cu`.

use super::Cuda;
use crate::backend::*;

pub fn aggregate(cuda: &mut Cuda, _op: Aggregate<Cuda>) {
    cuda.fail(anyhow::anyhow!("aggregate has no kernel"));
}

pub fn aggregate_backward(cuda: &mut Cuda, _op: AggregateBackward<Cuda>) {
    cuda.fail(anyhow::anyhow!("aggregate_backward has no kernel"));
}

pub fn sum_history(cuda: &mut Cuda, _op: SumHistory<Cuda>) {
    cuda.fail(anyhow::anyhow!("sum_history has no kernel"));
}
