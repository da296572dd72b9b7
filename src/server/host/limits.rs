//! The budget inside a server: `max-key-bytes` and `maxmemory`.

use std::ffi::{CStr, c_int};
use std::ptr::null_mut;
use std::sync::OnceLock;

use redis_module::raw::{
    REDISMODULE_CTX_FLAGS_ASYNC_LOADING as ASYNC_LOADING, REDISMODULE_CTX_FLAGS_EVICT as EVICT,
    REDISMODULE_CTX_FLAGS_LOADING as LOADING, REDISMODULE_CTX_FLAGS_MAXMEMORY as MAXMEMORY,
    REDISMODULE_CTX_FLAGS_REPLICATED as REPLICATED, REDISMODULE_CTX_FLAGS_SLAVE as REPLICA,
    RedisModuleCtx,
};

use super::settings;
use crate::buffer::Budget;
use crate::error::{Error, Result};

/// Valkey's own test, which also covers a slot migration.
pub(super) static MUST_OBEY_CLIENT: OnceLock<unsafe extern "C" fn(*mut RedisModuleCtx) -> c_int> =
    OnceLock::new();

/// Asking for `maxmemory` in bytes takes 30 µs. These sizes are safe without it: less than any
/// command costs, and less than a twentieth of an empty server.
const NEGLIGIBLE_BYTES: u64 = 128;
const SMALL_BYTES: u64 = 32 << 10;
const SMALL_FITS_BELOW_RATIO: f64 = 0.95;

/// Redis 6.2 saves a longer string without complaint, and cannot load it again.
const OLD_SERVER_STRING_MAX: u64 = u32::MAX as u64;

pub(super) fn flags(ctx: *mut RedisModuleCtx) -> u32 {
    // SAFETY: the context is the running command's, or null, which the server allows.
    unsafe { api!(RedisModule_GetContextFlags)(ctx) as u32 }
}

#[derive(Clone, Copy)]
pub(crate) struct Limits(pub(super) *mut RedisModuleCtx);

impl Limits {
    /// For `RESTORE`, `COPY` and loading, where the server does not say who is asking.
    pub(super) const OF_CALLBACK: Self = Self(null_mut());

    /// The work comes from the primary or from the server's own files.
    pub(super) fn must_obey(&self) -> bool {
        if self.0.is_null() {
            return flags(self.0) & (LOADING | ASYNC_LOADING | REPLICA) != 0;
        }
        // SAFETY: the context is the running command's.
        let by_valkey = MUST_OBEY_CLIENT.get().is_some_and(|test| unsafe { test(self.0) } != 0);
        by_valkey || flags(self.0) & (REPLICATED | LOADING) != 0
    }
}

impl Budget for Limits {
    fn allow(&self, held: u64, more: u64) -> Result<()> {
        if self.must_obey() {
            return Ok(());
        }
        let total = held.saturating_add(more);
        within(total, settings().max_key_bytes, "max-key-bytes")?;
        let flags = flags(self.0);
        if flags & MAXMEMORY == 0 || more <= NEGLIGIBLE_BYTES {
            return Ok(());
        }
        if flags & EVICT != 0 {
            // A healthy server sits at its limit here, so ask only that the key cannot evict itself.
            if total <= SMALL_BYTES {
                return Ok(());
            }
            let [limit, base] = memory_fields([c"maxmemory", c"used_memory_startup"]);
            let wanted = charged(held) + charged(more);
            return within(wanted, limit.saturating_sub(base), "the room for keys under maxmemory");
        }
        // SAFETY: takes no arguments.
        let ratio = f64::from(unsafe { api!(RedisModule_GetUsedMemoryRatio)() });
        if more <= SMALL_BYTES && ratio < SMALL_FITS_BELOW_RATIO {
            return Ok(());
        }
        let [limit] = memory_fields([c"maxmemory"]);
        within(
            charged(more),
            (limit as f64 * (1.0 - ratio)) as u64,
            "the room left under maxmemory",
        )
    }

    fn allow_string(&self, held: u64, more: u64) -> Result<()> {
        self.allow(held, more)?;
        // SAFETY: only tests the pointer, which Redis 7.0 brought.
        if unsafe { optional_api!(RedisModule_TryAlloc) }.is_none() && !self.must_obey() {
            within(more, OLD_SERVER_STRING_MAX, "the longest array that Redis 6.2 can save")?;
        }
        Ok(())
    }

    fn limits_apply(&self) -> bool {
        !self.must_obey()
    }
}

fn within(wanted: u64, limit: u64, name: &'static str) -> Result<()> {
    if wanted <= limit { Ok(()) } else { Err(Error::OverLimit { wanted, limit, name }) }
}

/// What jemalloc charges for a block: it has four sizes for each doubling.
fn charged(bytes: u64) -> u64 {
    bytes.next_multiple_of(1 << bytes.max(4).ilog2().saturating_sub(2))
}

fn memory_fields<const N: usize>(names: [&CStr; N]) -> [u64; N] {
    // SAFETY: the server allows a null context, and the data is freed after its last use.
    unsafe {
        let info = api!(RedisModule_GetServerInfo)(null_mut(), c"memory".as_ptr());
        let field = api!(RedisModule_ServerInfoGetFieldUnsigned);
        let values = names.map(|name| field(info, name.as_ptr(), null_mut()));
        api!(RedisModule_FreeServerInfo)(null_mut(), info);
        values
    }
}
