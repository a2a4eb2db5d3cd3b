//! Dense operands on the host, and their copies on a device.

use anyhow::Result;
use half::bf16;
use rand::{Rng, RngExt};
use vrgnn_store::padded;
use vrgnn_store::random::{Key, Purpose, Stream};

use crate::backend::{Clock, Element, Mask, Matrix, Memory, Precision, Rows, Weights};

/// Every byte of a buffer's unused part: NaN as a float, and out of range as an index.
pub(super) const POISON: u8 = 0xFF;

/// How much of a buffer is in use.
#[derive(Clone, Copy, Debug)]
pub struct Size {
    pub live: usize,
    pub capacity: usize,
}

impl Size {
    pub const fn new(live: usize, capacity: usize) -> Self {
        Size { live, capacity }
    }

    pub const fn full(len: usize) -> Self {
        Size::new(len, len)
    }
}

/// The source of a case's data.
pub struct Random {
    stream: Stream,
    /// That of the back ends the case is for.
    pub precision: Precision,
}

impl Random {
    pub fn new(seed: u64, precision: Precision) -> Self {
        Random { stream: Key::new(seed, Purpose::Check, 0).stream(), precision }
    }

    pub fn key(&mut self) -> Key {
        Key(self.stream.next_u64())
    }

    pub fn below(&mut self, bound: usize) -> usize {
        self.key().below(bound as u64) as usize
    }

    pub fn between(&mut self, low: f32, high: f32) -> f32 {
        self.stream.random_range(low..=high)
    }

    pub fn floats(&mut self, len: usize, low: f32, high: f32) -> Vec<f32> {
        (0..len).map(|_| self.between(low, high)).collect()
    }

    /// `len` different numbers below `bound`, in random order.
    pub fn distinct(&mut self, len: usize, bound: usize) -> Vec<u32> {
        rand::seq::index::sample(&mut self.stream, bound, len).iter().map(|i| i as u32).collect()
    }

    /// Activations between −1 and 1.
    pub fn table(&mut self, rows: Size, width: usize) -> Table {
        self.table_in(self.precision, rows, width)
    }

    pub fn table_in(&mut self, precision: Precision, rows: Size, width: usize) -> Table {
        Table::from_fn(precision, rows, width, |_, _| self.between(-1.0, 1.0))
    }

    /// Activations in one part of this width, or in two padded ones side by side.
    pub fn parts(&mut self, rows: Size, width: usize, has_two: bool) -> Table {
        let stride = padded(width);
        Table::from_fn(
            self.precision,
            rows,
            if has_two { 2 * stride } else { width },
            |_, column| {
                if column % stride < width { self.between(-1.0, 1.0) } else { 0.0 }
            },
        )
    }

    /// An activation's outputs, some of them exactly at the bend.
    pub fn gate(&mut self, rows: Size, width: usize) -> Table {
        Table::from_fn(self.precision, rows, width, |_, _| match self.below(8) {
            0 => 0.0,
            _ => self.between(-1.0, 1.0),
        })
    }

    pub fn masking(&mut self, rate: f32) -> Option<Masking> {
        (rate > 0.0).then(|| Masking { key: self.key(), rate })
    }
}

pub fn rounded(value: f32, precision: Precision) -> f32 {
    match precision {
        Precision::F32 => value,
        Precision::Bf16 => bf16::from_f32(value).to_f32(),
    }
}

/// A matrix on the host, already rounded to its precision.
#[derive(Clone)]
pub struct Table {
    /// The live rows, padded.
    pub values: Vec<f32>,
    pub rows: Size,
    pub width: usize,
    pub precision: Precision,
}

impl Table {
    pub fn from_fn(
        precision: Precision,
        rows: Size,
        width: usize,
        mut value_at: impl FnMut(usize, usize) -> f32,
    ) -> Self {
        let mut values = vec![0.0; rows.live * padded(width)];
        for (r, row) in values.chunks_mut(padded(width)).enumerate() {
            for (j, value) in row[..width].iter_mut().enumerate() {
                *value = rounded(value_at(r, j), precision);
            }
        }
        Table { values, rows, width, precision }
    }

    /// Without its padding.
    pub fn row(&self, row: usize) -> &[f32] {
        &self.values[row * padded(self.width)..][..self.width]
    }

