//! The module's section of `INFO`. The server puts `bf_` before the section and each field.

use std::ffi::c_int;

use redis_module::raw::RedisModuleInfoCtx;

use super::{Module, OK, c_string};

impl Module {
    pub(crate) fn add_info(&self) {
        // SAFETY: the module is loading.
        unsafe { api!(RedisModule_RegisterInfoFunc)(self.ctx, Some(write_section)) };
    }
}

unsafe extern "C" fn write_section(ctx: *mut RedisModuleInfoCtx, _for_crash_report: c_int) {
    // SAFETY: the context is this callback's, and the server copies the strings.
    unsafe {
        if api!(RedisModule_InfoAddSection)(ctx, c"rustbloom".as_ptr()) != OK {
            return;
        }
        for (name, value) in crate::server::info_fields() {
            let (name, value) = (c_string(&name), c_string(&value));
            api!(RedisModule_InfoAddFieldCString)(ctx, name.as_ptr(), value.as_ptr());
        }
    }
}
