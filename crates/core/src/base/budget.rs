//! The memory limit that is checked before a value grows.

use super::error::Result;

/// Decides whether a value may take more memory.
pub trait Budget {
    /// May a value that holds `held` bytes take `more`?
    fn allow(&self, held: u64, more: u64) -> Result<()>;

    /// As `allow`, for an array that RedisBloom's format saves as one string.
    fn allow_string(&self, held: u64, more: u64) -> Result<()> {
        self.allow(held, more)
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
