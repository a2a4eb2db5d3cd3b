//! Attention's forward pass: the edges' scores, their softmax and the weighted sum, in one pass
//! over a row's edges with a running maximum.
//!
//! A saved row is the weighted sum, then the same sum with each weight times the leaky ReLU's slope,
//! and then for each head the logarithm of the softmax's divisor and the total of the sloped weights.

use super::Cpu;
use super::attention_terms::{RUN, Terms, leaky_relu, score_at};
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
    fn sum(&self, row: usize, node: u32, sums: &mut [f32]) {
        // SAFETY: the instructions are the workers'.
        unsafe {
            self.gather.instructions.vectorized(
                #[inline(always)]
                || match self.gather.source.cells {
                    Cells::F32(cells) => self.sum_cells(cells, row, node, sums),
                    Cells::Bf16(cells) => self.sum_cells(cells, row, node, sums),
                },
            );
        }
    }

    #[inline(always)]
    fn sum_cells<T: Stored>(&self, cells: &[T], row: usize, node: u32, sums: &mut [f32]) {
        let Side { heads, gather, .. } = *self;
        let own_start = self.own_index(row, node) * gather.source.stride;
        let (columns, _, row_scale) = self.edges.of_row(row);
        let row_factor = row_scale / self.graph.scales.row[node as usize];
        sums.fill(0.0);
        let (plain, rest) = sums.split_at_mut(heads.values_stride());
        let (sloped, figures) = rest.split_at_mut(heads.values_stride());
        let figures = &mut figures.as_chunks_mut::<3>().0[..heads.count];
        figures.fill([f32::MIN, 0.0, 0.0]);
        Terms::for_each_run(
            Some(own_start),
            gather.edges,
            columns,
            #[inline(always)]
            |column| {
                let source_row = gather.source_row(column);
                gather.source.prefetch(source_row, heads.first_value());
                (source_row * gather.source.stride, row_factor * gather.scales[column as usize])
            },
            #[inline(always)]
            |terms| {
                for (head, [shift, total, sloped_total]) in figures.iter_mut().enumerate() {
                    let scores = &cells[heads.products_width() + SCORE_COLUMNS * head..];
                    let target = score_at(scores, own_start + 2);
                    let mut largest = f32::MIN;
                    for (score, &start) in terms.scores.iter_mut().zip(&terms.starts[..terms.len]) {
                        *score = target + score_at(scores, start);
                        largest = if *score > largest { *score } else { largest };
                    }
                    let new_shift = shift.max(leaky_relu(largest));
                    let kept = exp(*shift - new_shift);
                    terms.shifts = [new_shift; RUN];
                    terms.weigh();
                    *shift = new_shift;
                    *total = kept * *total + terms.total();
                    *sloped_total = kept * *sloped_total + terms.sloped_total(&[1.0; RUN]);
                    let part = head * heads.head_stride()..(head + 1) * heads.head_stride();
                    let values = &cells[heads.first_value() + part.start..];
                    terms.add_rows(values, kept, [&mut plain[part.clone()], &mut sloped[part]]);
                }
            },
        );
    }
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
            for row in rows {
                let node = nodes[row];
                // SAFETY: each row belongs to one task.
                let saved_row = unsafe { saved.begin(row, 0, &mut saved_row[..saved.stride]) };
                saved_row.fill(0.0);
                main.sum(row, node, sums);
                add_divided(heads, sums, true, saved_row);
                if let Some(correction) = &correction {
                    correction.sum(row, node, sums);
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
