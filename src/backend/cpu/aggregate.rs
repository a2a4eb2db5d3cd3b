//! Aggregation and its backward pass. A task owns whole rows, and sums each row's edges four at a
//! time, in chunks that are added in order.

use super::Cpu;
use super::dropout::StepMask;
use super::elementwise::{RowGate, map, update};
use super::instructions::prefetch;
use super::moving_average::RowBlend;
use super::sliced_sum::{Live, NARROWEST, sum_by_slices};
use super::view::{Cells, Stored, View, ViewMut};
use super::workers::{TASK_ROWS, scratch_rows};
use crate::backend::{
    Aggregate, AggregateBackward, Edges, Estimate, Neighbors, OwnRow, Propagation, Rows, Source,
};

/// Chunks keep the rounding error of a hub's sum near that of an ordinary row.
pub const CHUNK_EDGES: usize = 256;
/// How many edges ahead a source row is requested from memory.
const AHEAD: usize = 8;

/// The rows that a list of edges sums.
#[derive(Clone, Copy)]
pub struct Gather<'a> {
    pub source: View<'a>,
    pub first_column: usize,
    /// Each column's row of the source, if that is not the column itself.
    pub source_rows: Option<&'a [u32]>,
    pub scales: &'a [f32],
}

impl<'a> Gather<'a> {
    /// For a matrix with a row for each column.
    pub fn by_row(source: View<'a>, scales: &'a [f32]) -> Self {
        Gather { source, first_column: 0, source_rows: None, scales }
    }

    #[inline(always)]
    pub fn source_row(self, column: u32) -> usize {
        self.source_rows.map_or(column, |rows| rows[column as usize]) as usize
    }

    /// Sets `sum` to the weighted sum over `columns`. `next` are the columns summed after them.
    #[inline(always)]
    pub fn sum(self, columns: &[u32], next: &[u32], sum: &mut [f32], partial: &mut [f32]) {
        sum.fill(0.0);
        for start in (0..columns.len()).step_by(CHUNK_EDGES) {
            let chunk = &columns[start..columns.len().min(start + CHUNK_EDGES)];
            let next = if start + chunk.len() < columns.len() {
                &columns[start + chunk.len()..]
            } else {
                next
            };
            let target = if start == 0 { &mut *sum } else { &mut *partial };
            match self.source.cells {
                Cells::F32(cells) => self.add(cells, chunk, next, target),
                Cells::Bf16(cells) => self.add(cells, chunk, next, target),
            }
            if start > 0 {
                update(sum, partial, |sum, partial| sum + partial);
            }
            if start + chunk.len() < columns.len() {
                partial.fill(0.0);
            }
        }
    }

    #[inline(always)]
    fn add<T: Stored>(self, cells: &[T], columns: &[u32], next: &[u32], sum: &mut [f32]) {
        let len = sum.len();
        let (quads, rest) = columns.as_chunks::<4>();
        for (index, quad) in quads.iter().enumerate() {
            let (a, a_scale) = self.term(cells, quad[0], len);
            let (b, b_scale) = self.term(cells, quad[1], len);
            let (c, c_scale) = self.term(cells, quad[2], len);
            let (d, d_scale) = self.term(cells, quad[3], len);
            for edge in 4 * index..4 * index + 4 {
                self.request(columns, next, edge + AHEAD);
            }
            for ((((sum, a), b), c), d) in sum.iter_mut().zip(a).zip(b).zip(c).zip(d) {
                *sum += (a.widen() * a_scale + b.widen() * b_scale)
                    + (c.widen() * c_scale + d.widen() * d_scale);
            }
        }
        for (index, &column) in rest.iter().enumerate() {
            let (values, scale) = self.term(cells, column, len);
            self.request(columns, next, 4 * quads.len() + index + AHEAD);
            for (sum, value) in sum.iter_mut().zip(values) {
                *sum += value.widen() * scale;
            }
        }
    }

    #[inline(always)]
    fn term<T>(self, cells: &[T], column: u32, len: usize) -> (&[T], f32) {
        let start = self.source_row(column) * self.source.stride + self.first_column;
        (&cells[start..][..len], self.scales[column as usize])
    }

