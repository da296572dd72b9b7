//! Records of parameters, which values that were made alike share.

use std::collections::BTreeMap;
use std::sync::Mutex;

/// Beyond this many records, all are forgotten. Values keep the records that they have.
const RECORDS_MAX: usize = 1024;

/// Finds a record by the `N` numbers that decide it.
pub(crate) struct SharedRecords<const N: usize, R>(Mutex<BTreeMap<[u64; N], R>>);

impl<const N: usize, R: Clone> SharedRecords<N, R> {
    pub(crate) const fn new() -> Self {
        Self(Mutex::new(BTreeMap::new()))
    }

    /// Never waits, because a forked process may have inherited the lock held. A thread that finds
    /// the lock taken makes a record of its own.
    #[inline]
    pub(crate) fn get_or_make(&self, key: [u64; N], make: impl FnOnce() -> R) -> R {
        let Ok(mut records) = self.0.try_lock() else { return make() };
        if let Some(record) = records.get(&key) {
            return record.clone();
        }
        if records.len() == RECORDS_MAX {
            records.clear();
        }
        records.entry(key).or_insert_with(make).clone()
    }
}
