//! Matrices as rows of float32, whatever they are stored in. Choosing the type for each row, and
//! not for each operation, keeps one copy of every operation's code.

use std::ops::Range;

use half::bf16;

use super::Cpu;
use super::elementwise::keep_iterations_apart;
use super::lookahead::Layout;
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

/// Fills `to` from the start of `from`.
#[inline(always)]
pub fn convert<From: Stored, To: Stored>(from: &[From], to: &mut [To]) {
    if size_of::<From>() != size_of::<To>() {
        return convert_each(from, to);
    }
    let (from_units, from_rest) = from[..to.len()].as_chunks::<8>();
    let (units, rest) = to.as_chunks_mut::<8>();
    for (unit, from) in units.iter_mut().zip(from_units) {
        let mut converted = [To::round(0.0); 8];
        convert_each(from, &mut converted);
        *unit = converted;
        keep_iterations_apart();
    }
    if !rest.is_empty() {
        convert_each(from_rest, rest);
    }
}

#[inline(always)]
fn convert_each<From: Stored, To: Stored>(from: &[From], to: &mut [To]) {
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

    /// Without its first rows.
    pub fn after(self, rows: usize) -> Self {
        let cells = match self.cells {
            Cells::F32(cells) => Cells::F32(&cells[rows * self.stride..]),
            Cells::Bf16(cells) => Cells::Bf16(&cells[rows * self.stride..]),
        };
        View { cells, ..self }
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

    /// The start of a row, as long as `scratch`, which it passes through only if it needs widening.
    #[inline(always)]
    pub fn row<'b>(self, row: usize, scratch: &'b mut [f32]) -> &'b [f32]
    where
        'a: 'b,
    {
        self.part(row, 0, scratch)
    }

    /// As [`View::row`], from this column on.
    #[inline(always)]
    pub fn part<'b>(self, row: usize, first_column: usize, scratch: &'b mut [f32]) -> &'b [f32]
    where
        'a: 'b,
    {
        if let Cells::F32(cells) = self.cells {
            return &cells[row * self.stride + first_column..][..scratch.len()];
        }
        self.load(row, first_column, scratch);
        scratch
    }

    /// Asks for a row from this column on; the hardware's own prefetcher follows a long one.
    #[inline(always)]
    pub fn prefetch(self, row: usize, first_column: usize) {
        const MOST_VALUES: usize = 640;
        self.layout().prefetch(row, first_column, MOST_VALUES.min(self.stride - first_column));
    }

    #[inline(always)]
    pub fn layout(self) -> Layout {
        match self.cells {
            Cells::F32(cells) => Layout::new(cells.as_ptr(), self.stride),
            Cells::Bf16(cells) => Layout::new(cells.as_ptr(), self.stride),
        }
    }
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
        Self::after(matrix, 0)
    }

    /// Without its first rows.
    pub fn after(matrix: &'a mut Matrix<Cpu>, rows: usize) -> Self {
        let stride = matrix.stride();
        let cells = match &mut matrix.values {
            Values::F32(values) => CellsMut::F32(Disjoint::new(&mut values[rows * stride..])),
            Values::Bf16(values) => CellsMut::Bf16(Disjoint::new(&mut values[rows * stride..])),
        };
        ViewMut { cells, stride }
    }

    /// These rows, the first of them as row 0.
    ///
    /// # Safety
    /// Nobody may write them while the view is in use.
    #[inline(always)]
    pub unsafe fn view(&self, rows: Range<usize>) -> View<'_> {
        let start = rows.start * self.stride;
        let len = rows.len() * self.stride;
        // SAFETY: the caller keeps writers away.
        let cells = unsafe {
            match &self.cells {
                CellsMut::F32(cells) => Cells::F32(cells.part(start, len)),
                CellsMut::Bf16(cells) => Cells::Bf16(cells.part(start, len)),
            }
        };
        View { cells, stride: self.stride }
    }

    /// Asks for a row, so that storing it later does not wait for memory.
    #[inline(always)]
    pub fn prefetch(&self, row: usize) {
        self.layout().prefetch(row, 0, self.stride);
    }

    #[inline(always)]
    pub fn layout(&self) -> Layout {
        match &self.cells {
            CellsMut::F32(cells) => Layout::new(cells.pointer(0), self.stride),
            CellsMut::Bf16(cells) => Layout::new(cells.pointer(0), self.stride),
        }
    }

    /// Where to compute these values: in their place if they need no rounding, so that the
    /// arithmetic hides the cache misses, and otherwise in `scratch`. Then call [`ViewMut::finish`].
    ///
    /// # Safety
    /// No other task may use the rows that they lie in.
    #[inline(always)]
    pub unsafe fn begin<'b>(
        &'b self,
        row: usize,
        first_column: usize,
        scratch: &'b mut [f32],
    ) -> &'b mut [f32] {
        match &self.cells {
            // SAFETY: the caller owns the rows.
            CellsMut::F32(cells) => unsafe {
                cells.part(row * self.stride + first_column, scratch.len())
            },
            CellsMut::Bf16(_) => scratch,
        }
    }

    /// As [`ViewMut::begin`] for one whole row, with the values that it has.
    ///
    /// # Safety
    /// No other task may use this row.
    #[inline(always)]
    pub unsafe fn reopen<'b>(&'b self, row: usize, scratch: &'b mut [f32]) -> &'b mut [f32] {
        // SAFETY: the caller owns the row.
        unsafe {
            if matches!(self.cells, CellsMut::Bf16(_)) {
                self.load(row, scratch);
            }
            self.begin(row, 0, scratch)
        }
    }

    /// Stores a row of what [`ViewMut::begin`] gave, unless it is in its place.
    ///
    /// # Safety
    /// No other task may use this row.
    #[inline(always)]
    pub unsafe fn finish(&self, row: usize, first_column: usize, values: &[f32]) {
        if matches!(self.cells, CellsMut::Bf16(_)) {
            // SAFETY: the caller owns the row.
            unsafe { self.store(row, first_column, values) };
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
