//! Launches `kernels/gather.cu`.

use super::Cuda;
use super::kernels::{GATHER, GatherArgs};
use super::launch::Work;
use crate::backend::Gather;

pub fn gather(cuda: &mut Cuda, op: Gather<Cuda>) {
    let (rows, stride, cache) = (op.rows.capacity, op.table.stride(), &op.cache.rows);
    assert!(stride == cache.stride() && stride == op.output.stride());
    let arguments = GatherArgs {
        rows: op.rows.into(),
        table: op.table.input(cuda.precision, op.table.rows),
        slot_of: op.cache.slot_of.range(0, op.table.rows),
        cache: cache.input(cuda.precision, cache.rows),
        output: op.output.output(cuda.precision, rows),
    };
    cuda.launch(GATHER, Work::Threads(rows * stride / 8), arguments);
}