    pub(super) fn load<M: Memory>(&self, memory: &mut M) -> Result<Matrix<M>> {
        let mut matrix = poisoned_matrix(memory, self.precision, self.rows, self.width)?;
        matrix.write(memory, 0, &self.values)?;
        Ok(matrix)
    }
}

pub(super) fn poisoned_matrix<M: Memory>(
    memory: &mut M,
    precision: Precision,
    rows: Size,
    width: usize,
) -> Result<Matrix<M>> {
    let mut matrix = Matrix::with_precision(memory, rows.capacity, width, precision)?;
    matrix.fill_bytes(memory, POISON);
    Ok(matrix)
}

/// `values`, followed by poison up to `capacity`.
pub(super) fn load_prefix<M: Memory, T: Element>(
    memory: &mut M,
    values: &[T],
    capacity: usize,
) -> Result<M::Buffer<T>> {
    let mut buffer = memory.filled(capacity, POISON)?;
    memory.write(&mut buffer, 0, values)?;
    Ok(buffer)
}

/// A dropout mask without its clock.
#[derive(Clone, Copy)]
pub struct Masking {
    pub key: Key,
    pub rate: f32,
}

/// The step that an operation is part of: its number, and its nodes.
pub struct Step {
    pub number: u32,
    /// Those of the last level; each other level is a prefix.
    pub nodes: Vec<u32>,
    pub levels: Vec<Size>,
}

impl Step {
    pub fn new(levels: &[Size], graph_nodes: usize, random: &mut Random) -> Self {
        Step {
            number: random.below(1000) as u32,
            nodes: random.distinct(levels[levels.len() - 1].live, graph_nodes),
            levels: levels.to_vec(),
        }
    }

    pub(super) fn load<M: Memory>(&self, memory: &mut M) -> Result<LoadedStep<M>> {
        // An unused level comes first, which exposes an operation that ignores `Rows::level`.
        let counts: Vec<u32> =
            [0].into_iter().chain(self.levels.iter().map(|size| size.live as u32)).collect();
        Ok(LoadedStep {
            nodes: load_prefix(memory, &self.nodes, self.levels[self.levels.len() - 1].capacity)?,
            counts: memory.upload(&counts)?,
            levels: self.levels.clone(),
            clock: Clock::new(memory, self.number)?,
        })
    }
}

pub(super) struct LoadedStep<M: Memory> {
    nodes: M::Buffer<u32>,
    counts: M::Buffer<u32>,
    levels: Vec<Size>,
    pub clock: Clock<M>,
}

impl<M: Memory> LoadedStep<M> {
    pub fn rows(&self, level: usize) -> Rows<'_, M> {
        let capacity = self.levels[level].capacity;
        Rows { nodes: &self.nodes, counts: &self.counts, level: level + 1, capacity }
    }

    pub fn mask(&self, masking: Option<Masking>) -> Option<Mask<'_, M>> {
        masking.map(|Masking { key, rate }| Mask { key, rate, clock: &self.clock })
    }
}

/// A weight matrix and a bias vector, laid out as in a model but with poison around each.
pub struct Parameters {
    /// Float32 in every precision, like the bias.
    pub weight: Table,
    pub bias: Table,
}

impl Parameters {
    /// With a weight of no elements.
    pub(super) fn only_bias(width: usize, random: &mut Random) -> Self {
        let weight = random.table_in(Precision::F32, Size::full(0), 1);
        Parameters { weight, bias: random.table_in(Precision::F32, Size::full(1), width) }
    }

    pub(super) const WEIGHT_START: usize = 8;

    pub(super) fn bias_start(&self) -> usize {
        Self::WEIGHT_START + self.weight.rows.capacity * padded(self.weight.width) + 16
    }

    pub(super) fn len(&self) -> usize {
        self.bias_start() + self.bias.values.len() + 8
    }

    pub(super) fn load<M: Memory>(&self, memory: &mut M) -> Result<Weights<M>> {
        let mut flat = vec![f32::NAN; self.len()];
        let weight = &mut flat[Self::WEIGHT_START..];
        weight[..self.weight.rows.capacity * padded(self.weight.width)].fill(0.0);
        weight[..self.weight.values.len()].copy_from_slice(&self.weight.values);
        flat[self.bias_start()..][..self.bias.values.len()].copy_from_slice(&self.bias.values);
        let mut weights = Weights::new(memory, flat.len())?;
        weights.write(memory, &flat)?;
        Ok(weights)
    }
}
