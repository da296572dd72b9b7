//! The settings in force, and their place in the server's `CONFIG`.

use std::ffi::{c_char, c_int, c_void};
use std::ptr::null_mut;
use std::sync::atomic::{AtomicPtr, Ordering};
use std::sync::{PoisonError, RwLock};

use redis_module::raw::{self, RedisModuleCtx, RedisModuleString};

use super::{Arg, ERR, Module, OK, c_string, string};
use crate::cpu;
use crate::protocol::settings::{SETTINGS, Setting, Settings};

static IN_FORCE: RwLock<Settings> = RwLock::new(Settings::DEFAULT);

pub(crate) fn settings() -> Settings {
    *IN_FORCE.read().unwrap_or_else(PoisonError::into_inner)
}

fn put_in_force(settings: Settings) {
    cpu::allow_vectors(settings.simd);
    super::huge_pages::want(settings.huge_pages);
    *IN_FORCE.write().unwrap_or_else(PoisonError::into_inner) = settings;
}

impl Module {
    /// The load arguments are the defaults, and the server's own config goes over them.
    pub(crate) fn add_settings(&self, load_arguments: &[Arg]) -> Result<(), String> {
        let defaults = Settings::from_load_arguments(load_arguments)?;
        put_in_force(defaults);
        // SAFETY: the module is loading. The server copies the strings, and hands the pointer to
        // the static row back to the callbacks.
        unsafe {
            let Some(register) = optional_api!(RedisModule_RegisterStringConfig) else {
                return Ok(());
            };
            for setting in SETTINGS {
                let unprefixed = setting.is_redisblooms() && self.has_unprefixed_configs();
                let status = register(
                    self.ctx,
                    c_string(setting.name).as_ptr(),
                    c_string(&setting.text(&defaults)).as_ptr(),
                    if unprefixed { raw::REDISMODULE_CONFIG_UNPREFIXED } else { 0 },
                    Some(get),
                    Some(set),
                    Some(apply),
                    std::ptr::from_ref(setting).cast_mut().cast(),
                );
                if status != OK {
                    return Err(format!("Cannot register the setting {}", setting.name));
                }
            }
            if api!(RedisModule_LoadConfigs)(self.ctx) != OK {
                return Err("A setting in the server's configuration is not valid".into());
            }
        }
        settings().check()
    }

    /// Redis 7 refuses the flag, and Valkey accepts and ignores it.
    fn has_unprefixed_configs(&self) -> bool {
        // SAFETY: takes no arguments.
        !self.is_valkey() && unsafe { api!(RedisModule_GetServerVersion)() } >= 0x0008_0000
    }
}

unsafe extern "C" fn get(_name: *const c_char, setting: *mut c_void) -> *mut RedisModuleString {
    // The server copies the answer and leaves it to us, so it lives until the next one.
    static LAST_ANSWER: AtomicPtr<RedisModuleString> = AtomicPtr::new(null_mut());
    // SAFETY: the pointer is the row that was registered. The last answer is no longer in use.
    unsafe {
        let answer = string::create(((*setting.cast::<Setting>()).show)(&settings()).as_bytes());
        let last = LAST_ANSWER.swap(answer, Ordering::Relaxed);
        if !last.is_null() {
            api!(RedisModule_FreeString)(null_mut(), last);
        }
        answer
    }
}

unsafe extern "C" fn set(
    _name: *const c_char,
    value: *mut RedisModuleString,
    setting: *mut c_void,
    error: *mut *mut RedisModuleString,
) -> c_int {
    let mut changed = settings();
    // SAFETY: the pointer is the row that was registered, and the value outlives this call.
    unsafe {
        let outcome =
            (*setting.cast::<Setting>()).set(&mut changed, Arg::slice(&value, 1)[0].as_ref());
        report(outcome.map(|()| put_in_force(changed)), error)
    }
}

/// Runs after all values of one `CONFIG SET`. If it fails, the server restores the old ones.
unsafe extern "C" fn apply(
    _ctx: *mut RedisModuleCtx,
    _setting: *mut c_void,
    error: *mut *mut RedisModuleString,
) -> c_int {
    // SAFETY: the server gives a place for the error.
    unsafe { report(settings().check(), error) }
}

/// # Safety
/// `error` is the server's place for a message, which it frees.
unsafe fn report(outcome: Result<(), String>, error: *mut *mut RedisModuleString) -> c_int {
    let Err(message) = outcome else { return OK };
    // SAFETY: the caller's promise.
    unsafe { *error = string::create(message.as_bytes()) };
    ERR
}
