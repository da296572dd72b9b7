//! The context that the server passes to a command or a callback.

use std::marker::PhantomData;

use redis_module::raw::RedisModuleCtx;

/// A context that is valid for `'a`.
#[derive(Clone, Copy)]
pub(crate) struct Ctx<'a>(*mut RedisModuleCtx, PhantomData<&'a RedisModuleCtx>);

impl Ctx<'_> {
    /// # Safety
    /// The server has passed `ctx` to a callback that outlasts the result.
    #[inline(always)]
    pub(super) unsafe fn new(ctx: *mut RedisModuleCtx) -> Self {
        Self(ctx, PhantomData)
    }

    #[inline(always)]
    pub(super) fn raw(self) -> *mut RedisModuleCtx {
        self.0
    }

    /// The flags of the server and of the calling client.
    pub(super) fn flags(self) -> u32 {
        // SAFETY: the context is valid.
        unsafe { api!(RedisModule_GetContextFlags)(self.0) as u32 }
    }
}

/// The flags that need no client.
pub(super) fn server_flags() -> u32 {
    // SAFETY: the server allows a null context.
    unsafe { api!(RedisModule_GetContextFlags)(std::ptr::null_mut()) as u32 }
}
