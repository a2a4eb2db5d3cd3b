//! Launches `kernels/attention_scores.cu`, `attention.cu` and `attention_backward.cu`.

use vrgnn_store::padded;

use super::Cuda;
use super::gather_rows::{Neighborhood, RowLists, hub_bytes};
use super::kernels::{
    self, ATTENTION, ATTENTION_BACKWARD, ATTENTION_BACKWARD_FINISH, ATTENTION_BACKWARD_PREPARE,
    ATTENTION_JOIN, ATTENTION_SCORES, AttentionArgs, AttentionBackwardArgs, AttentionFinishArgs,
    AttentionJoinArgs, AttentionPrepareArgs, AttentionScoresArgs, AttentionSide, AttentionTold,
    Epilogue, MatrixIn, MatrixOut, Strips, Table,
};
use super::launch::Work;
use super::strips::strip_splits;
use super::sum_partials::Partials;
use crate::backend::{
    ATTENTION_SLOPE, AttendedBackward, Attention, AttentionBackward, AttentionScores, Heads,
    Precision, SCORE_COLUMNS,
};

const _: () = assert!(SCORE_COLUMNS == kernels::SCORE_COLUMNS as usize);

impl From<Heads> for kernels::Heads {
    fn from(heads: Heads) -> Self {
        kernels::Heads {
            count: heads.count as u32,
            width: heads.width as u32,
            head_stride: heads.head_stride() as u32,
            first_value: heads.first_value() as u32,
            values_stride: heads.values_stride() as u32,
            is_averaged: heads.is_averaged,
            slope: ATTENTION_SLOPE,
        }
    }
}

/// The figures that a destination tells its sources, for each head.
const FIGURES: usize = 4;

/// Of the group that owns one head of a row.
fn lanes(heads: Heads) -> usize {
    (heads.head_stride() / 8).next_power_of_two().min(32)
}

/// For `attention_backward`, over its destinations and the sources of each of its sides. The forward
/// pass takes what an aggregation does.
pub fn backward_scratch_bytes(destinations: usize, sides: [usize; 2], heads: Heads) -> usize {
    let stride = heads.values_stride();
    let most = sides[0].max(sides[1]);
    let by_source = (sides[0] + sides[1]).saturating_mul((stride + stride / 8) * size_of::<f32>());
    let told =
        destinations.saturating_mul((stride + (FIGURES + 1) * heads.count) * size_of::<f32>());
    by_source
        .saturating_add(told)
        .saturating_add(hub_bytes(most) + Partials::bytes([stride; 2], strip_splits(most, stride)))
}

pub fn attention_scores(cuda: &mut Cuda, op: AttentionScores<Cuda>) {
    let heads = op.heads;
    let rows = op.rows.capacity;
    assert_eq!(
        [op.products.width, op.output.width],
        [heads.products_width(), heads.scored_width()]
    );
    let lanes = lanes(heads);
    let mut arguments = AttentionScoresArgs {
        rows: op.rows.into(),
        heads: heads.into(),
        lanes: lanes as u32,
        products: op.products.input(cuda.precision, rows),
        source_vector: op.weights.vector(op.vectors.source, heads.values_stride()),
        target_vector: op.weights.vector(op.vectors.target, heads.values_stride()),
        output: op.output.output(cuda.precision, rows),
        ..Default::default()
    };
    if let Some(baseline) = op.baseline {
        assert_eq!(baseline.scored.width, heads.scored_width());
        arguments.baseline = baseline.scored.input(cuda.precision, baseline.scored.rows);
        arguments.baseline_position = baseline.position.ptr();
    }
    cuda.launch(ATTENTION_SCORES, Work::Threads(rows * heads.count * lanes), arguments);
}

pub fn attention(cuda: &mut Cuda, op: Attention<Cuda>) {
    let heads = op.heads;
    let rows = op.rows.capacity;
    assert_eq!([op.saved.width, op.output.width], [heads.saved_width(), heads.outputs()]);
    let own = op.correction.as_ref().unwrap_or(&op.main).scored;
    for (index, side) in [op.main].into_iter().chain(op.correction).enumerate() {
        assert_eq!(side.scored.matrix.width, heads.scored_width());
        let mut neighborhood =
            Neighborhood::new(op.graph, op.rows, side.neighbors, heads.values_stride());
        neighborhood.lists.list_hubs(cuda);
        let arguments = AttentionArgs {
            gather: neighborhood.lists.gather,
            scored: neighborhood.inner_table(side.scored, cuda.precision, heads.first_value()),
            scored_by_node: side.scored.by_node,
            graph_row_scales: op.graph.input().1.row,
            heads: heads.into(),
            is_correction: index > 0,
            saved: op.saved.output(Precision::F32, rows),
        };
        cuda.launch(ATTENTION, neighborhood.lists.work(), arguments);
    }
    let arguments = AttentionJoinArgs {
        rows: op.rows.into(),
        heads: heads.into(),
        saved: op.saved.input(Precision::F32, rows),
        own: own.input(cuda.precision, rows),
        epilogue: Epilogue::new(Some(op.epilogue), op.output, cuda.precision, rows),
    };
    cuda.launch(ATTENTION_JOIN, Work::Threads(rows * padded(heads.outputs()) / 8), arguments);
}

