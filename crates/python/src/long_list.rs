//! Adds a long list to a Bloom filter on two threads.
//!
//! Reading Python's strings needs the GIL, and takes as long as adding them. So the caller's thread
//! hashes each batch where it is, while another thread adds the batch before.

use std::panic::resume_unwind;
use std::sync::mpsc::{Receiver, SyncSender, sync_channel};
use std::thread;

use pyo3::prelude::*;
use pyo3::types::PyList;
use rustbloom_core::exhaustive::FilterMut;
use rustbloom_core::{self as core, Hasher, Hashes};

use crate::errors::from_io;
use crate::filter::Filter;
use crate::items::{BATCH_ITEMS, with_bytes};

/// Adds a prefix of the list, and returns its answers. The caller must add the rest.
///
/// The prefix ends where the filter has to hash its items itself. That can begin at any time, since
/// another thread may call `add_exception`.
pub fn add_long_list(filter: &Filter, list: &Bound<'_, PyList>) -> PyResult<Vec<bool>> {
    let py = list.py();
    let hasher = filter.read(py).checked(0, |filter| match filter {
        core::Filter::Bloom(bloom) => bloom.hasher(),
        _ => None,
    });
    let Some(hasher) = hasher.map_err(from_io)? else { return Ok(Vec::new()) };
    let answers = Vec::with_capacity(list.len());
    thread::scope(|scope| {
        let (sender, receiver) = sync_channel(1);
        let add = move || add_batches(filter, hasher, receiver, answers);
        let Ok(adder) = thread::Builder::new().spawn_scoped(scope, add) else {
            return Ok(Vec::new());
        };
        let hashed = hash_batches(list, hasher, sender);
        // The adder's error concerns an earlier item.
        let answers = py.detach(|| adder.join()).unwrap_or_else(|panic| resume_unwind(panic))?;
        hashed.map(|()| answers)
    })
}

fn hash_batches(
    list: &Bound<'_, PyList>,
    hasher: Hasher,
    sender: SyncSender<Hashes>,
) -> PyResult<()> {
    let mut items = list.try_iter()?;
    loop {
        let mut hashes = hasher.with_capacity(BATCH_ITEMS);
        for item in items.by_ref().take(BATCH_ITEMS) {
            with_bytes(&item?, |bytes| hashes.push(bytes))?;
        }
        if hashes.is_empty() || list.py().detach(|| sender.send(hashes)).is_err() {
            return Ok(());
        }
        list.py().check_signals()?;
    }
}

fn add_batches(
    filter: &Filter,
    hasher: Hasher,
    batches: Receiver<Hashes>,
    mut answers: Vec<bool>,
) -> PyResult<Vec<bool>> {
    for hashes in batches {
        let is_added = filter.write_detached(|filter| match filter {
            FilterMut::Bloom(bloom) if bloom.hasher() == Some(hasher) => {
                bloom.insert_hashes(&hashes, |is_new| answers.push(is_new)).map(|()| true)
            }
            _ => Ok(false),
        });
        if !is_added? {
            break;
        }
    }
    Ok(answers)
}
