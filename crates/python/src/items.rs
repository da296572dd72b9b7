//! The bytes of Python's items, singly and in batches.

use pyo3::exceptions::PyTypeError;
use pyo3::intern;
use pyo3::prelude::*;
use pyo3::types::{PyBool, PyByteArray, PyBytes, PyIterator, PyList, PyMemoryView, PyString};
use rustbloom_core::Item;

/// Taking the GIL back from a busy thread costs 5 ms, so batches are large. They still fit in a
/// CPU's last cache.
pub const BATCH_ITEMS: usize = 1 << 16;
const BATCH_BYTES: usize = 4 << 20;

/// Calls `look` with the bytes that the server hashes for this item.
#[inline(always)]
pub fn with_bytes<R>(item: &Bound<'_, PyAny>, look: impl FnOnce(&[u8]) -> R) -> PyResult<R> {
    let (number, digits, other);
    let bytes = if let Ok(text) = item.cast_exact::<PyString>() {
        text.to_str()?.as_bytes()
    } else if let Ok(bytes) = item.cast_exact::<PyBytes>() {
        bytes.as_bytes()
    } else if let Some(small) = small_integer(item) {
        number = small;
        digits = number.item_bytes();
        digits.as_ref()
    } else {
        other = unusual_bytes(item)?;
        &other[..]
    };
    Ok(look(bytes))
}

#[inline]
fn small_integer(item: &Bound<'_, PyAny>) -> Option<i64> {
    item.cast_exact::<pyo3::types::PyInt>().ok()?.extract().ok()
}

/// Floats are refused: a column of integers with a gap turns into floats, and 1.0 is not 1.
#[cold]
fn unusual_bytes(item: &Bound<'_, PyAny>) -> PyResult<Vec<u8>> {
    let py = item.py();
    if let Ok(text) = item.cast::<PyString>() {
        return Ok(text.to_str()?.into());
    }
    if item.is_instance_of::<PyBytes>()
        || item.is_instance_of::<PyByteArray>()
        || item.is_instance_of::<PyMemoryView>()
    {
        return py.get_type::<PyBytes>().call1((item,))?.extract();
    }
    let text = if item.hasattr(intern!(py, "__index__"))? && !item.is_instance_of::<PyBool>() {
        py.import(intern!(py, "operator"))?.call_method1(intern!(py, "index"), (item,))?.str()?
    } else if item.is_instance(&py.import(intern!(py, "uuid"))?.getattr(intern!(py, "UUID"))?)? {
        item.str()?
    } else {
        let name = item.get_type().name()?;
        let rule = format!("an item is a str, bytes, an integer or a UUID, not {name}");
        return Err(PyTypeError::new_err(rule));
    };
    Ok(text.to_str()?.into())
}

/// The elements of any iterable, array or column.
pub fn elements<'py>(values: &Bound<'py, PyAny>) -> PyResult<Bound<'py, PyIterator>> {
    if values.is_exact_instance_of::<PyList>() {
        return values.try_iter();
    }
    let py = values.py();
    let columns = py.import(intern!(py, "rustbloom.local._columns"))?;
    columns.call_method1(intern!(py, "elements"), (values,))?.try_iter()
}

/// Copies of some items, which can be used without the GIL.
#[derive(Default)]
pub struct Batch {
    bytes: Vec<u8>,
    ends: Vec<usize>,
}

impl Batch {
    #[inline]
    pub fn items(&self) -> impl Iterator<Item = &[u8]> {
        let mut start = 0;
        self.ends.iter().map(move |&end| &self.bytes[std::mem::replace(&mut start, end)..end])
    }

    pub fn len(&self) -> usize {
        self.ends.len()
    }

    /// Says whether the batch became full, so that there may be more items.
    fn refill(&mut self, elements: &mut Bound<'_, PyIterator>) -> PyResult<bool> {
        self.bytes.clear();
        self.ends.clear();
        for item in elements {
            with_bytes(&item?, |bytes| self.bytes.extend_from_slice(bytes))?;
            self.ends.push(self.bytes.len());
            if self.ends.len() == BATCH_ITEMS || self.bytes.len() >= BATCH_BYTES {
                return Ok(true);
            }
        }
        Ok(false)
    }
}

/// Runs `work` on each batch of the items, without the GIL.
pub fn each_batch(
    items: &Bound<'_, PyAny>,
    mut work: impl FnMut(&Batch) -> PyResult<()> + Send,
) -> PyResult<()> {
    let mut elements = elements(items)?;
    let mut batch = Batch::default();
    loop {
        let may_have_more = batch.refill(&mut elements)?;
        if batch.len() > 0 {
            items.py().detach(|| work(&batch))?;
        }
        if !may_have_more {
            return Ok(());
        }
        items.py().check_signals()?;
    }
}

/// As [`each_batch`], where `work` appends an answer for each item.
pub fn answer_batches<T: Send>(
    items: &Bound<'_, PyAny>,
    mut work: impl FnMut(&Batch, &mut Vec<T>) -> PyResult<()> + Send,
) -> PyResult<Vec<T>> {
    let mut answers = Vec::new();
    each_batch(items, |batch| work(batch, &mut answers)).map(|()| answers)
}

/// Becomes a list of `bool`s.
pub struct Answers(pub Vec<bool>);

impl<'py> IntoPyObject<'py> for Answers {
    type Target = PyAny;
    type Output = Bound<'py, PyAny>;
    type Error = PyErr;

    /// Python repeats one value several times faster than the stable ABI can set each.
    fn into_pyobject(self, py: Python<'py>) -> PyResult<Self::Output> {
        let usual = 2 * self.0.iter().filter(|&&answer| answer).count() > self.0.len();
        let list = PyList::new(py, [usual])?.mul(self.0.len())?.cast_into::<PyList>()?;
        let mut others = self.0.iter().enumerate().filter(|&(_, &answer)| answer != usual);
        others.try_for_each(|(index, _)| list.set_item(index, !usual)).map(|()| list.into_any())
    }
}
