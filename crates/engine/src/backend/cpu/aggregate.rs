//! Aggregation and its backward pass. A task owns whole rows.

use std::ops::Range;

use super::Cpu;
use super::dropout::StepMask;
use super::edge_sums::{Gather, RowEdges, own_weight, request_own_weight, row_and_rest};
use super::elementwise::{RowGate, map, update};
use super::lookahead::Lines;
use super::moving_average::RowBlend;
use super::read_ahead::read_neighbors_ahead;
use super::sliced_sum::{Live, NARROWEST, sum_by_slices};
use super::view::{View, ViewMut};
use super::workers::{TASK_ROWS, scratch_rows};
use crate::backend::{Aggregate, AggregateBackward, Estimate, Neighbors, OwnRow, Propagation};

enum RowEstimate<'a> {
    Plain,
    Control { baseline: Gather<'a>, offset: ViewMut<'a>, accumulate: bool },
    MovingAverage(RowBlend<'a>),
}

/// An aggregation that is ready to make any of its rows.
pub struct Aggregator<'a> {
    graph: &'a Propagation<Cpu>,
    nodes: &'a [u32],
    row_edges: RowEdges<'a>,
    gather: Gather<'a>,
    source_by_node: bool,
    own_row: OwnRow,
    estimate: RowEstimate<'a>,
    mask: Option<StepMask>,
    /// Whether the output has each row's unscaled sum already.
    is_summed: bool,
    rows_ahead: usize,
    pub output: ViewMut<'a>,
}

impl<'a> Aggregator<'a> {
    pub fn new(cpu: &mut Cpu, op: Aggregate<'a, Cpu>) -> Self {
        read_neighbors_ahead(op.graph, op.rows, op.neighbors, op.source);
        let nodes = op.rows.live();
        let row_edges = RowEdges::new(op.graph, op.rows, op.neighbors);
        let gather = row_edges.gather(cpu, op.source);
        let estimate = match op.estimate {
            Estimate::Plain => RowEstimate::Plain,
            Estimate::Control { baseline, offset, accumulate } => RowEstimate::Control {
                baseline: row_edges.gather(cpu, baseline),
                offset: ViewMut::new(offset),
                accumulate,
            },
            Estimate::MovingAverage(blend) => RowEstimate::MovingAverage(RowBlend::new(blend)),
        };
        let output = ViewMut::new(op.output);
        let stride = gather.source.stride;
        let is_summed = match op.neighbors {
            Neighbors::Sampled { edges, by_node: false, .. } if stride >= NARROWEST => {
                let live =
                    &edges.columns[edges.offsets[0] as usize..edges.offsets[nodes.len()] as usize];
                let columns = live.iter().max().map_or(1, |&last| last as usize + 1);
                let live = Live { edges, rows: nodes.len(), columns };
                sum_by_slices(cpu, gather, live, stride, &output)
            }
            _ => false,
        };
        Aggregator {
            graph: op.graph,
            nodes,
            row_edges,
            gather,
            source_by_node: op.source.by_node,
            own_row: op.own_row,
            estimate,
            mask: op.mask.map(StepMask::new),
            is_summed,
            rows_ahead: gather.source.layout().rows_ahead(),
            output,
        }
    }

    pub fn scratch_len(&self) -> usize {
        4 * self.gather.source.stride
    }

    /// Whether the source's rows are still to be read, and are too many for the caches.
    pub fn waits_for_memory(&self) -> bool {
        !self.is_summed && self.gather.is_far()
    }

    /// Where this row of the source lies.
    pub fn source_lines(&self, row: usize) -> Lines {
        self.gather.source.layout().lines(row, 0, self.gather.source.stride)
    }

