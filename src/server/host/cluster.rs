//! Cluster slots: which ones are moving, and whether a command's keys share one.

use std::ffi::{c_char, c_int, c_void};
use std::ops::RangeInclusive;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use redis_module::raw::{self, RedisModuleCtx, RedisModuleEvent};

use super::context::Ctx;
use super::{Arg, Module};

const SLOTS: usize = 16_384;

/// Valkey's event, its subevents and its data, which Redis's header lacks.
const VALKEY_SLOT_MIGRATION: u32 = 19;
const VALKEY_IMPORT_STARTED: u64 = 0;
const VALKEY_IMPORT_ABORTED: u64 = 2;
const VALKEY_IMPORT_COMPLETED: u64 = 4;

#[repr(C)]
struct ValkeyMigration {
    version: u64,
    job_name: [c_char; 41],
    ranges: *const [c_int; 2],
    range_count: u32,
}

/// The slots that an atomic migration is importing. No client can write to such a slot, so any
/// write to it is the migration's.
static IMPORTING: [AtomicBool; SLOTS] = [const { AtomicBool::new(false) }; SLOTS];

/// `None` on a server that cannot tell.
fn slot_of(key: &Arg) -> Option<usize> {
    // SAFETY: the string is alive, and the server only reads it.
    unsafe { Some(optional_api!(RedisModule_ClusterKeySlot)?(key.raw()) as usize % SLOTS) }
}

/// Is an atomic slot migration bringing this key?
pub(super) fn is_importing(key: &Arg) -> bool {
    slot_of(key).is_some_and(|slot| IMPORTING[slot].load(Relaxed))
}

/// In a cluster, is one of the other keys outside the slot of `first`?
pub(super) fn crosses_slots(ctx: Ctx<'_>, first: &Arg, others: &[Arg]) -> bool {
    ctx.flags() & raw::REDISMODULE_CTX_FLAGS_CLUSTER != 0
        && others.iter().any(|key| slot_of(key) != slot_of(first))
}

impl Module {
    /// Whether commands with counted keys may have the flag `getkeys-api`.
    ///
    /// Redis 8 and Valkey 8 call such a command on I/O threads, and Redis 8 also while it replicates
    /// during a slot export. Both crash the server. So wherever a module can work out slots, the flag
    /// is left out: key specs serve the ACLs, and [`crosses_slots`] serves the cluster.
    pub(super) fn may_list_keys(&self) -> bool {
        // SAFETY: only tests the pointer, which Redis 7.4 and Valkey 8 brought.
        unsafe { optional_api!(RedisModule_ClusterKeySlot) }.is_none()
    }

    pub(crate) fn watch_slot_migrations(&self) {
        if self.is_valkey() {
            self.subscribe(VALKEY_SLOT_MIGRATION, on_valkey_migration);
        } else {
            self.subscribe(raw::REDISMODULE_EVENT_CLUSTER_SLOT_MIGRATION, on_redis_migration);
        }
    }
}

fn mark(slots: RangeInclusive<usize>, is_importing: bool) {
    IMPORTING.get(slots).into_iter().flatten().for_each(|slot| slot.store(is_importing, Relaxed));
}

unsafe extern "C" fn on_redis_migration(
    _ctx: *mut RedisModuleCtx,
    _event: RedisModuleEvent,
    subevent: u64,
    data: *mut c_void,
) {
    let is_importing = match subevent {
        raw::REDISMODULE_SUBEVENT_CLUSTER_SLOT_MIGRATION_IMPORT_STARTED => true,
        raw::REDISMODULE_SUBEVENT_CLUSTER_SLOT_MIGRATION_IMPORT_FAILED
        | raw::REDISMODULE_SUBEVENT_CLUSTER_SLOT_MIGRATION_IMPORT_COMPLETED => false,
        _ => return,
    };
    // SAFETY: this event's data has that type, and its array as many ranges as it says.
    let ranges = unsafe {
        let slots = (*data.cast::<raw::RedisModuleClusterSlotMigrationInfo>()).slots;
        (*slots).ranges.as_slice((*slots).num_ranges as usize)
    };
    ranges.iter().for_each(|range| mark(range.start.into()..=range.end.into(), is_importing));
}

unsafe extern "C" fn on_valkey_migration(
    _ctx: *mut RedisModuleCtx,
    _event: RedisModuleEvent,
    subevent: u64,
    data: *mut c_void,
) {
    let is_importing = match subevent {
        VALKEY_IMPORT_STARTED => true,
        VALKEY_IMPORT_ABORTED | VALKEY_IMPORT_COMPLETED => false,
        _ => return,
    };
    // SAFETY: this event's data has that type, and its array as many ranges as it says.
    let ranges = unsafe {
        let migration = &*data.cast::<ValkeyMigration>();
        std::slice::from_raw_parts(migration.ranges, migration.range_count as usize)
    };
    ranges.iter().for_each(|&[start, end]| mark(start as usize..=end as usize, is_importing));
}
