//! Launches `kernels/sample_layer.cu`.

use super::Cuda;
use super::frontier::grow;
use super::kernels::{
    RADIX_BINS, SAMPLE_LAYER_COUNT, SAMPLE_LAYER_EMIT, SAMPLE_LAYER_HISTOGRAM, SAMPLE_LAYER_SCORE,
    SAMPLE_LAYER_SELECT, SAMPLE_LAYER_SPLIT, SAMPLE_LAYER_TEST, SEGMENT_EDGES, SWEEP_WORDS,
    SampleLayerArgs, Segment, Selection,
};
use super::launch::Work;
use super::prefix::{arrivals, prefix};
use crate::backend::SampleLayer;

pub fn sample_layer(cuda: &mut Cuda, op: SampleLayer<Cuda>) {
    assert!(!op.hop.block.by_node);
    let (graph, rows) = (op.hop.graph, op.hop.frontier.capacities[op.hop.hop]);
    let edges = graph.edges.capacity.min(rows * graph.edges.longest_row);
    let segments = rows + edges / SEGMENT_EDGES as usize;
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
