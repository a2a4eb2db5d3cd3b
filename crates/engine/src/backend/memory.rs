//! Buffers and matrices on a device.

use std::borrow::Cow;
use std::ops::Range;

use anyhow::Result;
use bytemuck::Pod;
use half::bf16;
use rayon::prelude::*;
use serde::{Deserialize, Serialize};
use vrgnn_store::{Array, padded};

use super::cpu;

/// No node, row or slot.
pub const NONE: u32 = u32::MAX;

pub trait Element: Pod + Send + Sync {}
impl<T: Pod + Send + Sync> Element for T {}

/// A device's memory. It stands apart from its operations so that a run can be sized with none.
pub trait Memory: Sized {
    /// Whether it is the host's own.
    const IS_HOST: bool = false;

    type Buffer<T: Element>: Send + Sync;

    /// The type of activations, and of the weights that products read.
    fn precision(&self) -> Precision;

    /// Says what the allocations that follow are for.
    fn account_to(&mut self, _part: Part) {}

    /// Contents unspecified. `len` may be 0.
    fn allocate<T: Element>(&mut self, len: usize) -> Result<Self::Buffer<T>>;
    /// Zeros, in slower memory that operations can address but that is not the device's own:
    /// pinned host memory for a GPU, and a mapped temporary file for the CPU.
    fn allocate_overflow<T: Element>(&mut self, len: usize) -> Result<Self::Buffer<T>>;
    /// For results that are copied here, and that [`Memory::inspect`] then gives with no transfer:
    /// pinned host memory for a GPU. Contents unspecified.
    fn allocate_inbox<T: Element>(&mut self, len: usize) -> Result<Self::Buffer<T>> {
        self.allocate(len)
    }
    /// A mapped temporary file, for the host alone.
    fn spill<T: Element>(&mut self, len: usize) -> Result<cpu::Buffer<T>> {
        cpu::Buffer::spilled(len)
    }
    /// Sets every byte. Queued, and can be recorded.
    fn fill_bytes<T: Element>(&mut self, buffer: &mut Self::Buffer<T>, byte: u8);
    /// Between buffers of one length. Queued, and can be recorded.
    fn copy<T: Element>(&mut self, from: &Self::Buffer<T>, to: &mut Self::Buffer<T>);
    /// Some elements of one buffer, to another from `start` on. Queued, and can be recorded.
    fn copy_part<T: Element>(
        &mut self,
        from: (&Self::Buffer<T>, Range<usize>),
        to: &mut Self::Buffer<T>,
        start: usize,
    );
    /// Overwrites elements from `start` on, after all queued work.
    fn write<T: Element>(
        &mut self,
        buffer: &mut Self::Buffer<T>,
        start: usize,
        values: &[T],
    ) -> Result<()>;
    /// As `write`, with values that `fill` makes in place. It may run beside queued work. The host
    /// memory that this takes stays as large as the largest call.
    fn write_with<T: Element>(
        &mut self,
        buffer: &mut Self::Buffer<T>,
        range: Range<usize>,
        fill: impl FnOnce(&mut [T]),
    ) -> Result<()>;
    /// The first `len` elements, after all queued work.
    fn read<T: Element>(&mut self, buffer: &Self::Buffer<T>, len: usize) -> Result<Vec<T>>;

    /// A buffer that is never written. A back end that can read host memory makes no copy.
    fn share<T: Element>(&mut self, values: &Array<T>) -> Result<Self::Buffer<T>> {
        self.upload(values)
    }

    /// As `read`, with no copy where the back end can avoid one.
    fn inspect<'a, T: Element>(
        &mut self,
        buffer: &'a Self::Buffer<T>,
        len: usize,
    ) -> Result<Cow<'a, [T]>> {
        self.read(buffer, len).map(Cow::Owned)
    }

    fn upload<T: Element>(&mut self, values: &[T]) -> Result<Self::Buffer<T>> {
        let mut buffer = self.allocate(values.len())?;
        self.write(&mut buffer, 0, values)?;
        Ok(buffer)
    }

    fn filled<T: Element>(&mut self, len: usize, byte: u8) -> Result<Self::Buffer<T>> {
        let mut buffer = self.allocate(len)?;
        self.fill_bytes(&mut buffer, byte);
        Ok(buffer)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "kebab-case")]