pub fn attention_backward(cuda: &mut Cuda, op: AttentionBackward<Cuda>) {
    let heads = op.heads;
    let stride = heads.values_stride();
    let rows = op.destinations.capacity;
    assert_eq!([op.saved.width, op.gradient.width], [heads.saved_width(), heads.outputs()]);
    let gradient = op.gradient.input(cuda.precision, rows);
    let value_bytes = if cuda.precision == Precision::F32 { 4 } else { 2 };
    let told = AttentionTold {
        gradient: MatrixOut {
            values: cuda.scratch::<u8>("told gradients", rows * stride * value_bytes).cast(),
            stride: stride as u32,
            width: stride as u32,
        },
        figures: cuda.scratch("told figures", rows * heads.count * FIGURES),
        target_gradients: cuda.scratch("target gradients", rows * heads.count),
    };
    let arguments = AttentionPrepareArgs {
        destinations: op.destinations.into(),
        heads: heads.into(),
        lanes: lanes(heads) as u32,
        graph_row_scales: op.graph.input().1.row,
        scored: op.main.scored.input(cuda.precision, rows),
        gradient,
        saved: op.saved.input(Precision::F32, rows),
        told,
    };
    let each_head = Work::Threads(rows * heads.count * lanes(heads));
    cuda.launch(ATTENTION_BACKWARD_PREPARE, each_head, arguments);

    let MatrixOut { values, width, .. } = told.gradient;
    let told_gradient = MatrixIn { values: values.into(), stride: width, width };
    let sum_side = |cuda: &mut Cuda, side: AttendedBackward<Cuda>, is_correction: bool| {
        assert_eq!(
            [side.scored.width, side.output.width],
            [heads.scored_width(), heads.products_width()]
        );
        let sources = side.sources.capacity;
        let [direct, shares] = match is_correction {
            true => ["corrections' gradients", "corrections' shares"],
            false => ["attended gradients", "attended shares"],
        };
        let mut lists = RowLists::transposed(
            op.destinations,
            side.sources,
            side.transposed,
            side.scales,
            stride,
        );
        lists.list_hubs(cuda);
        let side = AttentionSide {
            sources: side.sources.into(),
            scored: side.scored.input(cuda.precision, sources),
            direct: cuda.scratch(direct, sources * stride),
            shares: cuda.scratch(shares, sources * stride / 8),
            output: side.output.output(cuda.precision, sources),
        };
        let arguments = AttentionBackwardArgs {
            gather: lists.gather,
            gradient: Table { matrix: told_gradient, ..Default::default() },
            figures: told.figures.into(),
            destinations: op.destinations.into(),
            heads: heads.into(),
            side,
            is_correction,
        };
        cuda.launch(ATTENTION_BACKWARD, lists.work(), arguments);
        side
    };
    let sources = op.main.sources;
    let main = sum_side(cuda, op.main, false);
    let correction =
        op.correction.map(|(side, position)| (sum_side(cuda, side, true), position.ptr()));
    let (correction, correction_position) = correction.unwrap_or_default();

    let partials = Partials::new(cuda, [stride; 2], strip_splits(sources.capacity, stride));
    let arguments = AttentionFinishArgs {
        strips: Strips::new(sources, stride),
        destinations: op.destinations.into(),
        heads: heads.into(),
        main,
        correction,
        correction_position,
        gradient,
        target_gradients: told.target_gradients.into(),
        source_vector: op.weights.vector(op.vectors.source, stride),
        target_vector: op.weights.vector(op.vectors.target, stride),
        partials: partials.values,
    };
    cuda.launch(ATTENTION_BACKWARD_FINISH, arguments.strips.work(), arguments);
    partials.sum(cuda, op.gradients, [op.vectors.source, op.vectors.target]);
}
