//! The work that follows the server's timer, forks, loads, flushes and changes of role. A module can
//! have only one callback for each event.

use std::ffi::c_void;

use redis_module::raw::{self, RedisModuleCtx, RedisModuleEvent};

use super::context::Ctx;
use super::{Module, dumps, huge_pages, layout, listeners, memory, second_load};

impl Module {
    pub(crate) fn follow_events(&self) {
        self.subscribe(raw::REDISMODULE_EVENT_CRON_LOOP, on_timer);
        self.subscribe(raw::REDISMODULE_EVENT_FORK_CHILD, on_fork);
        self.subscribe(raw::REDISMODULE_EVENT_REPLICATION_ROLE_CHANGED, on_role_change);
        self.subscribe(raw::REDISMODULE_EVENT_LOADING, on_loading);
        self.subscribe(raw::REDISMODULE_EVENT_FLUSHDB, on_flush);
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

extern "C" fn on_loading(_: *mut RedisModuleCtx, _: RedisModuleEvent, event: u64, _: *mut c_void) {
    listeners::forget();
    match event {
        raw::REDISMODULE_SUBEVENT_LOADING_ENDED | raw::REDISMODULE_SUBEVENT_LOADING_FAILED => {
            layout::log_choice()
        }
        _ => {
            layout::start_load();
            dumps::forget_all();
        }
    }
}

unsafe extern "C" fn on_flush(
    _: *mut RedisModuleCtx,
    _: RedisModuleEvent,
    event: u64,
    data: *mut c_void,
) {
    // SAFETY: this event's data has that type.
    let is_flush_all = unsafe { (*data.cast::<raw::RedisModuleFlushInfo>()).dbnum } == -1;
    if event == raw::REDISMODULE_SUBEVENT_FLUSHDB_END && is_flush_all {
        layout::after_flush_all();
    }
}
