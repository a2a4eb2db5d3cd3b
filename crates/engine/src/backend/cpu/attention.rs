//! Attention's forward pass: the edges' scores, their softmax and the weighted sum, in one pass
//! over a row's edges with a running maximum.
//!
//! A saved row is the weighted sum, then the same sum with each weight times the leaky ReLU's slope,
//! and then for each head the logarithm of the softmax's divisor and the total of the sloped weights.

use super::Cpu;
use super::attention_terms::{GROUP, Later, Memory, RowTerms, Terms, leaky_relu, score_at};
use super::edge_sums::{Gather, RowEdges};
use super::elementwise::{exp, update};
use super::epilogue::RowEpilogue;
use super::read_ahead::read_neighbors_ahead;
use super::view::{Cells, Stored, ViewMut};
use super::workers::{TASK_ROWS, scratch_rows};
use crate::backend::{Attended, Attention, Heads, Propagation, Rows, SCORE_COLUMNS};

/// One set of edges, and the scored rows that they point at.
struct Side<'a> {
    heads: Heads,
    edges: RowEdges<'a>,
    gather: Gather<'a>,
    graph: &'a Propagation<Cpu>,
    by_node: bool,
}

impl<'a> Side<'a> {
    fn new(
        cpu: &Cpu,
        graph: &'a Propagation<Cpu>,
        rows: Rows<'a, Cpu>,
        heads: Heads,
        side: Attended<'a, Cpu>,
    ) -> Self {
        let edges = RowEdges::new(graph, rows, side.neighbors);
        let gather = edges.gather(cpu, side.scored);
        Side { heads, edges, gather, graph, by_node: side.scored.by_node }
    }

    fn own_index(&self, row: usize, node: u32) -> usize {
        if self.by_node { node as usize } else { row }
    }

    /// Sets the two sums, not yet divided, and then for each head the largest exponent, the
    /// weights' total and the sloped weights' total.
    // One copy serves both sides, which keeps the build short.
    #[inline(never)]
    fn sum(&self, row: usize, node: u32, terms: &mut Terms, sums: &mut [f32]) {
        // SAFETY: the instructions are the workers'.
        unsafe {
            self.gather.instructions.vectorized(
                #[inline(always)]
                || match self.gather.source.cells {
                    Cells::F32(cells) => self.sum_cells(cells, row, node, terms, sums),
                    Cells::Bf16(cells) => self.sum_cells(cells, row, node, terms, sums),
                },
            );
        }
    }

    #[inline(always)]
    fn sum_cells<T: Stored>(
        &self,
        cells: &[T],
        row: usize,
        node: u32,
        terms: &mut Terms,
        sums: &mut [f32],
    ) {
        let Side { heads, gather, .. } = *self;
        let own_start = self.own_index(row, node) * gather.source.stride;
        let (columns, next, row_scale) = self.edges.of_row(row);
        let row_factor = row_scale / self.graph.scales.row[node as usize];
        let (values, figures) = sums.split_at_mut(2 * heads.values_stride());
        values.fill(0.0);
        figures.as_chunks_mut::<3>().0[..heads.count].fill([f32::MIN, 0.0, 0.0]);
        let read = heads.first_value()..heads.scored_width();
        terms.for_each_run(
            RowTerms { own_start: Some(own_start), edges: gather.edges, columns, next },
            &Memory::new(gather.source.layout(), read, gather.source_rows),
            #[inline(always)]
            |column| {
                let start = gather.source_row(column) * gather.source.stride;
                (start, row_factor * gather.scales[column as usize])
            },
            #[inline(always)]
            |terms, later| {
                let grouped = heads.count / GROUP * GROUP;
                for first in (0..grouped).step_by(GROUP) {
                    add_run::<T, GROUP>(heads, first, (cells, own_start), (terms, later), sums);
                }
                for head in grouped..heads.count {
                    add_run::<T, 1>(heads, head, (cells, own_start), (terms, later), sums);
                }
            },
        );
    }
}

