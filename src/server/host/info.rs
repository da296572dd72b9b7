//! The module's sections of `INFO`, and the counts in them. The server puts `bf_` before each section
//! and field.

use std::ffi::{CStr, c_int};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use redis_module::raw::RedisModuleInfoCtx;

use super::module::Module;
use super::{OK, c_string, layout, log, memory, registry};

/// A section's name, and the name and count of each field.
pub(crate) type Section = (&'static CStr, Vec<(&'static str, u64)>);

static REFUSALS: AtomicU64 = AtomicU64::new(0);
static REFUSED_REPLAYS: AtomicU64 = AtomicU64::new(0);
static MORE_SECTIONS: OnceLock<fn() -> Vec<Section>> = OnceLock::new();

/// A log line shows at most this many bytes of a key.
const KEY_BYTES_SHOWN: usize = 200;

/// Counts an item, or a new filter, that was refused for lack of room.
pub(crate) fn count_refusal() {
    REFUSALS.fetch_add(1, Relaxed);
}

/// Logs and counts a replayed write that was refused. Nobody reads the reply to such a write, and
/// its data is lost.
#[cold]
pub(super) fn report_refused_replay(what: &str, key: Option<&[u8]>, cause: &str) {
    REFUSED_REPLAYS.fetch_add(1, Relaxed);
    let key = key.unwrap_or_default();
    let key = key[..key.len().min(KEY_BYTES_SHOWN)].escape_ascii();
    let text = c_string(&format!(
        "rustbloom refused {what} on the key \"{key}\" from a primary or a file: {cause}"
    ));
    log(c"warning", &text);
}

impl Module {
    pub(crate) fn add_info(&self, more_sections: fn() -> Vec<Section>) {
        MORE_SECTIONS.get_or_init(|| more_sections);
        // SAFETY: the module is loading.
        unsafe { api!(RedisModule_RegisterInfoFunc)(self.ctx, Some(write_sections)) };
    }
}

unsafe extern "C" fn write_sections(ctx: *mut RedisModuleInfoCtx, _for_crash_report: c_int) {
    // SAFETY: the context is this callback's.
    let is_wanted =
        |section: &CStr| unsafe { api!(RedisModule_InfoAddSection)(ctx, section.as_ptr()) } == OK;
    let add = |name: &str, value: &dyn ToString| {
        let name = c_string(name);
        let value = c_string(&value.to_string());
        // SAFETY: the context is this callback's, and the server copies the strings.
        unsafe { api!(RedisModule_InfoAddFieldCString)(ctx, name.as_ptr(), value.as_ptr()) };
    };
    if is_wanted(c"rustbloom") {
        add("rustbloom_version", &env!("CARGO_PKG_VERSION"));
        add("layout", &layout::in_force().word());
        add("vector_path", &crate::cpu::kernel_name());
        for (prefix, data_type) in registry::all_types() {
            let (keys, bytes) = data_type.totals();
            add(&format!("{prefix}_keys"), &keys);
            add(&format!("{prefix}_bytes"), &bytes);
        }
        add("memory_checks", &memory::reads());
        add("filters_past_capacity", &registry::past_reserve());
        add("refusals", &REFUSALS.load(Relaxed));
        add("refused_replays", &REFUSED_REPLAYS.load(Relaxed));
    }
    for (section, fields) in MORE_SECTIONS.get().into_iter().flat_map(|sections| sections()) {
        if is_wanted(section) {
            fields.into_iter().for_each(|(name, count)| add(name, &count));
        }
    }
}
