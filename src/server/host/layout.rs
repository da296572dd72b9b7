//! The layout in force. Under `layout auto`, what another module can read now stays readable.
//!
//! After a failover, a server that was loaded from RedisBloom or valkey-bloom may get such a server
//! as its replica. One native key would make that replica exit at its next full sync.

use std::sync::atomic::{AtomicU8, Ordering::Relaxed};

use redis_module::raw;

use super::config::settings;
use super::context::server_flags;
use super::server_info::ServerInfo;
use super::{c_string, log};
use crate::protocol::LayoutName;
use crate::storage::Layout;

/// A bit for each layout that a value has had since the last load began, or since `FLUSHALL`.
static SEEN: AtomicU8 = AtomicU8::new(0);
/// The bit of the layout that `auto` has chosen, and of the one that the log has last named.
static CHOSEN: AtomicU8 = AtomicU8::new(bit(Layout::Native));
static LOGGED: AtomicU8 = AtomicU8::new(bit(Layout::Native));

const fn bit(layout: Layout) -> u8 {
    1 << layout as u8
}

pub(super) fn in_force() -> LayoutName {
    settings().layout.unwrap_or_else(|| match CHOSEN.load(Relaxed) {
        chosen if chosen == bit(Layout::RedisBloom) => LayoutName::RedisBloom,
        chosen if chosen == bit(Layout::Valkey) => LayoutName::Valkey,
        _ => LayoutName::Native,
    })
}

/// Records a new value. `reader` is the layout of the module that can read the value.
///
/// Only a filter that arrives from a file or a primary shows that another module is in use. A plain
/// sketch does not, because rustbloom's own sketches are in RedisBloom's layout too.
pub(super) fn note_value(reader: Layout, is_arriving_filter: impl FnOnce() -> bool) {
    let seen = SEEN.load(Relaxed) | bit(reader);
    SEEN.store(seen, Relaxed);
    if seen != CHOSEN.load(Relaxed) {
        let is_alone = seen == bit(reader);
        choose(if is_alone && is_arriving_filter() { reader } else { Layout::Native });
    }
}

fn choose(layout: Layout) {
    let has_changed = CHOSEN.swap(bit(layout), Relaxed) != bit(layout);
    // A load may change the choice twice, so the log waits for its end.
    let loading = raw::REDISMODULE_CTX_FLAGS_LOADING | raw::REDISMODULE_CTX_FLAGS_ASYNC_LOADING;
    if has_changed && server_flags() & loading == 0 {
        log_choice();
    }
}

pub(super) fn log_choice() {
    let chosen = CHOSEN.load(Relaxed);
    if settings().layout.is_some() || LOGGED.swap(chosen, Relaxed) == chosen {
        return;
    }
    let module = match in_force() {
        LayoutName::RedisBloom => "RedisBloom",
        LayoutName::Valkey => "valkey-bloom",
        _ => return log(c"warning", WENT_NATIVE),
    };
    let text = format!(
        "rustbloom keeps to the {} layout, because {module} can read all the data that was loaded. \
         Once no {module} server needs it, go native for speed and memory: load the module with \
         `layout native`, or run `CONFIG SET bf.layout native`.",
        in_force().word()
    );
    log(c"warning", &c_string(&text));
}

const WENT_NATIVE: &std::ffi::CStr = c"rustbloom now makes native filters, because the server has a key \
that only rustbloom can read, or was emptied. RedisBloom and valkey-bloom can no longer be its replicas.";

pub(super) fn start_load() {
    SEEN.store(0, Relaxed);
}

pub(super) fn after_flush_all() {
    SEEN.store(0, Relaxed);
    // A server has a replication backlog while it is a replica or has one. The other server may run
    // the other module, so the layout then stays.
    if ServerInfo::section(c"replication").text(c"repl_backlog_active") != "1" {
        choose(Layout::Native);
    }
}
