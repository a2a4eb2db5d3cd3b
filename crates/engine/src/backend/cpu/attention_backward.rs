//! Attention's backward pass. It makes each edge's weight again from the scores, and so needs one
//! pass over the transposed edges and none over the forward ones.
//!
//! For one head, let d be a destination's gradient, z its sum, α an edge's weight and λ the leaky
//! ReLU's slope there. The edge's score has the gradient `λ α (d · g − d · z)`. A target's total of
//! that follows from the sloped sums that the forward pass saved, and a source's from the same
//! sums of d over its own edges.

use super::attention_terms::{ByTerm, GROUP, Later, Memory, RowTerms, Terms, vector_at};
use super::column_sums::column_sums_with;
use super::edge_sums::row_and_rest;
use super::elementwise::{combine, sum_of, update};
use super::view::{Cells, View, ViewMut};
use super::workers::{TASK_ROWS, scratch_rows};
use super::{Cpu, Instructions};
use crate::backend::{AttendedBackward, AttentionBackward, Edges, Heads, SCORE_COLUMNS, Scales};

/// What a destination tells its sources. In a saved row d is followed by the inverse of the graph's
/// scale of the row, and then by each of these for one head after another.
#[derive(Clone, Copy)]
enum Figure {
    TargetScore,
    LogDivisor,
    /// `d · z`.
    AlongSum,
    TargetGradient,
}

impl Figure {
    /// Counted from the end of d.
    #[inline(always)]
    fn column(self, heads: Heads, head: usize) -> usize {
        1 + self as usize * heads.count + head
    }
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
        4 * saved.stride,
        #[inline(always)]
        |rows, scratch| {
            let [saved_row, gradient_row, scores, figures] = scratch_rows(scratch, saved.stride);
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
                    let target = &scores[SCORE_COLUMNS * head + 2..];
                    figures[Figure::TargetScore.column(heads, head)] = target[0] + target[1];
                    figures[Figure::LogDivisor.column(heads, head)] = totals[2 * head];
                    figures[Figure::AlongSum.column(heads, head)] = along_sum;
                    figures[Figure::TargetGradient.column(heads, head)] =
                        along_sloped - along_sum * totals[2 * head + 1];
                    update(sum, of_head, |_, gradient| share * gradient);
                }
                figures[0] = 1.0 / graph.scales.row[nodes[row] as usize];
                // A head's sloped sum is longer than its figures.
                let len = Figure::TargetGradient.column(heads, heads.count);
                sloped_sums[..len].copy_from_slice(&figures[..len]);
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
    sources: usize,
    /// Whether its terms are in the softmax's divisor.
    is_main: bool,
    /// The workers', so the processor has them.
    instructions: Instructions,
}

/// A side's terms, and two of their figures.
#[derive(Clone, Copy)]
struct Run {
    terms: Terms,
    log_divisors: ByTerm,
    along_sums: ByTerm,
}

/// Where [`Side::sum`] sums.
struct Sums<'a> {
    direct: &'a mut [f32],
    sloped: &'a mut [f32],
    source_gradients: &'a mut [f32],
}

