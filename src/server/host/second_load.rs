//! A second `loadmodule` of this same file at start-up.
//!
//! A container's entry script adds `--loadmodule` to every start, and `CONFIG REWRITE` writes that line
//! into the config file too. A load that fails would stop the server, and no load can succeed without
//! registering a module. So the second load registers an empty one, which the first then unloads.

use std::ffi::CString;
use std::sync::{Mutex, MutexGuard, PoisonError};

use super::context::Ctx;
use super::{Arg, c_string};

/// `Some` from the first load until the server has started.
static STARTUP: Mutex<Option<Startup>> = Mutex::new(None);

struct Startup {
    load_arguments: Vec<Vec<u8>>,
    placeholders: Vec<CString>,
}

fn startup() -> MutexGuard<'static, Option<Startup>> {
    STARTUP.lock().unwrap_or_else(PoisonError::into_inner)
}

pub(super) fn begin_startup(load_arguments: &[Arg]) {
    let load_arguments = load_arguments.iter().map(|word| word.as_ref().to_vec()).collect();
    *startup() = Some(Startup { load_arguments, placeholders: Vec::new() });
}

/// The name for an empty module, if this load only repeats the first one. Other arguments than the
/// first load's would be ignored in silence, so those do not count as a repeat.
pub(super) fn placeholder_name(load_arguments: &[Arg]) -> Option<CString> {
    let mut startup = startup();
    let startup = startup.as_mut()?;
    let words = load_arguments.iter().map(Arg::as_ref);
    if !load_arguments.is_empty() && !words.eq(startup.load_arguments.iter().map(Vec::as_slice)) {
        return None;
    }
    let name = c_string(&format!("bf-repeated-load-{}", startup.placeholders.len() + 1));
    startup.placeholders.push(name.clone());
    Some(name)
}

/// Unloads the empty modules, so that the next `CONFIG REWRITE` does not list them.
pub(super) fn end_startup(ctx: Ctx<'_>) {
    let Some(Startup { placeholders, .. }) = startup().take() else { return };
    for name in placeholders {
        let command = c"MODULE".as_ptr();
        let unload = c"UNLOAD".as_ptr();
        // SAFETY: the context is the running callback's, and each `c` takes a C string. The reply
        // is null if `MODULE` was renamed.
        unsafe {
            let reply =
                api!(RedisModule_Call)(ctx.raw(), command, c"cc".as_ptr(), unload, name.as_ptr());
            if !reply.is_null() {
                api!(RedisModule_FreeCallReply)(reply);
            }
        }
    }
}
