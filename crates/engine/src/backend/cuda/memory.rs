//! Device memory: buffers, the addresses that kernels get, and scratch.

use std::borrow::Cow;
use std::marker::PhantomData;
use std::ops::Range;
use std::sync::Arc;

use anyhow::{Context, Result};
use cust::memory::DeviceBuffer;
use cust::sys;

use super::Cuda;
use super::device::Connection;
use super::driver::Checked;
use super::pinned::Pinned;
use crate::backend::{Element, Memory, Precision};

/// A kernel's `const T*`. The default is null.
#[repr(transparent)]
#[derive(Clone, Copy, Default)]
pub struct Ptr<T>(u64, PhantomData<T>);

/// A kernel's `T*`. The default is null.
#[repr(transparent)]
#[derive(Clone, Copy, Default)]
pub struct PtrMut<T>(u64, PhantomData<T>);

impl<T> Ptr<T> {
    pub fn cast<U>(self) -> Ptr<U> {
        Ptr(self.0, PhantomData)
    }
}

impl<T> PtrMut<T> {
    pub fn cast<U>(self) -> PtrMut<U> {
        PtrMut(self.0, PhantomData)
    }

    /// The address `count` elements further on.
    pub fn after(self, count: usize) -> Self {
        PtrMut(self.0 + (count * size_of::<T>()) as u64, PhantomData)
    }
}

impl<T> From<PtrMut<T>> for Ptr<T> {
    fn from(pointer: PtrMut<T>) -> Self {
        Ptr(pointer.0, PhantomData)
    }
}

pub enum Allocation {
    Device(DeviceBuffer<u8>),
    Pinned(Pinned),
}

pub struct Buffer<T> {
    /// `None` only while it is dropped.
    bytes: Option<Allocation>,
    len: usize,
    connection: Arc<Connection>,
    element: PhantomData<T>,
}

impl<T> Buffer<T> {
    pub(super) fn len(&self) -> usize {
        self.len
    }

    /// The address of element `start`, where `len` elements must exist.
    pub(super) fn address(&self, start: usize, len: usize) -> u64 {
        assert!(start + len <= self.len, "elements {start}+{len} of a buffer of {}", self.len);
        let base = match &self.bytes {
            Some(Allocation::Device(bytes)) => bytes.as_device_ptr().as_raw(),
            Some(Allocation::Pinned(pinned)) => pinned.address,
            None => 0,
        };
        base + (start * size_of::<T>()) as u64
    }

    /// Null if the buffer is empty.
    pub(super) fn ptr(&self) -> Ptr<T> {
        self.range(0, 0)
    }

    pub(super) fn ptr_mut(&mut self) -> PtrMut<T> {
        self.range_mut(0, 0)
    }

    /// For a kernel that reads `len` elements from `start` on.
    pub(super) fn range(&self, start: usize, len: usize) -> Ptr<T> {
        Ptr(self.address(start, len), PhantomData)
    }

    /// For a struct that serves both the kernel that writes these elements and those that read them.
    pub(super) fn shared_range(&self, start: usize, len: usize) -> PtrMut<T> {
        PtrMut(self.address(start, len), PhantomData)
    }

    pub(super) fn range_mut(&mut self, start: usize, len: usize) -> PtrMut<T> {
        PtrMut(self.address(start, len), PhantomData)
    }
}

impl<T: Element> Buffer<T> {
    /// The elements, if they are in host memory. Queued work may still use them.
    fn on_host(&self) -> Option<&[T]> {
        let Some(Allocation::Pinned(pinned)) = &self.bytes else { return None };
        Some(bytemuck::cast_slice(&pinned.bytes[..self.len * size_of::<T>()]))
    }

    fn on_host_mut(&mut self) -> Option<&mut [T]> {
        let Some(Allocation::Pinned(pinned)) = &mut self.bytes else { return None };
        Some(bytemuck::cast_slice_mut(&mut pinned.bytes[..self.len * size_of::<T>()]))
    }
}

impl<T> Drop for Buffer<T> {
    fn drop(&mut self) {
        match &mut *self.connection.unfreed.lock().unwrap() {
            Some(unfreed) => unfreed.extend(self.bytes.take()),
            None => {
                // Queued work may still use the memory. A failure shows again at the next wait.
                let _ = self.connection.wait();
                self.bytes = None;
            }
        }
    }
}

