//! Records of parameters, which values that were made alike share.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

/// A sweep that finds more records in use forgets them all. Values keep the records that they have.
const RECORDS_MAX: usize = 1024;

/// Records that no value has are dropped each time the list has doubled, and from this length on.
const SWEEP_FROM: usize = 16;

pub(crate) trait Record: Clone {
    /// Does a value have this record?
    fn is_in_use(&self) -> bool;
}

impl<T: ?Sized> Record for Arc<T> {
    fn is_in_use(&self) -> bool {
        Self::strong_count(self) > 1
    }
}

impl<R: Record> Record for Option<R> {
    fn is_in_use(&self) -> bool {
        self.as_ref().is_some_and(R::is_in_use)
    }
}

/// Finds a record by the `N` numbers that decide it.
pub(crate) struct SharedRecords<const N: usize, R>(Mutex<List<N, R>>);

struct List<const N: usize, R> {
    records: BTreeMap<[u64; N], R>,
    sweep_at: usize,
}

impl<const N: usize, R: Record> SharedRecords<N, R> {
    pub(crate) const fn new() -> Self {
        Self(Mutex::new(List { records: BTreeMap::new(), sweep_at: SWEEP_FROM }))
    }

    /// Never waits, because a forked process may have inherited the lock held. A thread that finds
    /// the lock taken makes a record of its own.
    #[inline]
    pub(crate) fn get_or_make(&self, key: [u64; N], make: impl FnOnce() -> R) -> R {
        let Ok(mut list) = self.0.try_lock() else { return make() };
        if let Some(record) = list.records.get(&key) {
            return record.clone();
        }
        if list.records.len() >= list.sweep_at {
            list.sweep();
        }
        list.records.entry(key).or_insert_with(make).clone()
    }
}

impl<const N: usize, R: Record> List<N, R> {
    #[cold]
    fn sweep(&mut self) {
        self.records.retain(|_, record| record.is_in_use());
        if self.records.len() > RECORDS_MAX {
            self.records.clear();
        }
        self.sweep_at = SWEEP_FROM.max(2 * self.records.len());
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn records_in_use_stay_shared_and_the_others_go() {
        let shared = SharedRecords::<1, Arc<u64>>::new();
        let get = |number| shared.get_or_make([number], || number.into());
        let kept: Vec<_> = (0..100).map(get).collect();
        let dropped: Vec<_> = (100..5000).map(|number| Arc::downgrade(&get(number))).collect();
        assert!(dropped.iter().filter(|it| it.strong_count() > 0).count() <= kept.len());
        assert!(kept.iter().all(|record| Arc::ptr_eq(record, &get(**record))));
    }
}
