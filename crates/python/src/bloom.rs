//! `BloomFilter`

use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::PyList;
use rustbloom_core::exhaustive::FilterMut;
use rustbloom_core::{self as core, BloomOptions, Layout, MappedFilter, StaticOptions};

use crate::errors::{from_core, from_io};
use crate::filter::Filter;
use crate::items::{Answers, BATCH_ITEMS, answer_batches, each_batch, with_bytes};
use crate::long_list::add_long_list;
use crate::objects::Object;
use crate::{arguments, results};

/// A set that never misses an item it was given, and wrongly finds others at `error_rate`.
///
/// It grows beyond `capacity` and keeps its rate, unless `expansion` is 0. The rate is 0.01 by
/// default, and 1e-6 with `match="address"`, which makes a blocklist of hosts, URLs and ranges.
/// With a `window`, in seconds or as a timedelta, items are forgotten that long after their last add.
/// `lowercase` and `trim` apply to every item. A secret `seed` keeps an adversary from choosing items
/// that collide. `layout` is "native1" or "native2", and by default the newest.
#[pyclass(frozen, extends = Filter, module = "rustbloom.local")]
pub struct BloomFilter;

fn of(filter: &core::Filter) -> &core::BloomFilter {
    let core::Filter::Bloom(bloom) = filter else { unreachable!("the class says which it is") };
    bloom
}

fn of_mut(filter: FilterMut<'_>) -> &mut core::BloomFilter {
    let FilterMut::Bloom(bloom) = filter else { unreachable!("the class says which it is") };
    bloom
}

fn with_layout(options: BloomOptions, name: Option<&str>) -> PyResult<BloomOptions> {
    match name.map(str::to_ascii_lowercase).as_deref() {
        None | Some("native") => Ok(options),
        Some("native1") => Ok(options.layout(Layout::Native1)),
        Some("native2") => Ok(options.layout(Layout::Native2)),
        Some(_) => Err(PyValueError::new_err("layout is \"native1\", \"native2\" or None")),
    }
}

type Merge = fn(&core::BloomFilter, &core::BloomFilter) -> Result<core::BloomFilter, core::Error>;

/// The source is copied, so that only one lock is held at a time.
fn merge_into(sources: [&Bound<'_, BloomFilter>; 2], merge: Merge) -> PyResult<()> {
    let [target, source] = sources.map(|it| it.as_super().get());
    if std::ptr::eq(target, source) {
        return Ok(());
    }
    sources[0].py().detach(|| {
        let source = source.read_detached().to_filter().map_err(from_io)?;
        target.write_detached(|target| {
            let target = of_mut(target);
            merge(target, of(&source)).map(|merged| *target = merged)
        })
    })
}

fn merged<'py>(sources: [&Bound<'py, BloomFilter>; 2], merge: Merge) -> PyResult<Object<'py>> {
    let py = sources[0].py();
    let [first, second] = sources.map(|it| it.as_super().get());
    let merge = |first: &MappedFilter, second: &MappedFilter| {
        let (first, second) = (first.whole()?, second.whole()?);
        std::io::Result::Ok(merge(of(&first), of(&second)))
    };
    // Locks are taken once each and in one order, or waiting writers could deadlock two merges.
    let merged = py.detach(|| match std::ptr::from_ref(first).cmp(&std::ptr::from_ref(second)) {
        std::cmp::Ordering::Less => merge(&first.read_detached(), &second.read_detached()),
        std::cmp::Ordering::Equal => {
            let only = first.read_detached();
            merge(&only, &only)
        }
        std::cmp::Ordering::Greater => {
            let second = second.read_detached();
            merge(&first.read_detached(), &second)
        }
    });
    Filter::object(py, core::Filter::Bloom(merged.map_err(from_io)?.map_err(from_core)?))
}

