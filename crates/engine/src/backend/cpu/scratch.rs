//! A bound on the memory that the operations take for themselves.

use super::gemm::BLOCK_ROWS;
use super::gemm_weight_gradient::{DENSE_DEPTH, GROUP_COLUMNS, MOST_SLABS};
use super::sliced_sum;

/// The most scratch that the threads share, apart from packed weights.
pub const SHARED_FLOATS: usize = 2 << 20;

/// For rows of at most `width`, and this many parameters.
pub fn scratch_bytes(width: usize, parameters: usize) -> usize {
    let wanted = if width < sliced_sum::NARROWEST {
        parameters.saturating_mul(MOST_SLABS)
    } else {
        usize::MAX
    };
    let shared = wanted.min(SHARED_FLOATS).saturating_add(parameters) + 64 * width;
    let of_thread = (3 * BLOCK_ROWS + 6) * width + 2 * DENSE_DEPTH * GROUP_COLUMNS;
    shared.saturating_add(rayon::current_num_threads() * of_thread).saturating_mul(4)
}
