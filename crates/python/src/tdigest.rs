//! `TDigest`

use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use rustbloom_core as core;

use crate::errors::from_core;
use crate::items::{BATCH_ITEMS, elements};
use crate::sketch::{Sketch, windowed};

/// Quantiles of a stream of numbers in a fixed size, most accurate near the ends. A higher
/// `compression` is more accurate. Every estimate is None while it is empty.
///
/// With a `window`, in seconds or as a timedelta, a value counts for that long, and for at most one
/// of the window's `slices` more.
#[pyclass(frozen, extends = Sketch, module = "rustbloom.local")]
pub struct TDigest;

fn of(sketch: &mut core::Sketch) -> &mut core::TDigest {
    let core::Sketch::TDigest(digest) = sketch else { unreachable!("the class says which it is") };
    digest
}

fn with<R>(slf: &Bound<'_, TDigest>, work: impl FnOnce(&mut core::TDigest) -> R) -> R {
    work(of(&mut slf.as_super().get().lock(slf.py())))
}

/// The library answers `None` for a bad argument too, which would pass for an empty digest.
fn require(is_valid: bool, rule: &'static str) -> PyResult<()> {
    if is_valid { Ok(()) } else { Err(PyValueError::new_err(rule)) }
}

fn number(value: f64) -> PyResult<f64> {
    require(!value.is_nan(), "the value is not a number").map(|()| value)
}

#[pymethods]
impl TDigest {
    #[new]
    #[pyo3(signature = (compression=100, *, window=None, slices=None))]
    fn new(
        compression: u32,
        window: Option<&Bound<'_, PyAny>>,
        slices: Option<u8>,
    ) -> PyResult<PyClassInitializer<Self>> {
        let digest = core::TDigest::new(compression);
        let digest = windowed(digest, core::TDigest::with_window, window, slices)?;
        Ok(Sketch::of(core::Sketch::TDigest(digest)).add_subclass(Self))
    }

    /// Adds a value, which must be finite.
    fn add(slf: &Bound<'_, Self>, value: f64) -> PyResult<()> {
        with(slf, |digest| digest.add(value)).map_err(from_core)
    }

    /// `add` for each value.
    fn add_many(slf: &Bound<'_, Self>, values: &Bound<'_, PyAny>) -> PyResult<()> {
        let sketch = slf.as_super().get();
        let mut values = elements(values)?;
        loop {
            let batch = values.by_ref().take(BATCH_ITEMS).map(|value| value?.extract());
            let batch: Vec<f64> = batch.collect::<PyResult<_>>()?;
            require(batch.iter().all(|value| value.is_finite()), "every value must be finite")?;
            let added = slf.py().detach(|| {
                let sketch = &mut sketch.lock_detached();
                batch.iter().try_for_each(|&value| of(sketch).add(value))
            });
            if added.map_err(from_core).map(|()| batch.len())? < BATCH_ITEMS {
                return Ok(());
            }
            slf.py().check_signals()?;
        }
    }

    /// The least value, exactly.
    fn min(slf: &Bound<'_, Self>) -> Option<f64> {
        with(slf, |digest| digest.min())
    }

    /// The greatest value, exactly.
    fn max(slf: &Bound<'_, Self>) -> Option<f64> {
        with(slf, |digest| digest.max())
    }

    /// The value below which the share `q` of the values lies.
    fn quantile(slf: &Bound<'_, Self>, q: f64) -> PyResult<Option<f64>> {
        require((0.0..=1.0).contains(&q), "a quantile lies between 0 and 1")?;
        Ok(with(slf, |digest| digest.quantile(q)))
    }

    /// The share of the values below `value`, with half of those equal to it.
    fn cdf(slf: &Bound<'_, Self>, value: f64) -> PyResult<Option<f64>> {
        number(value).map(|value| with(slf, |digest| digest.cdf(value)))
    }

    /// The value's rank from the bottom, or with `reverse` from the top, counting from 0. It is -1
    /// below the least value, or with `reverse` above the greatest.
    #[pyo3(signature = (value, *, reverse=false))]
    fn rank(slf: &Bound<'_, Self>, value: f64, reverse: bool) -> PyResult<Option<i64>> {
        let rank = if reverse { core::TDigest::reverse_rank } else { core::TDigest::rank };
        number(value).map(|value| with(slf, |digest| rank(digest, value)))
    }

    /// The value at this rank from the bottom, or with `reverse` from the top. It is infinite
    /// beyond the last rank.
    #[pyo3(signature = (rank, *, reverse=false))]
    fn value_of_rank(slf: &Bound<'_, Self>, rank: u64, reverse: bool) -> Option<f64> {
        with(
            slf,
            |it| if reverse { it.value_of_reverse_rank(rank) } else { it.value_of_rank(rank) },
        )
    }

    /// The mean of the values between two quantiles.
    fn trimmed_mean(slf: &Bound<'_, Self>, low: f64, high: f64) -> PyResult<Option<f64>> {
        require(0.0 <= low && low < high && high <= 1.0, "0 <= low < high <= 1 must hold")?;
        Ok(with(slf, |digest| digest.trimmed_mean(low, high)))
    }
}
