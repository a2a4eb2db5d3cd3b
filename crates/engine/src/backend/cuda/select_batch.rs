//! Launches `kernels/select_batch.cu`.

use super::Cuda;
use super::kernels::{SELECT_BATCH, SelectBatchArgs};
use super::launch::Work;
use super::prefix::arrivals;
use crate::backend::{SelectBatch, Selection};

pub fn select_batch(cuda: &mut Cuda, op: SelectBatch<Cuda>) {
    let last_level = op.frontier.capacities.len() - 1;
    let mut arguments = SelectBatchArgs {
        frontier: op.frontier.levels(0, last_level),
        last_level: last_level as u32,
        arrivals: arrivals(cuda),
        ..Default::default()
    };
    match op.selection {
        Selection::Chunk { order, len, batch_size, clock } => {
            let batch_size = batch_size.min(len);
            assert!((1..=op.frontier.capacities[0]).contains(&batch_size));
            arguments.order = order.range(0, len);
            arguments.len = len as u32;
            arguments.batch_size = batch_size as u32;
            arguments.batches = len.div_ceil(batch_size) as u32;
            arguments.step = clock.step.range(0, 1);
        }
        Selection::Rows(rows) => {
            assert!(rows.capacity <= op.frontier.capacities[0]);
            arguments.order = rows.nodes.range(0, rows.capacity);
            arguments.given_count = rows.counts.range(rows.level, 1);
        }
    }
    cuda.launch(SELECT_BATCH, Work::Threads(op.frontier.capacities[last_level]), arguments);
}