pub enum Precision {
    F32,
    Bf16,
}

impl Precision {
    pub fn bytes(self) -> usize {
        if self == Precision::F32 { 4 } else { 2 }
    }
}

/// Where an array with an entry for every node or edge lives, fastest first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Home {
    Device,
    /// See [`Memory::allocate_overflow`].
    Overflow,
    /// In a mapped file that only the host reads. It copies to the device the rows that are needed.
    Staged,
}

/// A use of memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Part {
    Data,
    Preaggregated,
    Blocks,
    Activations,
    Estimator,
    Parameters,
    Evaluation,
    /// What a GPU's operations allocate for themselves.
    Scratch,
    /// What the host needs beside the back end's buffers.
    Working,
}

pub enum Values<M: Memory> {
    F32(M::Buffer<f32>),
    Bf16(M::Buffer<bf16>),
}

/// Row-major, with each row padded to [`Matrix::stride`].
pub struct Matrix<M: Memory> {
    pub values: Values<M>,
    /// The capacity; how many are live is up to the operation.
    pub rows: usize,
    pub width: usize,
}

impl<M: Memory> Matrix<M> {
    /// In the device's precision, contents unspecified.
    pub fn new(memory: &mut M, rows: usize, width: usize) -> Result<Self> {
        let precision = memory.precision();
        Self::with_precision(memory, rows, width, precision)
    }

    /// As [`Matrix::new`], in a home that operations can address.
    pub fn at(memory: &mut M, home: Home, rows: usize, width: usize) -> Result<Self> {
        let len = rows.saturating_mul(padded(width));
        let values = match (home, memory.precision()) {
            (Home::Device, _) => return Self::new(memory, rows, width),
            (_, Precision::F32) => Values::F32(memory.allocate_overflow(len)?),
            (_, Precision::Bf16) => Values::Bf16(memory.allocate_overflow(len)?),
        };
        Ok(Matrix { values, rows, width })
    }

    pub fn zeros(memory: &mut M, home: Home, rows: usize, width: usize) -> Result<Self> {
        let mut matrix = Self::at(memory, home, rows, width)?;
        // Clearing a file's zeros again would write all of it.
        if home == Home::Device {
            matrix.fill_bytes(memory, 0);
        }
        Ok(matrix)
    }

    pub fn with_precision(
        memory: &mut M,
        rows: usize,
        width: usize,
        precision: Precision,
    ) -> Result<Self> {
        let len = rows.saturating_mul(padded(width));
        let values = match precision {
            Precision::F32 => Values::F32(memory.allocate(len)?),
            Precision::Bf16 => Values::Bf16(memory.allocate(len)?),
        };
        Ok(Matrix { values, rows, width })
    }

    pub fn stride(&self) -> usize {
        padded(self.width)
    }

    pub fn fill_bytes(&mut self, memory: &mut M, byte: u8) {
        match &mut self.values {
            Values::F32(buffer) => memory.fill_bytes(buffer, byte),
            Values::Bf16(buffer) => memory.fill_bytes(buffer, byte),
        }
    }

    /// Overwrites padded rows from `first_row` on, rounding once.
    pub fn write(&mut self, memory: &mut M, first_row: usize, values: &[f32]) -> Result<()> {
        let start = first_row * self.stride();
        match &mut self.values {
            Values::F32(buffer) => memory.write(buffer, start, values),
            Values::Bf16(buffer) => memory.write(buffer, start, &round_to_bf16(values)),
        }
    }

