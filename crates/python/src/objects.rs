//! What filters and sketches do alike as Python objects.

use pyo3::prelude::*;
use pyo3::types::PyType;

use crate::errors::Error;

pub type Object<'py> = Bound<'py, PyAny>;

/// Passes on a loaded object if it is of the class that was asked for.
pub fn expect<'py>(class: &Bound<'py, PyType>, object: Object<'py>) -> PyResult<Object<'py>> {
    if object.is_instance(class)? {
        return Ok(object);
    }
    let found = object.get_type().name()?;
    Err(Error::new_err(format!("it holds a {found}, not a {}", class.name()?)))
}

/// What pickle and `copy` need of an object that has `to_bytes` and `from_bytes`.
pub fn reduce<'py>(object: &Object<'py>) -> PyResult<(Object<'py>, (Object<'py>,))> {
    Ok((object.get_type().getattr("from_bytes")?, (object.call_method0("to_bytes")?,)))
}

pub fn transfer(py: Python<'_>) -> PyResult<Bound<'_, PyModule>> {
    py.import("rustbloom.local._transfer")
}
