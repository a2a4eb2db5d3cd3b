//! Matrices as rows of float32, whatever they are stored in. Choosing the type for each row, and
//! not for each operation, keeps one copy of every operation's code.

use half::bf16;

use super::Cpu;
use super::instructions::prefetch;
use super::workers::Disjoint;
use crate::backend::{Matrix, Values};

/// A stored number. The conversions are written out so that they vectorise.
pub trait Stored: Copy {
    fn widen(self) -> f32;
    fn round(value: f32) -> Self;
}

impl Stored for f32 {
    #[inline(always)]
    fn widen(self) -> f32 {
        self
    }

    #[inline(always)]
    fn round(value: f32) -> f32 {
        value
    }
}

impl Stored for bf16 {
    #[inline(always)]
    fn widen(self) -> f32 {
        f32::from_bits(u32::from(self.to_bits()) << 16)
    }

    #[inline(always)]
    fn round(value: f32) -> bf16 {
        let bits = value.to_bits();
        let nearest_even = bits.wrapping_add(0x7FFF + (bits >> 16 & 1)) >> 16;
        bf16::from_bits(if value.is_nan() { 0x7FC0 } else { nearest_even as u16 })
    }
}

#[inline(always)]
pub fn convert<From: Stored, To: Stored>(from: &[From], to: &mut [To]) {
    for (to, from) in to.iter_mut().zip(from) {
        *to = To::round(from.widen());
    }
}

#[derive(Clone, Copy)]
pub enum Cells<'a> {
    F32(&'a [f32]),
    Bf16(&'a [bf16]),
}

#[derive(Clone, Copy)]
pub struct View<'a> {
    pub cells: Cells<'a>,
    pub stride: usize,
}

impl<'a> View<'a> {
    pub fn new(matrix: &'a Matrix<Cpu>) -> Self {
        let cells = match &matrix.values {
            Values::F32(values) => Cells::F32(values),
            Values::Bf16(values) => Cells::Bf16(values),
        };
        View { cells, stride: matrix.stride() }
    }

    /// Fills `values` from this place on.
    #[inline(always)]
    pub fn load(self, row: usize, first_column: usize, values: &mut [f32]) {
        let start = row * self.stride + first_column;
        match self.cells {
            Cells::F32(cells) => convert(&cells[start..][..values.len()], values),
            Cells::Bf16(cells) => convert(&cells[start..][..values.len()], values),
        }
    }

    /// Asks for a row from this column on; the hardware's own prefetcher follows a long one.
    #[inline(always)]
    pub fn prefetch(self, row: usize, first_column: usize) {
        const MOST_VALUES: usize = 256;
        self.prefetch_part(row, first_column, MOST_VALUES.min(self.stride - first_column));
    }

    #[inline(always)]
    pub fn prefetch_part(self, row: usize, first_column: usize, len: usize) {
        let start = row * self.stride + first_column;
        match self.cells {
            Cells::F32(cells) => prefetch_run(cells.as_ptr().wrapping_add(start), len),
            Cells::Bf16(cells) => prefetch_run(cells.as_ptr().wrapping_add(start), len),
        }
    }
}

/// Asks for the rows that come next a few lines at a time, so that arithmetic hides their reading.
pub struct Lookahead {
    next: *const u8,
    lines: usize,
    lines_a_call: usize,
}

impl Lookahead {
    /// For these rows, over this many calls of [`Lookahead::advance`].
    #[inline(always)]
    pub fn new(matrix: View, rows: std::ops::Range<usize>, calls: usize) -> Self {
        let (cells, size) = match matrix.cells {
            Cells::F32(cells) => (cells.as_ptr().cast::<u8>(), 4),
            Cells::Bf16(cells) => (cells.as_ptr().cast::<u8>(), 2),
        };
        let lines = rows.len() * matrix.stride * size / 64;
        Lookahead {
            next: cells.wrapping_add(rows.start * matrix.stride * size),
            lines,
            lines_a_call: lines.div_ceil(calls),
        }
    }

    #[inline(always)]
    pub fn advance(&mut self) {
        for _ in 0..self.lines_a_call.min(self.lines) {
            prefetch(self.next);
            (self.next, self.lines) = (self.next.wrapping_add(64), self.lines - 1);
        }
    }
}

#[inline(always)]
fn prefetch_run<T>(start: *const T, len: usize) {
    let lines = (start.addr() % 64 + len * size_of::<T>()).div_ceil(64);
    (0..lines).for_each(|line| prefetch(start.wrapping_byte_add(64 * line)));
}

pub enum CellsMut<'a> {
    F32(Disjoint<'a, f32>),
    Bf16(Disjoint<'a, bf16>),
}

/// A matrix of which several tasks each write their own rows.
pub struct ViewMut<'a> {
    pub cells: CellsMut<'a>,
    pub stride: usize,
}

impl<'a> ViewMut<'a> {
    pub fn new(matrix: &'a mut Matrix<Cpu>) -> Self {
        let stride = matrix.stride();
        let cells = match &mut matrix.values {
            Values::F32(values) => CellsMut::F32(Disjoint::new(values)),
            Values::Bf16(values) => CellsMut::Bf16(Disjoint::new(values)),
        };
        ViewMut { cells, stride }
    }

    /// Asks for a row, so that storing it later does not wait for memory.
    #[inline(always)]
    pub fn prefetch(&self, row: usize) {
        match &self.cells {
            CellsMut::F32(cells) => prefetch_run(cells.pointer(row * self.stride), self.stride),
            CellsMut::Bf16(cells) => prefetch_run(cells.pointer(row * self.stride), self.stride),
        }
    }

    /// Fills `values` with the end of a row.
    ///
    /// # Safety
    /// No other task may use this row.
    #[inline(always)]
    pub unsafe fn load(&self, row: usize, values: &mut [f32]) {
        assert!(values.len() <= self.stride);
        let (start, len) = ((row + 1) * self.stride - values.len(), values.len());
        // SAFETY: the caller owns the row.
        unsafe {
            match &self.cells {
                CellsMut::F32(cells) => convert(cells.part(start, len), values),
                CellsMut::Bf16(cells) => convert(cells.part(start, len), values),
            }
        }
    }

    /// # Safety
    /// No other task may use this row.
    #[inline(always)]
    pub unsafe fn store(&self, row: usize, first_column: usize, values: &[f32]) {
        assert!(first_column + values.len() <= self.stride);
        let start = row * self.stride + first_column;
        // SAFETY: the caller owns the row, and the values end within it.
        unsafe {
            match &self.cells {
                CellsMut::F32(cells) => convert(values, cells.part(start, values.len())),
                CellsMut::Bf16(cells) => convert(values, cells.part(start, values.len())),
            }
        }
    }
}

/// For a matrix that the host keeps on another device's behalf.
impl Matrix<Cpu> {
    pub fn load_row(&self, row: usize, values: &mut [f32]) {
        View::new(self).load(row, 0, values);
    }

    pub fn store_row(&mut self, row: usize, values: &[f32]) {
        // SAFETY: the matrix is borrowed exclusively.
        unsafe { ViewMut::new(self).store(row, 0, values) };
    }
}
