//! A Bloom filter that threads share.
//!
//! It detaches the first layer of an ordinary filter, and makes that layer's bits atomic. The
//! *rest* of the filter stays as it is, behind a lock, and gets the items that the layer has no
//! room for.
//!
//! A filter whose first layer cannot be taken out has only the rest.

mod layer;
mod room;
#[cfg(test)]
mod tests;

/// Unit tests run under loom, which tries every order of the threads' steps.
mod sync {
    #[cfg(test)]
    pub(super) use loom::{sync::RwLock, sync::atomic, thread_local};
    #[cfg(not(test))]
    pub(super) use std::{sync::RwLock, sync::atomic, thread_local};
}

use std::sync::PoisonError;

use super::blocked::Blocked;
use super::scalable::Scalable;
use super::{AddTime, Bloom, Variant};
use crate::base::budget::Unlimited;
use crate::base::error::Result;
use crate::cpu::batch::for_each_prefetched;
use crate::hash::ItemHash;
use crate::rules::Normalization;
use layer::AtomicLayer;
use sync::RwLock;
use sync::atomic::{AtomicBool, Ordering::Relaxed};

pub(crate) struct Concurrent {
    first: Option<First>,
    rest: RwLock<Bloom>,
    /// Until this is set, the rest is empty, and a lookup takes no lock. It needs no ordering of
    /// its own: a lookup that follows an insert also follows that insert's store.
    rest_has_items: AtomicBool,
}

struct First {
    layer: AtomicLayer,
    normalization: Normalization,
}

impl First {
    #[inline(always)]
    fn hash(&self, item: &[u8]) -> ItemHash {
        match self.normalization.is_none() {
            true => self.layer.hash(item),
            false => self.hash_normalized(item),
        }
    }

    #[inline(never)]
    fn hash_normalized(&self, item: &[u8]) -> ItemHash {
        self.layer.hash(&self.normalization.apply(item))
    }
}

impl Bloom {
    /// The blocked layers, and whether a table follows them. `None` unless an item is in the filter
    /// whenever it is in the first of those layers.
    fn blocked_layers_mut(&mut self) -> Option<(&mut Scalable<Blocked>, bool)> {
        match &mut self.0 {
            Variant::Blocked(layers) => Some((layers, false)),
            Variant::Growing(filter) => Some((&mut filter.layers, filter.overflow.is_started())),
            Variant::Ruled(filter) => filter.only_normalized()?.blocked_layers_mut(),
            _ => None,
        }
    }
}

impl Concurrent {
    pub(crate) fn new(mut rest: Bloom) -> Self {
        let normalization = rest.rules().normalization;
        let mut rest_has_items = true;
        let first = rest.blocked_layers_mut().map(|(layers, has_table)| {
            rest_has_items = has_table || layers.layers.len() > 1;
            First { layer: AtomicLayer::take_from(layers, rest_has_items), normalization }
        });
        Self { first, rest: RwLock::new(rest), rest_has_items: AtomicBool::new(rest_has_items) }
    }

    fn read_rest<R>(&self, read: impl FnOnce(&Bloom) -> R) -> R {
        read(&self.rest.read().unwrap_or_else(PoisonError::into_inner))
    }

    #[inline(never)]
    fn write_rest<R>(&self, write: impl FnOnce(&mut Bloom) -> R) -> R {
        let mut rest = self.rest.write().unwrap_or_else(PoisonError::into_inner);
        self.rest_has_items.store(true, Relaxed);
        write(&mut rest)
    }

    /// An ordinary filter with every item whose insert has returned.
    pub(crate) fn snapshot(&self) -> Bloom {
        // The rest comes first. If it has grown, the layer is then seen to be full.
        let rest = self.read_rest(Bloom::clone);
        Self::joined(self.first.as_ref(), rest)
    }

    pub(crate) fn into_bloom(self) -> Bloom {
        let rest = self.rest.into_inner().unwrap_or_else(PoisonError::into_inner);
        Self::joined(self.first.as_ref(), rest)
    }

    fn joined(first: Option<&First>, mut rest: Bloom) -> Bloom {
        if let Some((first, (layers, _))) = first.zip(rest.blocked_layers_mut()) {
            first.layer.copy_into(layers);
        }
        rest
    }

    pub(crate) fn items(&self, now_ms: u64) -> u64 {
        let with_full_layer = self.read_rest(|rest| rest.summary(now_ms).items);
        with_full_layer - self.first.as_ref().map_or(0, |first| first.layer.room())
    }

    #[inline]
    pub(crate) fn contains(&self, item: &[u8], now_ms: u64) -> bool {
        self.first.as_ref().is_some_and(|first| first.layer.contains(first.hash(item)))
            || self.rest_has_items.load(Relaxed) && self.read_rest(|it| it.contains(item, now_ms))
    }

    #[inline]
    pub(crate) fn insert(&self, item: &[u8], time: AddTime) -> Result<bool> {
        match self.first.as_ref().and_then(|first| first.layer.insert(first.hash(item))) {
            Some(is_new) => Ok(is_new),
            None => self.write_rest(|rest| rest.insert(item, time, &Unlimited)),
        }
    }

    /// What `step` makes of each item in the first layer. `None` leaves the item to the rest.
    #[inline(always)]
    fn in_first(
        &self,
        items: &[impl AsRef<[u8]>],
        step: impl Fn(&AtomicLayer, ItemHash) -> Option<bool>,
    ) -> Vec<Option<bool>> {
        let Some(first) = &self.first else { return vec![None; items.len()] };
        let mut answers = Vec::with_capacity(items.len());
        for_each_prefetched!(
            items.iter(),
            |_kernel, item| first.hash(item.as_ref()),
            prefetch: |&hash| first.layer.prefetch(hash),
            |hash| answers.push(step(&first.layer, hash))
        );
        answers
    }

    /// `each` runs outside the lock, so it may use the filter.
    pub(crate) fn contains_each(
        &self,
        items: &[impl AsRef<[u8]>],
        now_ms: u64,
        each: impl FnMut(bool),
    ) {
        let first = self.in_first(items, |layer, hash| layer.contains(hash).then_some(true));
        let mut later = Vec::new();
        if self.rest_has_items.load(Relaxed) {
            let undecided = undecided(items, &first);
            self.read_rest(|rest| rest.contains_each(undecided, now_ms, |it| later.push(it)));
        }
        let mut later = later.into_iter();
        first.into_iter().map(|it| it.or_else(|| later.next()).unwrap_or(false)).for_each(each);
    }

    /// Stops at an error. `each` runs outside the lock, so it may use the filter.
    pub(crate) fn insert_each(
        &self,
        items: &[impl AsRef<[u8]>],
        time: AddTime,
        each: impl FnMut(bool),
    ) -> Result<()> {
        let first = self.in_first(items, AtomicLayer::insert);
        let mut later = Vec::new();
        let mut outcome = Ok(());
        if first.contains(&None) {
            let undecided = undecided(items, &first);
            let note = |answer: Result<bool>| answer.map(|is_new| later.push(is_new));
            outcome = self.write_rest(|rest| rest.insert_each(undecided, time, &Unlimited, note));
        }
        let mut later = later.into_iter();
        first.into_iter().map_while(|it| it.or_else(|| later.next())).for_each(each);
        outcome
    }
}

fn undecided<'a>(
    items: &'a [impl AsRef<[u8]>],
    answers: &[Option<bool>],
) -> impl Iterator<Item = &'a [u8]> {
    items.iter().zip(answers).filter(|(_, answer)| answer.is_none()).map(|(item, _)| item.as_ref())
}
