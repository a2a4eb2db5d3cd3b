//! Host memory: aligned on the heap, mapped from a temporary file, or borrowed from a data set.

use std::ops::{Deref, DerefMut};
use std::path::PathBuf;
use std::ptr::NonNull;

use anyhow::{Context, Result, anyhow};
use memmap2::MmapMut;
use vrgnn_store::{Array, reserve_blocks};

use crate::backend::Element;

pub(super) const CACHE_LINE: usize = 64;

/// Where temporary files go. The system's own folder for them is often in memory.
pub fn spill_folder() -> Result<PathBuf> {
    vrgnn_store::cache::folder("spill")
}

pub struct Buffer<T> {
    /// Points into `owner`, so that indexing costs no branch.
    values: NonNull<[T]>,
    owner: Owner<T>,
}

enum Owner<T> {
    Heap { _words: Vec<u64> },
    File { _map: MmapMut },
    Dataset { _array: Array<T> },
}

// SAFETY: `values` points into memory that `owner` keeps alive, and is borrowed by the usual rules.
unsafe impl<T: Element> Send for Buffer<T> {}
// SAFETY: as above.
unsafe impl<T: Element> Sync for Buffer<T> {}

impl<T: Element> Buffer<T> {
    /// Aligned by hand, because the allocator clears over-aligned memory eagerly, while most of a
    /// buffer that is sized for the worst case is never touched.
    pub(crate) fn zeroed(len: usize, alignment: usize) -> Result<Self> {
        let bytes = len.saturating_mul(size_of::<T>());
        let mut words: Vec<u64> =
            bytemuck::allocation::try_zeroed_vec(bytes / 8 + 1 + alignment / 8)
                .map_err(|()| anyhow!("the system refused {bytes} bytes of memory"))?;
        let skip = words.as_ptr().align_offset(alignment);
        let aligned = &mut bytemuck::cast_slice_mut::<u64, u8>(&mut words[skip..])[..bytes];
        vrgnn_store::host::prefer_huge_pages(aligned);
        let values = NonNull::from(bytemuck::cast_slice_mut::<u8, T>(aligned));
        Ok(Buffer { values, owner: Owner::Heap { _words: words } })
    }

    /// Zeros in a file without a name, which the system removes however the process ends. A shared
    /// mapping counts to no limit on memory, and its pages give way to the disk.
    pub(crate) fn spilled(len: usize) -> Result<Self> {
        let folder = spill_folder()?;
        let bytes = len.saturating_mul(size_of::<T>()) as u64;
        let map = || {
            let file = tempfile::tempfile_in(&folder)?;
            reserve_blocks(&file, bytes)?;
            // SAFETY: no other process can open the file.
            unsafe { MmapMut::map_mut(&file) }
        };
        map().map(Self::mapped).with_context(|| {
            format!(
                "cannot write {} to {}; make room, or set VRGNN_HOME to a folder on another disk",
                indicatif::HumanBytes(bytes),
                folder.display()
            )
        })
    }

    /// # Panics
    /// If the mapping is not whole elements.
    pub fn mapped(mut map: MmapMut) -> Self {
        let values = NonNull::from(bytemuck::cast_slice_mut::<u8, T>(&mut map));
        Buffer { values, owner: Owner::File { _map: map } }
    }

    pub(super) fn shared(array: &Array<T>) -> Self {
        Buffer { values: NonNull::from(&**array), owner: Owner::Dataset { _array: array.clone() } }
    }
}

impl<T> Deref for Buffer<T> {
    type Target = [T];

    #[inline(always)]
    fn deref(&self) -> &[T] {
        // SAFETY: `owner` keeps the values alive and in place.
        unsafe { self.values.as_ref() }
    }
}

impl<T> DerefMut for Buffer<T> {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut [T] {
        assert!(!matches!(self.owner, Owner::Dataset { .. }), "a shared buffer is never written");
        // SAFETY: the values are our own, and `self` is borrowed exclusively.
        unsafe { self.values.as_mut() }
    }
}

/// Working memory that grows to the largest request, so that later steps allocate nothing.
#[derive(Default)]
pub(super) struct Scratch(Vec<Line>);

#[derive(Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C, align(64))]
struct Line([f32; 16]);

impl Scratch {
    /// Contents unspecified.
    pub fn take(&mut self, len: usize) -> &mut [f32] {
        let lines = len.div_ceil(16);
        if self.0.len() < lines {
            self.0 = bytemuck::zeroed_vec(lines);
        }
        &mut bytemuck::cast_slice_mut(&mut self.0)[..len]
    }
}
