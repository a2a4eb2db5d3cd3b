//! Launches `kernels/aggregate.cu`.

use super::Cuda;
use super::gather_rows::{Neighborhood, RowLists, first_sum_column, hub_bytes};
use super::kernels::{
    AGGREGATE, AGGREGATE_BACKWARD, AGGREGATE_CONTROL, AggregateArgs, AggregateBackwardArgs, Blend,
    Control, Gate, Table,
};
use crate::backend::{Aggregate, AggregateBackward, Estimate, Precision, SumHistory};

/// For every aggregation: `aggregate`, `aggregate_products` and `sum_history` over this many rows,
/// and the two backward passes over this many sources.
pub fn scratch_bytes(rows: usize) -> usize {
    hub_bytes(rows)
}

pub fn aggregate(cuda: &mut Cuda, op: Aggregate<Cuda>) {
    aggregate_into(cuda, op, cuda.precision);
}

pub fn sum_history(cuda: &mut Cuda, op: SumHistory<Cuda>) {
    aggregate_into(cuda, op.into(), Precision::F32);
}

fn aggregate_into(cuda: &mut Cuda, op: Aggregate<Cuda>, output_precision: Precision) {
    let precision = cuda.precision;
    let rows = op.rows.capacity;
    let stride = op.source.matrix.stride();
    assert_eq!(op.output.stride(), stride + first_sum_column(op.own_row, stride));
    let mut neighborhood = Neighborhood::new(op.graph, op.rows, op.neighbors, stride);
    neighborhood.lists.list_hubs(cuda);
    let mut arguments = AggregateArgs {
        gather: neighborhood.lists.gather,
        source: neighborhood.table(op.source, precision, 0),
        source_by_node: op.source.by_node,
        graph_scales: op.graph.input().1,
        own_row: op.own_row.into(),
        control: Control::default(),
        blend: Blend::default(),
        mask: op.mask.into(),
        output: op.output.output(output_precision, rows),
        exact_output: output_precision == Precision::F32,
    };
    let kernel = match op.estimate {
        Estimate::Plain => AGGREGATE,
        Estimate::Control { baseline, offset, accumulate } => {
            assert_eq!(offset.stride(), stride);
            arguments.control = Control {
                baseline: neighborhood.table(baseline, precision, 0),
                offset: offset.output(Precision::F32, rows),
                accumulate,
            };
            AGGREGATE_CONTROL
        }
        Estimate::MovingAverage(blend) => {
            arguments.blend = Blend::new(blend, precision, rows, stride);
            AGGREGATE
        }
    };
    cuda.launch(kernel, neighborhood.lists.work(), arguments);
}

pub fn aggregate_backward(cuda: &mut Cuda, op: AggregateBackward<Cuda>) {
    let precision = cuda.precision;
    let stride = op.output.stride();
    let first_column = first_sum_column(op.own_row, stride);
    assert_eq!(op.gradient.stride(), first_column + stride);
    assert!(op.gate.is_none_or(|gate| gate.output.stride() == stride));
    let mut lists =
        RowLists::transposed(op.destinations, op.sources, op.transposed, op.scales, stride);
    lists.list_hubs(cuda);
    let arguments = AggregateBackwardArgs {
        gather: lists.gather,
        gradient: Table {
            matrix: op.gradient.input(precision, op.destinations.capacity),
            first_column: first_column as u32,
            ..Default::default()
        },
        destinations: op.destinations.into(),
        graph_scales: op.graph.input().1,
        own_row: op.own_row.into(),
        mask: op.mask.into(),
        gate: Gate::new(op.gate, precision, op.sources.capacity),
        output: op.output.output(precision, op.sources.capacity),
    };
    cuda.launch(AGGREGATE_BACKWARD, lists.work(), arguments);
}
