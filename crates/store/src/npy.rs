//! Reads `.npy` arrays of any number or string type, byte order and memory order, as a stream.

use std::fs::File;
use std::io::{BufReader, Read};
use std::path::Path;

use anyhow::{Context, Result, anyhow, bail, ensure};
use bytemuck::Pod;
use npyz::{DType, Endianness, NpyHeader, Order, TypeChar, TypeStr};

use super::buffer::{Buffer, Spill};
use super::element::MAGIC;
use super::limits;

/// Appends the numbers in a run of little-endian items.
type Decoder = fn(&[u8], &mut Vec<f64>);

/// An array whose header is read, and agrees with the number of bytes that follow.
pub struct Npy<'a> {
    /// What messages call it.
    pub place: String,
    pub shape: Vec<usize>,
    pub dtype: TypeStr,
    pub fortran_order: bool,
    item_bytes: usize,
    data: Box<dyn Read + 'a>,
}

impl<'a> Npy<'a> {
    pub fn open(path: &Path) -> Result<Self> {
        let file = File::open(path).with_context(|| format!("cannot read {}", path.display()))?;
        let length = file.metadata()?.len();
        Npy::new(path.display().to_string(), BufReader::new(file), length)
    }

    /// From the `length` bytes of a `.npy` file.
    pub fn new(place: String, mut file: impl Read + 'a, length: u64) -> Result<Self> {
        let (header, header_bytes) =
            read_header(&mut file).with_context(|| format!("cannot read {place}"))?;
        let DType::Plain(dtype) = header.dtype() else {
            bail!("{place} is a structured array; save plain numbers")
        };
        let shape = header.shape().iter().map(|&side| side as usize).collect();
        Npy::from_parts(
            place,
            dtype,
            shape,
            header.order() == Order::Fortran,
            file,
            length.saturating_sub(header_bytes),
        )
    }

    /// From `length` bytes of data with no header.
    pub fn from_parts(
        place: String,
        dtype: TypeStr,
        shape: Vec<usize>,
        fortran_order: bool,
        data: impl Read + 'a,
        length: u64,
    ) -> Result<Self> {
        let item_bytes =
            dtype.num_bytes().filter(|_| !dtype.uses_pickled_array()).with_context(|| {
                format!(
                    "{place} holds pickled Python objects; convert it with .astype(float) or \
                 .astype(str) before saving"
                )
            })?;
        ensure!(
            (1..=limits::NPY_STRING_BYTES).contains(&item_bytes),
            "{place} has items of {item_bytes} bytes"
        );
        let claimed = shape.iter().try_fold(item_bytes, |bytes, &side| bytes.checked_mul(side));
        ensure!(
            claimed.is_some_and(|claimed| claimed as u64 == length)
                && shape.iter().all(|&side| side < 1 << 48),
            "{place} is truncated or damaged: its header gives the shape {shape:?} of {dtype}, \
             but {length} bytes follow; save or copy it again"
        );
        Ok(Npy { place, shape, dtype, fortran_order, item_bytes, data: Box::new(data) })
    }

    pub fn count(&self) -> usize {
        if self.shape.contains(&0) { 0 } else { self.shape.iter().product() }
    }

    pub fn is_boolean(&self) -> bool {
        self.dtype.type_char() == TypeChar::Bool
    }

    /// Whether float32 holds every value of its type.
    pub fn fits_float32(&self) -> bool {
        self.item_bytes < 4 || (self.item_bytes == 4 && self.dtype.type_char() == TypeChar::Float)
    }

    pub fn is_text(&self) -> bool {
        matches!(self.dtype.type_char(), TypeChar::ByteStr | TypeChar::UnicodeStr)
    }

    /// Rows and columns. A list is one column.
    pub fn matrix(&self) -> Result<(usize, usize)> {
        match self.shape[..] {
            [] => Ok((1, 1)),
            [rows] => Ok((rows, 1)),
            [rows, columns] => Ok((rows, columns)),
            _ => bail!(
                "{} has the shape {:?}; reshape it to one or two dimensions",
                self.place,
                self.shape
            ),
        }
    }

