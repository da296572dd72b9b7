//! The budget inside a server: `max-key-bytes` and `maxmemory`.

use std::cell::Cell;
use std::sync::atomic::Ordering::Relaxed;

use redis_module::raw::{
    REDISMODULE_CTX_FLAGS_EVICT as EVICT, REDISMODULE_CTX_FLAGS_LUA as LUA,
    REDISMODULE_CTX_FLAGS_MAXMEMORY as MAXMEMORY, REDISMODULE_CTX_FLAGS_MULTI as MULTI,
    REDISMODULE_CTX_FLAGS_OOM as OOM,
};

use super::context::server_flags;
use super::memory::{Memory, OVERSHOOT};
use super::origin::Origin;
use super::{is_redis_6, settings};
use crate::base::array::charged;
use crate::base::budget::Budget;
use crate::base::error::{Error, Result};

/// A command that allocates again and again is granted this much at a time.
const GRANT_BYTES: u64 = 16 << 10;

/// A request above this size reads `INFO` afresh, in place of the cached figures.
const RECENT_INFO_UP_TO_BYTES: u64 = 1 << 20;

/// Under eviction a healthy server sits at its limit, so every write exceeds the limit a little. An
/// excess of up to one part in this many of `maxmemory` does not count as an overshoot.
const SLACK_PARTS: u64 = 100;

/// Redis 6.2 saves a longer string without complaint, and cannot load it again.
const OLD_SERVER_STRING_MAX: u64 = u32::MAX as u64;

const ROOM_LEFT: &str = "the room left under maxmemory";

/// The budget of one command or callback, which is about one value.
pub(crate) struct Limits<'a> {
    origin: Origin<'a>,
    /// The size that the value may reach without a further check.
    granted: Cell<u64>,
    has_allowed: Cell<bool>,
    has_read_info: Cell<bool>,
}

impl<'a> Limits<'a> {
    pub(super) fn new(origin: Origin<'a>) -> Self {
        let (granted, has_allowed, has_read_info) = Default::default();
        Self { origin, granted, has_allowed, has_read_info }
    }

    fn check(&self, held: u64, more: u64) -> Result<()> {
        check_size(held.saturating_add(more))?;
        self.check_memory(held, more)
    }

    fn check_memory(&self, held: u64, more: u64) -> Result<()> {
        let flags = server_flags();
        if flags & MAXMEMORY == 0 {
            return Ok(());
        }
        if let Some(memory) = Memory::settled() {
            return self.check_maxmemory(&memory, flags, held, more);
        }
        // Otherwise a refusal needs fresh figures from `INFO`, which a command reads at most once.
        if more <= RECENT_INFO_UP_TO_BYTES || self.has_read_info.get() {
            let verdict = self.check_maxmemory(&Memory::recent(), flags, held, more);
            if verdict.is_ok() || self.has_read_info.get() {
                return verdict;
            }
        }
        self.has_read_info.set(true);
        self.check_maxmemory(&Memory::read(), flags, held, more)
    }

    fn check_maxmemory(&self, memory: &Memory, flags: u32, held: u64, more: u64) -> Result<()> {
        let more = charged(more);
        let used = memory.used();
        let free = memory.limit.saturating_sub(used);
        let over = used.saturating_sub(memory.limit);
        if flags & EVICT == 0 || !memory.has_victims() {
            return within(more, free, ROOM_LEFT);
        }
        let slack = memory.limit / SLACK_PARTS;
        if !self.has_allowed.get() {
            // The server evicts before each command, but never inside a transaction or script.
            if over == 0 || flags & (MULTI | LUA) == 0 {
                OVERSHOOT.store(0, Relaxed);
            } else if OVERSHOOT.load(Relaxed).min(over) > slack {
                return within(more, 0, ROOM_LEFT);
            }
        }
        let overshoot = OVERSHOOT.load(Relaxed).saturating_add(more.saturating_sub(free));
        // The value must fit beside what cannot be evicted, or it would evict itself.
        let pinned = if overshoot > slack { memory.pinned(used) } else { 0 };
        let mut room = memory.limit.saturating_sub(memory.startup);
        if more <= slack {
            // A value that grows in small steps would end right at the limit, where any client's
            // buffer would get it evicted.
            room -= room / 8;
        }
        // Eviction takes time, so a large request must also leave room for what is still to be
        // evicted.
        let queued = if more > slack { over } else { 0 };
        within(
            charged(held).saturating_add(more).saturating_add(queued),
            room.saturating_sub(pinned.saturating_sub(charged(held))),
            "the room for keys under maxmemory",
        )?;
        OVERSHOOT.store(overshoot, Relaxed);
        Ok(())
    }
}

impl Budget for Limits<'_> {
    fn allow(&self, held: u64, more: u64) -> Result<()> {
        if held.saturating_add(more) <= self.granted.get() {
            return Ok(());
        }
        if self.origin.must_obey() {
            self.granted.set(u64::MAX);
        } else if self.has_allowed.get()
            && more < GRANT_BYTES
            && self.check(held, GRANT_BYTES).is_ok()
        {
            self.granted.set(held + GRANT_BYTES);
        } else {
            self.check(held, more)?;
            self.has_allowed.set(true);
        }
        Ok(())
    }

    fn allow_string(&self, held: u64, more: u64) -> Result<()> {
        self.allow(held, more)?;
        if is_redis_6() && self.limits_apply() {
            within(more, OLD_SERVER_STRING_MAX, "the longest array that Redis 6.2 can save")?;
        }
        Ok(())
    }

    fn allow_size(&self, bytes: u64) -> Result<()> {
        check_size(bytes).or_else(|error| if self.limits_apply() { Err(error) } else { Ok(()) })
    }

    fn allow_memory(&self, bytes: u64) -> Result<()> {
        if bytes > 0 && server_flags() & MAXMEMORY != 0 && self.limits_apply() {
            self.check_memory(0, bytes)?;
            self.has_allowed.set(true);
        }
        Ok(())
    }

    fn allow_cache(&self, bytes: u64) -> bool {
        let flags = server_flags();
        flags & MAXMEMORY == 0 || (flags & OOM == 0 && self.check(0, bytes).is_ok())
    }

    fn limits_apply(&self) -> bool {
        !self.origin.must_obey()
    }
}

fn check_size(bytes: u64) -> Result<()> {
    within(bytes, settings().max_key_bytes, "max-key-bytes")
}

fn within(wanted: u64, limit: u64, name: &'static str) -> Result<()> {
    if wanted <= limit { Ok(()) } else { Err(Error::over_limit(wanted, limit, name)) }
}
