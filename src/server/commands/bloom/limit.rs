//! `bloom-memory-usage-limit`, on top of a server's other limits.

use crate::base::budget::Budget;
use crate::base::error::Result;
use crate::protocol::valkey::{OVER_LIMIT, memory_limit};
use crate::server::host::settings;

pub(super) struct BloomLimit<'a> {
    pub(super) budget: &'a dyn Budget,
    pub(super) is_valkey_layout: bool,
}

impl BloomLimit<'_> {
    fn check(&self, bytes: u64) -> Result<()> {
        let is_over =
            bytes > memory_limit(&settings(), self.is_valkey_layout) && self.limits_apply();
        if is_over { Err(OVER_LIMIT) } else { Ok(()) }
    }
}

impl Budget for BloomLimit<'_> {
    fn allow(&self, held: u64, more: u64) -> Result<()> {
        self.check(held.saturating_add(more)).and_then(|()| self.budget.allow(held, more))
    }

    fn allow_string(&self, held: u64, more: u64) -> Result<()> {
        self.check(held.saturating_add(more)).and_then(|()| self.budget.allow_string(held, more))
    }

    fn limits_apply(&self) -> bool {
        self.budget.limits_apply()
    }
}