    /// The source's rows that a row reads: its own, and then its edges'.
    #[inline(always)]
    pub fn sources_of(&self, row: usize) -> impl Iterator<Item = usize> + use<'_> {
        let own = (self.own_row != OwnRow::Omitted).then(|| self.own_index(row));
        let (columns, ..) = self.row_edges.of_row(row);
        own.into_iter().chain(columns.iter().map(|&column| self.gather.source_row(column)))
    }

    #[inline(always)]
    fn own_index(&self, row: usize) -> usize {
        if self.source_by_node { self.nodes[row] as usize } else { row }
    }

    /// # Safety
    /// No other task may use these rows.
    // One copy serves the fused product too, which keeps the build short.
    #[inline(never)]
    pub unsafe fn make_rows(&self, rows: Range<usize>, scratch: &mut [f32]) {
        // SAFETY: the instructions are the workers', and the caller owns the rows.
        unsafe {
            self.gather.instructions.vectorized(
                #[inline(always)]
                || {
                    for row in rows {
                        self.make_row(row, scratch);
                    }
                },
            );
        }
    }

    /// # Safety
    /// No other task may use this row.
    #[inline(always)]
    unsafe fn make_row(&self, row: usize, scratch: &mut [f32]) {
        let Aggregator { graph, nodes, gather, own_row, ref output, .. } = *self;
        let source = gather.source;
        let (whole, scratch) = scratch.split_at_mut(2 * source.stride);
        let [other, partial] = scratch_rows(scratch, source.stride);
        let (own, sum) = whole.split_at_mut(source.stride);
        let node = nodes[row];
        let later_row = (row + self.rows_ahead).min(nodes.len() - 1);
        let (columns, next, row_scale) = self.row_edges.of_row(row);
        if own_row != OwnRow::Omitted {
            source.prefetch(self.own_index(later_row), 0);
        }
        if own_row.is_added() {
            request_own_weight(graph, nodes, row);
        }
        output.prefetch(later_row);
        if self.is_summed {
            // SAFETY: the caller owns the row.
            unsafe { output.load(row, sum) };
        } else {
            gather.sum(columns, next, sum, partial);
        }
        if let RowEstimate::Control { baseline, offset, accumulate } = &self.estimate {
            baseline.sum(columns, next, other, partial);
            update(sum, other, |sum, baseline| sum - baseline);
            // SAFETY: the caller owns the row.
            unsafe { offset.load(row, other) };
            update(sum, other, |sum, offset| offset + row_scale * sum);
            if *accumulate {
                // SAFETY: as above.
                unsafe { offset.store(row, 0, sum) };
            }
        } else {
            map(sum, |sum| row_scale * sum);
        }

        if own_row.is_beside() {
            source.load(self.own_index(row), 0, own);
        }
        if own_row.is_added() {
            let weight = own_weight(graph, node);
            update(sum, source.row(self.own_index(row), other), |sum, own| sum + weight * own);
        }
        if let RowEstimate::MovingAverage(blend) = &self.estimate {
            blend.prefetch(later_row, nodes[later_row]);
            // SAFETY: the caller owns the row.
            unsafe { blend.apply(row, node, sum, [other, partial]) };
        }
        let values = if own_row.is_beside() { &mut *whole } else { sum };
        if let Some(mask) = self.mask {
            mask.apply(node, 0, values);
        }
        // SAFETY: the caller owns the row.
        unsafe { output.store(row, 0, values) };
    }
}

pub fn aggregate(cpu: &mut Cpu, op: Aggregate<Cpu>) {
    let aggregator = Aggregator::new(cpu, op);
    cpu.workers.run(
        aggregator.nodes.len(),
        TASK_ROWS,
        aggregator.scratch_len(),
        |rows, scratch| {
            // SAFETY: each row belongs to one task.
            unsafe { aggregator.make_rows(rows, scratch) }
        },
    );
}

pub fn aggregate_backward(cpu: &mut Cpu, op: AggregateBackward<Cpu>) {
    let (destinations, sources) = (op.destinations.live(), op.sources.live().len());
    let (gradient, output) = (View::new(op.gradient), ViewMut::new(op.output));
    let first_column = if op.own_row.is_beside() { output.stride } else { 0 };
    let gather =
        Gather { first_column, ..Gather::by_row(cpu, gradient, op.transposed, &op.scales.row) };
    let mask = op.mask.map(StepMask::new);
    let gate = op.gate.map(|gate| RowGate::new(gate, mask.map_or(1.0, |mask| mask.scale)));
    let live = Live { edges: op.transposed, rows: sources, columns: destinations.len() };
    let is_summed = sum_by_slices(cpu, gather, live, output.stride, &output);
    let rows_ahead = output.layout().rows_ahead();
    cpu.workers.run(
        sources,
        TASK_ROWS,
        2 * output.stride,
        #[inline(always)]
        |rows, scratch| {
            let [sum, other] = scratch_rows(scratch, output.stride);
            for row in rows {
                let (columns, next) = row_and_rest(op.transposed, row, sources);
                output.prefetch(row + rows_ahead);
                if is_summed {
                    // SAFETY: each row belongs to one task.
                    unsafe { output.load(row, sum) };
                } else {
                    gather.sum(columns, next, sum, other);
                }
                let scale = op.scales.column[row];
                match destinations.get(row).filter(|_| op.own_row != OwnRow::Omitted) {
                    None => map(sum, |sum| scale * sum),
                    Some(&node) => {
                        let mut scale = scale;
                        gradient.prefetch(row + rows_ahead, 0);
                        if op.own_row.is_added() {
                            request_own_weight(op.graph, destinations, row);
                            let weight = own_weight(op.graph, node);
                            gradient.load(row, first_column, other);
                            update(sum, other, |sum, own| scale * sum + weight * own);
                            scale = 1.0;
                        }
                        if op.own_row.is_beside() {
                            update(sum, gradient.row(row, other), |sum, own| scale * sum + own);
                        }
                    }
                }
                if let Some(mask) = mask {
                    mask.apply(op.sources.nodes[row], 0, sum);
                }
                if let Some(gate) = gate {
                    gate.output.prefetch(row + rows_ahead, 0);
                    gate.apply(row, sum, other);
                }
                // SAFETY: each row belongs to one task.
                unsafe { output.store(row, 0, sum) };
            }
        },
    );
}
