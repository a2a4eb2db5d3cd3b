//! Attention's backward pass. It makes each edge's weight again from the scores, and so needs one
//! pass over the transposed edges and none over the forward ones.
//!
//! For one head, let d be a destination's gradient, z its sum, α an edge's weight and λ the leaky
//! ReLU's slope there. The edge's score has the gradient `λ α (d · g − d · z)`. A target's total of
//! that follows from the sloped sums that the forward pass saved, and a source's from the same
//! sums of d over its own edges.

use super::attention_terms::{RUN, Terms};
use super::column_sums::column_sums;
use super::elementwise::{combine, sum_of, update};
use super::view::{Cells, View, ViewMut};
use super::workers::{TASK_ROWS, scratch_rows};
use super::{Cpu, Instructions};
use crate::backend::{AttendedBackward, AttentionBackward, Edges, Heads, SCORE_COLUMNS, Scales};

/// What a destination tells its sources, for one head. These follow d in a saved row.
#[repr(C)]
#[derive(Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)]
struct Figures {
    target_score: f32,
    log_divisor: f32,
    /// `d · z`.
    along_sum: f32,
    /// The inverse of the graph's scale of the row.
    row_factor: f32,
    target_gradient: f32,
}

const FIGURES: usize = size_of::<Figures>() / size_of::<f32>();

#[inline(always)]
fn figures_at(cells: &[f32], heads: Heads, row_start: usize, head: usize) -> &Figures {
    &bytemuck::cast_slice(&cells[row_start + heads.values_stride() + FIGURES * head..][..FIGURES])
        [0]
}

#[inline(always)]
fn dot(left: &[f32], right: &[f32]) -> f32 {
    sum_of(left, &right[..left.len()], |left, right| left * right)
}

/// Turns each saved row into d and its figures.
fn prepare(cpu: &mut Cpu, op: &mut AttentionBackward<Cpu>) {
    let nodes = op.destinations.live();
    let heads = op.heads;
    let graph = op.graph;
    let gradient = View::new(op.gradient);
    let scored = View::new(op.main.scored);
    let saved = ViewMut::new(op.saved);
    cpu.workers.run(
        nodes.len(),
        TASK_ROWS,
        3 * saved.stride,
        #[inline(always)]
        |rows, scratch| {
            let [saved_row, gradient_row, scores] = scratch_rows(scratch, saved.stride);
            for row in rows {
                // SAFETY: each row belongs to one task.
                let (sums, rest) =
                    unsafe { saved.begin(row, 0, saved_row) }.split_at_mut(heads.values_stride());
                let (sloped_sums, totals) = rest.split_at_mut(heads.values_stride());
                let gradient_row = gradient.row(row, &mut gradient_row[..gradient.stride]);
                let scores = scored.part(
                    row,
                    heads.products_width(),
                    &mut scores[..SCORE_COLUMNS * heads.count],
                );
                for (head, sum) in sums.chunks_mut(heads.head_stride()).enumerate() {
                    let (start, share) = heads.place_in_output(head);
                    let of_head = &gradient_row[start..][..heads.width];
                    let along_sum = share * dot(of_head, sum);
                    let along_sloped = share * dot(of_head, &sloped_sums[head * sum.len()..]);
                    let figures = Figures {
                        target_score: scores[SCORE_COLUMNS * head + 2]
                            + scores[SCORE_COLUMNS * head + 3],
                        log_divisor: totals[2 * head],
                        along_sum,
                        row_factor: 1.0 / graph.scales.row[nodes[row] as usize],
                        target_gradient: along_sloped - along_sum * totals[2 * head + 1],
                    };
                    update(sum, of_head, |_, gradient| share * gradient);
                    // A head's sum is longer than its figures, so they overwrite only what is used up.
                    sloped_sums[FIGURES * head..][..FIGURES]
                        .copy_from_slice(bytemuck::cast_slice(&[figures]));
                }
            }
        },
    );
}

/// One set of edges, from their sources.
struct Side<'a> {
    heads: Heads,
    transposed: &'a Edges<Cpu>,
    scales: &'a Scales<Cpu>,
    scored: View<'a>,
    output: ViewMut<'a>,
    saved: View<'a>,
    destinations: usize,
    /// Whether its terms are in the softmax's divisor.
    is_main: bool,
    /// The workers', so the processor has them.
    instructions: Instructions,
}