#[pymethods]
impl BloomFilter {
    #[new]
    #[pyo3(signature = (
        capacity, error_rate=None, *, expansion=2, window=None, lowercase=false, trim=false,
        r#match=None, seed=0, layout=None,
    ))]
    #[expect(clippy::too_many_arguments, reason = "they are keywords")]
    fn new(
        capacity: u64,
        error_rate: Option<f64>,
        expansion: u32,
        window: Option<Object<'_>>,
        lowercase: bool,
        trim: bool,
        r#match: Option<&str>,
        seed: u64,
        layout: Option<&str>,
    ) -> PyResult<PyClassInitializer<Self>> {
        let matching = arguments::matching(r#match)?;
        let mut options = BloomOptions::new(capacity, arguments::error_rate(error_rate, matching));
        options = options.expansion(expansion).seed(seed);
        options = options.lowercase(lowercase).trim(trim).matching(matching);
        if let Some(window) = window {
            options = options.window(arguments::duration(&window)?);
        }
        let filter = with_layout(options, layout)?.build().map_err(from_core)?;
        Ok(Filter::of(core::Filter::Bloom(filter)).add_subclass(Self))
    }

    /// A static filter of these items, in two thirds of a Bloom filter's memory. It takes later adds
    /// unless `nonscaling` is set, and cannot be merged. The other options are the constructor's.
    #[staticmethod]
    #[pyo3(signature = (
        items, error_rate=None, *, nonscaling=false, lowercase=false, trim=false, r#match=None,
        seed=0,
    ))]
    fn build_static<'py>(
        items: &Object<'py>,
        error_rate: Option<f64>,
        nonscaling: bool,
        lowercase: bool,
        trim: bool,
        r#match: Option<&str>,
        seed: u64,
    ) -> PyResult<Object<'py>> {
        let matching = arguments::matching(r#match)?;
        let options = StaticOptions::new(arguments::error_rate(error_rate, matching));
        let options = options.nonscaling(nonscaling).seed(seed);
        let options = options.lowercase(lowercase).trim(trim).matching(matching);
        let mut builder = options.builder().map_err(from_core)?;
        each_batch(items, |batch| builder.insert_all(batch.items()).map_err(from_io))?;
        let filter = items.py().detach(|| builder.build_on_own_threads()).map_err(from_io)?;
        Filter::object(items.py(), core::Filter::Bloom(filter))
    }

    /// Adds an item. True means that it was certainly new, and False that it probably was not.
    ///
    /// Under a window, `refresh=False` leaves a present item's time as it is, and `at` takes the
    /// place of the clock: seconds since 1970, or a datetime.
    #[pyo3(signature = (item, *, refresh=true, at=None))]
    fn add(
        slf: &Bound<'_, Self>,
        item: &Object<'_>,
        refresh: bool,
        at: Option<&Object<'_>>,
    ) -> PyResult<bool> {
        let time = at.map(arguments::time).transpose()?;
        with_bytes(item, |item| {
            slf.as_super().get().write(slf.py(), |filter| match (time, refresh) {
                (None, true) => of_mut(filter).insert(item),
                (None, false) => of_mut(filter).insert_no_refresh(item),
                (Some(time), true) => of_mut(filter).insert_at(item, time),
                (Some(time), false) => of_mut(filter).insert_no_refresh_at(item, time),
            })
        })?
    }

    /// Adds the items, and says for each whether it was new.
    #[pyo3(signature = (items, *, refresh=true))]
    fn add_many(slf: &Bound<'_, Self>, items: &Object<'_>, refresh: bool) -> PyResult<Answers> {
        let filter = slf.as_super().get();
        let mut answers = Vec::new();
        let rest = match items.cast_exact::<PyList>() {
            Ok(list) if list.len() > BATCH_ITEMS => {
                answers = add_long_list(filter, list)?;
                &list.get_slice(answers.len(), usize::MAX).into_any()
            }
            _ => items,
        };
        each_batch(rest, |batch| {
            let note = |is_new| answers.push(is_new);
            filter.write_detached(|filter| match refresh {
                true => of_mut(filter).insert_all(batch.items(), note),
                false => of_mut(filter).insert_all_no_refresh(batch.items(), note),
            })
        })?;
        Ok(Answers(answers))
    }

    /// `item in filter`, with `at` in place of the clock for a filter with a window.
    #[pyo3(signature = (item, *, at=None))]
    fn contains(
        slf: &Bound<'_, Self>,
        item: &Object<'_>,
        at: Option<&Object<'_>>,
    ) -> PyResult<bool> {
        let time = at.map(arguments::time).transpose()?;
        let found = with_bytes(item, |item| {
            slf.as_super().get().read(slf.py()).checked(1, |filter| match time {
                Some(time) => of(filter).contains_at(item, time),
                None => filter.contains(item),
            })
        });
        found?.map_err(from_io)
    }

    /// Makes the filter say no to this item until it is added again. In a blocklist that goes for all
    /// that the item covers. Says whether the exception is new.
    fn add_exception(slf: &Bound<'_, Self>, item: &Object<'_>) -> PyResult<bool> {
        with_bytes(item, |item| slf.as_super().get().write(slf.py(), |it| of_mut(it).except(item)))?
    }

    /// `add_exception` for each item.
    fn add_exceptions(slf: &Bound<'_, Self>, items: &Object<'_>) -> PyResult<Vec<bool>> {
        let filter = slf.as_super().get();
        answer_batches(items, |batch, answers| {
            filter.write_detached(|filter| {
                let bloom = of_mut(filter);
                batch.items().try_for_each(|item| bloom.except(item).map(|it| answers.push(it)))
            })
        })
    }

    /// Its exceptions, in their normal form.
    fn exceptions(slf: &Bound<'_, Self>) -> Vec<Vec<u8>> {
        slf.as_super().get().read(slf.py()).exceptions().map(Vec::from).collect()
    }

    /// The entry or the exception that decides a lookup.
    fn explain<'py>(slf: &Bound<'py, Self>, item: &Object<'_>) -> PyResult<Object<'py>> {
        let reason = with_bytes(item, |item| slf.as_super().get().read(slf.py()).explain(item))?;
        results::explanation(slf.py(), reason.map_err(from_io)?)
    }

    fn __or__<'py>(slf: &Bound<'py, Self>, other: &Bound<'py, Self>) -> PyResult<Object<'py>> {
        merged([slf, other], core::BloomFilter::union)
    }

    fn __and__<'py>(slf: &Bound<'py, Self>, other: &Bound<'py, Self>) -> PyResult<Object<'py>> {
        merged([slf, other], core::BloomFilter::intersection)
    }

    fn __ior__(slf: &Bound<'_, Self>, other: &Bound<'_, Self>) -> PyResult<()> {
        merge_into([slf, other], core::BloomFilter::union)
    }

    fn __iand__(slf: &Bound<'_, Self>, other: &Bound<'_, Self>) -> PyResult<()> {
        merge_into([slf, other], core::BloomFilter::intersection)
    }
}
