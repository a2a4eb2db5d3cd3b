//! Launches `kernels/dropout.cu`.

use super::Cuda;
use super::kernels::{DROPOUT, DROPOUT_LANES, DropoutArgs};
use super::launch::Work;
use crate::backend::Dropout;

pub fn dropout(cuda: &mut Cuda, op: Dropout<Cuda>) {
    assert!(op.first_column.is_multiple_of(8));
    assert!(op.first_column + op.source.matrix.stride() <= op.output.stride());
    let rows = op.rows.capacity;
    let arguments = DropoutArgs {
        rows: op.rows.into(),
        source: op.source.input(cuda.precision, rows),
        mask: op.mask.into(),
        first_column: op.first_column as u32,
        output: op.output.output(cuda.precision, rows),
    };
    cuda.launch(DROPOUT, Work::Threads(rows * DROPOUT_LANES as usize), arguments);
}