impl Side<'_> {
    /// Sets `direct` to `Σ α d`, and adds to each head's gradient of the source's score. `scored` is
    /// the source's row, and `sloped` is scratch.
    // One copy serves both sides, which keeps the build short.
    #[inline(never)]
    fn sum(
        &self,
        row: usize,
        scored: &[f32],
        [direct, sloped]: [&mut [f32]; 2],
        source_gradients: &mut [f32],
    ) {
        let Side { heads, saved, .. } = *self;
        let Cells::F32(cells) = saved.cells else { unreachable!("saved rows are float32") };
        let part = |head: usize| head * heads.head_stride()..(head + 1) * heads.head_stride();
        let column_scale = self.scales.column[row];
        // SAFETY: the instructions are the workers'.
        unsafe {
            self.instructions.vectorized(
                #[inline(always)]
                || {
                    direct.fill(0.0);
                    sloped.fill(0.0);
                    let mut along_sums = [0.0; RUN];
                    Terms::for_each_run(
                        (row < self.destinations).then_some(row * saved.stride),
                        self.transposed,
                        self.transposed.of_row(row),
                        #[inline(always)]
                        |destination| {
                            let destination = destination as usize;
                            let start = destination * saved.stride;
                            saved.layout().prefetch(destination, 0, heads.values_stride().min(256));
                            let row_factor = figures_at(cells, heads, start, 0).row_factor;
                            (start, row_factor * self.scales.row[destination] * column_scale)
                        },
                        #[inline(always)]
                        |terms| {
                            for (head, source_gradient) in source_gradients.iter_mut().enumerate() {
                                let start = heads.products_width() + SCORE_COLUMNS * head;
                                let source_score = scored[start] + scored[start + 1];
                                for (index, along_sum) in
                                    along_sums[..terms.len].iter_mut().enumerate()
                                {
                                    let figures =
                                        figures_at(cells, heads, terms.starts[index], head);
                                    terms.scores[index] = figures.target_score + source_score;
                                    terms.shifts[index] = figures.log_divisor;
                                    *along_sum = figures.along_sum;
                                }
                                terms.weigh();
                                if self.is_main {
                                    *source_gradient -= terms.sloped_total(&along_sums);
                                }
                                terms.add_rows(
                                    &cells[part(head).start..],
                                    1.0,
                                    [&mut direct[part(head)], &mut sloped[part(head)]],
                                );
                            }
                        },
                    );
                    for (head, source_gradient) in source_gradients.iter_mut().enumerate() {
                        *source_gradient += dot(
                            &sloped[part(head)],
                            &scored[heads.first_value() + part(head).start..],
                        );
                    }
                },
            );
        }
    }

    /// Writes a source's gradient. `residual` is that of its o, or `None` for zeros.
    ///
    /// # Safety
    /// No other task may use this row.
    #[inline(always)]
    unsafe fn store(
        &self,
        row: usize,
        residual: Option<View>,
        values: &[f32],
        scratch: &mut [f32],
    ) {
        let of_residual = &mut scratch[..self.heads.first_value()];
        match residual.filter(|_| row < self.destinations) {
            Some(gradient) => gradient.load(row, 0, of_residual),
            None => of_residual.fill(0.0),
        }
        // SAFETY: the caller owns the row.
        unsafe {
            self.output.store(row, 0, of_residual);
            self.output.store(row, of_residual.len(), values);
        }
    }
}

pub fn attention_backward<'a>(cpu: &mut Cpu, mut op: AttentionBackward<'a, Cpu>) {
    prepare(cpu, &mut op);
    let heads = op.heads;
    let stride = heads.values_stride();
    let nodes = op.main.sources.live();
    let destinations = op.destinations.live().len();
    let saved = View::new(op.saved);
    let Cells::F32(saved_cells) = saved.cells else { unreachable!("saved rows are float32") };
    let instructions = cpu.workers.instructions();
    let side = |side: AttendedBackward<'a, Cpu>, is_main| Side {
        heads,
        transposed: side.transposed,
        scales: side.scales,
        scored: View::new(side.scored),
        output: ViewMut::new(side.output),
        saved,
        destinations,
        is_main,
        instructions,
    };
    let main = side(op.main, true);
    let correction = op
        .correction
        .map(|(edges, position)| (edges.sources.live().len(), position, side(edges, false)));
    let gradient = View::new(op.gradient);
    let [source_vector, target_vector] =
        [op.vectors.source, op.vectors.target].map(|start| &op.weights.master[start..][..stride]);
    let row_len = main.scored.stride;
    let totals = column_sums(
        cpu,
        nodes.len(),
        2 * stride,
        6 * row_len,
        #[inline(always)]
        |row, vector_sums, scratch| {
            let [scored, other, direct, corrected, sloped, source_gradients] =
                scratch_rows(scratch, row_len);
            let [direct, corrected, sloped] =
                [direct, corrected, sloped].map(|sum| &mut sum[..stride]);
            let source_gradients = &mut source_gradients[..heads.count];
            source_gradients.fill(0.0);
            let scored = main.scored.row(row, scored);
            main.sum(row, scored, [direct, sloped], source_gradients);
            if let Some((live, position, correction)) = &correction
                && let place = position[nodes[row] as usize] as usize
                && place < *live
            {
                correction.sum(
                    place,
                    correction.scored.row(place, other),
                    [corrected, sloped],
                    source_gradients,
                );
                update(direct, corrected, |direct, corrected| direct - corrected);
                // SAFETY: a correction's row belongs to the task of its node's main row.
                unsafe { correction.store(place, Some(gradient), corrected, other) };
            }
            let (source_sums, target_sums) = vector_sums.split_at_mut(stride);
            for (head, &of_source) in source_gradients.iter().enumerate() {
                let of_target = match row < destinations {
                    true => {
                        figures_at(saved_cells, heads, row * saved.stride, head).target_gradient
                    }
                    false => 0.0,
                };
                let start = head * heads.head_stride();
                combine(
                    [
                        &mut direct[start..][..heads.head_stride()],
                        &mut source_sums[start..],
                        &mut target_sums[start..],
                    ],
                    [
                        &scored[heads.first_value() + start..],
                        &source_vector[start..],
                        &target_vector[start..],
                    ],
                    #[inline(always)]
                    |[direct, source_sum, target_sum], [value, source, target]| {
                        [
                            direct + of_source * source + of_target * target,
                            source_sum + of_source * value,
                            target_sum + of_target * value,
                        ]
                    },
                );
            }
            // SAFETY: each row belongs to one task.
            unsafe { main.store(row, correction.is_none().then_some(gradient), direct, other) };
        },
    );
    op.gradients[op.vectors.source..][..stride].copy_from_slice(&totals[..stride]);
    op.gradients[op.vectors.target..][..stride].copy_from_slice(&totals[stride..]);
}
