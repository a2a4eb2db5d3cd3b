//! Launches `kernels/sample_layer.cu`.

use super::Cuda;
use super::frontier::{mark_words, new_nodes, new_nodes_bytes};
use super::kernels::{
    Marking, RADIX_BINS, SAMPLE_LAYER_COUNT, SAMPLE_LAYER_EMIT, SAMPLE_LAYER_HISTOGRAM,
    SAMPLE_LAYER_SCORE, SAMPLE_LAYER_SELECT, SAMPLE_LAYER_SPLIT, SAMPLE_LAYER_TEST, SEGMENT_EDGES,
    SWEEP_WORDS, SampleLayerArgs, Segment, Selection,
};
use super::launch::Work;
use super::prefix::{arrivals, prefix, prefix_bytes};
use crate::backend::SampleLayer;

/// For `sample_layer`, on a graph of these nodes, edges and largest degree.
pub fn scratch_bytes(rows: usize, nodes: usize, edges: usize, largest_degree: usize) -> usize {
    let segments = most_segments(rows, edges, largest_degree);
    let scans = prefix_bytes(rows) + prefix_bytes(segments) + new_nodes_bytes(nodes);
    // The counts are the histogram's and that of the undecided candidates.
    let counts = (RADIX_BINS as usize + 1) * size_of::<u32>();
    let members = mark_words(nodes) * size_of::<u32>();
    segments * size_of::<Segment>() + members + scans + counts + size_of::<Selection>()
}

fn most_segments(rows: usize, edges: usize, largest_degree: usize) -> usize {
    rows + edges.min(rows.saturating_mul(largest_degree)) / SEGMENT_EDGES as usize
}

pub fn sample_layer(cuda: &mut Cuda, op: SampleLayer<Cuda>) {
    assert!(!op.hop.block.by_node);
    let graph = op.hop.graph;
    let rows = op.hop.rows();
    let segments = most_segments(rows, graph.edges.capacity, graph.edges.longest_row);
    let (row_segments, each_row) = prefix(cuda, ["row segments", "row segment tiles"], rows);
    let (kept_edges, _) = prefix(cuda, ["kept edges", "kept edge tiles"], segments);
    let words = mark_words(graph.nodes);
    // Marking words spares a sweep nothing once most words have a neighbour in them.
    let usual_edges = rows.saturating_mul(graph.edges.capacity.div_ceil(graph.lists));
    let marking = match op.scores.fixed {
        true => Marking::Nodes,
        false if graph.nodes / 32 > usual_edges => Marking::Words,
        false => Marking::None,
    };
    let arguments = SampleLayerArgs {
        hop: op.hop.into(),
        layer_size: op.layer_size.min(graph.nodes) as u32,
        scores: op.scores.of_node.range_mut(0, graph.nodes),
        nodes: graph.nodes as u32,
        marking,
        has_unit_column_scales: graph.has_unit_column_scales,
        weights: graph.edges.weight_input(),
        members: cuda.zeroed_scratch("members", words),
        fresh: new_nodes(cuda, graph.nodes),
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
    cuda.launch(SAMPLE_LAYER_TEST, Work::Warps(segments.max(words.div_ceil(32))), arguments);
    cuda.launch(SAMPLE_LAYER_COUNT, Work::Threads(segments.max(words) + 1), arguments);
    cuda.launch(SAMPLE_LAYER_EMIT, Work::Warps(segments), arguments);
}
