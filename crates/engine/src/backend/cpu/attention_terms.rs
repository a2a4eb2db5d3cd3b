//! The terms of one row's attention, a run at a time, which both passes sum in the same way.
//!
//! One pass over a run serves a group of heads, whose figures for a term stand side by side.

use std::ops::Range;

use super::buffer::CACHE_LINE;
use super::elementwise::{exp, keep_iterations_apart, kept_if};
use super::lookahead::{Layout, Lines};
use super::view::Stored;
use super::{Cpu, Instructions};
use crate::backend::{ATTENTION_SLOPE, Edges};

/// A run's rows stay in the first-level cache from one group to the next.
pub const RUN: usize = 64;
/// The heads of a group. Those that are left over go one by one.
pub const GROUP: usize = 4;
/// A multiple of every group's size.
const LANES: usize = 16;

/// A value for each term of a run and each head of a group.
pub type ByTerm = [f32; GROUP * RUN];

/// Reads a score from its two columns.
#[inline(always)]
pub fn score_at<T: Stored>(cells: &[T], start: usize) -> f32 {
    // Rounding leaves nothing of a float32.
    if size_of::<T>() == 4 {
        cells[start].widen()
    } else {
        cells[start].widen() + cells[start + 1].widen()
    }
}

#[inline(always)]
pub fn leaky_relu(score: f32) -> f32 {
    score * slope(score)
}

#[inline(always)]
fn slope(score: f32) -> f32 {
    std::hint::select_unpredictable(score > 0.0, 1.0, ATTENTION_SLOPE)
}

/// A row's edges.
pub struct RowTerms<'a> {
    /// Where the row's own term starts, if it has one.
    pub own_start: Option<usize>,
    pub edges: &'a Edges<Cpu>,
    pub columns: &'a [u32],
    /// Some that will be summed after them.
    pub next: &'a [u32],
}

/// Later edges, whose rows are asked for while a run is summed.
#[derive(Clone, Copy)]
pub struct Later<'a> {
    columns: &'a [u32],
    memory: &'a Memory<'a>,
}

/// What each edge reads.
pub struct Memory<'a> {
    first: *const u8,
    row_bytes: usize,
    lines: usize,
    /// Each column's row, if that is not the column itself.
    rows: Option<&'a [u32]>,
}

impl<'a> Memory<'a> {
    /// These columns of a matrix, or their start. The hardware's own prefetcher follows a long row.
    #[inline(always)]
    pub fn new(matrix: Layout, columns: Range<usize>, rows: Option<&'a [u32]>) -> Self {
        const MOST_VALUES: usize = 320;
        let Lines { first, count } = matrix.lines(0, columns.start, columns.len().min(MOST_VALUES));
        let row_bytes = matrix.stride * matrix.value_bytes;
        let lines = count + usize::from(!row_bytes.is_multiple_of(CACHE_LINE));
        Memory { first, row_bytes, lines, rows }
    }

    #[inline(always)]
    fn prefetch(&self, column: u32) {
        let row = self.rows.map_or(column, |rows| rows[column as usize]) as usize;
        Lines { first: self.first.wrapping_add(row * self.row_bytes), count: self.lines }
            .prefetch();
    }
}

/// It goes from one row to the next, since it asks for their memory ahead.
#[derive(Clone, Copy)]
pub struct Terms {
    len: usize,
    /// Where each term's row starts.
    starts: [usize; RUN],
    scales: [f32; RUN],
    /// How many of the edges that follow this run have been asked for.
    asked: usize,
    has_wide_vectors: bool,
    /// Before the leaky ReLU.
    scores: ByTerm,
    /// The terms' scales, until they are weighed.
    weights: ByTerm,
    /// The weights times the leaky ReLU's slope, which the scores' gradients need.
    sloped_weights: ByTerm,
}

