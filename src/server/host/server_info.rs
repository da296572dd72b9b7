//! Reads fields of the server's own `INFO`.

use std::ffi::CStr;
use std::ptr::null_mut;

use redis_module::raw::RedisModuleServerInfoData;

pub(super) struct ServerInfo(*mut RedisModuleServerInfoData);

impl ServerInfo {
    pub(super) fn section(name: &CStr) -> Self {
        // SAFETY: the server allows a null context.
        Self(unsafe { api!(RedisModule_GetServerInfo)(null_mut(), name.as_ptr()) })
    }

    /// Empty if there is no such field.
    pub(super) fn text(&self, field: &CStr) -> &str {
        // SAFETY: the answer is null, or a C string that lives as long as the section.
        unsafe {
            let text = api!(RedisModule_ServerInfoGetFieldC)(self.0, field.as_ptr());
            if text.is_null() { "" } else { CStr::from_ptr(text).to_str().unwrap_or("") }
        }
    }
}

impl Drop for ServerInfo {
    fn drop(&mut self) {
        // SAFETY: the section is freed once, with the context that it was made with.
        unsafe { api!(RedisModule_FreeServerInfo)(null_mut(), self.0) };
    }
}
