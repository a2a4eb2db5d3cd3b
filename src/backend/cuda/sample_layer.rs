//! Launches `kernels/sample_layer.cu`.

use super::Cuda;
use super::frontier::{grow, growth_bytes};
use super::kernels::{
    RADIX_BINS, SAMPLE_LAYER_COUNT, SAMPLE_LAYER_EMIT, SAMPLE_LAYER_HISTOGRAM, SAMPLE_LAYER_SCORE,
    SAMPLE_LAYER_SELECT, SAMPLE_LAYER_SPLIT, SAMPLE_LAYER_TEST, SEGMENT_EDGES, SWEEP_WORDS,
    SampleLayerArgs, Segment, Selection,
};
use super::launch::Work;
use super::prefix::{arrivals, prefix, prefix_bytes};
use crate::backend::SampleLayer;

/// For `sample_layer`, on a graph of these nodes, edges and largest degree.
pub fn scratch_bytes(rows: usize, nodes: usize, edges: usize, largest_degree: usize) -> usize {
    let segments = most_segments(rows, edges, largest_degree);
    let scans = prefix_bytes(rows) + prefix_bytes(segments) + growth_bytes(nodes);
    // The counts are the histogram's and that of the undecided candidates.
    let counts = (RADIX_BINS as usize + 1) * size_of::<u32>();
    segments * size_of::<Segment>() + scans + counts + size_of::<Selection>()
}

fn most_segments(rows: usize, edges: usize, largest_degree: usize) -> usize {
    rows + edges.min(rows.saturating_mul(largest_degree)) / SEGMENT_EDGES as usize
}

pub fn sample_layer(cuda: &mut Cuda, op: SampleLayer<Cuda>) {
    assert!(!op.hop.block.by_node);
    let (graph, rows) = (op.hop.graph, op.hop.frontier.capacities[op.hop.hop]);
    let segments = most_segments(rows, graph.edges.capacity, graph.edges.longest_row);
    let (row_segments, each_row) = prefix(cuda, ["row segments", "row segment tiles"], rows);
    let (kept_edges, each_segment) = prefix(cuda, ["kept edges", "kept edge tiles"], segments);
    let arguments = SampleLayerArgs {
        hop: op.hop.into(),
        layer_size: op.layer_size.min(graph.nodes) as u32,
        scores: op.scores.of_node.range_mut(0, graph.nodes),
        fixed_scores: op.scores.fixed,
        segments: cuda.scratch::<u8>("segments", segments * size_of::<Segment>()).cast(),
        row_segments,
        kept_edges,
        histogram: cuda.zeroed_scratch("rank histogram", RADIX_BINS as usize),
        arrivals: arrivals(cuda),
        selection: cuda.scratch::<u8>("selection", size_of::<Selection>()).cast(),
        undecided: op.scores.candidates.range_mut(0, op.scores.capacity),
        undecided_count: cuda.scratch("undecided count", 1),
    };
    let sweep = Work::Threads(graph.nodes.div_ceil(SWEEP_WORDS as usize));
    cuda.launch(SAMPLE_LAYER_SPLIT, each_row, arguments);
    cuda.launch(SAMPLE_LAYER_SCORE, Work::Warps(segments), arguments);
    cuda.launch(SAMPLE_LAYER_HISTOGRAM, sweep, arguments);
    cuda.launch(SAMPLE_LAYER_SELECT, sweep, arguments);
    grow(cuda, arguments.hop.frontier);
    cuda.launch(SAMPLE_LAYER_TEST, Work::Warps(segments), arguments);
    cuda.launch(SAMPLE_LAYER_COUNT, each_segment, arguments);
    cuda.launch(SAMPLE_LAYER_EMIT, Work::Warps(segments), arguments);
}
