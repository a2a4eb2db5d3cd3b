//! Advice to the kernel about memory.

/// For memory that is read at random, which with small pages misses the TLB every time.
pub fn prefer_huge_pages(memory: &mut [u8]) {
    const HUGE_PAGE: usize = 2 << 20;
    let skip = memory.as_ptr().align_offset(HUGE_PAGE).min(memory.len());
    let pages = memory[skip..].as_chunks_mut::<HUGE_PAGE>().0;
    #[cfg(target_os = "linux")]
    if !pages.is_empty() {
        // SAFETY: the range is ours, and this advice changes no contents.
        unsafe {
            libc::madvise(pages.as_mut_ptr().cast(), size_of_val(pages), libc::MADV_HUGEPAGE)
        };
    }
    let _ = pages;
}
