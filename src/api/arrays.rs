//! A graph's arrays, as a program holds them.

use std::io::{Cursor, Read};

use crate::data::StreamedArray;

mod sealed {
    pub trait Sealed: bytemuck::NoUninit + Sync {
        /// NumPy's letter for the kind of number.
        const KIND: char;
    }
}

/// A type that an array may hold: `bool`, `f32`, `f64`, or an integer of up to 64 bits.
pub trait Number: sealed::Sealed {}

macro_rules! numbers {
    ($($kind:literal: $($type:ty),*;)*) => {$($(
        impl sealed::Sealed for $type {
            const KIND: char = $kind;
        }
        impl Number for $type {}
    )*)*};
}

numbers! {
    'b': bool;
    'f': f32, f64;
    'i': i8, i16, i32, i64, isize;
    'u': u8, u16, u32, u64, usize;
}

const BYTE_ORDER: char = if cfg!(target_endian = "big") { '>' } else { '<' };

/// Arrays under the names of the `.npz` layout: `x`, `edge_index`, `y`, `train_mask` and so on.
///
/// ```
/// let arrays = vrgnn::Arrays::default()
///     .with("x", &[0.5f32, 1.0, 2.0], &[3, 1])
///     .with("edge_index", &[0, 1, 1, 2], &[2, 2])
///     .with_texts("y", &["cat", "dog", "cat"]);
/// let dataset = vrgnn::Dataset::from_arrays(&arrays, &vrgnn::Options::default())?;
/// assert_eq!(dataset.class_names(), ["cat", "dog"]);
/// # Ok::<(), vrgnn::Error>(())
/// ```
#[derive(Default)]
pub struct Arrays<'a>(pub(super) Vec<StreamedArray<'a>>);

impl<'a> Arrays<'a> {
    /// Adds an array whose values lie row after row.
    pub fn with<T: Number>(self, name: &str, values: &'a [T], shape: &[usize]) -> Self {
        let bytes: &[u8] = bytemuck::cast_slice(values);
        let dtype = format!("{BYTE_ORDER}{}{}", T::KIND, size_of::<T>());
        self.with_reader(name, &dtype, shape, bytes.len() as u64, move || bytes)
    }

    /// Adds a list of strings, such as `node_ids`.
    pub fn with_texts(self, name: &str, texts: &[impl AsRef<str>]) -> Self {
        let width = texts.iter().map(|text| text.as_ref().len()).fold(1, usize::max);
        let padded = texts
            .iter()
            .flat_map(|text| text.as_ref().bytes().chain(std::iter::repeat(0)).take(width));
        let bytes = std::sync::Arc::<[u8]>::from_iter(padded);
        self.with_reader(
            name,
            &format!("|S{width}"),
            &[texts.len()],
            bytes.len() as u64,
            move || Cursor::new(bytes.clone()),
        )
    }

    /// Adds an array that need not lie in one piece. Each reader from `open` gives all its `bytes`
    /// in C order, and `dtype` is spelt as in NumPy, such as `<f4`.
    pub fn with_reader<R: Read + 'a>(
        mut self,
        name: &str,
        dtype: &str,
        shape: &[usize],
        bytes: u64,
        open: impl Fn() -> R + Send + Sync + 'a,
    ) -> Self {
        let items: Box<dyn Fn() -> Box<dyn Read + 'a> + Send + Sync + 'a> =
            Box::new(move || Box::new(open()));
        self.0.push(StreamedArray {
            name: name.to_owned(),
            dtype: dtype.to_owned(),
            shape: shape.to_vec(),
            bytes,
            items: Box::new(items),
        });
        self
    }
}