impl Memory for Cuda {
    type Buffer<T: Element> = Buffer<T>;

    fn precision(&self) -> Precision {
        self.precision
    }

    fn allocate<T: Element>(&mut self, len: usize) -> Result<Buffer<T>> {
        self.connection.enter()?;
        let size = len.saturating_mul(size_of::<T>());
        // SAFETY: the host reads these bytes only as plain data, for which any value is valid.
        let bytes = unsafe { DeviceBuffer::uninitialized(size) }.checked().with_context(|| {
            format!(
                "cannot allocate {size} bytes on {}: use a smaller batch or model, or --device cpu",
                self.name()
            )
        })?;
        Ok(self.buffer(Allocation::Device(bytes), len))
    }

    fn allocate_overflow<T: Element>(&mut self, len: usize) -> Result<Buffer<T>> {
        self.connection.enter()?;
        let pinned = Pinned::new(len.saturating_mul(size_of::<T>()))?;
        Ok(self.buffer(Allocation::Pinned(pinned), len))
    }

    fn allocate_inbox<T: Element>(&mut self, len: usize) -> Result<Buffer<T>> {
        self.allocate_overflow(len)
    }

    fn fill_bytes<T: Element>(&mut self, buffer: &mut Buffer<T>, byte: u8) {
        let (to, size) = (buffer.address(0, 0), buffer.len * size_of::<T>());
        if size > 0 {
            // SAFETY: the range is the buffer, which outlives queued work.
            self.queue("fill", |stream| unsafe { sys::cuMemsetD8Async(to, byte, size, stream) });
        }
    }

    fn copy<T: Element>(&mut self, from: &Buffer<T>, to: &mut Buffer<T>) {
        assert_eq!(from.len, to.len);
        self.copy_part((from, 0..from.len), to, 0);
    }

    fn copy_part<T: Element>(
        &mut self,
        (from, part): (&Buffer<T>, Range<usize>),
        to: &mut Buffer<T>,
        start: usize,
    ) {
        let size = part.len() * size_of::<T>();
        let from = from.address(part.start, part.len());
        let to = to.address(start, part.len());
        if size > 0 {
            // SAFETY: the ranges lie in two distinct buffers, which outlive queued work.
            self.queue("copy", |stream| unsafe {
                sys::cuMemcpyDtoDAsync_v2(to, from, size, stream)
            });
        }
    }

    fn write<T: Element>(
        &mut self,
        buffer: &mut Buffer<T>,
        start: usize,
        values: &[T],
    ) -> Result<()> {
        if let Some(cells) = buffer.on_host_mut() {
            self.finish()?;
            cells[start..][..values.len()].copy_from_slice(values);
            return Ok(());
        }
        let (to, size) = (buffer.address(start, values.len()), size_of_val(values));
        // SAFETY: `address` checked the range, and `transfer` waits while `values` is borrowed.
        self.transfer(size, |stream| unsafe {
            sys::cuMemcpyHtoDAsync_v2(to, values.as_ptr().cast(), size, stream)
        })
    }

    fn write_with<T: Element>(
        &mut self,
        buffer: &mut Buffer<T>,
        range: Range<usize>,
        fill: impl FnOnce(&mut [T]),
    ) -> Result<()> {
        let size = range.len() * size_of::<T>();
        let kept = self.outbox.take().filter(|outbox| outbox.len >= size);
        let mut outbox = kept.map_or_else(|| self.allocate_overflow(size), Ok)?;
        let bytes = outbox.on_host_mut().expect("overflow memory is the host's");
        let values = bytemuck::cast_slice_mut(&mut bytes[..size]);
        fill(values);
        let written = self.write(buffer, range.start, values);
        self.outbox = Some(outbox);
        written
    }

    fn read<T: Element>(&mut self, buffer: &Buffer<T>, len: usize) -> Result<Vec<T>> {
        self.inspect(buffer, len).map(Cow::into_owned)
    }

