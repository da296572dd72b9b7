//! The module's section of `INFO`. The server puts `bf_` before the section and each field.

use std::ffi::c_int;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use redis_module::raw::RedisModuleInfoCtx;

use super::module::Module;
use super::{OK, c_string, memory, registry};

static REFUSALS: AtomicU64 = AtomicU64::new(0);

/// For an item, or a new filter, that there was no room for.
pub(crate) fn count_refusal() {
    REFUSALS.fetch_add(1, Relaxed);
}

impl Module {
    pub(crate) fn add_info(&self) {
        // SAFETY: the module is loading.
        unsafe { api!(RedisModule_RegisterInfoFunc)(self.ctx, Some(write_section)) };
    }
}

unsafe extern "C" fn write_section(ctx: *mut RedisModuleInfoCtx, _for_crash_report: c_int) {
    // SAFETY: the context is this callback's.
    if unsafe { api!(RedisModule_InfoAddSection)(ctx, c"rustbloom".as_ptr()) } != OK {
        return;
    }
    let add = |name: &str, value: &dyn ToString| {
        let (name, value) = (c_string(name), c_string(&value.to_string()));
        // SAFETY: the context is this callback's, and the server copies the strings.
        unsafe { api!(RedisModule_InfoAddFieldCString)(ctx, name.as_ptr(), value.as_ptr()) };
    };
    add("rustbloom_version", &env!("CARGO_PKG_VERSION"));
    add("vector_path", &crate::cpu::kernel_name());
    for data_type in registry::all_types() {
        let (prefix, (keys, bytes)) = (data_type.info_prefix(), data_type.totals());
        add(&format!("{prefix}_keys"), &keys);
        add(&format!("{prefix}_bytes"), &bytes);
    }
    add("memory_checks", &memory::reads());
    add("filters_past_capacity", &registry::PAST_RESERVE.load(Relaxed));
    add("refusals", &REFUSALS.load(Relaxed));
}
