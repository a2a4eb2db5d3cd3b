//! The weighted sum over one row's edges, four at a time, in chunks that are added in order.

use std::array::from_fn;

use super::buffer::CACHE_LINE;
use super::elementwise::update;
use super::instructions::{prefetch, prefetch_far};
use super::view::{Cells, Stored, View};
use super::weigh_edges::weight_at;
use super::{Cpu, Instructions};
use crate::backend::{Edges, Neighbors, Propagation, Rows, Source};

/// Chunks keep the rounding error of a hub's sum near that of an ordinary row.
pub const CHUNK_EDGES: usize = 256;
/// How many edges ahead a source row is requested from memory.
const AHEAD: usize = 8;
/// A sum this narrow fits in the vector registers.
const REGISTER_WIDTH: usize = 64;
/// With AVX-512 a strip of so many columns does too. Its few instructions an edge let the processor
/// look further ahead, and so it asks for rows this many edges before it needs them.
const STRIP: usize = 128;
const STRIP_AHEAD: usize = 16;
/// Rows this long are read eight at a time.
const LONG_WIDTH: usize = 96;
/// The rows of a smaller matrix are in the caches, and asking for them only costs time.
const CACHED_BYTES: usize = 6 << 20;

/// The rows that a list of edges sums.
#[derive(Clone, Copy)]
pub struct Gather<'a> {
    pub source: View<'a>,
    pub first_column: usize,
    /// Each column's row of the source, if that is not the column itself.
    pub source_rows: Option<&'a [u32]>,
    pub scales: &'a [f32],
    /// Those that the lists are taken from.
    pub edges: &'a Edges<Cpu>,
    /// The workers', so the processor has them.
    pub(super) instructions: Instructions,
}

impl<'a> Gather<'a> {
    /// For a matrix with a row for each column.
    pub fn by_row(cpu: &Cpu, source: View<'a>, edges: &'a Edges<Cpu>, scales: &'a [f32]) -> Self {
        Gather {
            source,
            first_column: 0,
            source_rows: None,
            scales,
            edges,
            instructions: cpu.workers.instructions(),
        }
    }

    #[inline(always)]
    pub fn source_row(&self, column: u32) -> usize {
        self.source_rows.map_or(column, |rows| rows[column as usize]) as usize
    }

    /// Whether the source is too large for the caches.
    pub fn is_far(&self) -> bool {
        match self.source.cells {
            Cells::F32(cells) => size_of_val(cells) > CACHED_BYTES,
            Cells::Bf16(cells) => size_of_val(cells) > CACHED_BYTES,
        }
    }

    /// Sets `sum` to the weighted sum over `columns`. `next` are the columns summed after them.
    // One copy serves every operation, which keeps the build short.
    #[inline(never)]
    pub fn sum(&self, columns: &[u32], next: &[u32], sum: &mut [f32], partial: &mut [f32]) {
        // SAFETY: the instructions are the workers'.
        unsafe {
            self.instructions.vectorized(
                #[inline(always)]
                || match (
                    self.source.cells,
                    sum.len() <= REGISTER_WIDTH
                        && columns.len() <= CHUNK_EDGES
                        && self.edges.weights.is_none(),
                ) {
                    (Cells::F32(cells), true) => self.sum_narrow(cells, columns, next, sum),
                    (Cells::Bf16(cells), true) => self.sum_narrow(cells, columns, next, sum),
                    (_, false) => self.sum_in_memory(columns, next, sum, partial),
                },
            );
        }
    }

    /// For one chunk without weights. It gives the bits of [`Gather::sum_in_memory`].
    #[inline(always)]
    fn sum_narrow<T: Stored>(&self, cells: &[T], columns: &[u32], next: &[u32], sum: &mut [f32]) {
        if size_of_val(cells) > CACHED_BYTES {
            (0..columns.len()).for_each(|edge| self.request(columns, next, edge + AHEAD));
        }
        let mut done = self.sum_lanes::<T, REGISTER_WIDTH>(cells, columns, 0, sum);
        done = self.sum_lanes::<T, 32>(cells, columns, done, sum);
        self.sum_lanes::<T, 8>(cells, columns, done, sum);
    }

