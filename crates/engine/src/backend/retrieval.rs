//! Operands of the operations that score some nodes against all candidates, and never hold all the scores.

use std::ops::Range;

use super::{Edges, Matrix, Memory};

/// A pair's score is the dot product of its rows, summed in the order of the columns.
pub struct Queries<'a, M: Memory> {
    /// At least one. Both matrices are float32 in every precision.
    pub count: usize,
    pub rows: &'a Matrix<M>,
    /// By node.
    pub embeddings: &'a Matrix<M>,
    pub candidates: Range<u32>,
    /// For each query, the candidates that do not count for it, in ascending order.
    pub left_out: &'a Edges<M>,
}

/// Gives each query `k` entries, in no order: those of its best candidates, and zeros if they are too few.
pub struct TopK<'a, M: Memory> {
    pub queries: Queries<'a, M>,
    pub k: usize,
    pub best: &'a mut M::Buffer<u64>,
}

/// A candidate with its score.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Scored {
    pub node: u32,
    pub score: f32,
}

const SIGN: u32 = 1 << 31;

impl Scored {
    /// A number that is larger for a higher score, and on a tie for a lower node.
    #[inline(always)]
    pub fn entry(self) -> u64 {
        // The addition makes 0 of −0.
        let bits = (self.score + 0.0).to_bits();
        let ordered = if bits & SIGN == 0 { bits | SIGN } else { !bits };
        u64::from(ordered) << 32 | u64::from(!self.node)
    }

    /// `None` for a zero.
    #[inline(always)]
    pub fn of(entry: u64) -> Option<Self> {
        let ordered = (entry >> 32) as u32;
        let bits = if ordered & SIGN == 0 { !ordered } else { ordered & !SIGN };
        (entry != 0).then_some(Scored { node: !(entry as u32), score: f32::from_bits(bits) })
    }
}

/// A node with more links to rank takes several queries.
pub const QUERY_LINKS: usize = 32;

/// A link's rank is the number of its query's candidates that score at least as high as its target.
pub struct RankLinks<'a, M: Memory> {
    pub queries: Queries<'a, M>,
    /// [`QUERY_LINKS`] for each query, of which the last may be [`NONE`](super::NONE).
    pub targets: &'a M::Buffer<u32>,
    /// One for each of those, and 0 where that is none.
    pub ranks: &'a mut M::Buffer<u32>,
}
