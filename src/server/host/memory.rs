//! What the server says of its memory, and how much of it eviction could free.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Mutex, MutexGuard, PoisonError};

use super::c_string;
use super::server_info::ServerInfo;

/// `INFO` has a field for each database, and the module API cannot list fields. So this many are
/// tried.
const DATABASES_READ: usize = 256;

/// After this many readings of `INFO` in one turn of the server's timer, the last reading may be
/// used to refuse a write.
const READS_PER_TURN: u32 = 4;

/// A share of `maxmemory`. If the memory in use moves by more, the limit itself may have been changed.
const RATIO_DRIFT_MAX: f32 = 1.0 / 256.0;

/// The number of values of all our types, and the bytes that the allocator charges for them.
pub(super) static OUR_KEYS: AtomicU64 = AtomicU64::new(0);
pub(super) static OUR_BYTES: AtomicU64 = AtomicU64::new(0);

/// The bytes that we have allowed past `maxmemory` since the server last had a chance to evict.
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

fn used_ratio() -> f32 {
    // SAFETY: takes no arguments.
    unsafe { api!(RedisModule_GetUsedMemoryRatio)() }
}

/// The figures that only `INFO` has. Reading them takes 30 µs, ten times a short command.
#[derive(Clone, Copy)]
pub(super) struct Memory {
    /// `maxmemory`
    pub(super) limit: u64,
    /// What an empty server takes.
    pub(super) startup: u64,
    /// Read only under a `volatile-*` policy, where only keys that expire can be evicted.
    keyspace: Option<Keyspace>,
    /// The share of the limit that was in use.
    ratio: f32,
    /// How many readings there have been in this turn of the timer, with this one.
    reads_in_turn: u32,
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

    /// The recent figures, if they are as good as fresh ones: they have been read again and again, as
    /// under a stream of refused adds, and memory has hardly moved since.
    pub(super) fn settled() -> Option<Self> {
        let cached = *recent();
        cached.filter(|it| {
            it.reads_in_turn >= READS_PER_TURN && (it.ratio - used_ratio()).abs() <= RATIO_DRIFT_MAX
        })
    }

    pub(super) fn read() -> Self {
        READS.fetch_add(1, Relaxed);
        let earlier_reads = recent().map_or(0, |memory| memory.reads_in_turn);
        let info = ServerInfo::section(c"memory");
        let is_volatile = info.text(c"maxmemory_policy").starts_with("volatile");
        let memory = Self {
            limit: info.text(c"maxmemory").parse().unwrap_or(0),
            startup: info.text(c"used_memory_startup").parse().unwrap_or(0),
            keyspace: is_volatile.then(Keyspace::read),
            ratio: used_ratio(),
            reads_in_turn: earlier_reads + 1,
        };
        *recent() = Some(memory);
        memory
    }

    /// The bytes that count against the limit right now. This is cheap.
    pub(super) fn used(&self) -> u64 {
        (f64::from(used_ratio()) * self.limit as f64) as u64
    }

    /// Under an eviction policy, is there any key that the server may evict?
    pub(super) fn has_victims(&self) -> bool {
        self.keyspace.is_none_or(|keyspace| keyspace.expiring > 0)
    }

    /// Under an eviction policy, estimates the bytes in keys that the server may not evict.
    ///
    /// The server counts the keys without an expiry, but not their bytes. Those keys are assumed to
    /// be our own values first, since filters are large and are seldom meant to be evicted.
    pub(super) fn pinned(&self, used: u64) -> u64 {
        let Some(Keyspace { keys, expiring }) = self.keyspace else { return 0 };
        let share = |bytes: u64, part: u64, whole: u64| {
            (u128::from(bytes) * u128::from(part) / u128::from(whole.max(1))) as u64
        };
        let our_keys = OUR_KEYS.load(Relaxed).min(keys);
        let our_bytes = OUR_BYTES.load(Relaxed);
        let other_bytes = used.saturating_sub(self.startup).saturating_sub(our_bytes);
        let lasting = keys.saturating_sub(expiring);
        share(our_bytes, lasting.min(our_keys), our_keys)
            + share(other_bytes, lasting.saturating_sub(our_keys), keys - our_keys)
    }
}

impl Keyspace {
    /// Sums fields such as `db0:keys=5,expires=1,avg_ttl=0`.
    fn read() -> Self {
        let info = ServerInfo::section(c"keyspace");
        let mut total = Self::default();
        for database in 0..DATABASES_READ {
            let field = info.text(&c_string(&format!("db{database}")));
            let count = |name| field.split(',').find_map(|it| it.strip_prefix(name)?.parse().ok());
            total.keys += count("keys=").unwrap_or(0);
            total.expiring += count("expires=").unwrap_or(0);
        }
        total
    }
}

/// Forgets the cached figures and the overshoot. The timer never runs inside a transaction, so the
/// server has had its chance to evict.
pub(super) fn tick() {
    *recent() = None;
    OVERSHOOT.store(0, Relaxed);
}
