//! Scores a task's queries against all candidates, a few candidates at a time.
//!
//! The queries are packed once, and the candidates are read where they lie.

use std::ops::Range;

use super::Cpu;
use super::panels::Packer;
use crate::backend::{Matrix, Queries, Values};

/// Their panels and a tile of scores stay in the second-level cache.
pub const TASK_QUERIES: usize = 128;
const TILE_CANDIDATES: usize = 48;

pub fn floats(matrix: &Matrix<Cpu>) -> &[f32] {
    let Values::F32(values) = &matrix.values else { unreachable!("embeddings are float32") };
    values
}

impl Queries<'_, Cpu> {
    pub(super) fn scratch_len(&self) -> usize {
        Packer::cells(self.rows.stride(), TASK_QUERIES) + TILE_CANDIDATES * TASK_QUERIES
    }

    /// Gives `take` each candidate in ascending order, with its score for each of these queries and
    /// for some padding. The score is NaN where the candidate is left out.
    #[inline(always)]
    pub(super) fn for_each_candidate(
        &self,
        packer: Packer,
        queries: Range<usize>,
        scratch: &mut [f32],
        mut take: impl FnMut(u32, &[f32]),
    ) {
        let stride = self.rows.stride();
        let (scores, cells) = scratch.split_at_mut(TILE_CANDIDATES * TASK_QUERIES);
        let rows = &floats(self.rows)[queries.start * stride..queries.end * stride];
        let panels = packer.pack_transposed(rows, stride, cells);
        let columns = panels.columns();
        let mut left_out = Vec::from_iter(queries.map(|query| self.left_out.of_row(query)));
        for first in self.candidates.clone().step_by(TILE_CANDIDATES) {
            let count = TILE_CANDIDATES.min((self.candidates.end - first) as usize);
            let scores = &mut scores[..count * columns];
            let candidates = &floats(self.embeddings)[first as usize * stride..];
            panels.multiply(candidates, [stride, 1], scores, false);
            for (column, rest) in left_out.iter_mut().enumerate() {
                while let [node, later @ ..] = rest
                    && ((node - first) as usize) < count
                {
                    scores[(node - first) as usize * columns + column] = f32::NAN;
                    *rest = later;
                }
            }
            for (node, scores) in (first..).zip(scores.chunks_exact(columns)) {
                take(node, scores);
            }
        }
    }
}