    /// Sets as many whole runs of `LANES` as `sum` has from `first` on, and gives where they end.
    #[inline(always)]
    fn sum_lanes<T: Stored, const LANES: usize>(
        &self,
        cells: &[T],
        columns: &[u32],
        mut first: usize,
        sum: &mut [f32],
    ) -> usize {
        while first + LANES <= sum.len() {
            let mut lanes = [0.0; LANES];
            let cells = &cells[first + self.first_column..];
            let last_start = cells.len().checked_sub(LANES).expect("a matrix has a row");
            let term = |column: u32| {
                let start = self.source_row(column) * self.source.stride;
                assert!(start <= last_start);
                // SAFETY: the run ends within the cells. Slicing would take two comparisons.
                (unsafe { cells.get_unchecked(start..start + LANES) }, self.scales[column as usize])
            };
            let (quads, rest) = columns.as_chunks::<4>();
            for quad in quads {
                let (a, a_scale) = term(quad[0]);
                let (b, b_scale) = term(quad[1]);
                let (c, c_scale) = term(quad[2]);
                let (d, d_scale) = term(quad[3]);
                for lane in 0..LANES {
                    lanes[lane] += (a[lane].widen() * a_scale + b[lane].widen() * b_scale)
                        + (c[lane].widen() * c_scale + d[lane].widen() * d_scale);
                }
            }
            for &column in rest {
                let (values, scale) = term(column);
                for lane in 0..LANES {
                    lanes[lane] += values[lane].widen() * scale;
                }
            }
            sum[first..][..LANES].copy_from_slice(&lanes);
            first += LANES;
        }
        first
    }

    #[inline(always)]
    fn sum_in_memory(&self, columns: &[u32], next: &[u32], sum: &mut [f32], partial: &mut [f32]) {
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
    fn add<T: Stored>(&self, cells: &[T], columns: &[u32], next: &[u32], sum: &mut [f32]) {
        let len = sum.len();
        let weights = self.edges.weights_of(columns);
        if len.is_multiple_of(STRIP) && weights.is_empty() && self.instructions.are_wide() {
            for (strip, sum) in sum.as_chunks_mut().0.iter_mut().enumerate() {
                *sum = self.sum_strip(&cells[strip * STRIP + self.first_column..], columns, next);
            }
            return;
        }
        let (quads, rest) = columns.as_chunks::<4>();
        let is_far = len >= LONG_WIDTH && size_of_val(cells) > CACHED_BYTES;
        let eights = if is_far { columns.len() / 8 } else { 0 };
        for first in (0..8 * eights).step_by(8) {
            let term = |edge: usize| self.term(cells, columns[edge], weight_at(weights, edge), len);
            let later = |edge: usize| {
                let column = column_at(columns, next, edge + 8).unwrap_or(columns[edge]);
                prefetch(self.scales.as_ptr().wrapping_add(column as usize));
                cells.as_ptr().wrapping_add(self.start_of(column))
            };
            add_eight(from_fn(|edge| term(first + edge)), from_fn(|edge| later(first + edge)), sum);
        }
        for (index, quad) in quads.iter().enumerate().skip(2 * eights) {
            let (a, a_scale) = self.term(cells, quad[0], weight_at(weights, 4 * index), len);
            let (b, b_scale) = self.term(cells, quad[1], weight_at(weights, 4 * index + 1), len);
            let (c, c_scale) = self.term(cells, quad[2], weight_at(weights, 4 * index + 2), len);
            let (d, d_scale) = self.term(cells, quad[3], weight_at(weights, 4 * index + 3), len);
            for edge in 4 * index..4 * index + 4 {
                self.request(columns, next, edge + AHEAD);
            }
            for ((((sum, a), b), c), d) in sum.iter_mut().zip(a).zip(b).zip(c).zip(d) {
                *sum += (a.widen() * a_scale + b.widen() * b_scale)
                    + (c.widen() * c_scale + d.widen() * d_scale);
            }
        }
        for (index, &column) in rest.iter().enumerate() {
            let edge = 4 * quads.len() + index;
            let (values, scale) = self.term(cells, column, weight_at(weights, edge), len);
            self.request(columns, next, edge + AHEAD);
            for (sum, value) in sum.iter_mut().zip(values) {
                *sum += value.widen() * scale;
            }
        }
    }

    /// `cells` start at the strip's first column. It gives the bits that sums in memory do.
    #[inline(always)]
    fn sum_strip<T: Stored>(&self, cells: &[T], columns: &[u32], next: &[u32]) -> [f32; STRIP] {
        let mut lanes = [0.0; STRIP];
        for quad in 0..columns.len() / 4 {
            let (a, a_scale) = self.strip_term(cells, [columns, next], 4 * quad);
            let (b, b_scale) = self.strip_term(cells, [columns, next], 4 * quad + 1);
            let mut pair = [0.0; STRIP];
            for lane in 0..STRIP {
                pair[lane] = a[lane].widen() * a_scale + b[lane].widen() * b_scale;
            }
            let (c, c_scale) = self.strip_term(cells, [columns, next], 4 * quad + 2);
            let (d, d_scale) = self.strip_term(cells, [columns, next], 4 * quad + 3);
            for lane in 0..STRIP {
                lanes[lane] += pair[lane] + (c[lane].widen() * c_scale + d[lane].widen() * d_scale);
            }
        }
        for edge in columns.len() / 4 * 4..columns.len() {
            let (values, scale) = self.strip_term(cells, [columns, next], edge);
            for lane in 0..STRIP {
                lanes[lane] += values[lane].widen() * scale;
            }
        }
        lanes
    }

    /// An edge's strip and its scale. It also asks for a later edge's.
    #[inline(always)]
    fn strip_term<'b, T>(
        &self,
        cells: &'b [T],
        [columns, next]: [&[u32]; 2],
        edge: usize,
    ) -> (&'b [T], f32) {
        let start_of = |column: u32| self.source_row(column) * self.source.stride;
        if size_of_val(cells) > CACHED_BYTES
            && let Some(later) = column_at(columns, next, edge + STRIP_AHEAD)
        {
            let row = cells.as_ptr().wrapping_add(start_of(later));
            for line in 0..STRIP * size_of::<T>() / CACHE_LINE {
                prefetch(row.wrapping_byte_add(CACHE_LINE * line));
            }
            prefetch(self.scales.as_ptr().wrapping_add(later as usize));
        }
        (&cells[start_of(columns[edge])..][..STRIP], self.scales[columns[edge] as usize])
    }

