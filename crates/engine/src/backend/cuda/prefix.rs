//! Scratch for `kernels/common/prefix.cuh`.

use super::Cuda;
use super::kernels::{Prefix, TILE};
use super::launch::Work;
use super::memory::PtrMut;

pub const ARRIVALS_BYTES: usize = size_of::<u32>();

/// The counter of `arrives_last`.
pub fn arrivals(cuda: &mut Cuda) -> PtrMut<u32> {
    cuda.zeroed_scratch("sparse arrivals", 1)
}

/// The last tile also holds the total, one past the items.
fn tiles(items: usize) -> usize {
    items / TILE as usize + 1
}

/// What [`prefix`] allocates.
pub fn prefix_bytes(items: usize) -> usize {
    (items + 1 + tiles(items)) * size_of::<u64>() + ARRIVALS_BYTES
}

/// Room for the prefix sums of up to `items` items, under two names, and the work of their scan.
pub fn prefix(cuda: &mut Cuda, names: [&'static str; 2], items: usize) -> (Prefix, Work) {
    assert!(items < (u32::MAX - TILE) as usize);
    let tiles = tiles(items);
    let prefix = Prefix {
        within: cuda.scratch(names[0], items + 1),
        tiles: cuda.scratch(names[1], tiles),
        arrivals: arrivals(cuda),
    };
    (prefix, Work::Blocks(tiles))
}
