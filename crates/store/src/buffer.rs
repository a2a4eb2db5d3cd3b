//! A vector that moves to a mapped file once it is large, so that the disk and not the memory
//! bounds its size. The kernel writes such pages back and reclaims them as it needs.

use std::fs::File;
use std::ops::{Deref, DerefMut};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use bytemuck::Pod;
use indicatif::HumanBytes;
use memmap2::MmapMut;

use super::Array;
use super::element::{Element, HEADER_BYTES, header};
use crate::host::prefer_huge_pages;

/// When buffers move to files, and where.
#[derive(Clone)]
pub struct Spill {
    pub folder: PathBuf,
    /// The most bytes that one buffer keeps in memory.
    pub above: usize,
}

impl Default for Spill {
    /// Never.
    fn default() -> Self {
        Spill { folder: PathBuf::new(), above: usize::MAX }
    }
}

impl Spill {
    /// For this many buffers that share the allowance of one.
    pub fn shared_by(&self, buffers: usize) -> Self {
        Spill { folder: self.folder.clone(), above: (self.above / buffers.max(1)).max(16 << 10) }
    }

    pub fn empty<T>(&self) -> Buffer<T> {
        Buffer { storage: Storage::Memory(Vec::new()), spill: self.clone() }
    }

    pub fn zeros<T: Pod>(&self, length: usize) -> Result<Buffer<T>> {
        self.create(length, &[], || tempfile::tempfile_in(&self.folder))
    }

    pub fn collect<T: Pod>(&self, values: impl IntoIterator<Item = T>) -> Result<Buffer<T>> {
        let mut buffer = self.empty();
        values.into_iter().try_for_each(|value| buffer.push(value))?;
        Ok(buffer)
    }

    /// Zeros that become the store's file of this name. If they spill, that file is written in place.
    pub fn array<T: Element>(&self, name: &str, shape: &[usize]) -> Result<Buffer<T>> {
        let length = shape.iter().fold(1, |length: usize, &side| length.saturating_mul(side));
        self.create(length, &header(T::DTYPE, shape), || File::create_new(self.folder.join(name)))
    }

    fn create<T: Pod>(
        &self,
        length: usize,
        header: &[u8],
        open: impl FnOnce() -> std::io::Result<File>,
    ) -> Result<Buffer<T>> {
        let bytes = length.saturating_mul(size_of::<T>());
        let storage = if bytes <= self.above {
            let mut values = bytemuck::zeroed_vec(length);
            prefer_huge_pages(bytemuck::cast_slice_mut(&mut values));
            Storage::Memory(values)
        } else {
            let file =
                open().with_context(|| format!("cannot write to {}", self.folder.display()))?;
            let mut map = self.map(&file, 0, bytes)?;
            map[..header.len()].copy_from_slice(header);
            Storage::File { file, map, length }
        };
        Ok(Buffer { storage, spill: self.clone() })
    }

    /// Grows a file from `held` to `bytes` bytes after the header, and maps it.
    fn map(&self, file: &File, held: usize, bytes: usize) -> Result<MmapMut> {
        ensure_room(&self.folder, (bytes - held) as u64, "one of the arrays")?;
        let map = || {
            reserve_blocks(file, (HEADER_BYTES + bytes) as u64)?;
            // SAFETY: the file is this buffer's own, in a folder that no other process writes to.
            unsafe { MmapMut::map_mut(file) }
        };
        map().with_context(|| {
            format!("cannot write {} to {}", HumanBytes(bytes as u64), self.folder.display())
        })
    }
}

/// Grows a file to `length` bytes of real blocks, so that a full disk is an error here and not a
/// signal when a mapping of the file is written.
#[cfg(target_os = "linux")]
pub fn reserve_blocks(file: &File, length: u64) -> std::io::Result<()> {
    use std::os::fd::AsRawFd;
    let start = file.metadata()?.len();
    if length <= start {
        return Ok(());
    }
    let added = (length - start).try_into().map_err(|_| std::io::ErrorKind::FileTooLarge)?;
    // Unlike `fallocate`, this writes to each block where the file system cannot reserve them.
    // SAFETY: the descriptor is open, and the call touches no memory of ours.
    match unsafe { libc::posix_fallocate(file.as_raw_fd(), start as libc::off_t, added) } {
        0 => Ok(()),
        error => Err(std::io::Error::from_raw_os_error(error)),
    }
}

#[cfg(not(target_os = "linux"))]
pub fn reserve_blocks(file: &File, length: u64) -> std::io::Result<()> {
    fs4::FileExt::allocate(file, length)
}