    #[inline(always)]
    fn request(self, columns: &[u32], next: &[u32], edge: usize) {
        if let Some(&column) = columns.get(edge).or_else(|| next.get(edge - columns.len())) {
            self.source.prefetch(self.source_row(column), self.first_column);
            prefetch(self.scales.as_ptr().wrapping_add(column as usize));
        }
    }
}

/// A block's edges for one row, and for all the live rows after it.
#[inline(always)]
pub fn row_and_rest(edges: &Edges<Cpu>, row: usize, live_rows: usize) -> (&[u32], &[u32]) {
    let rest = edges.offsets[row + 1] as usize..edges.offsets[live_rows] as usize;
    (edges.of_row(row), &edges.columns[rest])
}

#[inline(always)]
pub fn own_weight(graph: &Propagation<Cpu>, node: u32) -> f32 {
    graph.scales.row[node as usize] * graph.scales.column[node as usize]
}

/// The edges of each live row.
pub struct RowEdges<'a> {
    graph: &'a Propagation<Cpu>,
    nodes: &'a [u32],
    neighbors: Neighbors<'a, Cpu>,
    /// Each column's node, if that is not the column itself.
    column_nodes: Option<&'a [u32]>,
    pub column_scales: &'a [f32],
}

impl<'a> RowEdges<'a> {
    pub fn new(
        graph: &'a Propagation<Cpu>,
        rows: Rows<'a, Cpu>,
        neighbors: Neighbors<'a, Cpu>,
    ) -> Self {
        let (column_nodes, column_scales) = match neighbors {
            Neighbors::Sampled { scales, by_node: false, .. } => {
                (Some(&**rows.nodes), &scales.column)
            }
            _ => (None, &graph.scales.column),
        };
        RowEdges { graph, nodes: rows.live(), neighbors, column_nodes, column_scales }
    }