    /// Visits each entry with its row and column, in the order of the file.
    pub fn for_each(self, mut visit: impl FnMut(usize, usize, f64) -> Result<()>) -> Result<()> {
        let (rows, columns) = self.matrix()?;
        let decode = self.decoder()?;
        let (fortran_order, place) = (self.fortran_order, self.place.clone());
        let run = if fortran_order { rows } else { columns };
        let (mut outer, mut inner, mut numbers) = (0, 0, Vec::new());
        self.for_each_block(|block| {
            numbers.clear();
            decode(block, &mut numbers);
            for &number in &numbers {
                let (row, column) = if fortran_order { (inner, outer) } else { (outer, inner) };
                visit(row, column, number).with_context(|| place.clone())?;
                (outer, inner) = if inner + 1 == run { (outer + 1, 0) } else { (outer, inner + 1) };
            }
            Ok(())
        })
    }

    /// Every entry through `convert`, which also gets its row and column, in C order.
    pub fn map<T: Pod>(
        self,
        spill: &Spill,
        mut convert: impl FnMut(usize, usize, f64) -> Result<T>,
    ) -> Result<Buffer<T>> {
        let (_, columns) = self.matrix()?;
        let mut buffer = spill.zeros(self.count())?;
        let values = &mut *buffer;
        self.for_each(|row, column, number| {
            values[row * columns + column] = convert(row, column, number)?;
            Ok(())
        })?;
        Ok(buffer)
    }

    pub fn numbers(self, spill: &Spill) -> Result<Buffer<f64>> {
        self.map(spill, |_, _, number| Ok(number))
    }

    /// Entries that must be whole numbers below `bound`.
    pub fn indices(self, bound: usize, spill: &Spill) -> Result<Buffer<usize>> {
        self.map(spill, |row, _, number| {
            whole_below(number, bound).with_context(|| {
                format!("entry {row} is {number}, not a whole number below {bound}")
            })
        })
    }

    /// Visits each entry of a list of strings or whole numbers, as text.
    pub fn for_each_text(self, mut visit: impl FnMut(&str) -> Result<()>) -> Result<()> {
        ensure!(
            self.matrix()?.1 == 1,
            "{} has the shape {:?}; make it one column",
            self.place,
            self.shape
        );
        let (kind, item_bytes, place) =
            (self.dtype.type_char(), self.item_bytes, self.place.clone());
        let text = |item: &[u8]| match (kind, item_bytes) {
            (TypeChar::ByteStr, _) => String::from_utf8(item.to_vec()).ok(),
            (TypeChar::UnicodeStr, _) => item
                .as_chunks()
                .0
                .iter()
                .map(|&unit| char::from_u32(u32::from_le_bytes(unit)))
                .collect(),
            (TypeChar::Int | TypeChar::Uint, ..=8) => {
                let mut wide =
                    [if kind == TypeChar::Int && item[item_bytes - 1] > 127 { 0xFF } else { 0 };
                        16];
                wide[..item_bytes].copy_from_slice(item);
                Some(i128::from_le_bytes(wide).to_string())
            }
            _ => None,
        };
        self.for_each_block(|block| {
            block.chunks(item_bytes).try_for_each(|item| {
                let text = text(item)
                    .with_context(|| format!("{place} must hold Unicode strings or integers"))?;
                visit(text.trim_end_matches('\0')).with_context(|| place.clone())
            })
        })
    }

    pub fn texts(self) -> Result<Vec<String>> {
        let mut texts = Vec::new();
        self.for_each_text(|text| {
            texts.push(text.to_owned());
            Ok(())
        })?;
        Ok(texts)
    }

    /// Visits runs of whole items, made little-endian.
    fn for_each_block(mut self, mut visit: impl FnMut(&[u8]) -> Result<()>) -> Result<()> {
        let unit = match self.dtype.type_char() {
            TypeChar::UnicodeStr => 4,
            TypeChar::ByteStr => 1,
            _ => self.item_bytes,
        };
        let mut left = self.count() * self.item_bytes;
        let mut block = vec![0; left.min((1usize << 16).next_multiple_of(self.item_bytes))];
        let damaged = || format!("{} is truncated or damaged; save or copy it again", self.place);
        while left > 0 {
            block.truncate(left);
            self.data.read_exact(&mut block).with_context(damaged)?;
            if self.dtype.endianness() == Endianness::Big {
                block.chunks_mut(unit).for_each(<[u8]>::reverse);
            }
            visit(&block)?;
            left -= block.len();
        }
        // An archive checks a member's CRC only when it is read past its end.
        ensure!(self.data.read(&mut [0]).with_context(damaged)? == 0, damaged());
        Ok(())
    }