impl Terms {
    #[inline(always)]
    pub fn new(instructions: Instructions) -> Self {
        Terms {
            len: 0,
            starts: [0; RUN],
            scales: [0.0; RUN],
            asked: 0,
            has_wide_vectors: instructions.are_wide(),
            scores: [0.0; _],
            weights: [0.0; _],
            sloped_weights: [0.0; _],
        }
    }

    /// Visits the row's own term, if it has one, and its edges' terms. `term` gives the start
    /// and the scale of an edge's, without its weight.
    #[inline(always)]
    pub fn for_each_run(
        &mut self,
        row: RowTerms,
        memory: &Memory,
        term: impl Fn(u32) -> (usize, f32),
        mut visit: impl FnMut(&mut Terms, &mut Later),
    ) {
        let mut columns = row.columns;
        let mut first = usize::from(row.own_start.is_some());
        self.starts[0] = row.own_start.unwrap_or(0);
        self.scales[0] = 1.0;
        while first + columns.len() > 0 {
            self.len = RUN.min(first + columns.len());
            let (run, rest) = columns.split_at(self.len - first);
            run.iter().skip(self.asked).for_each(|&column| memory.prefetch(column));
            self.asked = self.asked.saturating_sub(run.len());
            let following = if rest.is_empty() { row.next } else { rest };
            let later = following.get(self.asked..).unwrap_or_default();
            let mut later = Later { columns: &later[..later.len().min(run.len())], memory };
            self.asked += later.columns.len();

            for (index, &column) in (first..self.len).zip(run) {
                (self.starts[index], self.scales[index]) = term(column);
            }
            for (scale, weight) in self.scales[first..].iter_mut().zip(row.edges.weights_of(run)) {
                *scale *= weight;
            }
            visit(self, &mut later);
            columns = rest;
            first = 0;
        }
    }

    /// Takes a group's scores, which `scores_of` gives for a term's number and start. Gives the largest.
    #[inline(always)]
    pub fn score<const HEADS: usize>(
        &mut self,
        mut scores_of: impl FnMut(usize, usize) -> [f32; HEADS],
    ) -> [f32; HEADS] {
        let mut largest = [f32::MIN; HEADS];
        for term in 0..self.len.min(RUN) {
            let scores = scores_of(term, self.starts[term]);
            self.scores.as_chunks_mut().0[term] = scores;
            self.weights.as_chunks_mut().0[term] = [self.scales[term]; HEADS];
            for (largest, score) in largest.iter_mut().zip(scores) {
                *largest = if score > *largest { score } else { *largest };
            }
            keep_iterations_apart();
        }
        largest
    }

    /// Turns the scores into weights. `figures` gives, for the values of a [`ByTerm`] from this one
    /// on, what is taken off each exponent and each one's factor in the sloped total. Gives each
    /// head's total and sloped total.
    #[inline(always)]
    pub fn weigh<const HEADS: usize>(
        &mut self,
        figures: impl Fn(usize) -> [[f32; LANES]; 2],
    ) -> [[f32; HEADS]; 2] {
        let live = (HEADS * self.len) as u32;
        let mut totals = [[0.0; LANES]; 2];
        // Whole vectors are faster than a loop that ends exactly.
        for first in (0..GROUP * RUN).step_by(LANES).take((live as usize).div_ceil(LANES)) {
            let [shifts, factors] = figures(first);
            let scores: [f32; LANES] = vector_at(&self.scores, first);
            let mut weights: [f32; LANES] = vector_at(&self.weights, first);
            let mut sloped = [0.0; LANES];
            for lane in 0..LANES {
                let is_live = ((first + lane) as u32) < live;
                let weight = weights[lane] * exp(leaky_relu(scores[lane]) - shifts[lane]);
                weights[lane] = kept_if(is_live, weight);
                sloped[lane] = weights[lane] * slope(scores[lane]);
                totals[0][lane] += weights[lane];
                totals[1][lane] += kept_if(is_live, sloped[lane] * factors[lane]);
            }
            self.weights[first..][..LANES].copy_from_slice(&weights);
            self.sloped_weights[first..][..LANES].copy_from_slice(&sloped);
            keep_iterations_apart();
        }
        // Seeing the lanes taken apart, the compiler would keep each in a scalar register.
        let [mut plain, mut sloped] = std::hint::black_box(totals);
        let mut width = LANES;
        while width > HEADS {
            width /= 2;
            for lane in 0..width {
                plain[lane] += plain[width + lane];
                sloped[lane] += sloped[width + lane];
            }
        }
        [vector_at(&plain, 0), vector_at(&sloped, 0)]
    }

