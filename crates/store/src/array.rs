//! A read-only array that is cheap to share, whether it is mapped from a file or held in memory.

use std::fmt;
use std::ops::Deref;
use std::sync::Arc;

use bytemuck::Pod;
use memmap2::Mmap;

#[derive(Clone)]
pub struct Array<T>(Storage<T>);

#[derive(Clone)]
enum Storage<T> {
    Owned(Arc<Vec<T>>),
    Mapped { map: Arc<Mmap>, start: usize },
}

impl<T: Pod> Array<T> {
    /// The bytes of `map` from `start` on, or `None` if they are not whole, aligned elements.
    pub fn mapped(map: Mmap, start: usize) -> Option<Self> {
        bytemuck::try_cast_slice::<u8, T>(map.get(start..)?).ok()?;
        Some(Array(Storage::Mapped { map: Arc::new(map), start }))
    }
}

impl<T> Array<T> {
    /// Takes a mapped array's pages out of the resident set. They come back if it is read again.
    pub fn release(&self) {
        if let Storage::Mapped { map, .. } = &self.0 {
            // SAFETY: the mapping is shared with its file, so dropping its pages changes no contents.
            let _ = unsafe { map.unchecked_advise(memmap2::UncheckedAdvice::DontNeed) };
        }
    }
}

impl<T: Pod + PartialEq> PartialEq for Array<T> {
    fn eq(&self, other: &Self) -> bool {
        **self == **other
    }
}

impl<T: Pod + fmt::Debug> fmt::Debug for Array<T> {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        (**self).fmt(formatter)
    }
}

impl<T> From<Vec<T>> for Array<T> {
    fn from(values: Vec<T>) -> Self {
        Array(Storage::Owned(Arc::new(values)))
    }
}

impl<T: Pod> Deref for Array<T> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        match &self.0 {
            Storage::Owned(values) => values,
            Storage::Mapped { map, start } => bytemuck::cast_slice(&map[*start..]),
        }
    }
}
