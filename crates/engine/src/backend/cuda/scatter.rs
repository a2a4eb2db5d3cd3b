//! Launches `kernels/scatter.cu`.

use super::Cuda;
use super::kernels::{SCATTER, ScatterArgs};
use super::launch::Work;
use crate::backend::Scatter;

pub fn scatter(cuda: &mut Cuda, op: Scatter<Cuda>) {
    let (rows, stride) = (op.rows.capacity, op.source.stride());
    assert_eq!(stride, op.table.stride());
    let arguments = ScatterArgs {
        rows: op.rows.into(),
        source: op.source.input(cuda.precision, rows),
        table: op.table.output(cuda.precision, op.table.rows),
    };
    cuda.launch(SCATTER, Work::Threads(rows * stride / 8), arguments);
}