    /// Multiplies each head's two sums by its `kept`, and adds the rows' starts in `cells` to them,
    /// under the weights and under the sloped weights. The heads lie `head_stride` apart in all three.
    #[inline(always)]
    pub fn add_rows<T: Stored, const HEADS: usize>(
        &mut self,
        cells: &[T],
        head_stride: usize,
        kept: [f32; HEADS],
        later: &mut Later,
        [plain, sloped]: [&mut [f32]; 2],
    ) {
        let mut rows = Rows { cells, head_stride, kept, sums: [plain, sloped], done: 0 };
        // The sums must fit in the registers.
        if HEADS == 1 {
            self.add_lanes::<T, HEADS, 32>(&mut rows, later);
        }
        if HEADS == 1 || self.has_wide_vectors {
            self.add_lanes::<T, HEADS, 16>(&mut rows, later);
        }
        self.add_lanes::<T, HEADS, 8>(&mut rows, later);
    }

    /// Does as many whole runs of `WIDTH` columns as each head has left.
    #[inline(always)]
    fn add_lanes<T: Stored, const HEADS: usize, const WIDTH: usize>(
        &mut self,
        rows: &mut Rows<T, HEADS>,
        later: &mut Later,
    ) {
        let head_stride = rows.head_stride;
        while rows.done + WIDTH <= head_stride {
            let cells = &rows.cells[rows.done..];
            let last_start = cells.len().checked_sub((HEADS - 1) * head_stride + WIDTH);
            let last_start = last_start.expect("a matrix has a row");
            let later_columns = std::mem::take(&mut later.columns);
            let mut plain = [[0.0; WIDTH]; HEADS];
            let mut sloped = [[0.0; WIDTH]; HEADS];
            for term in 0..self.len.min(RUN) {
                if let Some(&column) = later_columns.get(term) {
                    later.memory.prefetch(column);
                }
                let start = self.starts[term];
                assert!(start <= last_start);
                for head in 0..HEADS {
                    let first = start + head * head_stride;
                    // SAFETY: the last head's run ends within the cells.
                    let values = unsafe { cells.get_unchecked(first..first + WIDTH) };
                    let weight = self.weights[term * HEADS + head];
                    let sloped_weight = self.sloped_weights[term * HEADS + head];
                    for lane in 0..WIDTH {
                        plain[head][lane] += weight * values[lane].widen();
                        sloped[head][lane] += sloped_weight * values[lane].widen();
                    }
                    keep_iterations_apart();
                }
            }
            for head in 0..HEADS {
                let first = head * head_stride + rows.done;
                for (sum, lanes) in rows.sums.iter_mut().zip([plain[head], sloped[head]]) {
                    let mut updated: [f32; WIDTH] = vector_at(sum, first);
                    for lane in 0..WIDTH {
                        updated[lane] = rows.kept[head] * updated[lane] + lanes[lane];
                    }
                    sum[first..][..WIDTH].copy_from_slice(&updated);
                    keep_iterations_apart();
                }
            }
            rows.done += WIDTH;
        }
    }
}

/// The operands of [`Terms::add_rows`], and how many columns of each head are done.
struct Rows<'a, T, const HEADS: usize> {
    cells: &'a [T],
    head_stride: usize,
    kept: [f32; HEADS],
    sums: [&'a mut [f32]; 2],
    done: usize,
}

#[inline(always)]
pub fn vector_at<const LEN: usize>(values: &[f32], first: usize) -> [f32; LEN] {
    *values[first..].first_chunk().expect("the vector lies within the values")
}
