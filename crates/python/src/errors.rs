//! The library's errors as Python's exceptions.

use std::io::{self, ErrorKind};

use pyo3::exceptions::{PyException, PyMemoryError, PyValueError};
use pyo3::prelude::*;
use rustbloom_core::Error as CoreError;

pyo3::create_exception!(
    rustbloom.local,
    Error,
    PyException,
    "A filter is full, or a file or key does not hold a whole value of the right kind."
);

pub fn from_core(error: CoreError) -> PyErr {
    let message = error.to_string();
    match error {
        CoreError::Invalid(_) | CoreError::Mismatch(_) => PyValueError::new_err(message),
        CoreError::OutOfMemory(_) => PyMemoryError::new_err(message),
        _ => Error::new_err(message),
    }
}

pub fn from_io(error: io::Error) -> PyErr {
    match error.kind() {
        ErrorKind::InvalidData => Error::new_err(error.to_string()),
        ErrorKind::InvalidInput => PyValueError::new_err(error.to_string()),
        _ => error.into(),
    }
}

/// Lets `?` take both the library's errors and Python's.
pub struct Either(pub PyErr);

impl From<CoreError> for Either {
    fn from(error: CoreError) -> Self {
        Self(from_core(error))
    }
}
