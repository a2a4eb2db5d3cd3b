//! One task's share of a product: packing and multiplying, a chunk of the depth at a time.

use std::ops::Range;

use super::super::lookahead::Layout;
use super::super::view::View;
use super::packing::{Depth, Operand, Side, packed_len};
use super::tiles::{Product, SIDE, Tiles};

/// The rows that share one pass over the weights.
pub const BLOCK_ROWS: usize = 4 * SIDE;
/// The most columns of either operand that one part of a weight's gradient has.
pub const GROUP_COLUMNS: usize = 8 * SIDE;

/// The depth that is multiplied at a time, of which [`SIDE`] indices take 24 KiB.
pub const CHUNK_DEPTH: usize = 12 * SIDE;

/// `depths` in chunks, none much shorter than the others.
pub fn chunks(depths: Range<usize>) -> impl Iterator<Item = Range<usize>> {
    let count = depths.len().div_ceil(CHUNK_DEPTH).max(1);
    let len = depths.len().div_ceil(count).next_multiple_of(SIDE).max(SIDE);
    depths.clone().step_by(len).map(move |first| first..depths.end.min(first + len))
}

/// The distance between rows of sums. A power of two would crowd a tile into few sets of the cache.
pub fn sums_stride(columns: usize) -> usize {
    columns.next_multiple_of(SIDE) + 16
}

/// The steps of a product of this shape, each of which can ask for some memory.
fn turns(lens: [usize; 3]) -> usize {
    lens.iter().map(|len| len.div_ceil(SIDE)).product()
}

/// A product of rows with weights, which are packed chunk after chunk.
pub struct RowProduct<'a> {
    pub left: Operand<'a>,
    pub weights: &'a [f32],
    pub columns: usize,
}

impl RowProduct<'_> {
    pub fn scratch_len(&self) -> usize {
        packed_len(BLOCK_ROWS, CHUNK_DEPTH) + BLOCK_ROWS * sums_stride(self.columns)
    }

    /// Gives the sums of up to [`BLOCK_ROWS`] rows. Meanwhile it asks for these rows of other matrices.
    pub fn multiply<'s>(
        &self,
        rows: Range<usize>,
        wanted: [(Layout, Range<usize>); 3],
        scratch: &'s mut [f32],
    ) -> &'s mut [f32] {
        let left = self.left;
        let depth = left.matrix.stride;
        let (packed, sums) = scratch.split_at_mut(packed_len(BLOCK_ROWS, CHUNK_DEPTH));
        let turns = turns([rows.len(), self.columns, depth]);
        let mut ahead = wanted.map(|(layout, rows)| layout.lookahead(rows, turns));
        let mut tiles = Tiles::claim();
        for depths in chunks(0..depth) {
            let product = Product {
                steps: depths.len().div_ceil(SIDE),
                left: left.pack(rows.clone(), depths.clone(), packed),
                right: &self.weights
                    [packed_len(self.columns, depths.start)..packed_len(self.columns, depths.end)],
                sums,
                sums_stride: sums_stride(self.columns),
                accumulate: depths.start > 0,
            };
            tiles.multiply(product, &mut ahead);
        }
        sums
    }
}

/// A part of a weight's gradient: some columns of the gradient by some of the input.
pub struct ColumnProduct<'a> {
    pub gradient: View<'a>,
    pub input: View<'a>,
}

impl ColumnProduct<'_> {
    fn operands(&self) -> [Operand<'_>; 2] {
        [(self.gradient, Side::Left), (self.input, Side::Right)].map(|(matrix, side)| Operand {
            matrix,
            depth: Depth::Down,
            side,
        })
    }

    fn packed_lens(&self) -> [usize; 2] {
        self.operands()
            .map(|operand| packed_len(operand.matrix.stride.min(GROUP_COLUMNS), CHUNK_DEPTH))
    }

    pub fn scratch_len(&self) -> usize {
        let [outputs, inputs] =
            [self.gradient.stride, self.input.stride].map(|len| len.min(GROUP_COLUMNS));
        self.packed_lens().iter().sum::<usize>()
            + outputs.next_multiple_of(SIDE) * sums_stride(inputs)
    }

    /// Gives the sums over some rows, with a row for each of `outputs`. `visit` gets the rows a chunk
    /// at a time, while they are in the cache.
    #[inline(always)]
    pub fn multiply<'s>(
        &self,
        rows: Range<usize>,
        [outputs, inputs]: [Range<usize>; 2],
        scratch: &'s mut [f32],
        mut visit: impl FnMut(Range<usize>),
    ) -> &'s [f32] {
        let [left, right] = self.operands();
        let [left_len, right_len] = self.packed_lens();
        let (packed_left, scratch) = scratch.split_at_mut(left_len);
        let (packed_right, sums) = scratch.split_at_mut(right_len);
        let mut tiles = Tiles::claim();
        for chunk in chunks(rows.clone()) {
            let turns = turns([outputs.len(), inputs.len(), chunk.len()]);
            let next = chunk.end..rows.end.min(chunk.end + chunk.len());
            let mut ahead = [(left, &outputs), (right, &inputs)].map(|(operand, columns)| {
                operand.matrix.layout().lookahead_of_part(next.clone(), columns.clone(), turns)
            });
            let product = Product {
                steps: chunk.len().div_ceil(SIDE),
                left: left.pack(outputs.clone(), chunk.clone(), packed_left),
                right: right.pack(inputs.clone(), chunk.clone(), packed_right),
                sums,
                sums_stride: sums_stride(inputs.len()),
                accumulate: chunk.start > rows.start,
            };
            visit(chunk);
            tiles.multiply(product, &mut ahead);
        }
        sums
    }
}