    #[inline(always)]
    fn term<'b, T>(&self, cells: &'b [T], column: u32, weight: f32, len: usize) -> (&'b [T], f32) {
        (&cells[self.start_of(column)..][..len], weight * self.scales[column as usize])
    }

    #[inline(always)]
    fn start_of(&self, column: u32) -> usize {
        self.source_row(column) * self.source.stride + self.first_column
    }

    #[inline(always)]
    fn request(&self, columns: &[u32], next: &[u32], edge: usize) {
        if let Some(column) = column_at(columns, next, edge) {
            self.source.prefetch(self.source_row(column), self.first_column);
            prefetch(self.scales.as_ptr().wrapping_add(column as usize));
        }
    }
}

/// Adds two fours of weighted rows, to the bits of one four after the other. Memory serves eight
/// streams faster than four, and requests for the `later` rows wait less spread out than in a burst.
#[inline(always)]
fn add_eight<T: Stored>(terms: [(&[T], f32); 8], later: [*const T; 8], sum: &mut [f32]) {
    let (runs, rest) = sum.as_chunks_mut::<16>();
    for (run, sum) in runs.iter_mut().enumerate() {
        later.iter().for_each(|row| prefetch_far(row.wrapping_add(16 * run)));
        add_lanes(&terms, 16 * run, sum);
    }
    // Rows are padded to eights.
    if let Ok(sum) = rest.try_into() {
        add_lanes::<T, 8>(&terms, 16 * runs.len(), sum);
    }
}

#[inline(always)]
fn add_lanes<T: Stored, const LANES: usize>(
    terms: &[(&[T], f32); 8],
    first: usize,
    sum: &mut [f32; LANES],
) {
    let mut lanes = *sum;
    for quad in terms.as_chunks::<4>().0 {
        let run = |edge: usize| &quad[edge].0[first..first + LANES];
        let [a, b, c, d] = [run(0), run(1), run(2), run(3)];
        for lane in 0..LANES {
            lanes[lane] += (a[lane].widen() * quad[0].1 + b[lane].widen() * quad[1].1)
                + (c[lane].widen() * quad[2].1 + d[lane].widen() * quad[3].1);
        }
    }
    *sum = lanes;
}

/// An edge's column, where `next` follows `columns`.
#[inline(always)]
fn column_at(columns: &[u32], next: &[u32], edge: usize) -> Option<u32> {
    columns.get(edge).or_else(|| next.get(edge - columns.len())).copied()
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

/// Asks for the scales of a row somewhat after this one, which lie anywhere among the graph's.
#[inline(always)]
pub fn request_own_weight(graph: &Propagation<Cpu>, nodes: &[u32], row: usize) {
    if let Some(&later) = nodes.get(row + AHEAD) {
        prefetch(&graph.scales.row[later as usize]);
        prefetch(&graph.scales.column[later as usize]);
    }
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
            Neighbors::Sampled { scales, sources, by_node: false, .. } => {
                (Some(&**sources.nodes), &scales.column)
            }
            _ => (None, &graph.scales.column),
        };
        RowEdges { graph, nodes: rows.live(), neighbors, column_nodes, column_scales }
    }

    pub fn gather(&self, cpu: &Cpu, source: Source<'a, Cpu>) -> Gather<'a> {
        let source_rows = self.column_nodes.filter(|_| source.by_node);
        Gather {
            source_rows,
            ..Gather::by_row(cpu, View::new(source.matrix), self.edges(), self.column_scales)
        }
    }

    pub fn edges(&self) -> &'a Edges<Cpu> {
        match self.neighbors {
            Neighbors::All => &self.graph.edges,
            Neighbors::Sampled { edges, .. } => edges,
        }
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
