//! Makes the data classes of `_results.py`.

use pyo3::call::PyCallArgs;
use pyo3::prelude::*;
use pyo3::types::PyDict;
use rustbloom_core::{Reason, SketchStats, Stats};

fn make<'py>(
    py: Python<'py>,
    class: &str,
    arguments: impl PyCallArgs<'py>,
    named: Option<&Bound<'py, PyDict>>,
) -> PyResult<Bound<'py, PyAny>> {
    py.import("rustbloom.local._results")?.call_method(class, arguments, named)
}

pub fn filter_stats(py: Python<'_>, stats: Stats) -> PyResult<Bound<'_, PyAny>> {
    let fields = PyDict::new(py);
    fields.set_item("layout", stats.layout)?;
    fields.set_item("error_rate", stats.error_rate)?;
    fields.set_item("estimated_error_rate", stats.estimated_error_rate)?;
    fields.set_item("items", stats.items)?;
    fields.set_item("capacity", stats.capacity)?;
    fields.set_item("reserved_capacity", stats.reserved_capacity)?;
    fields.set_item("layers", stats.layers)?;
    fields.set_item("bytes", stats.bytes)?;
    fields.set_item("window", stats.window)?;
    fields.set_item("static", stats.is_static)?;
    fields.set_item("lowercase", stats.lowercase)?;
    fields.set_item("trim", stats.trim)?;
    fields.set_item("match", stats.matching.map(|it| it.name()))?;
    fields.set_item("exceptions", stats.exceptions)?;
    make(py, "FilterStats", (), Some(&fields))
}

pub fn sketch_stats(py: Python<'_>, stats: SketchStats) -> PyResult<Bound<'_, PyAny>> {
    let SketchStats { layout, total, bytes, error, window, slices, .. } = stats;
    make(py, "SketchStats", (layout, total, bytes, error, window, slices), None)
}

pub fn explanation(py: Python<'_>, reason: Option<Reason>) -> PyResult<Bound<'_, PyAny>> {
    let entry_and_exception = match reason {
        Some(Reason::Entry(entry)) => (Some(entry), None),
        Some(Reason::Exception(exception)) => (None, Some(exception)),
        None => (None, None),
    };
    make(py, "Explanation", entry_and_exception, None)
}
