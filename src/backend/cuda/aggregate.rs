//! Launches `kernels/aggregate.cu`.

use super::Cuda;
use super::kernels::{
    self, AGGREGATE, AGGREGATE_BACKWARD, AGGREGATE_CONTROL, AGGREGATE_HUBS, AggregateArgs,
    AggregateBackwardArgs, Blend, Control, Gate, Gather, ScalesIn, THREAD_EDGES, TILE, Table,
};
use super::launch::Work;
use super::prefix::prefix;
use crate::backend::{
    Aggregate, AggregateBackward, Edges, Estimate, Neighbors, OwnRow, Precision, Source, SumHistory,
};

pub fn aggregate(cuda: &mut Cuda, op: Aggregate<Cuda>) {
    aggregate_into(cuda, op, cuda.precision);
}

pub fn sum_history(cuda: &mut Cuda, op: SumHistory<Cuda>) {
    let exact_sum = Aggregate {
        graph: op.graph,
        rows: op.rows,
        neighbors: Neighbors::All,
        source: Source { matrix: op.history, by_node: true },
        own_row: OwnRow::Omitted,
        estimate: Estimate::Plain,
        mask: None,
        output: op.output,
    };
    aggregate_into(cuda, exact_sum, Precision::F32);
}

fn aggregate_into(cuda: &mut Cuda, op: Aggregate<Cuda>, output_precision: Precision) {
    let (precision, rows, stride) = (cuda.precision, op.rows.capacity, op.source.matrix.stride());
    assert_eq!(op.output.stride(), stride + first_sum_column(op.own_row, stride));
    let (graph_edges, graph_scales) = op.graph.input();
    let mut gather = Gather {
        rows: op.rows.into(),
        edges: graph_edges,
        scales: graph_scales,
        stride: stride as u32,
        ..Default::default()
    };
    let (edges, columns_are_nodes) = match op.neighbors {
        Neighbors::All => {
            gather.lists = gather.rows.nodes;
            (&op.graph.edges, true)
        }
        Neighbors::Sampled { edges, scales, by_node } => {
            gather.edges = edges.input(rows);
            gather.scales = scales.input(rows, if by_node { 0 } else { rows });
            if by_node {
                gather.scales.column = graph_scales.column;
            }
            (edges, by_node)
        }
    };
    let table = |source: Source<Cuda>| {
        assert_eq!(source.matrix.stride(), stride);
        assert!(source.by_node || !columns_are_nodes);
        let translates = source.by_node && !columns_are_nodes;
        Table {
            matrix: source
                .matrix
                .input(precision, if source.by_node { op.graph.nodes } else { rows }),
            first_column: 0,
            rows: if translates { op.rows.nodes.ptr() } else { Default::default() },
        }
    };
    let (kernel, control, blend) = match op.estimate {
        Estimate::Plain => (AGGREGATE, Control::default(), Blend::default()),
        Estimate::Control { baseline, offset, accumulate } => {
            assert_eq!(offset.stride(), stride);
            let (baseline, offset) = (table(baseline), offset.output(Precision::F32, rows));
            (AGGREGATE_CONTROL, Control { baseline, offset, accumulate }, Blend::default())
        }
        Estimate::MovingAverage(blend) => {
            (AGGREGATE, Control::default(), Blend::new(blend, precision, rows, stride))
        }
    };
    let work = split_hubs(cuda, &mut gather, edges, rows);
    let arguments = AggregateArgs {
        gather,
        source: table(op.source),
        source_by_node: op.source.by_node,
        graph_scales,
        own_row: op.own_row.into(),
        control,
        blend,
        mask: op.mask.into(),
        output: op.output.output(output_precision, rows),
        exact_output: output_precision == Precision::F32,
    };
    cuda.launch(kernel, work, arguments);
}

pub fn aggregate_backward(cuda: &mut Cuda, op: AggregateBackward<Cuda>) {
    let (precision, stride) = (cuda.precision, op.output.stride());
    let (destinations, sources) = (op.destinations.capacity, op.sources.capacity);
    let first_column = first_sum_column(op.own_row, stride);
    assert_eq!(op.gradient.stride(), first_column + stride);
    assert!(op.gate.is_none_or(|gate| gate.output.stride() == stride));
    let forward = op.scales.input(destinations, sources);
    let mut gather = Gather {
        rows: op.sources.into(),
        edges: op.transposed.input(sources),
        scales: ScalesIn { row: forward.column, column: forward.row },
        stride: stride as u32,
        ..Default::default()
    };
    let work = split_hubs(cuda, &mut gather, op.transposed, sources);
    let arguments = AggregateBackwardArgs {
        gather,
        gradient: Table {
            matrix: op.gradient.input(precision, destinations),
            first_column: first_column as u32,
            ..Default::default()
        },
        destinations: op.destinations.into(),
        graph_scales: op.graph.input().1,
        own_row: op.own_row.into(),
        gate: Gate::new(op.gate, precision, sources),
        output: op.output.output(precision, sources),
    };
    cuda.launch(AGGREGATE_BACKWARD, work, arguments);
}

/// Where the neighbours' sum starts in a row of the output.
fn first_sum_column(own_row: OwnRow, stride: usize) -> usize {
    if own_row == OwnRow::Beside { stride } else { 0 }
}

/// Counts the slices of the hubs, if there can be any, and gives the work of the whole gather.
fn split_hubs(cuda: &mut Cuda, gather: &mut Gather, edges: &Edges<Cuda>, rows: usize) -> Work {
    let units = rows * gather.stride as usize / 8;
    if edges.longest_row <= THREAD_EDGES as usize {
        return Work::Threads(units);
    }
    let (hub_slices, each_row) = prefix(cuda, ["hub slices", "hub slice tiles"], rows);
    gather.hub_slices = hub_slices;
    cuda.launch(AGGREGATE_HUBS, each_row, *gather);
    Work::Blocks(units.div_ceil(TILE as usize).max(edges.capacity / THREAD_EDGES as usize))
}

impl From<OwnRow> for kernels::OwnRow {
    fn from(own_row: OwnRow) -> Self {
        match own_row {
            OwnRow::Added => Self::Added,
            OwnRow::Beside => Self::Beside,
            OwnRow::Omitted => Self::Omitted,
        }
    }
}
