//! Launches `kernels/sparse_product.cu`.

use super::Cuda;
use super::gather_rows::{RowLists, hub_bytes};
use super::kernels::{Epilogue, Gather, MatrixIn, SPARSE_PRODUCT, SparseProductArgs, Table};
use crate::backend::SparseProduct;

pub fn scratch_bytes(rows: usize) -> usize {
    hub_bytes(rows)
}

pub fn sparse_product(cuda: &mut Cuda, op: SparseProduct<Cuda>) {
    let rows = op.rows.capacity;
    let stride = op.output.stride();
    let input = op.input.input(rows);
    let mut lists = RowLists {
        gather: Gather {
            rows: op.rows.into(),
            edges: input.entries,
            values: input.values,
            stride: stride as u32,
            ..Default::default()
        },
        rows,
        edges: op.input.bounds.entries,
        longest_row: op.input.bounds.longest_row,
    };
    lists.list_hubs(cuda);
    let weight = MatrixIn {
        values: op.weight.range(0, op.input.width * stride).cast(),
        stride: stride as u32,
        width: stride as u32,
    };
    let arguments = SparseProductArgs {
        gather: lists.gather,
        weight: Table { matrix: weight, ..Default::default() },
        epilogue: Epilogue::new(op.epilogue, op.output, cuda.precision, rows),
    };
    cuda.launch(SPARSE_PRODUCT, lists.work(), arguments);
}
