//! The settings in force, and their place in the server's `CONFIG`.

use std::ffi::{c_char, c_int, c_void};
use std::ptr::null_mut;
use std::sync::atomic::{AtomicBool, AtomicPtr, Ordering};
use std::sync::{PoisonError, RwLock};

use redis_module::raw::{self, RedisModuleCtx, RedisModuleString};

use super::{Arg, ERR, Module, OK, c_string, is_redis_6, string};
use crate::base::sparse::allow_sparse;
use crate::cpu;
use crate::protocol::settings::{CF_EXPANSION, SETTINGS, Setting, Settings};

static IN_FORCE: RwLock<Settings> = RwLock::new(Settings::DEFAULT);
static CF_EXPANSION_WAS_READ: AtomicBool = AtomicBool::new(false);

/// It is inlined, so a caller copies only the fields that it reads.
#[inline(always)]
pub(crate) fn settings() -> Settings {
    *IN_FORCE.read().unwrap_or_else(PoisonError::into_inner)
}

fn put_in_force(settings: Settings) {
    cpu::allow_vectors(settings.simd);
    allow_sparse(settings.sparse);
    super::huge_pages::want(settings.huge_pages);
    *IN_FORCE.write().unwrap_or_else(PoisonError::into_inner) = settings;
}

impl Module {
    /// Registers the settings. Load arguments become their defaults, and the server's config file
    /// overrides those.
    pub(crate) fn add_settings(&self, load_arguments: &[Arg]) -> Result<(), String> {
        let defaults = Settings::from_load_arguments(load_arguments)?;
        put_in_force(defaults);
        if is_redis_6() {
            return Ok(());
        }
        for setting in SETTINGS.iter().filter(|setting| setting.name != CF_EXPANSION.name) {
            self.register(setting, &defaults)?;
        }
        self.load_configs()?;
        self.add_cf_expansion()?;
        settings().check()
    }

    /// While `cf-expansion-factor` is unset, it shows a value that depends on the layout. That
    /// value must be its registered default, or `CONFIG REWRITE` would write it into the file. So
    /// it is registered after the layout is known.
    fn add_cf_expansion(&self) -> Result<(), String> {
        let loaded = settings();
        let shown = Some(loaded.cf_expansion_shown());
        put_in_force(Settings { cf_expansion: shown, ..loaded });
        self.register(&CF_EXPANSION, &loaded)?;
        // The server reads the current value only to compare it with a value from its config file.
        CF_EXPANSION_WAS_READ.store(false, Ordering::Relaxed);
        self.load_configs()?;
        let is_configured = CF_EXPANSION_WAS_READ.load(Ordering::Relaxed);
        let cf_expansion = if is_configured { settings() } else { loaded }.cf_expansion;
        // Loading again may have put the other settings back to their defaults.
        put_in_force(Settings { cf_expansion, ..loaded });
        Ok(())
    }

    fn register(&self, setting: &'static Setting, defaults: &Settings) -> Result<(), String> {
        let unprefixed = setting.is_redisblooms() && self.has_unprefixed_configs();
        let flags = (u32::from(unprefixed) * raw::REDISMODULE_CONFIG_UNPREFIXED)
            | (u32::from(setting.is_fixed_at_load()) * raw::REDISMODULE_CONFIG_IMMUTABLE);
        // SAFETY: the module is loading. The server copies the strings, and hands the pointer to
        // the static row back to the callbacks.
        let status = unsafe {
            api!(RedisModule_RegisterStringConfig)(
                self.ctx,
                c_string(setting.name).as_ptr(),
                c_string(&(setting.show)(defaults)).as_ptr(),
                flags,
                Some(get),
                Some(set),
                Some(apply),
                std::ptr::from_ref(setting).cast_mut().cast(),
            )
        };
        if status == OK { Ok(()) } else { Err(format!("Cannot register `{}`", setting.name)) }
    }

    fn load_configs(&self) -> Result<(), String> {
        // SAFETY: the module is loading.
        match unsafe { api!(RedisModule_LoadConfigs)(self.ctx) } {
            OK => Ok(()),
            _ => Err("A setting in the server's configuration is not valid".into()),
        }
    }

    /// Only Redis 8 can register a config without the module's prefix. Redis 7 refuses the flag,
    /// and Valkey ignores it.
    fn has_unprefixed_configs(&self) -> bool {
        // SAFETY: takes no arguments.
        !self.is_valkey() && unsafe { api!(RedisModule_GetServerVersion)() } >= 0x0008_0000
    }
}

unsafe extern "C" fn get(_name: *const c_char, setting: *mut c_void) -> *mut RedisModuleString {
    // The server copies a getter's string and does not free it. So each string is kept until the
    // next call.
    static LAST_ANSWER: AtomicPtr<RedisModuleString> = AtomicPtr::new(null_mut());
    // SAFETY: the pointer is the row that was registered. The last answer is no longer in use.
    unsafe {
        let setting = &*setting.cast::<Setting>();
        CF_EXPANSION_WAS_READ.fetch_or(setting.name == CF_EXPANSION.name, Ordering::Relaxed);
        let answer = string::create((setting.show)(&settings()).as_bytes());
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
        let setting = &*setting.cast::<Setting>();
        let outcome = setting.set(&mut changed, Arg::slice(&value, 1)[0].as_ref());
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
