//! The terms of one row's attention, a run at a time, which both passes sum in the same way.

use super::Cpu;
use super::elementwise::{exp, sum_of};
use super::view::Stored;
use crate::backend::{ATTENTION_SLOPE, Edges};

/// A run's rows stay in the first-level cache from one head to the next.
pub const RUN: usize = 64;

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

pub struct Terms {
    pub len: usize,
    /// Where each term's row starts.
    pub starts: [usize; RUN],
    scales: [f32; RUN],
    /// One head's, before the leaky ReLU.
    pub scores: [f32; RUN],
    /// What is taken off each exponent.
    pub shifts: [f32; RUN],
    weights: [f32; RUN],
    /// The weights times the leaky ReLU's slope, which the scores' gradients need.
    sloped_weights: [f32; RUN],
}

impl Terms {
    /// Visits the row's own term, if it has one, and its edges' terms. `term` gives the start and
    /// the scale of an edge's, without its weight.
    #[inline(always)]
    pub fn for_each_run(
        own_start: Option<usize>,
        edges: &Edges<Cpu>,
        mut columns: &[u32],
        term: impl Fn(u32) -> (usize, f32),
        mut visit: impl FnMut(&mut Terms),
    ) {
        let mut terms = Terms {
            len: 0,
            starts: [own_start.unwrap_or(0); RUN],
            scales: [1.0; RUN],
            scores: [0.0; RUN],
            shifts: [0.0; RUN],
            weights: [0.0; RUN],
            sloped_weights: [0.0; RUN],
        };
        let mut first = usize::from(own_start.is_some());
        while first + columns.len() > 0 {
            terms.len = RUN.min(first + columns.len());
            for (index, &column) in (first..terms.len).zip(columns) {
                (terms.starts[index], terms.scales[index]) = term(column);
            }
            for (scale, weight) in
                terms.scales[first..terms.len].iter_mut().zip(edges.weights_of(columns))
            {
                *scale *= weight;
            }
            visit(&mut terms);
            columns = &columns[terms.len - first..];
            first = 0;
        }
    }

    /// Turns the scores and the shifts into weights.
    #[inline(always)]
    pub fn weigh(&mut self) {
        const LANES: usize = 16;
        // Whole vectors are faster than a loop that ends exactly, and nothing reads the rest.
        for first in (0..RUN).step_by(LANES).take(self.len.div_ceil(LANES)) {
            for index in first..first + LANES {
                let score = self.scores[index];
                let weight = self.scales[index] * exp(leaky_relu(score) - self.shifts[index]);
                self.weights[index] = weight;
                self.sloped_weights[index] = weight * slope(score);
            }
        }
    }

    #[inline(always)]
    pub fn total(&self) -> f32 {
        sum_of(&self.weights[..self.len], &self.weights[..self.len], |weight, _| weight)
    }

    #[inline(always)]
    pub fn sloped_total(&self, factors: &[f32; RUN]) -> f32 {
        sum_of(&self.sloped_weights[..self.len], &factors[..self.len], |weight, factor| {
            weight * factor
        })
    }

    /// Multiplies the two sums by `kept`, and adds the rows' starts in `cells` to them, under the
    /// weights and under the sloped weights.
    #[inline(always)]
    pub fn add_rows<T: Stored>(&self, cells: &[T], kept: f32, mut sums: [&mut [f32]; 2]) {
        let done = self.add_lanes::<T, 32>(cells, kept, 0, &mut sums);
        let done = self.add_lanes::<T, 16>(cells, kept, done, &mut sums);
        self.add_lanes::<T, 8>(cells, kept, done, &mut sums);
    }

    /// Does as many whole runs of `LANES` as the sums have from `first` on, and gives where they end.
    #[inline(always)]
    fn add_lanes<T: Stored, const LANES: usize>(
        &self,
        cells: &[T],
        kept: f32,
        mut first: usize,
        sums: &mut [&mut [f32]; 2],
    ) -> usize {
        while first + LANES <= sums[0].len() {
            let mut plain = [0.0; LANES];
            let mut sloped = [0.0; LANES];
            for (index, &start) in self.starts[..self.len].iter().enumerate() {
                let values = &cells[start + first..][..LANES];
                for lane in 0..LANES {
                    plain[lane] += self.weights[index] * values[lane].widen();
                    sloped[lane] += self.sloped_weights[index] * values[lane].widen();
                }
            }
            for (sum, lanes) in sums.iter_mut().zip([plain, sloped]) {
                let sum = &mut sum[first..][..LANES];
                for lane in 0..LANES {
                    sum[lane] = kept * sum[lane] + lanes[lane];
                }
            }
            first += LANES;
        }
        first
    }
}
