//! What Bloom and cuckoo filters share: lookups, files, pickling, and transfers.

use std::io::BufWriter;
use std::path::PathBuf;
use std::sync::{PoisonError, RwLock, RwLockReadGuard, RwLockWriteGuard};

use pyo3::prelude::*;
use pyo3::pybacked::PyBackedBytes;
use pyo3::sync::RwLockExt;
use pyo3::types::{PyBytes, PyType};
use rustbloom_core::exhaustive::{FilterFamily, FilterMut};
use rustbloom_core::{self as core, MappedFilter};
use rustbloom_sets::{MappedSet, save_file};

use crate::bloom::BloomFilter;
use crate::cuckoo::CuckooFilter;
use crate::errors::{Either, from_core, from_io};
use crate::items::{answer_batches, with_bytes};
use crate::objects::{Object, expect, reduce, transfer};
use crate::results;

/// The base class of `BloomFilter` and `CuckooFilter`.
#[pyclass(frozen, subclass, module = "rustbloom.local")]
pub struct Filter(RwLock<MappedFilter>);

impl Filter {
    pub fn of(filter: impl Into<MappedFilter>) -> PyClassInitializer<Self> {
        Self(filter.into().into()).into()
    }

    /// An object of the filter's own class.
    pub fn object(py: Python<'_>, filter: impl Into<MappedFilter>) -> PyResult<Object<'_>> {
        let filter = filter.into();
        let family = FilterFamily::of_mapped(&filter);
        let base = Self::of(filter);
        Ok(match family {
            FilterFamily::Bloom => Bound::new(py, base.add_subclass(BloomFilter))?.into_any(),
            FilterFamily::Cuckoo => Bound::new(py, base.add_subclass(CuckooFilter))?.into_any(),
        })
    }

    #[inline(always)]
    pub fn read(&self, py: Python<'_>) -> RwLockReadGuard<'_, MappedFilter> {
        let wait = || self.0.read_py_attached(py).unwrap_or_else(PoisonError::into_inner);
        self.0.try_read().unwrap_or_else(|_| wait())
    }

    /// For a thread that has released the GIL.
    pub fn read_detached(&self) -> RwLockReadGuard<'_, MappedFilter> {
        self.0.read().unwrap_or_else(PoisonError::into_inner)
    }

    #[inline(always)]
    pub fn write<R>(
        &self,
        py: Python<'_>,
        write: impl FnOnce(FilterMut<'_>) -> Result<R, core::Error>,
    ) -> PyResult<R> {
        written(self.0.write_py_attached(py).unwrap_or_else(PoisonError::into_inner), write)
    }

    /// For a thread that has released the GIL.
    pub fn write_detached<R>(
        &self,
        write: impl FnOnce(FilterMut<'_>) -> Result<R, core::Error>,
    ) -> PyResult<R> {
        written(self.0.write().unwrap_or_else(PoisonError::into_inner), write)
    }

    fn write_file(&self, writer: impl std::io::Write) -> std::io::Result<()> {
        self.read_detached().whole()?.write_to(writer)
    }
}

#[inline(always)]
fn written<R>(
    mut filter: RwLockWriteGuard<'_, MappedFilter>,
    write: impl FnOnce(FilterMut<'_>) -> Result<R, core::Error>,
) -> PyResult<R> {
    write(FilterMut::of(filter.to_mut().map_err(from_io)?)).map_err(from_core)
}

#[pymethods]
impl Filter {
    fn __contains__(&self, item: &Object<'_>) -> PyResult<bool> {
        with_bytes(item, |bytes| self.read(item.py()).contains(bytes))?.map_err(from_io)
    }

    /// Says for each item whether it is probably there. False is certain.
    fn contains_many(&self, items: &Object<'_>) -> PyResult<Vec<bool>> {
        answer_batches(items, |batch, answers| {
            let look_up = |it: &core::Filter| it.contains_all(batch.items(), |it| answers.push(it));
            self.read_detached().checked(batch.len(), look_up).map_err(from_io)
        })
    }

    fn __len__(&self, py: Python<'_>) -> usize {
        self.read(py).stats().items as usize
    }

    fn __repr__(slf: &Bound<'_, Self>) -> PyResult<String> {
        let core::Stats { items, error_rate, .. } = slf.get().read(slf.py()).stats();
        Ok(format!("<{} of {items} items, error rate {error_rate:?}>", slf.get_type().name()?))
    }

    /// Its counts, size and error rate.
    fn stats<'py>(&self, py: Python<'py>) -> PyResult<Object<'py>> {
        let stats = self.read(py).stats();
        results::filter_stats(py, stats)
    }

    /// Drops its items and exceptions, and takes it back to its first size.
    fn clear(&self, py: Python<'_>) -> PyResult<()> {
        self.write(py, |filter| {
            match filter {
                FilterMut::Bloom(bloom) => bloom.clear(),
                FilterMut::Cuckoo(cuckoo) => cuckoo.clear(),
            }
            Ok(())
        })
    }

    /// Writes a filter file, which appears whole or not at all.
    fn save(&self, py: Python<'_>, path: PathBuf) -> PyResult<()> {
        py.detach(|| save_file(&path, |file| self.write_file(BufWriter::new(file))))
            .map_err(from_io)
    }

    /// Opens a filter file. Lookups read the file where it is, and processes share its memory. The
    /// first change copies the filter into this process, and leaves the file as it is.
    #[classmethod]
    fn open<'py>(class: &Bound<'py, PyType>, path: PathBuf) -> PyResult<Object<'py>> {
        let filter = class.py().detach(|| MappedSet::open_single(&path)).map_err(from_io)?;
        expect(class, Self::object(class.py(), filter)?)
    }

