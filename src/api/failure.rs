//! Errors, and their kinds.

use std::{fmt, io};

use crate::config::Usage;
use crate::files::Missing;
use crate::machine::DoesNotFit;
use crate::train::Diverged;

/// Its message, with those of its sources, names the cause and the remedy. `{:#}` shows them all.
///
/// ```
/// let error = vrgnn::Settings::default().with("hiden", 64).unwrap_err();
/// assert_eq!(error.kind(), vrgnn::ErrorKind::Usage);
/// ```
#[derive(Debug)]
pub struct Error {
    kind: ErrorKind,
    error: anyhow::Error,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// A setting or an option is wrong.
    Usage,
    /// The data, the model or the device is not as the work needs it.
    Invalid,
    /// The system refused to read or write a file.
    Io(io::ErrorKind),
    /// The work needs more memory than it may have.
    DoesNotFit,
    /// The loss became NaN or infinite.
    Diverged,
    /// An [`Observer`](super::Observer) asked for it.
    Interrupted,
}

impl Error {
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }
}

impl fmt::Display for Error {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        self.error.fmt(formatter)
    }
}

impl std::error::Error for Error {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        self.error.source()
    }
}

impl From<io::Error> for Error {
    fn from(error: io::Error) -> Self {
        failure(error)
    }
}

pub(super) fn failure(error: impl Into<anyhow::Error>) -> Error {
    let error = error.into();
    // Decoders report damage as I/O errors too, but with no code of the system's.
    let mut causes = error.chain().filter_map(|cause| cause.downcast_ref::<io::Error>());
    let kind = match causes.find(|cause| cause.raw_os_error().is_some()) {
        _ if error.is::<Usage>() => ErrorKind::Usage,
        _ if error.is::<DoesNotFit>() => ErrorKind::DoesNotFit,
        _ if error.is::<Diverged>() => ErrorKind::Diverged,
        _ if error.is::<crate::train::Interrupted>() => ErrorKind::Interrupted,
        _ if error.is::<Missing>() => ErrorKind::Io(io::ErrorKind::NotFound),
        Some(cause) => ErrorKind::Io(cause.kind()),
        None => ErrorKind::Invalid,
    };
    Error { kind, error }
}
