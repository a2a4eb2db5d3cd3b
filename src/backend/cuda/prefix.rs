//! Scratch for `kernels/common/prefix.cuh`.

use super::Cuda;
use super::kernels::{Prefix, TILE};
use super::launch::Work;
use super::memory::PtrMut;

/// The counter of `arrives_last`.
pub fn arrivals(cuda: &mut Cuda) -> PtrMut<u32> {
    cuda.zeroed_scratch("sparse arrivals", 1)
}

/// Room for the prefix sums of up to `items` items, under two names, and the work of their scan.
pub fn prefix(cuda: &mut Cuda, names: [&'static str; 2], items: usize) -> (Prefix, Work) {
    assert!(items < (u32::MAX - TILE) as usize);
    let tiles = items / TILE as usize + 1;
    let prefix = Prefix {
        within: cuda.scratch(names[0], items + 1),
        tiles: cuda.scratch(names[1], tiles),
        arrivals: arrivals(cuda),
    };
    (prefix, Work::Blocks(tiles))
}
