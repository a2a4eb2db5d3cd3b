//! Tells the system which parts of a mapped file are about to be read.
//!
//! A page fault waits for one read at a time. Asking first keeps the disk's queue full. Each request
//! is a system call, so none is made unless the process has lately read from a disk.

use std::ops::Range;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicI64, AtomicU32, AtomicU64, Ordering::Relaxed};

use rayon::prelude::*;

/// Faults bring in an array this small about as fast.
const SMALL_BYTES: usize = 32 << 20;
/// The most that Linux, as it is usually set up, reads for one request.
const LARGE_WINDOW_BYTES: usize = 128 << 10;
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
        let window = window_bytes(size_of_val(array));
        let ranges = nodes.par_iter().flat_map_iter(|&node| wanted(node));
        for_each_window(array, ranges, window, |address| {
            let pages = std::ptr::without_provenance_mut(address);
            // SAFETY: this advice changes no contents, even where a window passes the array's ends.
            unsafe { libc::madvise(pages, window, libc::MADV_WILLNEED) };
        });
    }
}

/// Visits, once each, the address of every aligned window that holds a part of these ranges.
pub fn for_each_window<T>(
    array: &[T],
    ranges: impl ParallelIterator<Item = Range<usize>>,
    window: usize,
    visit: impl Fn(usize) + Sync,
) {
    let start = array.as_ptr().addr();
    let (first, end) = (start / window, (start + size_of_val(array)).div_ceil(window));
    let seen = Vec::from_iter((0..(end - first).div_ceil(64)).map(|_| AtomicU64::new(0)));
    ranges.filter(|range| !range.is_empty()).for_each(|range| {
        let [from, to] = [range.start, range.end].map(|index| start + index * size_of::<T>());
        for index in from / window..to.div_ceil(window) {
            let bit = 1 << ((index - first) % 64);
            if seen[(index - first) / 64].fetch_or(bit, Relaxed) & bit == 0 {
                visit(index * window);
            }
        }
    });
}

/// An array that the file cache can keep is read in large windows, since the rest of each will be
/// wanted later and costs little more. Around a row of a larger one, it would be evicted unread.
fn window_bytes(array_bytes: usize) -> usize {
    static FREE: LazyLock<u64> = LazyLock::new(crate::host::free_memory);
    // SAFETY: this only reads a constant of the system.
    let page = unsafe { libc::sysconf(libc::_SC_PAGESIZE) as usize };
    if array_bytes as u64 <= *FREE / 3 { LARGE_WINDOW_BYTES } else { page }
}

/// Where a matrix with rows of this length keeps a node's.
#[inline]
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
