//! The gate that a value passes on its way into the keyspace, whether a command made it, or
//! `RESTORE`, `COPY` or a load.

use super::limits::Limits;
use super::registry::{Counted, Entry, Value};
use super::{clock, layout};
use crate::base::budget::Budget;
use crate::base::error::Result;
use crate::storage::{Contents, Layout};

/// Contents that may be stored under a key. No key can be given any others.
pub(super) struct Admitted<T>(Contents<T>);

impl<T: Value> Admitted<T> {
    #[inline(always)]
    pub(super) fn new(contents: Contents<T>, limits: &Limits<'_>) -> Result<Self> {
        ValueBudget::new::<T>(limits, contents.final_layout()).check(contents.bytes())?;
        let is_arriving = || !limits.limits_apply();
        let reader = match &contents {
            Contents::Complete(value) => value.reader(),
            // Only rustbloom stores or replicates a half-loaded value.
            _ if is_arriving() => Layout::Native,
            partial => partial.final_layout(),
        };
        layout::note_value(reader, || T::IS_FILTER && is_arriving());
        Ok(Self::again(contents))
    }

    /// For contents that a key holds already. They were admitted with their first chunk.
    #[inline(always)]
    pub(super) fn again(mut contents: Contents<T>) -> Self {
        if let Contents::Complete(value) = &mut contents {
            clock::start_pace(value);
        }
        Self(contents)
    }

    pub(super) fn layout(&self) -> Layout {
        self.0.layout()
    }

    pub(super) fn into_contents(self) -> Contents<T> {
        self.0
    }

    /// For the server to own.
    pub(super) fn into_entry(self) -> *mut Entry<T> {
        let entry = Entry::uncounted(self.0);
        entry.recount(Counted::default());
        Box::into_raw(entry)
    }
}

/// A budget with the family's own limit on top, for a value that is about to be allocated or to grow.
pub(crate) struct ValueBudget<'a> {
    budget: &'a dyn Budget,
    layout: Layout,
    check_size: fn(Layout, u64) -> Result<()>,
}

impl<'a> ValueBudget<'a> {
    #[inline]
    pub(crate) fn new<T: Value>(budget: &'a dyn Budget, layout: Layout) -> Self {
        Self { budget, layout, check_size: T::check_size }
    }

    fn check(&self, bytes: u64) -> Result<()> {
        let verdict = (self.check_size)(self.layout, bytes);
        if verdict.is_err() && self.limits_apply() { verdict } else { Ok(()) }
    }
}

impl Budget for ValueBudget<'_> {
    fn allow(&self, held: u64, more: u64) -> Result<()> {
        self.check(held.saturating_add(more))?;
        self.budget.allow(held, more)
    }

    fn allow_string(&self, held: u64, more: u64) -> Result<()> {
        self.check(held.saturating_add(more))?;
        self.budget.allow_string(held, more)
    }

    fn allow_size(&self, bytes: u64) -> Result<()> {
        self.check(bytes)?;
        self.budget.allow_size(bytes)
    }

    fn allow_memory(&self, bytes: u64) -> Result<()> {
        self.budget.allow_memory(bytes)
    }

    fn limits_apply(&self) -> bool {
        self.budget.limits_apply()
    }
}
