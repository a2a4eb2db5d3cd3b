//! The number types of the `.npy` files that we write, and their header.

use std::fs::File;
use std::io::{BufWriter, Read, Write};
use std::path::Path;

use anyhow::{Context, Result};
use bytemuck::Pod;

const _: () =
    assert!(cfg!(target_endian = "little"), "stores are little-endian and mapped as they are");

pub const MAGIC: &[u8] = b"\x93NUMPY";

/// Holds any shape of two dimensions, and keeps the data aligned to cache lines.
pub const HEADER_BYTES: usize = 128;

pub trait Element: Pod + Send + Sync {
    /// NumPy's name for the type.
    const DTYPE: &'static str;
}

macro_rules! elements {
    ($($type:ty => $dtype:literal),*) => {
        $(impl Element for $type { const DTYPE: &'static str = $dtype; })*
    };
}
elements! {
    u8 => "|u1", i8 => "|i1", u16 => "<u2", u32 => "<u4",
    i32 => "<i4", u64 => "<u8", i64 => "<i8", f32 => "<f4", f64 => "<f8"
}

pub fn header(dtype: &str, shape: &[usize]) -> Vec<u8> {
    const TEXT_BYTES: usize = HEADER_BYTES - MAGIC.len() - 4;
    let shape: String = shape.iter().map(|length| format!("{length}, ")).collect();
    let text = format!("{{'descr': '{dtype}', 'fortran_order': False, 'shape': ({shape}), }}");
    let text = format!("{text:width$}\n", width = TEXT_BYTES - 1);
    [MAGIC, &[1, 0, TEXT_BYTES as u8, 0], text.as_bytes()].concat()
}

/// Whether vrgnn wrote this array, and no other program has since. NumPy does not end a shape with
/// a space, as [`header`] does.
pub fn is_our_npy(path: &Path) -> bool {
    let mut header = [0; HEADER_BYTES];
    File::open(path).and_then(|mut file| file.read_exact(&mut header)).is_ok()
        && header.trim_ascii_end().ends_with(b", ), }")
}

pub fn is_npy(path: &Path) -> bool {
    let mut magic = [0; MAGIC.len()];
    File::open(path).and_then(|mut file| file.read_exact(&mut magic)).is_ok() && magic == MAGIC
}

/// Writes an array in C order, whose bytes `fill` supplies.
pub fn write_npy(
    path: &Path,
    dtype: &str,
    shape: &[usize],
    fill: impl FnOnce(&mut BufWriter<File>) -> std::io::Result<()>,
) -> Result<()> {
    let write = || {
        let mut file = BufWriter::with_capacity(1 << 20, File::create(path)?);
        file.write_all(&header(dtype, shape))?;
        fill(&mut file)?;
        file.flush()
    };
    write().with_context(|| format!("cannot write {}", path.display()))
}
