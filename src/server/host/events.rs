//! The work that follows the server's timer, its forks and its changes of role. A module can have only
//! one callback for each event.

use std::ffi::c_void;

use redis_module::raw::{self, RedisModuleCtx, RedisModuleEvent};

use super::context::Ctx;
use super::{Module, huge_pages, listeners, memory, second_load};

impl Module {
    pub(crate) fn follow_events(&self) {
        self.subscribe(raw::REDISMODULE_EVENT_CRON_LOOP, on_timer);
        self.subscribe(raw::REDISMODULE_EVENT_FORK_CHILD, on_fork);
        self.subscribe(raw::REDISMODULE_EVENT_REPLICATION_ROLE_CHANGED, on_role_change);
    }
}

/// Runs ten times a second by default.
unsafe extern "C" fn on_timer(
    ctx: *mut RedisModuleCtx,
    _: RedisModuleEvent,
    _: u64,
    _: *mut c_void,
) {
    memory::tick();
    listeners::tick();
    huge_pages::tick();
    // SAFETY: the context is this callback's.
    second_load::end_startup(unsafe { Ctx::new(ctx) });
}

extern "C" fn on_fork(_: *mut RedisModuleCtx, _: RedisModuleEvent, event: u64, _: *mut c_void) {
    listeners::forget();
    if event == raw::REDISMODULE_SUBEVENT_FORK_CHILD_DIED {
        huge_pages::after_fork();
    }
}

extern "C" fn on_role_change(_: *mut RedisModuleCtx, _: RedisModuleEvent, _: u64, _: *mut c_void) {
    listeners::forget();
}