    fn decoder(&self) -> Result<Decoder> {
        macro_rules! decode {
            ($type:ty) => {
                |bytes, numbers| {
                    numbers.extend(
                        bytes.as_chunks().0.iter().map(|&item| <$type>::from_le_bytes(item) as f64),
                    )
                }
            };
        }
        Ok(match (self.dtype.type_char(), self.item_bytes) {
            (TypeChar::Bool | TypeChar::Uint, 1) => decode!(u8),
            (TypeChar::Uint, 2) => decode!(u16),
            (TypeChar::Uint, 4) => decode!(u32),
            (TypeChar::Uint, 8) => decode!(u64),
            (TypeChar::Int, 1) => decode!(i8),
            (TypeChar::Int, 2) => decode!(i16),
            (TypeChar::Int, 4) => decode!(i32),
            (TypeChar::Int, 8) => decode!(i64),
            (TypeChar::Float, 2) => |bytes, numbers| {
                numbers.extend(
                    bytes.as_chunks().0.iter().map(|&item| half::f16::from_le_bytes(item).to_f64()),
                );
            },
            (TypeChar::Float, 4) => decode!(f32),
            (TypeChar::Float, 8) => |bytes, numbers| {
                numbers.extend(bytes.as_chunks().0.iter().copied().map(f64::from_le_bytes))
            },
            _ => bail!(
                "{} has the type {}; save it as integers, booleans or floats of up to 64 bits",
                self.place,
                self.dtype
            ),
        })
    }
}

pub fn whole_below(number: f64, bound: usize) -> Option<usize> {
    let whole = number as usize;
    (whole as f64 == number && whole < bound).then_some(whole)
}

/// The header and its size in bytes. `npyz` allocates whatever size a file claims, multiplies the
/// shape unchecked and backtracks over nested brackets, so it gets only what is known to be small.
fn read_header(file: &mut impl Read) -> Result<(NpyHeader, u64)> {
    let mut bytes = vec![0; MAGIC.len() + 2];
    ensure!(
        file.read_exact(&mut bytes).is_ok() && bytes.starts_with(MAGIC),
        "it is not a .npy file; write it with numpy.save, not with tofile, savetxt or pickle"
    );
    let mut extend = |bytes: &mut Vec<u8>, count: usize| {
        let start = bytes.len();
        bytes.resize(start + count, 0);
        file.read_exact(&mut bytes[start..])
            .context("it is truncated; save or copy it again")
            .map(|()| start)
    };
    let size_bytes = if bytes[MAGIC.len()] == 1 { 2 } else { 4 };
    let start = extend(&mut bytes, size_bytes)?;
    let size = bytes[start..].iter().rev().fold(0, |size, &byte| size << 8 | usize::from(byte));
    ensure!(
        size <= limits::NPY_HEADER_BYTES,
        "its header claims {size} bytes, above the limit of {}",
        limits::NPY_HEADER_BYTES
    );
    let start = extend(&mut bytes, size)?;

    let text = String::from_utf8_lossy(&bytes[start..]);
    ensure!(
        text.matches(['(', '[', '{']).count() <= 3,
        "it is a structured array, or damaged; save plain numbers"
    );
    let mut numbers = text.split(|c: char| !c.is_ascii_digit()).filter(|digits| !digits.is_empty());
    let product = numbers
        .try_fold(4u64, |product, digits| product.checked_mul(digits.parse::<u64>().ok()?.max(1)));
    ensure!(
        product.is_some(),
        "its header claims a shape larger than any file; it is damaged, so save it again"
    );
    let header = NpyHeader::from_reader(&bytes[..])
        .map_err(|_| anyhow!("its header is damaged; save it again"))?;
    Ok((header, bytes.len() as u64))
}