    pub fn gather(&self, source: Source<'a, Cpu>) -> Gather<'a> {
        let source_rows = self.column_nodes.filter(|_| source.by_node);
        Gather { source_rows, ..Gather::by_row(View::new(source.matrix), self.column_scales) }
    }

    pub fn node_of(&self, column: u32) -> u32 {
        self.column_nodes.map_or(column, |nodes| nodes[column as usize])
    }

    /// A row's columns, some that will be summed after them, and the row's scale.
    #[inline(always)]
    pub fn of_row(&self, row: usize) -> (&'a [u32], &'a [u32], f32) {
        match self.neighbors {
            Neighbors::All => {
                let node = self.nodes[row] as usize;
                let next = self.nodes[(row + 1).min(self.nodes.len() - 1)] as usize;
                let edges = &self.graph.edges;
                (edges.of_row(node), edges.of_row(next), self.graph.scales.row[node])
            }
            Neighbors::Sampled { edges, scales, .. } => {
                let (columns, rest) = row_and_rest(edges, row, self.nodes.len());
                (columns, rest, scales.row[row])
            }
        }
    }
}

enum RowEstimate<'a> {
    Plain,
    Control { baseline: Gather<'a>, offset: ViewMut<'a>, accumulate: bool },
    MovingAverage(RowBlend<'a>),
}

pub fn aggregate(cpu: &mut Cpu, op: Aggregate<Cpu>) {
    op.read_ahead();
    let (graph, nodes, mask) = (op.graph, op.rows.live(), op.mask.map(StepMask::new));
    let row_edges = RowEdges::new(graph, op.rows, op.neighbors);
    let gather = row_edges.gather(op.source);
    let estimate = match op.estimate {
        Estimate::Plain => RowEstimate::Plain,
        Estimate::Control { baseline, offset, accumulate } => RowEstimate::Control {
            baseline: row_edges.gather(baseline),
            offset: ViewMut::new(offset),
            accumulate,
        },
        Estimate::MovingAverage(blend) => RowEstimate::MovingAverage(RowBlend::new(blend)),
    };
    let (source, output, stride) = (gather.source, ViewMut::new(op.output), gather.source.stride);
    let is_summed = match op.neighbors {
        Neighbors::Sampled { edges, by_node: false, .. } if stride >= NARROWEST => {
            let live = &edges.columns[..edges.offsets[nodes.len()] as usize];
            let columns = live.iter().max().map_or(1, |&last| last as usize + 1);
            sum_by_slices(cpu, gather, Live { edges, rows: nodes.len(), columns }, stride, &output)
        }
        _ => false,
    };
    let own_index = |row: usize| if op.source.by_node { nodes[row] as usize } else { row };
    cpu.workers.run(
        nodes.len(),
        TASK_ROWS,
        4 * stride,
        #[inline(always)]
        |rows, scratch| {
            let (whole, scratch) = scratch.split_at_mut(2 * stride);
            let [other, partial] = scratch_rows(scratch, stride);
            for row in rows {
                let (own, sum) = whole.split_at_mut(stride);
                let (node, next_row) = (nodes[row], (row + 1).min(nodes.len() - 1));
                let (columns, next, row_scale) = row_edges.of_row(row);
                if op.own_row != OwnRow::Omitted {
                    source.prefetch(own_index(next_row), 0);
                }

                output.prefetch(next_row);
                if is_summed {
                    // SAFETY: each row belongs to one task.
                    unsafe { output.load(row, sum) };
                } else {
                    gather.sum(columns, next, sum, partial);
                }
                if let RowEstimate::Control { baseline, offset, accumulate } = &estimate {
                    baseline.sum(columns, next, other, partial);
                    update(sum, other, |sum, baseline| sum - baseline);
                    // SAFETY: each row belongs to one task.
                    unsafe { offset.load(row, other) };
                    update(sum, other, |sum, offset| offset + row_scale * sum);
                    if *accumulate {
                        // SAFETY: as above.
                        unsafe { offset.store(row, 0, sum) };
                    }
                } else {
                    map(sum, |sum| row_scale * sum);
                }

                if op.own_row != OwnRow::Omitted {
                    source.load(own_index(row), 0, own);
                }
                if op.own_row.is_added() {
                    let weight = own_weight(graph, node);
                    update(sum, own, |sum, own| sum + weight * own);
                }
                if let RowEstimate::MovingAverage(blend) = &estimate {
                    blend.prefetch(next_row, nodes[next_row]);
                    // SAFETY: each row belongs to one task.
                    unsafe { blend.apply(row, node, sum, [other, partial]) };
                }
                let values = if op.own_row.is_beside() { &mut *whole } else { sum };
                if let Some(mask) = mask {
                    mask.apply(node, 0, values);
                }
                // SAFETY: each row belongs to one task.
                unsafe { output.store(row, 0, values) };
            }
        },
    );
}

pub fn aggregate_backward(cpu: &mut Cpu, op: AggregateBackward<Cpu>) {
    let (destinations, sources) = (op.destinations.live(), op.sources.live().len());
    let (gradient, output) = (View::new(op.gradient), ViewMut::new(op.output));
    let first_column = if op.own_row.is_beside() { output.stride } else { 0 };
    let gather = Gather { first_column, ..Gather::by_row(gradient, &op.scales.row) };
    let mask = op.mask.map(StepMask::new);
    let gate = op.gate.map(|gate| RowGate::new(gate, mask.map_or(1.0, |mask| mask.scale)));
    let live = Live { edges: op.transposed, rows: sources, columns: destinations.len() };
    let is_summed = sum_by_slices(cpu, gather, live, output.stride, &output);
    cpu.workers.run(
        sources,
        TASK_ROWS,
        2 * output.stride,
        #[inline(always)]
        |rows, scratch| {
            let [sum, other] = scratch_rows(scratch, output.stride);
            for row in rows {
                let (columns, next) = row_and_rest(op.transposed, row, sources);
                output.prefetch(row + 1);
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
                        if op.own_row.is_added() {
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
                    gate.output.prefetch(row + 1, 0);
                    gate.apply(row, sum, other);
                }
                // SAFETY: each row belongs to one task.
                unsafe { output.store(row, 0, sum) };
            }
        },
    );
}
