//! `TopK`

use pyo3::prelude::*;
use rustbloom_core as core;
use rustbloom_core::topk::Spec;

use crate::items::{each_batch, with_bytes};
use crate::sketch::{Sketch, windowed};

/// The `k` most frequent items of a stream. `width`, `depth` and `decay` suit `k` by default.
///
/// With a `window`, in seconds or as a timedelta, an event counts for that long, and for at most one
/// of the window's `slices` more.
#[pyclass(frozen, extends = Sketch, module = "rustbloom.local")]
pub struct TopK;

fn of(sketch: &mut core::Sketch) -> &mut core::TopK {
    let core::Sketch::TopK(topk) = sketch else { unreachable!("the class says which it is") };
    topk
}

fn with<R>(slf: &Bound<'_, TopK>, work: impl FnOnce(&mut core::TopK) -> R) -> R {
    work(of(&mut slf.as_super().get().lock(slf.py())))
}

#[pymethods]
impl TopK {
    #[new]
    #[pyo3(signature = (k, *, width=None, depth=None, decay=None, window=None, slices=None))]
    fn new(
        k: u32,
        width: Option<u32>,
        depth: Option<u32>,
        decay: Option<f64>,
        window: Option<&Bound<'_, PyAny>>,
        slices: Option<u8>,
    ) -> PyResult<PyClassInitializer<Self>> {
        let usual = Spec::defaults(k);
        let width = width.unwrap_or(usual.width);
        let depth = depth.unwrap_or(usual.depth);
        let topk = core::TopK::with_sizes(k, width, depth, decay.unwrap_or(usual.decay));
        let topk = windowed(topk, core::TopK::with_window, window, slices)?;
        Ok(Sketch::of(core::Sketch::TopK(topk)).add_subclass(Self))
    }

    /// Counts an item so many times. Returns the item that this expelled from the list, if any.
    #[pyo3(signature = (item, times=1))]
    fn add(
        slf: &Bound<'_, Self>,
        item: &Bound<'_, PyAny>,
        times: u32,
    ) -> PyResult<Option<Vec<u8>>> {
        with_bytes(item, |item| with(slf, |topk| topk.add(item, times)))
    }

    /// Counts each item once.
    fn add_many(slf: &Bound<'_, Self>, items: &Bound<'_, PyAny>) -> PyResult<()> {
        let sketch = slf.as_super().get();
        each_batch(items, |batch| {
            let sketch = &mut sketch.lock_detached();
            batch.items().for_each(|item| _ = of(sketch).add(item, 1));
            Ok(())
        })
    }

    fn __contains__(slf: &Bound<'_, Self>, item: &Bound<'_, PyAny>) -> PyResult<bool> {
        with_bytes(item, |item| with(slf, |topk| topk.contains(item)))
    }

    /// The item's estimated count, listed or not.
    fn count(slf: &Bound<'_, Self>, item: &Bound<'_, PyAny>) -> PyResult<u32> {
        with_bytes(item, |item| with(slf, |topk| topk.count(item)))
    }

    /// The listed items and their estimated counts, the most frequent first.
    fn list(slf: &Bound<'_, Self>) -> Vec<(Vec<u8>, u32)> {
        with(slf, |topk| {
            topk.list().into_iter().map(|(item, count)| (item.into(), count)).collect()
        })
    }
}
