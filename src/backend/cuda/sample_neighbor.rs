//! Launches `kernels/sample_neighbor.cu`.

use super::Cuda;
use super::frontier::{grow, growth_bytes};
use super::kernels::{
    SAMPLE_LABOR, SAMPLE_NEIGHBOR_COUNT, SAMPLE_NEIGHBOR_DRAW, SAMPLE_NEIGHBOR_RELABEL,
    SampleNeighborArgs,
};
use super::launch::{Kernel, Work};
use super::prefix::{prefix, prefix_bytes};
use crate::backend::{Hop, SampleLabor, SampleNeighbor};

/// For `sample_neighbor` and `sample_labor`, on a graph of this many nodes.
pub fn scratch_bytes(rows: usize, nodes: usize) -> usize {
    prefix_bytes(rows) + growth_bytes(nodes)
}

pub fn sample_neighbor(cuda: &mut Cuda, op: SampleNeighbor<Cuda>) {
    let each_edge = each_edge(&op.hop);
    keep_some_neighbors(cuda, op.hop, op.fanout, (SAMPLE_NEIGHBOR_DRAW, each_edge));
}

pub fn sample_labor(cuda: &mut Cuda, op: SampleLabor<Cuda>) {
    let each_row = Work::Warps(op.hop.frontier.capacities[op.hop.hop]);
    keep_some_neighbors(cuda, op.hop, op.fanout, (SAMPLE_LABOR, each_row));
}

fn each_edge(hop: &Hop<Cuda>) -> Work {
    Work::Threads(hop.block.edges.capacity.max(hop.frontier.capacities[hop.hop]))
}

fn keep_some_neighbors(
    cuda: &mut Cuda,
    hop: Hop<Cuda>,
    fanout: u32,
    (draw, work): (Kernel<SampleNeighborArgs>, Work),
) {
    let by_node = hop.block.by_node;
    let each_edge = each_edge(&hop);
    let (kept, each_row) = prefix(cuda, ["drawn", "drawn tiles"], hop.frontier.capacities[hop.hop]);
    let arguments = SampleNeighborArgs { hop: hop.into(), fanout, by_node, kept };
    cuda.launch(SAMPLE_NEIGHBOR_COUNT, each_row, arguments);
    cuda.launch(draw, work, arguments);
    if !by_node {
        grow(cuda, arguments.hop.frontier);
        cuda.launch(SAMPLE_NEIGHBOR_RELABEL, each_edge, arguments);
    }
}
