//! Says whether replicated commands go anywhere, so that a creation need not be spelt out for nobody.
//!
//! The server has a flag for the AOF, and none for its replication backlog. `INFO` shows the
//! backlog, but is too slow to read for each command. So its answer is kept until a fork, a load or
//! a change of role. A new replica starts from a fork's snapshot, and needs no command before that.

use std::sync::atomic::{AtomicU8, Ordering::Relaxed};

use redis_module::raw::{
    REDISMODULE_CTX_FLAGS_AOF as AOF, REDISMODULE_CTX_FLAGS_CLUSTER as CLUSTER,
    REDISMODULE_CTX_FLAGS_LOADING as LOADING, REDISMODULE_CTX_FLAGS_SLAVE as REPLICA,
};

use super::server_info::ServerInfo;

/// The answer is also read again after this many turns of the timer, since a backlog can expire.
const TURNS_KEPT: u8 = 10;

/// The turns for which the answer still holds, times two, plus 1 if there is a backlog.
static BACKLOG: AtomicU8 = AtomicU8::new(0);

/// False only if no replica, AOF or slot migration can get the running command, whose context has
/// these flags.
#[inline]
pub(super) fn may_exist(flags: u32) -> bool {
    if flags & (AOF | CLUSTER | LOADING | REPLICA) != 0 {
        forget();
        return true;
    }
    if BACKLOG.load(Relaxed) < 2 {
        let info = ServerInfo::section(c"replication");
        let is_absent =
            [c"repl_backlog_active", c"connected_slaves"].iter().all(|it| info.text(it) == "0");
        BACKLOG.store(2 * TURNS_KEPT + u8::from(!is_absent), Relaxed);
    }
    BACKLOG.load(Relaxed) % 2 == 1
}

/// Follows every event after which there may be a replica.
pub(super) fn forget() {
    BACKLOG.store(0, Relaxed);
}

pub(super) fn tick() {
    BACKLOG.store(BACKLOG.load(Relaxed).saturating_sub(2), Relaxed);
}
