//! The library's kinds of error, as Python's.

use pyo3::exceptions::{PyOSError, PyValueError};
use pyo3::prelude::*;
use vrgnn::ErrorKind;

pyo3::import_exception!(vrgnn._errors, Diverged);
pyo3::import_exception!(vrgnn._errors, DoesNotFit);

/// The library's messages name flags, which a Python program spells as keywords.
fn in_keywords(message: String) -> PyResult<String> {
    Python::attach(|py| {
        py.import("vrgnn._wording")?.call_method1("in_keywords", (message,))?.extract()
    })
}

pub fn raise(error: vrgnn::Error) -> PyErr {
    let message = match in_keywords(format!("{error:#}")) {
        Ok(message) => message,
        Err(interruption) => return interruption,
    };
    match error.kind() {
        ErrorKind::Io(std::io::ErrorKind::OutOfMemory) => PyOSError::new_err(message),
        // This picks the subclass, such as `FileNotFoundError`.
        ErrorKind::Io(kind) => std::io::Error::new(kind, message).into(),
        ErrorKind::DoesNotFit => DoesNotFit::new_err(message),
        ErrorKind::Diverged => Diverged::new_err(message),
        _ => PyValueError::new_err(message),
    }
}
