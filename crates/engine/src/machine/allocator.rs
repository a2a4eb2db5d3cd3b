//! Counts the host memory that the process allocates.

use std::alloc::{GlobalAlloc, Layout, System};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

static HELD: AtomicUsize = AtomicUsize::new(0);
static PEAK: AtomicUsize = AtomicUsize::new(0);

/// The system's allocator, counted. The counts stay 0 unless a program installs it.
pub struct CountingAllocator;

impl CountingAllocator {
    pub fn held() -> u64 {
        HELD.load(Relaxed) as u64
    }

    pub fn peak() -> u64 {
        PEAK.load(Relaxed) as u64
    }

    pub fn reset_peak() {
        PEAK.store(HELD.load(Relaxed), Relaxed);
    }

    /// Runs `work`, and leaves what it allocates and frees again out of the peak.
    pub fn apart_from_peak<T>(work: impl FnOnce() -> T) -> T {
        let peak = PEAK.load(Relaxed);
        let result = work();
        PEAK.store(peak.max(HELD.load(Relaxed)), Relaxed);
        result
    }

    fn count(block: *mut u8, before: usize, after: usize) -> *mut u8 {
        if !block.is_null() {
            let change = after.wrapping_sub(before);
            let held = HELD.fetch_add(change, Relaxed).wrapping_add(change);
            if held > PEAK.load(Relaxed) {
                PEAK.fetch_max(held, Relaxed);
            }
        }
        block
    }
}

// SAFETY: every call goes to the system's allocator unchanged.
unsafe impl GlobalAlloc for CountingAllocator {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller's contract is the system allocator's.
        Self::count(unsafe { System.alloc(layout) }, 0, layout.size())
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        // SAFETY: as in `alloc`.
        Self::count(unsafe { System.alloc_zeroed(layout) }, 0, layout.size())
    }

    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        // SAFETY: as in `alloc`.
        Self::count(unsafe { System.realloc(block, layout, size) }, layout.size(), size)
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        HELD.fetch_sub(layout.size(), Relaxed);
        // SAFETY: as in `alloc`.
        unsafe { System.dealloc(block, layout) }
    }
}