/// Refuses to begin writing to `path` what its disk has no room for.
pub fn ensure_room(path: &Path, bytes: u64, what: &str) -> Result<()> {
    let free =
        fs4::available_space(path).with_context(|| format!("cannot read {}", path.display()))?;
    ensure!(
        bytes <= free,
        "{what} needs {}, but the disk of {} has {} free; make room, or write to another disk",
        HumanBytes(bytes),
        path.parent().unwrap_or(path).display(),
        HumanBytes(free)
    );
    Ok(())
}

pub struct Buffer<T> {
    storage: Storage<T>,
    spill: Spill,
}

enum Storage<T> {
    Memory(Vec<T>),
    /// The values follow the room for a `.npy` header.
    File {
        file: File,
        map: MmapMut,
        length: usize,
    },
}

impl<T: Pod> Buffer<T> {
    #[inline]
    pub fn push(&mut self, value: T) -> Result<()> {
        self.extend(&[value])
    }

    #[inline]
    pub fn extend(&mut self, added: &[T]) -> Result<()> {
        if self.len() + added.len() > self.capacity() {
            self.grow(self.len() + added.len())?;
        }
        match &mut self.storage {
            Storage::Memory(values) => values.extend_from_slice(added),
            Storage::File { map, length, .. } => {
                map[HEADER_BYTES + *length * size_of::<T>()..][..size_of_val(added)]
                    .copy_from_slice(bytemuck::cast_slice(added));
                *length += added.len();
            }
        }
        Ok(())
    }

    fn capacity(&self) -> usize {
        match &self.storage {
            Storage::Memory(values) => values.capacity(),
            Storage::File { map, .. } => (map.len() - HEADER_BYTES) / size_of::<T>(),
        }
    }

    #[cold]
    fn grow(&mut self, needed: usize) -> Result<()> {
        let (in_memory, ample) = (self.spill.above / size_of::<T>(), needed + needed / 2);
        match &mut self.storage {
            Storage::Memory(values) if needed <= in_memory => {
                values.reserve_exact(ample.min(in_memory) - values.len())
            }
            Storage::Memory(values) => {
                let mut moved = self.spill.zeros(ample)?;
                moved[..values.len()].copy_from_slice(values);
                if let Storage::File { length, .. } = &mut moved.storage {
                    *length = values.len();
                }
                *self = moved;
            }
            Storage::File { file, map, .. } => {
                *map = self.spill.map(file, map.len() - HEADER_BYTES, ample * size_of::<T>())?
            }
        }
        Ok(())
    }

    pub fn into_array(self) -> Result<Array<T>> {
        match self.storage {
            Storage::Memory(values) => Ok(values.into()),
            Storage::File { file, map, length } => {
                drop(map);
                file.set_len((HEADER_BYTES + length * size_of::<T>()) as u64)?;
                // SAFETY: as in `Spill::map`, and nothing writes to the file from here on.
                Array::mapped(unsafe { memmap2::Mmap::map(&file) }?, HEADER_BYTES)
                    .context("a mapping is misaligned")
            }
        }
    }
}

impl<T> Default for Buffer<T> {
    fn default() -> Self {
        Vec::new().into()
    }
}

impl<T> From<Vec<T>> for Buffer<T> {
    fn from(values: Vec<T>) -> Self {
        Buffer { storage: Storage::Memory(values), spill: Spill::default() }
    }
}

impl<T: Pod> Deref for Buffer<T> {
    type Target = [T];

    #[inline]
    fn deref(&self) -> &[T] {
        match &self.storage {
            Storage::Memory(values) => values,
            Storage::File { map, length, .. } => {
                bytemuck::cast_slice(&map[HEADER_BYTES..][..length * size_of::<T>()])
            }
        }
    }
}

impl<T: Pod> DerefMut for Buffer<T> {
    #[inline]
    fn deref_mut(&mut self) -> &mut [T] {
        match &mut self.storage {
            Storage::Memory(values) => values,
            Storage::File { map, length, .. } => {
                bytemuck::cast_slice_mut(&mut map[HEADER_BYTES..][..*length * size_of::<T>()])
            }
        }
    }
}

/// Cuts `values` into consecutive pieces of these lengths, for threads to fill.
pub fn pieces<T>(mut values: &mut [T], lengths: impl IntoIterator<Item = usize>) -> Vec<&mut [T]> {
    lengths
        .into_iter()
        .map(|length| values.split_off_mut(..length).expect("the lengths fit"))
        .collect()
}
