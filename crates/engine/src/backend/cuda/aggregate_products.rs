//! Launches `kernels/aggregate_products.cu`.

use super::Cuda;
use super::gather_rows::{Neighborhood, RowLists, first_sum_column};
use super::kernels::{
    AGGREGATE_PRODUCTS, AGGREGATE_PRODUCTS_BACKWARD, AggregateProductsArgs,
    AggregateProductsBackwardArgs, Epilogue, Table,
};
use crate::backend::{AggregateProducts, AggregateProductsBackward};

pub fn aggregate_products(cuda: &mut Cuda, op: AggregateProducts<Cuda>) {
    let stride = op.output.stride();
    let mut neighborhood = Neighborhood::new(op.graph, op.rows, op.neighbors, stride);
    neighborhood.lists.list_hubs(cuda);
    let arguments = AggregateProductsArgs {
        gather: neighborhood.lists.gather,
        source: neighborhood.table(op.source, cuda.precision, first_sum_column(op.own_row, stride)),
        source_by_node: op.source.by_node,
        graph_scales: op.graph.input().1,
        own_row: op.own_row.into(),
        epilogue: Epilogue::new(Some(op.epilogue), op.output, cuda.precision, op.rows.capacity),
    };
    cuda.launch(AGGREGATE_PRODUCTS, neighborhood.lists.work(), arguments);
}

pub fn aggregate_products_backward(cuda: &mut Cuda, op: AggregateProductsBackward<Cuda>) {
    let stride = op.gradient.stride();
    assert_eq!(op.output.stride(), first_sum_column(op.own_row, stride) + stride);
    let mut lists =
        RowLists::transposed(op.destinations, op.sources, op.transposed, op.scales, stride);
    lists.list_hubs(cuda);
    let arguments = AggregateProductsBackwardArgs {
        gather: lists.gather,
        gradient: Table {
            matrix: op.gradient.input(cuda.precision, op.destinations.capacity),
            ..Default::default()
        },
        destinations: op.destinations.into(),
        graph_scales: op.graph.input().1,
        own_row: op.own_row.into(),
        output: op.output.output(cuda.precision, op.sources.capacity),
    };
    cuda.launch(AGGREGATE_PRODUCTS_BACKWARD, lists.work(), arguments);
}
