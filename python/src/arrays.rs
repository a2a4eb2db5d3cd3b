//! NumPy's arrays, read a piece at a time. So strides cost no copy of the whole, and no thread
//! reads Python's memory without its lock.

use std::io::{self, Cursor, Read};

use pyo3::prelude::*;
use pyo3::pybacked::PyBackedBytes;
use pyo3::types::PyBytes;

#[derive(FromPyObject)]
pub struct NamedArray {
    name: String,
    dtype: String,
    shape: Vec<usize>,
    nbytes: u64,
    /// Each call gives an iterator over the array's bytes.
    pieces: Py<PyAny>,
}

pub fn streamed(arrays: &[NamedArray]) -> vrgnn::Arrays<'_> {
    arrays.iter().fold(vrgnn::Arrays::default(), |all, array| {
        let open = move || Pieces { array, rest: None, piece: None };
        all.with_reader(&array.name, &array.dtype, &array.shape, array.nbytes, open)
    })
}

struct Pieces<'a> {
    array: &'a NamedArray,
    rest: Option<Py<PyAny>>,
    piece: Option<Cursor<PyBackedBytes>>,
}

impl Pieces<'_> {
    fn advance(&mut self, py: Python) -> PyResult<()> {
        let rest = match &self.rest {
            Some(rest) => rest,
            None => self.rest.insert(self.array.pieces.call0(py)?),
        };
        let next = rest.bind(py).try_iter()?.next().transpose()?;
        let bytes = next.map(|bytes| bytes.cast_into::<PyBytes>()).transpose()?;
        self.piece = bytes.map(|bytes| Cursor::new(bytes.into()));
        Ok(())
    }
}

impl Read for Pieces<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.piece.as_ref().is_none_or(|piece| piece.position() == piece.get_ref().len() as u64)
        {
            let advanced =
                Python::try_attach(|py| self.advance(py).map_err(|error| error.to_string()));
            advanced.unwrap_or(Err("Python has shut down".to_owned())).map_err(io::Error::other)?;
        }
        self.piece.as_mut().map_or(Ok(0), |piece| piece.read(buffer))
    }
}
