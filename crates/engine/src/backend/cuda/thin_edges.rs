//! Launches `kernels/thin_edges.cu`.

use super::Cuda;
use super::kernels::{THIN_EDGES_COPY, THIN_EDGES_COUNT, THINNING_LANES, ThinEdgesArgs};
use super::launch::Work;
use super::prefix::{prefix, prefix_bytes};
use crate::backend::{Block, ThinEdges};

pub fn scratch_bytes(rows: usize) -> usize {
    prefix_bytes(rows)
}

pub fn thin_edges(cuda: &mut Cuda, op: ThinEdges<Cuda>) {
    let rows = op.rows.capacity;
    let Block { edges, scales, .. } = op.output;
    assert_eq!(edges.weights.is_some(), op.graph.edges.weights.is_some());
    let capacity = edges.capacity;
    let (graph, graph_scales) = op.graph.input();
    let (kept, each_row) = prefix(cuda, ["thinned edges", "thinned edge tiles"], rows);
    let arguments = ThinEdgesArgs {
        graph,
        graph_scales: graph_scales.row,
        graph_weights: op.graph.edges.weight_input(),
        rows: op.rows.into(),
        key: op.thinning.key.0,
        fanout: op.thinning.fanout.min(u32::MAX as usize) as u32,
        kept,
        edges: edges.output(rows),
        weights: edges.weights.as_mut().map(|all| all.range_mut(0, capacity)).unwrap_or_default(),
        scales: scales.row.range_mut(0, rows),
    };
    cuda.launch(THIN_EDGES_COUNT, each_row, arguments);
    cuda.launch(THIN_EDGES_COPY, Work::Threads(rows * THINNING_LANES as usize), arguments);
}
