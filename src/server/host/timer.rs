//! The work that follows the server's timer, which runs ten times a second by default.

use std::ffi::c_void;

use redis_module::raw::{self, RedisModuleCtx, RedisModuleEvent};

use super::context::Ctx;
use super::{Module, huge_pages, memory, second_load};

impl Module {
    pub(crate) fn follow_timer(&self) {
        self.subscribe(raw::REDISMODULE_EVENT_CRON_LOOP, on_timer);
    }
}

unsafe extern "C" fn on_timer(
    ctx: *mut RedisModuleCtx,
    _: RedisModuleEvent,
    _: u64,
    _: *mut c_void,
) {
    memory::tick();
    huge_pages::tick();
    // SAFETY: the context is this callback's.
    second_load::end_startup(unsafe { Ctx::new(ctx) });
}