/// Adds a run's terms to what [`Side::sum`] sets, for the heads from this one on.
#[inline(always)]
fn add_run<T: Stored, const HEADS: usize>(
    heads: Heads,
    first_head: usize,
    (cells, own_start): (&[T], usize),
    (terms, later): (&mut Terms, &mut Later),
    sums: &mut [f32],
) {
    let (plain, rest) = sums.split_at_mut(heads.values_stride());
    let (sloped, figures) = rest.split_at_mut(heads.values_stride());
    let figures = &mut figures.as_chunks_mut::<3>().0[first_head..][..HEADS];
    let scores = &cells[heads.products_width() + SCORE_COLUMNS * first_head..];
    let mut targets = [0.0; HEADS];
    for (head, target) in targets.iter_mut().enumerate() {
        *target = score_at(scores, own_start + SCORE_COLUMNS * head + 2);
    }
    let largest = terms.score(
        #[inline(always)]
        |_, start| {
            let of_source = &scores[start..][..SCORE_COLUMNS * HEADS];
            let mut scores = targets;
            for (head, score) in scores.iter_mut().enumerate() {
                *score += score_at(of_source, SCORE_COLUMNS * head);
            }
            scores
        },
    );
    let mut shifts = [0.0; HEADS];
    let mut kept = [0.0; HEADS];
    for head in 0..HEADS {
        shifts[head] = figures[head][0].max(leaky_relu(largest[head]));
        kept[head] = exp(figures[head][0] - shifts[head]);
    }
    let by_lane = std::array::from_fn(|lane| shifts[lane % HEADS]);
    let [totals, sloped_totals] = terms.weigh::<HEADS>(|_| [by_lane, [1.0; _]]);
    for (head, [shift, total, sloped_total]) in figures.iter_mut().enumerate() {
        *shift = shifts[head];
        *total = kept[head] * *total + totals[head];
        *sloped_total = kept[head] * *sloped_total + sloped_totals[head];
    }
    let start = first_head * heads.head_stride();
    let sums = [&mut plain[start..], &mut sloped[start..]];
    terms.add_rows(&cells[heads.first_value() + start..], heads.head_stride(), kept, later, sums);
}

/// Adds a side's sums to the saved row, under the softmax's divisor. Only the main side's terms are
/// in that divisor, so it alone sets it and the sloped total.
#[inline(always)]
fn add_divided(heads: Heads, sums: &[f32], is_main: bool, saved: &mut [f32]) {
    let figures_start = 2 * heads.values_stride();
    for head in 0..heads.count {
        let [shift, total, sloped_total] = sums[figures_start..].as_chunks::<3>().0[head];
        let [log_divisor, saved_total] = &mut saved[figures_start..].as_chunks_mut::<2>().0[head];
        if is_main {
            *log_divisor = shift + total.ln();
            *saved_total = sloped_total / total;
        }
        let factor = if is_main { 1.0 / total } else { exp(shift - *log_divisor) };
        for sum_start in [0, heads.values_stride()] {
            let start = sum_start + head * heads.head_stride();
            update(&mut saved[start..][..heads.head_stride()], &sums[start..], |saved, sum| {
                saved + factor * sum
            });
        }
    }
}

pub fn attention(cpu: &mut Cpu, op: Attention<Cpu>) {
    let nodes = op.rows.live();
    let heads = op.heads;
    read_neighbors_ahead(op.graph, op.rows, op.main.neighbors, op.main.scored);
    let main = Side::new(cpu, op.graph, op.rows, heads, op.main);
    let correction = op.correction.map(|side| Side::new(cpu, op.graph, op.rows, heads, side));
    let own_side = correction.as_ref().unwrap_or(&main);
    let saved = ViewMut::new(op.saved);
    let output = ViewMut::new(op.output);
    let epilogue = RowEpilogue::new(op.epilogue, output.stride);
    let sums_len = 2 * heads.values_stride() + 3 * heads.count;
    let row_len = sums_len.max(saved.stride).next_multiple_of(16);
    cpu.workers.run(
        nodes.len(),
        TASK_ROWS,
        3 * row_len,
        #[inline(always)]
        |rows, scratch| {
            let [sums, saved_row, output_row] = scratch_rows(scratch, row_len);
            let [main_terms, corrected_terms] = &mut [Terms::new(main.gather.instructions); 2];
            for row in rows {
                let node = nodes[row];
                // SAFETY: each row belongs to one task.
                let saved_row = unsafe { saved.begin(row, 0, &mut saved_row[..saved.stride]) };
                saved_row.fill(0.0);
                main.sum(row, node, main_terms, sums);
                add_divided(heads, sums, true, saved_row);
                if let Some(correction) = &correction {
                    correction.sum(row, node, corrected_terms, sums);
                    add_divided(heads, sums, false, saved_row);
                }
                // SAFETY: as above.
                let joined = unsafe { output.begin(row, 0, &mut output_row[..output.stride]) };
                match heads.has_residual {
                    true => own_side.gather.source.load(own_side.own_index(row, node), 0, joined),
                    false => joined.fill(0.0),
                }
                for head in 0..heads.count {
                    let (start, share) = heads.place_in_output(head);
                    let sum = &saved_row[head * heads.head_stride()..][..heads.width];
                    update(&mut joined[start..], sum, |joined, sum| joined + share * sum);
                }
                epilogue.apply(node, joined);
                // SAFETY: as above.
                unsafe { output.finish(row, 0, joined) };
            }
        },
    );
}

impl Heads {
    /// The column at which a head enters the output, and its factor there.
    #[inline(always)]
    pub(super) fn place_in_output(self, head: usize) -> (usize, f32) {
        if self.is_averaged { (0, 1.0 / self.count as f32) } else { (head * self.width, 1.0) }
    }
}
