//! The entry point that the server calls, and the module while it loads.

use std::ffi::{CStr, c_int, c_void};
use std::ptr::null_mut;

use redis_module::raw::{self, RedisModuleCtx, RedisModuleEvent, RedisModuleString};

use super::origin::MUST_OBEY_CLIENT;
use super::{Arg, ERR, OK, c_string};

/// RedisBloom's name and version, which clients look for.
const NAME: &CStr = c"bf";
const VERSION: c_int = 80_800;

/// Valkey 9 moves slots atomically only if every module sets this.
const VALKEY_ATOMIC_SLOT_MIGRATION: u32 = 1 << 5;

const NAME_TAKEN: &CStr = c"rustbloom cannot load: the module name 'bf' is taken, by RedisBloom \
(which Redis 8 bundles), valkey-bloom or rustbloom itself. Remove that module's loadmodule line, or \
in the official Redis image replace redisbloom.so with librustbloom.so, and restart.";

type EventCallback = unsafe extern "C" fn(*mut RedisModuleCtx, RedisModuleEvent, u64, *mut c_void);

pub(crate) struct Module {
    pub(super) ctx: *mut RedisModuleCtx,
}

/// # Safety
/// Only a server may call this, as it loads the module.
#[unsafe(no_mangle)]
unsafe extern "C" fn RedisModule_OnLoad(
    ctx: *mut RedisModuleCtx,
    argv: *mut *mut RedisModuleString,
    argc: c_int,
) -> c_int {
    let module = Module { ctx };
    // SAFETY: the context and arguments are the server's. `Init` fills in the API even when it
    // fails, and comes before our first allocation, as the allocator needs.
    let loaded = unsafe {
        let api_version = raw::REDISMODULE_APIVER_1 as c_int;
        if raw::Export_RedisModule_Init(ctx, NAME.as_ptr(), VERSION, api_version) != OK {
            module.warn(NAME_TAKEN);
            return ERR;
        }
        module.prepare();
        crate::server::load(&module, Arg::slice(argv, argc))
    };
    match loaded {
        Ok(()) => OK,
        Err(message) => {
            module.warn(&c_string(&format!("rustbloom cannot load: {message}")));
            ERR
        }
    }
}

impl Module {
    fn prepare(&self) {
        let mut options = raw::REDISMODULE_OPTIONS_HANDLE_IO_ERRORS
            | raw::REDISMODULE_OPTION_NO_IMPLICIT_SIGNAL_MODIFIED
            | raw::REDISMODULE_OPTIONS_HANDLE_REPL_ASYNC_LOAD;
        if self.is_valkey() {
            options |= VALKEY_ATOMIC_SLOT_MIGRATION;
        }
        // SAFETY: the module is loading. Valkey's function has the signature that it is given.
        unsafe {
            api!(RedisModule_SetModuleOptions)(self.ctx, options as c_int);
            if let Some(function) = function_named(c"ValkeyModule_MustObeyClient") {
                type MustObey = unsafe extern "C" fn(*mut RedisModuleCtx) -> c_int;
                MUST_OBEY_CLIENT
                    .get_or_init(|| std::mem::transmute::<*mut c_void, MustObey>(function));
            }
        }
    }

    pub(super) fn is_valkey(&self) -> bool {
        function_named(c"ValkeyModule_Alloc").is_some()
    }

    /// A server that lacks the event refuses, and then has nothing to tell.
    pub(super) fn subscribe(&self, event: impl Into<u64>, callback: EventCallback) {
        let event = RedisModuleEvent { id: event.into(), dataver: 1 };
        // SAFETY: the module is loading, and is never unloaded.
        unsafe { api!(RedisModule_SubscribeToServerEvent)(self.ctx, event, Some(callback)) };
    }

    fn warn(&self, text: &CStr) {
        // SAFETY: the context is the load's, and `%s` takes a C string.
        unsafe {
            api!(RedisModule_Log)(self.ctx, c"warning".as_ptr(), c"%s".as_ptr(), text.as_ptr())
        }
    }
}

fn function_named(name: &CStr) -> Option<*mut c_void> {
    let mut function: *mut c_void = null_mut();
    // SAFETY: the server writes one pointer to the place that it is given.
    let status = unsafe { api!(RedisModule_GetApi)(name.as_ptr(), (&raw mut function).cast()) };
    (status == OK).then_some(function)
}
