//! Launches `kernels/sample_neighbor.cu`.

use super::Cuda;
use super::frontier::{mark_words, new_nodes, new_nodes_bytes};
use super::kernels::{
    MOST_DRAW_SLOTS, SAMPLE_LABOR, SAMPLE_NEIGHBOR_COUNT, SAMPLE_NEIGHBOR_DRAW,
    SAMPLE_NEIGHBOR_NUMBER, SAMPLE_NEIGHBOR_RELABEL, SampleNeighborArgs, TILE,
};
use super::launch::{Kernel, Work};
use super::prefix::{prefix, prefix_bytes};
use crate::backend::{Hop, SampleLabor, SampleNeighbor};

/// For `sample_neighbor` and `sample_labor`, on a graph of this many nodes.
pub fn scratch_bytes(rows: usize, nodes: usize) -> usize {
    prefix_bytes(rows) + new_nodes_bytes(nodes)
}

pub fn sample_neighbor(cuda: &mut Cuda, op: SampleNeighbor<Cuda>) {
    let rows = op.hop.rows();
    let draws = match op.fanout <= MOST_DRAW_SLOTS {
        true => rows * op.fanout as usize,
        false => op.hop.block.edges.capacity,
    };
    keep_some_neighbors(
        cuda,
        op.hop,
        op.fanout,
        (SAMPLE_NEIGHBOR_DRAW, Work::Threads(draws.max(rows))),
    );
}

pub fn sample_labor(cuda: &mut Cuda, op: SampleLabor<Cuda>) {
    let each_row = Work::Warps(op.hop.rows());
    keep_some_neighbors(cuda, op.hop, op.fanout, (SAMPLE_LABOR, each_row));
}

fn keep_some_neighbors(
    cuda: &mut Cuda,
    hop: Hop<Cuda>,
    fanout: u32,
    (draw, work): (Kernel<SampleNeighborArgs>, Work),
) {
    let by_node = hop.block.by_node;
    let rows = hop.rows();
    let edges = hop.block.edges.capacity;
    let words = mark_words(hop.graph.nodes);
    let (kept, each_row) = prefix(cuda, ["drawn", "drawn tiles"], rows);
    let fresh = if by_node { Default::default() } else { new_nodes(cuda, hop.graph.nodes) };
    let arguments = SampleNeighborArgs { hop: hop.into(), fanout, by_node, kept, fresh };
    cuda.launch(SAMPLE_NEIGHBOR_COUNT, each_row, arguments);
    cuda.launch(draw, work, arguments);
    if !by_node {
        cuda.launch(SAMPLE_NEIGHBOR_NUMBER, Work::Blocks(words / TILE as usize + 1), arguments);
        cuda.launch(SAMPLE_NEIGHBOR_RELABEL, Work::Threads(edges.max(rows).max(words)), arguments);
    }
}
