//! What the server says of its memory, and how much of it eviction could free.

use std::ffi::{CStr, c_void};
use std::ptr::null_mut;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Mutex, MutexGuard, PoisonError};

use redis_module::raw::{self, RedisModuleCtx, RedisModuleEvent, RedisModuleServerInfoData};

use super::{Module, c_string, huge_pages};

/// `INFO` has a field for each database, and the module API cannot list fields.
const DATABASES_READ: usize = 256;

/// The values of all our types, and what the allocator charges for them.
pub(super) static OUR_KEYS: AtomicU64 = AtomicU64::new(0);
pub(super) static OUR_BYTES: AtomicU64 = AtomicU64::new(0);

/// What we have been allowed past `maxmemory` since the server last had a chance to evict.
pub(super) static OVERSHOOT: AtomicU64 = AtomicU64::new(0);

static READS: AtomicU64 = AtomicU64::new(0);
static RECENT: Mutex<Option<Memory>> = Mutex::new(None);

/// How often [`Memory`] has been read from `INFO`.
pub(super) fn reads() -> u64 {
    READS.load(Relaxed)
}

fn recent() -> MutexGuard<'static, Option<Memory>> {
    RECENT.lock().unwrap_or_else(PoisonError::into_inner)
}

/// The figures that only `INFO` has. Reading them takes 30 µs, ten times a short command.
#[derive(Clone, Copy)]
pub(super) struct Memory {
    /// `maxmemory`
    pub(super) limit: u64,
    /// What an empty server takes.
    pub(super) startup: u64,
    /// Known under a `volatile-*` policy, where only keys that expire can be evicted.
    keyspace: Option<Keyspace>,
}

#[derive(Clone, Copy, Default)]
struct Keyspace {
    keys: u64,
    expiring: u64,
}

impl Memory {
    /// No older than one turn of the server's timer, which is 100 ms by default.
    pub(super) fn recent() -> Self {
        let cached = *recent();
        cached.unwrap_or_else(Self::read)
    }

    pub(super) fn read() -> Self {
        READS.fetch_add(1, Relaxed);
        let info = Info::section(c"memory");
        let is_volatile = info.text(c"maxmemory_policy").starts_with("volatile");
        let memory = Self {
            limit: info.text(c"maxmemory").parse().unwrap_or(0),
            startup: info.text(c"used_memory_startup").parse().unwrap_or(0),
            keyspace: is_volatile.then(Keyspace::read),
        };
        *recent() = Some(memory);
        memory
    }

    /// The bytes that count against the limit right now. This is cheap.
    pub(super) fn used(&self) -> u64 {
        // SAFETY: takes no arguments.
        let ratio = unsafe { api!(RedisModule_GetUsedMemoryRatio)() };
        (f64::from(ratio) * self.limit as f64) as u64
    }

    /// Under an eviction policy: is there any key that it may evict?
    pub(super) fn has_victims(&self) -> bool {
        self.keyspace.is_none_or(|keyspace| keyspace.expiring > 0)
    }

    /// Under an eviction policy: an estimate of the bytes in keys that it may not evict.
    ///
    /// The server counts the keys without an expiry, but not their bytes. They are taken to be our
    /// own values first, since filters are large and are seldom meant to be evicted.
    pub(super) fn pinned(&self, used: u64) -> u64 {
        let Some(Keyspace { keys, expiring }) = self.keyspace else { return 0 };
        let share = |bytes: u64, part: u64, whole: u64| {
            (u128::from(bytes) * u128::from(part) / u128::from(whole.max(1))) as u64
        };
        let (our_keys, our_bytes) = (OUR_KEYS.load(Relaxed).min(keys), OUR_BYTES.load(Relaxed));
        let other_bytes = used.saturating_sub(self.startup).saturating_sub(our_bytes);
        let lasting = keys.saturating_sub(expiring);
        share(our_bytes, lasting.min(our_keys), our_keys)
            + share(other_bytes, lasting.saturating_sub(our_keys), keys - our_keys)
    }
}

impl Keyspace {
    /// Sums fields such as `db0:keys=5,expires=1,avg_ttl=0`.
    fn read() -> Self {
        let (info, mut total) = (Info::section(c"keyspace"), Self::default());
        for database in 0..DATABASES_READ {
            let field = info.text(&c_string(&format!("db{database}")));
            let count = |name| field.split(',').find_map(|it| it.strip_prefix(name)?.parse().ok());
            total.keys += count("keys=").unwrap_or(0);
            total.expiring += count("expires=").unwrap_or(0);
        }
        total
    }
}

struct Info(*mut RedisModuleServerInfoData);

impl Info {
    fn section(name: &CStr) -> Self {
        // SAFETY: the server allows a null context.
        Self(unsafe { api!(RedisModule_GetServerInfo)(null_mut(), name.as_ptr()) })
    }

    /// Empty if there is no such field.
    fn text(&self, field: &CStr) -> &str {
        // SAFETY: the answer is null, or a C string that lives as long as the section.
        unsafe {
            let text = api!(RedisModule_ServerInfoGetFieldC)(self.0, field.as_ptr());
            if text.is_null() { "" } else { CStr::from_ptr(text).to_str().unwrap_or("") }
        }
    }
}

impl Drop for Info {
    fn drop(&mut self) {
        // SAFETY: the section is freed once, with the context that it was made with.
        unsafe { api!(RedisModule_FreeServerInfo)(null_mut(), self.0) };
    }
}

impl Module {
    pub(crate) fn watch_memory(&self) {
        self.subscribe(raw::REDISMODULE_EVENT_CRON_LOOP, on_timer);
    }
}

/// The timer never runs inside a transaction, so the server has had its chance to evict.
extern "C" fn on_timer(_: *mut RedisModuleCtx, _: RedisModuleEvent, _: u64, _: *mut c_void) {
    *recent() = None;
    OVERSHOOT.store(0, Relaxed);
    huge_pages::tick();
}
