//! Cuts a matrix into the strips of `kernels/common/strips.cuh`.

use super::Cuda;
use super::kernels::{STRIP_ROWS, Strips};
use super::launch::Work;
use super::sum_partials::Splits;
use crate::backend::Rows;

/// One wave on an H100, whose 132 multiprocessors hold two blocks each. It is a constant so that the
/// sums are the same on every device.
const MOST_STRIPS: usize = 264;

/// The threads that span a panel.
fn lanes(stride: usize) -> usize {
    (stride / 8).next_power_of_two().min(32)
}

fn panels(stride: usize) -> usize {
    stride.div_ceil(8 * lanes(stride))
}

pub fn strip_splits(rows: usize, stride: usize) -> Splits {
    Splits::new(rows, STRIP_ROWS, (MOST_STRIPS / panels(stride).max(1)).max(1))
}

impl Strips {
    pub fn new(rows: Rows<Cuda>, stride: usize) -> Self {
        Strips {
            rows: rows.into(),
            stride: stride as u32,
            lanes: lanes(stride) as u32,
            splits: strip_splits(rows.capacity, stride).count as u32,
        }
    }

    pub fn work(&self) -> Work {
        Work::Blocks(self.splits as usize * panels(self.stride as usize))
    }
}
