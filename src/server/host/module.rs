//! The entry point that the server calls, and the module while it loads.

use std::ffi::{CStr, c_int, c_void};
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use redis_module::raw::{self, RedisModuleCtx, RedisModuleEvent, RedisModuleString};

use super::context::Ctx;
use super::{Arg, ERR, OK, c_string, function_named, second_load};

/// The options that the module has given the server.
static OPTIONS: AtomicU32 = AtomicU32::new(0);

/// RedisBloom's name and version, which clients look for.
const NAME: &CStr = c"bf";
const VERSION: c_int = 80_800;

/// Valkey 9 moves slots atomically only if every module sets this.
const VALKEY_ATOMIC_SLOT_MIGRATION: u32 = 1 << 5;

const NAME_TAKEN: &CStr = c"rustbloom cannot load: the module name 'bf' is taken, by RedisBloom \
(which Redis 8 bundles), valkey-bloom, or rustbloom itself from another file or with other arguments. Remove that module's loadmodule line, or \
in the official Redis image replace redisbloom.so with librustbloom.so, and restart.";

type EventCallback = unsafe extern "C" fn(*mut RedisModuleCtx, RedisModuleEvent, u64, *mut c_void);

pub(crate) struct Module {
    pub(super) ctx: *mut RedisModuleCtx,
}

/// Exports the function that a server calls as it loads the module, which then calls `$load`.
macro_rules! on_load {
    ($load:path) => {
        #[allow(unsafe_code)]
        #[unsafe(no_mangle)]
        unsafe extern "C" fn RedisModule_OnLoad(
            ctx: *mut redis_module::raw::RedisModuleCtx,
            argv: *mut *mut redis_module::raw::RedisModuleString,
            argc: std::ffi::c_int,
        ) -> std::ffi::c_int {
            // SAFETY: only a server calls this, with its context and the load arguments.
            unsafe { $crate::server::host::Module::start(ctx, argv, argc, $load) }
        }
    };
}
pub(crate) use on_load;

impl Module {
    /// # Safety
    /// The context and arguments are those that the server gave to `RedisModule_OnLoad`.
    pub(crate) unsafe fn start(
        ctx: *mut RedisModuleCtx,
        argv: *mut *mut RedisModuleString,
        argc: c_int,
        load: fn(&Self, &[Arg]) -> Result<(), String>,
    ) -> c_int {
        let module = Self { ctx };
        // SAFETY: the caller's promise. `Init` fills in the API even when it fails, and comes
        // before our first allocation, as the allocator needs.
        let loaded = unsafe {
            let api_version = raw::REDISMODULE_APIVER_1 as c_int;
            let init = |name: &CStr| {
                raw::Export_RedisModule_Init(ctx, name.as_ptr(), VERSION, api_version)
            };
            let load_arguments = Arg::slice(argv, argc);
            if init(NAME) != OK {
                if let Some(name) = second_load::placeholder_name(load_arguments) {
                    return init(&name);
                }
                module.warn(NAME_TAKEN);
                return ERR;
            }
            second_load::begin_startup(load_arguments);
            module.prepare();
            load(&module, load_arguments)
        };
        let Err(message) = loaded else { return OK };
        module.warn(&c_string(&format!("rustbloom cannot load: {message}")));
        ERR
    }

    fn prepare(&self) {
        let mut options = raw::REDISMODULE_OPTIONS_HANDLE_IO_ERRORS
            | raw::REDISMODULE_OPTIONS_HANDLE_REPL_ASYNC_LOAD;
        if self.is_valkey() {
            options |= VALKEY_ATOMIC_SLOT_MIGRATION;
        }
        OPTIONS.store(options, Relaxed);
        // SAFETY: the module is loading.
        unsafe { api!(RedisModule_SetModuleOptions)(self.ctx, options as c_int) };
    }

    pub(super) fn is_valkey(&self) -> bool {
        function_named(c"ValkeyModule_Alloc").is_some()
    }

    /// Subscribes to a server event. An older server refuses an event that it lacks, which is
    /// harmless.
    pub(super) fn subscribe(&self, event: impl Into<u64>, callback: EventCallback) {
        let event = RedisModuleEvent { id: event.into(), dataver: 1 };
        // SAFETY: the module is loading, and is never unloaded.
        unsafe { api!(RedisModule_SubscribeToServerEvent)(self.ctx, event, Some(callback)) };
    }

    pub(super) fn warn(&self, text: &CStr) {
        // SAFETY: the context is the load's, and `%s` takes a C string.
        unsafe {
            api!(RedisModule_Log)(self.ctx, c"warning".as_ptr(), c"%s".as_ptr(), text.as_ptr())
        }
    }
}

/// Keeps `close` from telling `WATCH` and client caches that a key has changed.
///
/// The server otherwise tells them whenever it closes a key that was open for writing. Turning that
/// off for good would make each write look its key up again, to tell them itself.
#[inline]
pub(super) fn without_signal(ctx: Ctx<'_>, close: impl FnOnce()) {
    let options = OPTIONS.load(Relaxed);
    // SAFETY: the context is valid, and the server only stores the options.
    let set =
        |options: u32| unsafe { api!(RedisModule_SetModuleOptions)(ctx.raw(), options as c_int) };
    set(options | raw::REDISMODULE_OPTION_NO_IMPLICIT_SIGNAL_MODIFIED);
    close();
    set(options);
}
