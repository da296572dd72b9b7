//! `CountMinSketch`

use pyo3::prelude::*;
use rustbloom_core as core;

use crate::items::{answer_batches, each_batch, with_bytes};
use crate::objects::Object;
use crate::sketch::{Sketch, windowed};

/// Counts for any number of distinct items in a fixed size. A count is never too low, and is too high
/// by more than `error` times the total with at most this `probability`. It stops at 2**32 - 1.
///
/// With a `window`, in seconds or as a timedelta, an event counts for that long, and for at most one
/// of the window's `slices` more.
#[pyclass(frozen, extends = Sketch, module = "rustbloom.local")]
pub struct CountMinSketch;

fn of(sketch: &mut core::Sketch) -> &mut core::CountMinSketch {
    let core::Sketch::CountMin(cms) = sketch else { unreachable!("the class says which it is") };
    cms
}

#[pymethods]
impl CountMinSketch {
    #[new]
    #[pyo3(signature = (error, probability=0.01, *, window=None, slices=None))]
    fn new(
        error: f64,
        probability: f64,
        window: Option<&Object<'_>>,
        slices: Option<u8>,
    ) -> PyResult<PyClassInitializer<Self>> {
        let cms = core::CountMinSketch::new(error, probability);
        let cms = windowed(cms, core::CountMinSketch::with_window, window, slices)?;
        Ok(Sketch::of(core::Sketch::CountMin(cms)).add_subclass(Self))
    }

    /// A sketch of `depth` rows of `width` counters.
    #[staticmethod]
    #[pyo3(signature = (width, depth, *, window=None, slices=None))]
    fn with_sizes<'py>(
        py: Python<'py>,
        width: u64,
        depth: u64,
        window: Option<&Object<'_>>,
        slices: Option<u8>,
    ) -> PyResult<Object<'py>> {
        let cms = core::CountMinSketch::with_sizes(width, depth);
        let cms = windowed(cms, core::CountMinSketch::with_window, window, slices)?;
        Sketch::object(py, core::Sketch::CountMin(cms))
    }

    /// Raises an item's count, and returns the new estimate.
    #[pyo3(signature = (item, increment=1))]
    fn add(slf: &Bound<'_, Self>, item: &Object<'_>, increment: u64) -> PyResult<u32> {
        with_bytes(item, |item| of(&mut slf.as_super().get().lock(slf.py())).add(item, increment))
    }

    /// Counts each item once.
    fn add_many(slf: &Bound<'_, Self>, items: &Object<'_>) -> PyResult<()> {
        let sketch = slf.as_super().get();
        each_batch(items, |batch| {
            let sketch = &mut sketch.lock_detached();
            batch.items().for_each(|item| _ = of(sketch).add(item, 1));
            Ok(())
        })
    }

    /// The item's estimated count.
    fn count(slf: &Bound<'_, Self>, item: &Object<'_>) -> PyResult<u32> {
        with_bytes(item, |item| of(&mut slf.as_super().get().lock(slf.py())).count(item))
    }

    /// `count` for each item.
    fn count_many(slf: &Bound<'_, Self>, items: &Object<'_>) -> PyResult<Vec<u32>> {
        let sketch = slf.as_super().get();
        answer_batches(items, |batch, counts| {
            let sketch = &mut sketch.lock_detached();
            counts.extend(batch.items().map(|item| of(sketch).count(item)));
            Ok(())
        })
    }
}
