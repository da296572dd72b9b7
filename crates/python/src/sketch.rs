//! What Top-K, count-min and t-digest share: windows, merges, files, pickling, and transfers.

use std::fs::File;
use std::io::{self, BufReader, BufWriter};
use std::path::PathBuf;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::pybacked::PyBackedBytes;
use pyo3::sync::MutexExt;
use pyo3::types::PyType;
use rustbloom_core as core;
use rustbloom_core::exhaustive::{SketchMut, SketchRef};
use rustbloom_sets::save_file;

use crate::errors::{from_core, from_io};
use crate::objects::{Object, expect, reduce, transfer};
use crate::{arguments, cms, results, tdigest, topk};

/// The base class of `TopK`, `CountMinSketch` and `TDigest`.
#[pyclass(frozen, subclass, module = "rustbloom.local")]
pub struct Sketch(Mutex<core::Sketch>);

/// Gives a new sketch its window, if it is to have one.
pub fn windowed<S>(
    sketch: Result<S, core::Error>,
    with_window: fn(S, Duration, u8) -> Result<S, core::Error>,
    window: Option<&Object<'_>>,
    slices: Option<u8>,
) -> PyResult<S> {
    let sketch = sketch.map_err(from_core)?;
    match window.map(arguments::duration).transpose()? {
        Some(window) => with_window(sketch, window, slices.unwrap_or(4)).map_err(from_core),
        None if slices.is_some() => Err(PyValueError::new_err("slices needs a window")),
        None => Ok(sketch),
    }
}

impl Sketch {
    pub fn of(sketch: core::Sketch) -> PyClassInitializer<Self> {
        Self(sketch.into()).into()
    }

    /// An object of the sketch's own class.
    pub fn object(py: Python<'_>, sketch: core::Sketch) -> PyResult<Object<'_>> {
        Ok(match SketchRef::of(&sketch) {
            SketchRef::TopK(_) => {
                Bound::new(py, Self::of(sketch).add_subclass(topk::TopK))?.into_any()
            }
            SketchRef::CountMin(_) => {
                Bound::new(py, Self::of(sketch).add_subclass(cms::CountMinSketch))?.into_any()
            }
            SketchRef::TDigest(_) => {
                Bound::new(py, Self::of(sketch).add_subclass(tdigest::TDigest))?.into_any()
            }
        })
    }

    pub fn lock(&self, py: Python<'_>) -> MutexGuard<'_, core::Sketch> {
        self.0.lock_py_attached(py).unwrap_or_else(PoisonError::into_inner)
    }

    /// For a thread that has released the GIL.
    pub fn lock_detached(&self) -> MutexGuard<'_, core::Sketch> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

#[pymethods]
impl Sketch {
    /// Adds what another sketch has counted, which has the same kind, sizes and window.
    fn merge(&self, py: Python<'_>, other: &Self) -> PyResult<()> {
        let merged = py.detach(|| {
            // A copy, so that only one lock is held at a time.
            let other = other.lock_detached().clone();
            match (SketchMut::of(&mut self.lock_detached()), SketchRef::of(&other)) {
                (SketchMut::TopK(own), SketchRef::TopK(other)) => own.merge(other),
                (SketchMut::CountMin(own), SketchRef::CountMin(other)) => own.merge(other),
                (SketchMut::TDigest(own), SketchRef::TDigest(other)) => own.merge(other),
                _ => Err(core::Error::Mismatch("the sketches are of different kinds")),
            }
        });
        merged.map_err(from_core)
    }

    /// Makes all later calls go by this time in place of the clock: seconds since 1970, or a datetime.
    /// Only a window cares. Files and pickles do not keep it.
    fn set_time(&self, time: &Object<'_>) -> PyResult<()> {
        let py = time.py();
        let time = arguments::time(time)?;
        match SketchMut::of(&mut self.lock(py)) {
            SketchMut::TopK(topk) => topk.set_time(time),
            SketchMut::CountMin(cms) => cms.set_time(time),
            SketchMut::TDigest(digest) => digest.set_time(time),
        }
        Ok(())
    }

    /// Empties it.
    fn clear(&self, py: Python<'_>) {
        match SketchMut::of(&mut self.lock(py)) {
            SketchMut::TopK(topk) => topk.clear(),
            SketchMut::CountMin(cms) => cms.clear(),
            SketchMut::TDigest(digest) => digest.clear(),
        }
    }

    /// Its window, total, size and error.
    fn stats<'py>(&self, py: Python<'py>) -> PyResult<Object<'py>> {
        let stats = self.lock(py).stats();
        results::sketch_stats(py, stats)
    }

    fn __repr__(slf: &Bound<'_, Self>) -> PyResult<String> {
        let total = slf.get().lock(slf.py()).stats().total;
        Ok(format!("<{} of {total} events>", slf.get_type().name()?))
    }

    /// Writes a sketch file, which appears whole or not at all.
    fn save(&self, py: Python<'_>, path: PathBuf) -> PyResult<()> {
        py.detach(|| save_file(&path, |file| self.lock_detached().write_to(BufWriter::new(file))))
            .map_err(from_io)
    }

    /// Reads a sketch file.
    #[classmethod]
    fn open<'py>(class: &Bound<'py, PyType>, path: PathBuf) -> PyResult<Object<'py>> {
        let read = || core::Sketch::read_from(BufReader::new(File::open(&path)?));
        let sketch = class.py().detach(read).map_err(|error| {
            from_io(io::Error::new(
                error.kind(),
                format!("cannot read {}: {error}", path.display()),
            ))
        })?;
        expect(class, Self::object(class.py(), sketch)?)
    }

    /// The bytes of its file.
    fn to_bytes(&self, py: Python<'_>) -> PyResult<Vec<u8>> {
        let mut bytes = Vec::new();
        self.lock(py).write_to(&mut bytes)?;
        Ok(bytes)
    }

    /// The sketch from the bytes of a file.
    #[classmethod]
    fn from_bytes<'py>(class: &Bound<'py, PyType>, data: PyBackedBytes) -> PyResult<Object<'py>> {
        let sketch = core::Sketch::read_from(&data[..]).map_err(from_io)?;
        expect(class, Self::object(class.py(), sketch)?)
    }

    fn __reduce__<'py>(slf: &Bound<'py, Self>) -> PyResult<(Object<'py>, (Object<'py>,))> {
        reduce(slf)
    }

    /// Replaces a server's key with this sketch, through a redis-py client.
    fn push(&self, client: &Object<'_>, key: Object<'_>) -> PyResult<()> {
        let payload = self.lock(client.py()).payload();
        transfer(client.py())?.call_method1("push_sketch", (client, key, payload)).map(drop)
    }

    /// A copy of the sketch in a server's key, through a redis-py client.
    #[classmethod]
    fn pull<'py>(
        class: &Bound<'py, PyType>,
        client: Object<'py>,
        key: Object<'py>,
    ) -> PyResult<Object<'py>> {
        let payload = transfer(class.py())?.call_method1("pull_sketch", (client, key))?;
        let sketch = core::Sketch::from_payload(payload.extract()?).map_err(from_core)?;
        expect(class, Self::object(class.py(), sketch)?)
    }
}
