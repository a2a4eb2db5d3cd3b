//! Launches `kernels/sample_neighbor.cu`.

use super::Cuda;
use super::frontier::{grow, growth_bytes};
use super::kernels::{
    SAMPLE_NEIGHBOR_COUNT, SAMPLE_NEIGHBOR_DRAW, SAMPLE_NEIGHBOR_RELABEL, SampleNeighborArgs,
};
use super::launch::Work;
use super::prefix::{prefix, prefix_bytes};
use crate::backend::SampleNeighbor;

/// For `sample_neighbor`, on a graph of this many nodes.
pub fn scratch_bytes(rows: usize, nodes: usize) -> usize {
    prefix_bytes(rows) + growth_bytes(nodes)
}

pub fn sample_neighbor(cuda: &mut Cuda, op: SampleNeighbor<Cuda>) {
    let (rows, by_node) = (op.hop.frontier.capacities[op.hop.hop], op.hop.block.by_node);
    let each_edge = Work::Threads(op.hop.block.edges.capacity.max(rows));
    let (kept, each_row) = prefix(cuda, ["drawn", "drawn tiles"], rows);
    let arguments = SampleNeighborArgs { hop: op.hop.into(), fanout: op.fanout, by_node, kept };
    cuda.launch(SAMPLE_NEIGHBOR_COUNT, each_row, arguments);
    cuda.launch(SAMPLE_NEIGHBOR_DRAW, each_edge, arguments);
    if !by_node {
        grow(cuda, arguments.hop.frontier);
        cuda.launch(SAMPLE_NEIGHBOR_RELABEL, each_edge, arguments);
    }
}
