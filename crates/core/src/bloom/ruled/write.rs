//! Adds entries and exceptions.

use std::ops::Range;

use xxhash_rust::xxh3::xxh3_64;

use super::exact::{Record, State};
use super::{Ruled, overhead_bytes};
use crate::base::budget::{Beside, Budget};
use crate::base::error::{Result, require};
use crate::bloom::{AddTime, Bloom, Variant};
use crate::rules::address::Shape;
use crate::rules::{Normalization, Rules, Run};
use crate::storage::{Layout, Stored, next_history};

/// An item after the rules.
pub(super) struct Entry {
    pub(super) shape: Shape,
    pub(super) key: Range<usize>,
    /// Does it go into the inner filter, and not among the exact items?
    pub(super) is_hashed: bool,
}

impl Entry {
    /// Appends the item's key to `keys`.
    #[inline]
    pub(super) fn of(item: &[u8], rules: Rules, keys: &mut Vec<u8>) -> Result<Self> {
        if rules.matching.is_none() {
            let start = keys.len();
            rules.normalization.append(item, keys);
            return Ok(Self { shape: Shape::BYTES, key: start..keys.len(), is_hashed: true });
        }
        let address = rules.entry(item, keys)?;
        let shape = address.shape(keys);
        Ok(Self { shape, key: address.key(), is_hashed: shape.is_hashed() && !address.is_range() })
    }
}

impl Ruled {
    #[inline]
    fn state(&self, shape: Shape, key: &[u8]) -> Option<State> {
        self.exact.as_ref()?.state(shape, key).filter(|&state| state != State::Lifted)
    }

    /// Says whether the record is new, or has another state than it had.
    pub(super) fn set(&mut self, record: Record<'_>, budget: &dyn Budget) -> Result<bool> {
        let other_bytes = overhead_bytes(self.rules) + self.inner.bytes();
        let mut exact = self.exact.take().unwrap_or_default();
        let outcome = exact.set(record, other_bytes, budget);
        self.exact = Some(exact).filter(|exact| !exact.log().is_empty());
        let is_changed = outcome?;
        self.note_exact(record.state, record.shape);
        self.writes = self.writes.wrapping_add(is_changed.into());
        Ok(is_changed)
    }

    /// Makes lookups try an exact item's shape.
    pub(super) fn note_exact(&mut self, state: State, shape: Shape) {
        let Some(shapes) = &mut self.shapes else { return };
        match state {
            State::Entry => shapes.exact.insert(shape),
            State::Exception => shapes.excepted.insert(shape),
            State::Lifted => return,
        }
        shapes.any.insert(shape);
    }

    /// Makes lookups probe the inner filter for this shape, and says whether the shape is new.
    pub(super) fn note_hashed(&mut self, shape: Shape) -> bool {
        let Some(shapes) = self.shapes.as_mut().filter(|it| !it.hashed.has(shape)) else {
            return false;
        };
        shapes.hashed.insert(shape);
        shapes.any.insert(shape);
        self.writes = self.writes.wrapping_add(1);
        true
    }

    pub(super) fn add(&mut self, item: &[u8], time: AddTime, budget: &dyn Budget) -> Result<bool> {
        let mut keys = Vec::with_capacity(item.len());
        let Entry { shape, key, is_hashed } = Entry::of(item, self.rules, &mut keys)?;
        let key = &keys[key];
        if !is_hashed {
            return self.set(Record { state: State::Entry, shape, key }, budget);
        }
        let state = self.state(shape, key);
        if state == Some(State::Entry) {
            return Ok(false);
        }
        let is_new = self.inner.insert(key, time, &Beside::new(self.own_bytes(), budget))?;
        let is_lifted =
            state.is_some() && self.set(Record { state: State::Lifted, shape, key }, budget)?;
        Ok(self.note_hashed(shape) | is_new | is_lifted)
    }

    /// Runs of items that concern only the inner filter go through its batch loop.
    pub(super) fn add_each<E>(
        &mut self,
        items: impl Iterator<Item: AsRef<[u8]>>,
        time: AddTime,
        budget: &dyn Budget,
        mut each: impl FnMut(Result<bool>) -> Result<(), E>,
    ) -> Result<(), E> {
        let mut run = Run::default();
        for item in items {
            let entry = Entry::of(item.as_ref(), self.rules, &mut run.bytes).ok().filter(|entry| {
                entry.is_hashed
                    && self.shapes.as_ref().is_none_or(|shapes| shapes.hashed.has(entry.shape))
                    && self.state(entry.shape, &run.bytes[entry.key.clone()]).is_none()
            });
            let is_in_run = entry.is_some();
            run.ranges.extend(entry.map(|entry| entry.key));
            if !is_in_run || run.is_full() {
                self.add_run(&mut run, time, budget, &mut each)?;
            }
            if !is_in_run {
                each(self.add(item.as_ref(), time, budget))?;
            }
        }
        self.add_run(&mut run, time, budget, &mut each)
    }

    /// Adds the run's items, and empties it.
    fn add_run<E>(
        &mut self,
        run: &mut Run,
        time: AddTime,
        budget: &dyn Budget,
        each: &mut impl FnMut(Result<bool>) -> Result<(), E>,
    ) -> Result<(), E> {
        let mut outcome = Ok(());
        self.add_to_inner(run, time, budget, &mut |answer| {
            each(answer).map_err(|error| outcome = Err(error))
        });
        run.clear();
        outcome
    }

    fn add_to_inner(
        &mut self,
        run: &Run,
        time: AddTime,
        budget: &dyn Budget,
        each: &mut dyn FnMut(Result<bool>) -> Result<(), ()>,
    ) {
        _ = self.inner.insert_each(run.items(), time, &Beside::new(self.own_bytes(), budget), each);
    }

    fn except(&mut self, item: &[u8], budget: &dyn Budget) -> Result<bool> {
        let mut keys = Vec::with_capacity(item.len());
        let Entry { shape, key, .. } = Entry::of(item, self.rules, &mut keys)?;
        let is_new =
            self.set(Record { state: State::Exception, shape, key: &keys[key] }, budget)?;
        if let Some(exact) = self.exact.as_mut().filter(|_| is_new) {
            exact.compact();
            self.history = next_history(self.history, xxh3_64(&keys));
        }
        Ok(is_new)
    }
}

impl Bloom {
    /// Fails if the filter's format has no room for exceptions.
    pub fn check_exceptions(&self) -> Result<()> {
        require(
            self.layout() == Layout::Native,
            "only a filter in the native layout can have exceptions",
        )
    }

    /// Makes the filter answer no for this item until it is added again. Returns whether the
    /// exception is new.
    pub fn except(&mut self, item: &[u8], budget: &dyn Budget) -> Result<bool> {
        if let Variant::Ruled(filter) = &mut self.0 {
            return filter.except(item, budget);
        }
        self.check_exceptions()?;
        let mut filter = Ruled::new(self.take(), Rules::NONE);
        let outcome = filter.except(item, budget);
        *self = if outcome.is_ok() { filter.into() } else { filter.inner };
        outcome
    }

    /// Gives the filter rules that its items already obey, if its layout can store them.
    pub fn adopting(self, normalization: Normalization) -> Self {
        match self.0 {
            Variant::Ruled(filter) => {
                Ruled { rules: filter.rules.or(normalization.into()), ..*filter }.into()
            }
            _ if normalization.is_none() || self.layout() != Layout::Native => self,
            _ => Ruled::new(self, normalization.into()).into(),
        }
    }
}