    /// The bytes of its file.
    fn to_bytes(&self, py: Python<'_>) -> PyResult<Vec<u8>> {
        let mut bytes = Vec::new();
        py.detach(|| self.write_file(&mut bytes)).map_err(from_io)?;
        Ok(bytes)
    }

    /// The filter from the bytes of a file.
    #[classmethod]
    fn from_bytes<'py>(class: &Bound<'py, PyType>, data: PyBackedBytes) -> PyResult<Object<'py>> {
        let filter = class.py().detach(|| core::Filter::read_from(&data[..])).map_err(from_io)?;
        expect(class, Self::object(class.py(), filter)?)
    }

    fn __reduce__<'py>(slf: &Bound<'py, Self>) -> PyResult<(Object<'py>, (Object<'py>,))> {
        reduce(slf)
    }

    /// Replaces a server's key with this filter, through a redis-py client. Readers of the key see
    /// the old filter until the new one is whole.
    fn push(slf: &Bound<'_, Self>, client: Object<'_>, key: Object<'_>) -> PyResult<()> {
        let is_bloom = slf.is_instance_of::<BloomFilter>();
        let arguments = (client, key, if is_bloom { "BF" } else { "CF" }, slf.getattr("_dump")?);
        transfer(slf.py())?.call_method1("push_filter", arguments).map(drop)
    }

    /// A copy of the filter in a server's key, through a redis-py client.
    #[classmethod]
    fn pull<'py>(
        class: &Bound<'py, PyType>,
        client: Object<'py>,
        key: Object<'py>,
    ) -> PyResult<Object<'py>> {
        let loaders = (class.getattr("_from_chunks")?, class.getattr("_from_payload")?);
        let arguments = (client, key, loaders.0, loaders.1);
        expect(class, transfer(class.py())?.call_method1("pull_filter", arguments)?)
    }

    /// Calls `load` with each iterator and chunk.
    fn _dump(&self, load: &Object<'_>) -> PyResult<()> {
        let py = load.py();
        let own = self.read(py);
        let whole = own.whole().map_err(from_io)?;
        let mut chunks = whole.chunks();
        chunks.try_for_each(|(at, chunk)| load.call1((at, PyBytes::new(py, &chunk))).map(drop))
    }

    #[staticmethod]
    fn _from_chunks<'py>(prefix: &str, chunks: &Object<'py>) -> PyResult<Object<'py>> {
        let family = if prefix == "BF" { core::Family::Bloom } else { core::Family::Cuckoo };
        let pairs = chunks.try_iter()?.map(|pair| pair.and_then(|it| it.extract()).map_err(Either));
        let filter = core::Filter::from_chunks(family, pairs).map_err(|Either(error)| error)?;
        Self::object(chunks.py(), filter)
    }

    #[staticmethod]
    fn _from_payload<'py>(py: Python<'py>, payload: &[u8]) -> PyResult<Object<'py>> {
        Self::object(py, py.detach(|| core::Filter::from_payload(payload)).map_err(from_core)?)
    }
}
