//! Where a data set under construction keeps its arrays: small ones in memory, large ones in
//! mapped files, so that the disk and not the memory bounds its size.

use std::fs::File;
use std::ops::{Deref, DerefMut};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use bytemuck::Pod;
use indicatif::HumanBytes;
use memmap2::MmapMut;

use super::element::{Element, HEADER_BYTES, header};
use super::{Array, Features, padded};

pub struct Workspace {
    /// The store that is being written.
    pub folder: PathBuf,
    /// An array of more bytes than this goes to a file.
    pub spill_above: u64,
}

impl Workspace {
    pub fn in_memory() -> Self {
        Workspace { folder: PathBuf::new(), spill_above: u64::MAX }
    }

    pub fn in_folder(folder: &Path) -> Self {
        Workspace { folder: folder.to_owned(), spill_above: 256 << 20 }
    }

    /// Zeros that are gone once dropped.
    pub(super) fn scratch<T: Pod>(&self, length: usize) -> Result<Buffer<T>> {
        self.buffer(length, &[], || tempfile::tempfile_in(&self.folder))
    }

    /// Zeros that become the store's file of this name. If they spill, that file is written in place.
    pub(super) fn array<T: Element>(&self, name: &str, shape: &[usize]) -> Result<Buffer<T>> {
        let length = shape.iter().fold(1, |length: usize, &side| length.saturating_mul(side));
        self.buffer(length, &header(T::DTYPE, shape), || File::create_new(self.folder.join(name)))
    }

    /// Features that `fill` writes into padded rows of zeros.
    pub(super) fn features(
        &self,
        nodes: usize,
        width: usize,
        fill: impl FnOnce(&mut [f32]) -> Result<()>,
    ) -> Result<Features> {
        let mut values = self.array(super::contents::FEATURES, &[nodes, padded(width)])?;
        fill(&mut values)?;
        Ok(Features { values: values.into_array()?, width })
    }

    fn buffer<T: Pod>(
        &self,
        length: usize,
        header: &[u8],
        create: impl FnOnce() -> std::io::Result<File>,
    ) -> Result<Buffer<T>> {
        let bytes = (length as u64).saturating_mul(size_of::<T>() as u64);
        if bytes <= self.spill_above {
            return Ok(Buffer::Memory(bytemuck::zeroed_vec(length)));
        }
        ensure_room(&self.folder, bytes, "one of the arrays")?;
        let map = || {
            let file = create()?;
            // With its blocks reserved, a full disk is an error here and not a signal on a later write.
            fs4::FileExt::allocate(&file, HEADER_BYTES as u64 + bytes)?;
            // SAFETY: the file is new, in a folder that no other process writes to.
            unsafe { MmapMut::map_mut(&file) }
        };
        let mut map = map().with_context(|| {
            format!("cannot write {} to {}", HumanBytes(bytes), self.folder.display())
        })?;
        map[..header.len()].copy_from_slice(header);
        Ok(Buffer::File(map))
    }
}

/// Refuses to begin writing what the disk has no room for.
pub(super) fn ensure_room(folder: &Path, bytes: u64, what: &str) -> Result<()> {
    let free = fs4::available_space(folder)
        .with_context(|| format!("cannot read {}", folder.display()))?;
    ensure!(
        bytes <= free,
        "{what} needs {}, but the disk of {} has {} free; make room, or write to another disk",
        HumanBytes(bytes),
        folder.display(),
        HumanBytes(free)
    );
    Ok(())
}

pub(super) enum Buffer<T> {
    Memory(Vec<T>),
    File(MmapMut),
}

impl<T> Default for Buffer<T> {
    fn default() -> Self {
        Buffer::Memory(Vec::new())
    }
}

impl<T: Pod> Buffer<T> {
    pub fn into_array(self) -> Result<Array<T>> {
        match self {
            Buffer::Memory(values) => Ok(values.into()),
            Buffer::File(map) => Array::mapped(map.make_read_only()?, HEADER_BYTES)
                .context("a mapping is misaligned"),
        }
    }
}

impl<T: Pod> Deref for Buffer<T> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        match self {
            Buffer::Memory(values) => values,
            Buffer::File(map) => bytemuck::cast_slice(&map[HEADER_BYTES..]),
        }
    }
}

impl<T: Pod> DerefMut for Buffer<T> {
    fn deref_mut(&mut self) -> &mut [T] {
        match self {
            Buffer::Memory(values) => values,
            Buffer::File(map) => bytemuck::cast_slice_mut(&mut map[HEADER_BYTES..]),
        }
    }
}

/// Cuts `values` into consecutive pieces of these lengths, for threads to fill.
pub(super) fn pieces<T>(
    mut values: &mut [T],
    lengths: impl IntoIterator<Item = usize>,
) -> Vec<&mut [T]> {
    lengths
        .into_iter()
        .map(|length| values.split_off_mut(..length).expect("the lengths fit"))
        .collect()
}
