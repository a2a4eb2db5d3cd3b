//! Launches `kernels/propagate.cu`.

use vrgnn_store::padded;

use super::Cuda;
use super::gather_rows::{Neighborhood, RowLists};
use super::kernels::{
    Epilogue, PROPAGATE, PROPAGATE_BACKWARD, PropagateArgs, PropagateBackwardArgs, Table,
};
use crate::backend::{Propagate, PropagateBackward};

pub fn propagate(cuda: &mut Cuda, op: Propagate<Cuda>) {
    op.output.first_sum_column(op.width);
    let first_column = op.source.matrix.first_sum_column(op.width);
    let mut neighborhood = Neighborhood::new(op.graph, op.rows, op.neighbors, padded(op.width));
    neighborhood.lists.list_hubs(cuda);
    let Epilogue { output, output_is_f32, .. } =
        Epilogue::new(None, op.output, cuda.precision, op.rows.capacity);
    let arguments = PropagateArgs {
        gather: neighborhood.lists.gather,
        source: neighborhood.table(op.source, cuda.precision, first_column),
        source_by_node: op.source.by_node,
        graph_scales: op.graph.input().1,
        factor: op.factor,
        output,
        output_is_f32,
    };
    cuda.launch(PROPAGATE, neighborhood.lists.work(), arguments);
}

pub fn propagate_backward(cuda: &mut Cuda, op: PropagateBackward<Cuda>) {
    op.output.first_sum_column(op.width);
    let stride = padded(op.width);
    let mut lists =
        RowLists::transposed(op.destinations, op.sources, op.transposed, op.scales, stride);
    lists.list_hubs(cuda);
    let arguments = PropagateBackwardArgs {
        gather: lists.gather,
        gradient: Table {
            matrix: op.gradient.input(cuda.precision, op.destinations.capacity),
            first_column: op.gradient.first_sum_column(op.width) as u32,
            ..Default::default()
        },
        destinations: op.destinations.into(),
        graph_scales: op.graph.input().1,
        factor: op.factor,
        output: op.output.output(cuda.precision, op.sources.capacity),
    };
    cuda.launch(PROPAGATE_BACKWARD, lists.work(), arguments);
}
