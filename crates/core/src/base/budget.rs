//! The memory limit that is checked before a value grows.

use super::error::Result;
use super::sparse::may_defer;

/// Decides whether a value may take more memory.
pub trait Budget {
    /// May a value that holds `held` bytes take `more`?
    fn allow(&self, held: u64, more: u64) -> Result<()>;

    /// As `allow`, for an array that RedisBloom's format saves as one string.
    fn allow_string(&self, held: u64, more: u64) -> Result<()> {
        self.allow(held, more)
    }

    /// May one value have this size, whatever memory it takes so far?
    fn allow_size(&self, bytes: u64) -> Result<()> {
        self.allow(bytes, 0)
    }

    /// May a value take this much more memory, within a size that was allowed earlier?
    fn allow_memory(&self, bytes: u64) -> Result<()> {
        if bytes == 0 { Ok(()) } else { self.allow(0, bytes) }
    }

    /// Is there room to keep a result that could be worked out again?
    fn allow_cache(&self, _bytes: u64) -> bool {
        true
    }

    /// False where refusing would lose data: on a replica, in a replay and at start-up.
    fn limits_apply(&self) -> bool {
        true
    }
}

/// The budget outside a server: whatever the allocator gives.
pub struct Unlimited;

impl Budget for Unlimited {
    fn allow(&self, _held: u64, _more: u64) -> Result<()> {
        Ok(())
    }
}

/// The budget for a part of a value whose other parts have this size.
pub(crate) struct Beside<'a> {
    other_bytes: u64,
    budget: &'a dyn Budget,
}

impl<'a> Beside<'a> {
    pub(crate) fn new(other_bytes: u64, budget: &'a dyn Budget) -> Self {
        Self { other_bytes, budget }
    }
}

impl Budget for Beside<'_> {
    fn allow(&self, held: u64, more: u64) -> Result<()> {
        self.budget.allow(held.saturating_add(self.other_bytes), more)
    }

    fn allow_size(&self, bytes: u64) -> Result<()> {
        self.budget.allow_size(bytes.saturating_add(self.other_bytes))
    }

    fn allow_memory(&self, bytes: u64) -> Result<()> {
        self.budget.allow_memory(bytes)
    }

    fn limits_apply(&self) -> bool {
        self.budget.limits_apply()
    }
}

/// The budget for something new that includes an array which starts sparse. The array counts
/// towards the value's size at once, and takes its memory later.
pub(crate) struct Deferring<'a> {
    budget: &'a dyn Budget,
    deferred_bytes: u64,
}

impl<'a> Deferring<'a> {
    /// A server refuses every write once it is full, and that is check enough for so little.
    const UNCHECKED_BYTES: u64 = 4 << 10;

    /// Defers nothing if the array is too short or too long to be sparse.
    #[inline]
    pub(crate) fn array(len: u64, unit: usize, budget: &'a dyn Budget) -> Self {
        Self { budget, deferred_bytes: if may_defer(len, unit) { len } else { 0 } }
    }

    /// For several such arrays.
    pub(crate) fn times(self, arrays: usize) -> Self {
        Self { deferred_bytes: self.deferred_bytes * arrays as u64, ..self }
    }
}

impl Budget for Deferring<'_> {
    #[inline]
    fn allow(&self, held: u64, more: u64) -> Result<()> {
        if self.deferred_bytes == 0 {
            return self.budget.allow(held, more);
        }
        self.budget.allow_size(held.saturating_add(more))?;
        match more - self.deferred_bytes {
            ..Self::UNCHECKED_BYTES => Ok(()),
            at_once => self.budget.allow_memory(at_once),
        }
    }

    #[inline]
    fn allow_string(&self, held: u64, more: u64) -> Result<()> {
        match self.deferred_bytes {
            0 => self.budget.allow_string(held, more),
            _ => self.allow(held, more),
        }
    }

    fn limits_apply(&self) -> bool {
        self.budget.limits_apply()
    }
}
