//! Launches `kernels/select_batch.cu`.

use super::Cuda;
use super::kernels::{SELECT_BATCH, SelectBatchArgs};
use super::launch::Work;
use super::prefix::arrivals;
use crate::backend::SelectBatch;

pub fn select_batch(cuda: &mut Cuda, op: SelectBatch<Cuda>) {
    let (batch_size, last_level) = (op.batch_size.min(op.len), op.frontier.capacities.len() - 1);
    assert!((1..=op.frontier.capacities[0]).contains(&batch_size));
    let arguments = SelectBatchArgs {
        order: op.order.range(0, op.len),
        len: op.len as u32,
        batch_size: batch_size as u32,
        batches: op.len.div_ceil(batch_size) as u32,
        step: op.clock.step.range(0, 1),
        frontier: op.frontier.levels(0, last_level),
        last_level: last_level as u32,
        arrivals: arrivals(cuda),
    };
    cuda.launch(SELECT_BATCH, Work::Threads(op.frontier.capacities[last_level]), arguments);
}
