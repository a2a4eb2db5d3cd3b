//! The conversion to `kernels/common/score_tiles.cuh`.

use super::Cuda;
use super::kernels::{self, SMALL_TILE};
use super::launch::Work;
use crate::backend::{Precision, Queries};

impl Queries<'_, Cuda> {
    pub(super) fn input(&self) -> (kernels::Queries, Work) {
        assert_eq!(self.rows.width, self.embeddings.width);
        let queries = kernels::Queries {
            count: self.count as u32,
            rows: self.rows.input(Precision::F32, self.count),
            embeddings: self.embeddings.input(Precision::F32, self.candidates.end as usize),
            first_candidate: self.candidates.start,
            candidates_end: self.candidates.end,
            left_out: self.left_out.input(self.count),
        };
        (queries, Work::Blocks(self.count.div_ceil(SMALL_TILE as usize)))
    }
}
