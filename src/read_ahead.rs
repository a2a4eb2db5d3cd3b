//! Tells the system which parts of a mapped file are about to be read.
//!
//! A page fault waits for one read at a time, and brings in a large window around a row that is
//! wanted alone. Asking first keeps the disk's queue full, with the wanted pages only. Each request
//! is a system call, so none is made unless the process has lately read from a disk.

use std::ops::Range;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicI64, AtomicU32, Ordering::Relaxed};

use rayon::prelude::*;

/// Faults bring in an array this small about as fast.
const SMALL_BYTES: usize = 32 << 20;
/// More calls than a step makes, so that one cold array keeps read-ahead on for the next step.
const PATIENCE: u32 = 16;

/// Starts reading the ranges of `array` that `wanted` gives for each node. It changes no result.
pub fn read_ahead<T: Sync, Ranges: IntoIterator<Item = Range<usize>>>(
    array: &[T],
    nodes: &[u32],
    wanted: impl Fn(u32) -> Ranges + Sync,
) {
    static ENABLED: LazyLock<bool> =
        LazyLock::new(|| std::env::var_os("VRGNN_READ_AHEAD").is_none_or(|value| value != "0"));
    if size_of_val(array) > SMALL_BYTES && *ENABLED && disk_is_in_use() {
        let ranges = nodes.par_iter().flat_map_iter(|&node| wanted(node));
        ranges.for_each(|range| request(&array[range]));
    }
}

/// Where a matrix with rows of this length keeps a node's.
pub fn row(node: u32, stride: usize) -> Range<usize> {
    node as usize * stride..(node as usize + 1) * stride
}

fn disk_is_in_use() -> bool {
    static BLOCKS_READ: AtomicI64 = AtomicI64::new(0);
    static CALLS_LEFT: AtomicU32 = AtomicU32::new(0);
    // SAFETY: zeros are a valid `rusage`, and the call only overwrites it.
    let usage = unsafe {
        let mut usage: libc::rusage = std::mem::zeroed();
        libc::getrusage(libc::RUSAGE_SELF, &mut usage);
        usage
    };
    if BLOCKS_READ.swap(usage.ru_inblock, Relaxed) != usage.ru_inblock {
        CALLS_LEFT.store(PATIENCE, Relaxed);
    }
    CALLS_LEFT.fetch_update(Relaxed, Relaxed, |left| left.checked_sub(1)).is_ok()
}

fn request<T>(part: &[T]) {
    // SAFETY: this only reads a constant of the system.
    static PAGE: LazyLock<usize> =
        LazyLock::new(|| unsafe { libc::sysconf(libc::_SC_PAGESIZE) as usize });
    let before = part.as_ptr().addr() % *PAGE;
    let start = part.as_ptr().wrapping_byte_sub(before).cast_mut().cast();
    // SAFETY: the pages hold `part`, and this advice changes no contents.
    unsafe { libc::madvise(start, before + size_of_val(part), libc::MADV_WILLNEED) };
}
