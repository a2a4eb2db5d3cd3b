//! Launches `kernels/weigh_edges.cu`.

use super::Cuda;
use super::kernels::{WEIGH_EDGES, WeighEdgesArgs};
use super::launch::Work;
use crate::backend::WeighEdges;

pub fn weigh_edges(cuda: &mut Cuda, op: WeighEdges<Cuda>) {
    assert!(op.graph.edges.weights.is_some());
    let capacity = op.edges.capacity;
    let arguments = WeighEdgesArgs {
        graph: op.graph.input().0,
        graph_weights: op.graph.edges.weight_input(),
        rows: op.rows.into(),
        columns: op.columns.into(),
        by_node: op.by_node,
        is_transposed: op.is_transposed,
        edges: op.edges.input(op.rows.capacity),
        weights: op
            .edges
            .weights
            .as_mut()
            .expect("the edges have room for weights")
            .range_mut(0, capacity),
    };
    cuda.launch(WEIGH_EDGES, Work::Threads(capacity), arguments);
}