impl Side<'_> {
    /// Sets `direct` to `Σ α d`, and adds to each head's gradient of the source's score. `scored` is
    /// the source's row, and `sloped` is scratch.
    // One copy serves both sides, which keeps the build short.
    #[inline(never)]
    fn sum(&self, row: usize, scored: &[f32], run: &mut Run, mut sums: Sums) {
        let Side { heads, saved, .. } = *self;
        let Cells::F32(cells) = saved.cells else { unreachable!("saved rows are float32") };
        let Run { terms, log_divisors, along_sums } = run;
        let column_scale = self.scales.column[row];
        let (columns, next) = row_and_rest(self.transposed, row, self.sources);
        let own_start = (row < self.destinations).then_some(row * saved.stride);
        let read = 0..heads.values_stride() + Figure::TargetGradient.column(heads, 0);
        // SAFETY: the instructions are the workers'.
        unsafe {
            self.instructions.vectorized(
                #[inline(always)]
                || {
                    sums.direct.fill(0.0);
                    sums.sloped.fill(0.0);
                    terms.for_each_run(
                        RowTerms { own_start, edges: self.transposed, columns, next },
                        &Memory::new(saved.layout(), read, None),
                        #[inline(always)]
                        |destination| {
                            let start = destination as usize * saved.stride;
                            let row_factor = cells[start + heads.values_stride()];
                            (
                                start,
                                row_factor * self.scales.row[destination as usize] * column_scale,
                            )
                        },
                        #[inline(always)]
                        |terms, later| {
                            let grouped = heads.count / GROUP * GROUP;
                            for first in (0..grouped).step_by(GROUP) {
                                self.add_run::<GROUP>(
                                    first,
                                    (cells, scored),
                                    (terms, later),
                                    [log_divisors, along_sums],
                                    &mut sums,
                                );
                            }
                            for head in grouped..heads.count {
                                self.add_run::<1>(
                                    head,
                                    (cells, scored),
                                    (terms, later),
                                    [log_divisors, along_sums],
                                    &mut sums,
                                );
                            }
                        },
                    );
                    let of_heads = sums.sloped.chunks(heads.head_stride());
                    for (head, sloped) in of_heads.enumerate() {
                        let values = &scored[heads.first_value() + head * sloped.len()..];
                        sums.source_gradients[head] += dot(sloped, values);
                    }
                },
            );
        }
    }

    /// Adds a run's terms, for the heads from this one on.
    #[inline(always)]
    fn add_run<const HEADS: usize>(
        &self,
        first_head: usize,
        (saved, scored): (&[f32], &[f32]),
        (terms, later): (&mut Terms, &mut Later),
        [log_divisors, along_sums]: [&mut ByTerm; 2],
        sums: &mut Sums,
    ) {
        let heads = self.heads;
        let mut source_scores = [0.0; HEADS];
        for (head, score) in source_scores.iter_mut().enumerate() {
            let column = heads.products_width() + SCORE_COLUMNS * (first_head + head);
            *score = scored[column] + scored[column + 1];
        }
        terms.score(
            #[inline(always)]
            |term, start| {
                let told = |figure: Figure| -> [f32; HEADS] {
                    vector_at(
                        saved,
                        start + heads.values_stride() + figure.column(heads, first_head),
                    )
                };
                log_divisors.as_chunks_mut().0[term] = told(Figure::LogDivisor);
                along_sums.as_chunks_mut().0[term] = told(Figure::AlongSum);
                let mut scores = told(Figure::TargetScore);
                (0..HEADS).for_each(|head| scores[head] += source_scores[head]);
                scores
            },
        );
        let [_, sloped_totals] = terms.weigh::<HEADS>(
            #[inline(always)]
            |first| [vector_at(log_divisors, first), vector_at(along_sums, first)],
        );
        if self.is_main {
            for (gradient, total) in
                sums.source_gradients[first_head..].iter_mut().zip(sloped_totals)
            {
                *gradient -= total;
            }
        }
        let start = first_head * heads.head_stride();
        let parts = [&mut sums.direct[start..], &mut sums.sloped[start..]];
        terms.add_rows(&saved[start..], heads.head_stride(), [1.0; HEADS], later, parts);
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
        sources: side.sources.live().len(),
        is_main,
        instructions,
    };
    let main = side(op.main, true);
    let correction = op.correction.map(|(edges, position)| (position, side(edges, false)));
    let gradient = View::new(op.gradient);
    let [source_vector, target_vector] =
        [op.vectors.source, op.vectors.target].map(|start| &op.weights.master[start..][..stride]);
    let row_len = main.scored.stride;
    let totals = column_sums_with(
        cpu,
        nodes.len(),
        2 * stride,
        6 * row_len,
        || {
            [Run { terms: Terms::new(instructions), log_divisors: [0.0; _], along_sums: [0.0; _] };
                2]
        },
        #[inline(always)]
        |[main_run, corrected_run], row, vector_sums, scratch| {
            let [scored, other, direct, corrected, sloped, source_gradients] =
                scratch_rows(scratch, row_len);
            let [direct, corrected, sloped] =
                [direct, corrected, sloped].map(|sum| &mut sum[..stride]);
            let source_gradients = &mut source_gradients[..heads.count];
            source_gradients.fill(0.0);
            let scored = main.scored.row(row, scored);
            main.sum(row, scored, main_run, Sums { direct, sloped, source_gradients });
            if let Some((position, correction)) = &correction
                && let place = position[nodes[row] as usize] as usize
                && place < correction.sources
            {
                correction.sum(
                    place,
                    correction.scored.row(place, other),
                    corrected_run,
                    Sums { direct: corrected, sloped, source_gradients },
                );
                update(direct, corrected, |direct, corrected| direct - corrected);
                // SAFETY: a correction's row belongs to the task of its node's main row.
                unsafe { correction.store(place, Some(gradient), corrected, other) };
            }
            let (source_sums, target_sums) = vector_sums.split_at_mut(stride);
            for (head, &of_source) in source_gradients.iter().enumerate() {
                let of_target = match row < destinations {
                    true => {
                        saved_cells[row * saved.stride
                            + stride
                            + Figure::TargetGradient.column(heads, head)]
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