    /// Overwrites these rows, rounding once. Host threads call `make` with each index in the range
    /// and a padded row to fill.
    pub fn write_rows(
        &mut self,
        memory: &mut M,
        rows: Range<usize>,
        make: impl Fn(usize, &mut [f32]) + Sync,
    ) -> Result<()> {
        const TASK_ROWS: usize = 64;
        let stride = self.stride();
        let cells = rows.start * stride..rows.end * stride;
        match &mut self.values {
            Values::F32(buffer) => memory.write_with(buffer, cells, |cells| {
                let tasks = cells.par_chunks_mut(stride).zip(rows).with_min_len(TASK_ROWS);
                tasks.for_each(|(row, index)| make(index, row));
            }),
            Values::Bf16(buffer) => memory.write_with(buffer, cells, |cells| {
                let tasks = cells.par_chunks_mut(stride).zip(rows).with_min_len(TASK_ROWS);
                let exact = || vec![0.0; stride];
                tasks.for_each_init(exact, |exact, (row, index)| {
                    make(index, exact);
                    row.iter_mut().zip(exact).for_each(|(to, from)| *to = bf16::from_f32(*from));
                });
            }),
        }
    }

    /// The first `rows` rows, padded.
    pub fn read(&self, memory: &mut M, rows: usize) -> Result<Vec<f32>> {
        let len = rows * self.stride();
        match &self.values {
            Values::F32(buffer) => memory.read(buffer, len),
            Values::Bf16(buffer) => {
                Ok(memory.read(buffer, len)?.into_iter().map(bf16::to_f32).collect())
            }
        }
    }
}

pub enum AnyBuffer<'a, M: Memory> {
    F32(&'a mut M::Buffer<f32>),
    Bf16(&'a mut M::Buffer<bf16>),
    /// Each element is [`NONE`] or below this bound.
    Index(&'a mut M::Buffer<u32>, usize),
}

/// A buffer as a checkpoint holds it.
pub struct Named<'a, M: Memory> {
    pub name: String,
    pub shape: Vec<usize>,
    pub buffer: AnyBuffer<'a, M>,
}

impl<'a, M: Memory> Named<'a, M> {
    pub fn vector(name: String, len: usize, buffer: AnyBuffer<'a, M>) -> Self {
        Named { name, shape: vec![len], buffer }
    }

    pub fn matrix(name: String, matrix: &'a mut Matrix<M>) -> Self {
        let shape = vec![matrix.rows, matrix.stride()];
        let buffer = match &mut matrix.values {
            Values::F32(buffer) => AnyBuffer::F32(buffer),
            Values::Bf16(buffer) => AnyBuffer::Bf16(buffer),
        };
        Named { name, shape, buffer }
    }
}

pub fn round_to_bf16(values: &[f32]) -> Vec<bf16> {
    values.iter().copied().map(bf16::from_f32).collect()
}

/// The number of finished steps. It lives on the device because a recording freezes arguments;
/// the batch, β and Adam's bias correction all follow from it.
pub struct Clock<M: Memory> {
    /// One element.
    pub step: M::Buffer<u32>,
}

impl<M: Memory> Clock<M> {
    pub fn new(memory: &mut M, step: u32) -> Result<Self> {
        Ok(Clock { step: memory.upload(&[step])? })
    }
}

/// The live rows of an operation: row r, below `counts[level]`, is node `nodes[r]`.
pub struct Rows<'a, M: Memory> {
    /// Distinct.
    pub nodes: &'a M::Buffer<u32>,
    pub counts: &'a M::Buffer<u32>,
    pub level: usize,
    /// A bound on the live count, which is at least 1.
    pub capacity: usize,
}

/// Derived `Clone` and `Copy` would ask the same of the device.
macro_rules! copy_for_any_memory {
    ($($name:ident),*) => {$(
        impl<M: Memory> Clone for $name<'_, M> {
            fn clone(&self) -> Self {
                *self
            }
        }
        impl<M: Memory> Copy for $name<'_, M> {}
    )*};
}
pub(crate) use copy_for_any_memory;
copy_for_any_memory!(Rows, Source);

/// A matrix to read rows from.
pub struct Source<'a, M: Memory> {
    pub matrix: &'a Matrix<M>,
    /// Whether it has a row for every node of the graph, or one for each row of the step.
    pub by_node: bool,
}
