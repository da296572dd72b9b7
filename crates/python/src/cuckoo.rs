//! `CuckooFilter`

use pyo3::prelude::*;
use rustbloom_core::exhaustive::FilterMut;
use rustbloom_core::{self as core, CuckooOptions};

use crate::errors::{from_core, from_io};
use crate::filter::Filter;
use crate::items::{answer_batches, with_bytes};

/// A filter that can also count and remove items. It grows beyond `capacity` and keeps `error_rate`.
///
/// `lowercase` and `trim` apply to every item. A secret `seed` keeps an adversary from choosing items
/// that collide.
#[pyclass(frozen, extends = Filter, module = "rustbloom.local")]
pub struct CuckooFilter;

fn of_mut(filter: FilterMut<'_>) -> &mut core::CuckooFilter {
    let FilterMut::Cuckoo(cuckoo) = filter else { unreachable!("the class says which it is") };
    cuckoo
}

#[pymethods]
impl CuckooFilter {
    #[new]
    #[pyo3(signature = (capacity, error_rate=0.01, *, lowercase=false, trim=false, seed=0))]
    fn new(
        capacity: u64,
        error_rate: f64,
        lowercase: bool,
        trim: bool,
        seed: u64,
    ) -> PyResult<PyClassInitializer<Self>> {
        let options = CuckooOptions::new(capacity, error_rate).seed(seed);
        let filter = options.lowercase(lowercase).trim(trim).build().map_err(from_core)?;
        Ok(Filter::of(core::Filter::Cuckoo(filter)).add_subclass(Self))
    }

    /// Adds one more copy of an item, and always says True.
    fn add(slf: &Bound<'_, Self>, item: &Bound<'_, PyAny>) -> PyResult<bool> {
        let add = |item: &[u8]| slf.as_super().get().write(slf.py(), |it| of_mut(it).insert(item));
        with_bytes(item, add)?.map(|()| true)
    }

    /// `add` for each item.
    fn add_many(slf: &Bound<'_, Self>, items: &Bound<'_, PyAny>) -> PyResult<Vec<bool>> {
        let filter = slf.as_super().get();
        answer_batches(items, |batch, answers| {
            answers.resize(answers.len() + batch.len(), true);
            filter.write_detached(|filter| of_mut(filter).insert_all(batch.items()))
        })
    }

    /// Removes one copy, and says whether there was one. Remove only what you added: any other item
    /// may be a false positive, and removing that takes away an item that belongs there.
    fn remove(slf: &Bound<'_, Self>, item: &Bound<'_, PyAny>) -> PyResult<bool> {
        let filter = slf.as_super().get();
        with_bytes(item, |item| filter.write(slf.py(), |it| Ok(of_mut(it).remove(item))))?
    }

    /// `remove` for each item.
    fn remove_many(slf: &Bound<'_, Self>, items: &Bound<'_, PyAny>) -> PyResult<Vec<bool>> {
        let filter = slf.as_super().get();
        answer_batches(items, |batch, answers| {
            filter.write_detached(|filter| {
                let cuckoo = of_mut(filter);
                answers.extend(batch.items().map(|item| cuckoo.remove(item)));
                Ok(())
            })
        })
    }

    /// The item's copies: never too few, and too many at about the error rate.
    fn count(slf: &Bound<'_, Self>, item: &Bound<'_, PyAny>) -> PyResult<u64> {
        let count = with_bytes(item, |item| {
            slf.as_super().get().read(slf.py()).checked(1, |filter| match filter {
                core::Filter::Cuckoo(cuckoo) => cuckoo.count(item),
                _ => unreachable!("the class says which it is"),
            })
        });
        count?.map_err(from_io)
    }

    /// Frees the tables that removals have made needless.
    fn compact(slf: &Bound<'_, Self>) -> PyResult<()> {
        let filter = slf.as_super().get();
        slf.py().detach(|| {
            filter.write_detached(|filter| {
                of_mut(filter).compact();
                Ok(())
            })
        })
    }
}