    fn inspect<'a, T: Element>(
        &mut self,
        buffer: &'a Buffer<T>,
        len: usize,
    ) -> Result<Cow<'a, [T]>> {
        if let Some(cells) = buffer.on_host() {
            // Work that writes to the buffer cannot be queued while it is borrowed.
            return self.finish().map(|()| Cow::Borrowed(&cells[..len]));
        }
        let (from, size) = (buffer.address(0, len), len * size_of::<T>());
        let mut values: Vec<T> = bytemuck::zeroed_vec(len);
        // SAFETY: `address` checked the range, and `transfer` waits while `values` is borrowed.
        self.transfer(size, |stream| unsafe {
            sys::cuMemcpyDtoHAsync_v2(values.as_mut_ptr().cast(), from, size, stream)
        })?;
        Ok(Cow::Owned(values))
    }
}

impl Cuda {
    fn buffer<T>(&self, bytes: Allocation, len: usize) -> Buffer<T> {
        let connection = self.connection.clone();
        Buffer { bytes: Some(bytes), len, connection, element: PhantomData }
    }

    fn transfer(
        &mut self,
        size: usize,
        call: impl FnOnce(sys::CUstream) -> sys::CUresult,
    ) -> Result<()> {
        assert!(self.recorded_scratch.is_none(), "the host's memory cannot be part of a recording");
        // The copy itself may block, where it could not notice the death of another rank.
        if self.connection.ranks.get().is_some() {
            self.finish()?;
        }
        if size > 0 {
            self.queue("transfer", call);
        }
        self.finish()
    }

    /// At least `len` elements that are valid until the next call with this name, contents
    /// unspecified. Scratch grows by replacement, and a recording keeps alive what it was given.
    pub(super) fn scratch<T: Element>(&mut self, name: &'static str, len: usize) -> PtrMut<T> {
        self.named_scratch(name, len * size_of::<T>(), false).cast()
    }

    /// Scratch whose first `zeros` elements are set to zero, in the order of the stream.
    pub(super) fn scratch_with_zeros<T: Element>(
        &mut self,
        name: &'static str,
        len: usize,
        zeros: usize,
    ) -> PtrMut<T> {
        let scratch = self.scratch::<T>(name, len);
        let bytes = zeros.min(len) * size_of::<T>();
        // SAFETY: the range lies in the scratch, and nothing is queued if that could not be allocated.
        self.queue("a reset", |stream| unsafe {
            sys::cuMemsetD8Async(scratch.0, 0, bytes, stream)
        });
        scratch
    }

    /// Scratch that is zero at first, and that each operation must leave zero.
    pub(super) fn zeroed_scratch<T: Element>(
        &mut self,
        name: &'static str,
        len: usize,
    ) -> PtrMut<T> {
        self.named_scratch(name, len * size_of::<T>(), true).cast()
    }

    /// The bytes of scratch that the operations so far have left allocated, outside recordings.
    pub fn scratch_bytes(&self) -> usize {
        self.scratch.values().map(|buffer| buffer.len).sum()
    }

    fn named_scratch(&mut self, name: &'static str, size: usize, zeroed: bool) -> PtrMut<u8> {
        // The two sides of an overlap run at once, so each has its own.
        let key = (name, self.on_branch);
        if self.scratch.get(&key).is_none_or(|buffer| buffer.len < size) {
            self.scratch.remove(&key);
            match self.allocate_scratch(size, zeroed) {
                Ok(buffer) => self.scratch.insert(key, Arc::new(buffer)),
                Err(error) => {
                    // Nothing is launched after a failure, so no kernel sees this null.
                    self.fail(error);
                    return PtrMut::default();
                }
            };
        }
        let buffer = &self.scratch[&key];
        if let Some(recorded) = &mut self.recorded_scratch {
            recorded.push(buffer.clone());
        }
        PtrMut(buffer.address(0, size), PhantomData)
    }

    fn allocate_scratch(&mut self, size: usize, zeroed: bool) -> Result<Buffer<u8>> {
        let buffer = self.allocate(size)?;
        if zeroed && size > 0 {
            let stream = &self.connection.setup_stream;
            // SAFETY: the range is the buffer, and nothing else knows of it until the wait is over.
            unsafe { sys::cuMemsetD8Async(buffer.address(0, size), 0, size, stream.0) }
                .checked()?;
            stream.wait()?;
        }
        Ok(buffer)
    }
}
