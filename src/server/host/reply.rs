//! Replies, streamed straight into the client's buffer in its own protocol version.

use std::cell::{Cell, OnceCell};
use std::ffi::{CStr, c_long};

use super::c_string;
use super::context::Ctx;
use super::origin::Origin;
use crate::protocol::{ErrorReply, Outcome};

const POSTPONED_LEN: c_long = -1;

/// How far one call has come.
#[derive(Default)]
pub(super) struct Progress {
    /// Set once the call can no longer be taken back.
    pub(super) committed: Cell<bool>,
    pub(super) first_refusal: OnceCell<ErrorReply>,
    /// The context's flags, which are slow to read.
    pub(super) flags: OnceCell<u32>,
}

#[derive(Clone, Copy)]
pub(crate) struct Reply<'a> {
    pub(super) ctx: Ctx<'a>,
    pub(super) progress: &'a Progress,
}

impl Reply<'_> {
    pub(crate) fn ok(self) -> Outcome {
        self.name(c"OK");
        Ok(())
    }

    pub(crate) fn name(self, text: &CStr) {
        // SAFETY: the context is the running command's.
        unsafe { api!(RedisModule_ReplyWithSimpleString)(self.ctx.raw(), text.as_ptr()) };
    }

    #[inline(always)]
    pub(crate) fn integer(self, value: i64) {
        // SAFETY: the context is the running command's.
        unsafe { api!(RedisModule_ReplyWithLongLong)(self.ctx.raw(), value) };
    }

    #[inline(always)]
    pub(crate) fn count(self, value: u64) {
        self.integer(value.try_into().unwrap_or(i64::MAX));
    }

    /// A boolean in RESP3, else 1 or 0.
    #[inline(always)]
    pub(crate) fn flag(self, value: bool) {
        // SAFETY: the context is the running command's.
        unsafe {
            match optional_api!(RedisModule_ReplyWithBool) {
                Some(reply) => _ = reply(self.ctx.raw(), value.into()),
                None => self.integer(value.into()),
            }
        }
    }

    pub(crate) fn double(self, value: f64) {
        // Older servers would print the sign of a NaN.
        let value = if value.is_nan() { f64::NAN } else { value };
        // SAFETY: the context is the running command's.
        unsafe { api!(RedisModule_ReplyWithDouble)(self.ctx.raw(), value) };
    }

    pub(crate) fn bytes(self, value: &[u8]) {
        // SAFETY: the context is the running command's, and the server copies the bytes.
        unsafe {
            api!(RedisModule_ReplyWithStringBuffer)(
                self.ctx.raw(),
                value.as_ptr().cast(),
                value.len(),
            )
        };
    }

    #[inline(always)]
    pub(crate) fn null(self) {
        // SAFETY: the context is the running command's.
        unsafe { api!(RedisModule_ReplyWithNull)(self.ctx.raw()) };
    }

    pub(crate) fn refuse(self, refusal: &ErrorReply) {
        self.progress.first_refusal.get_or_init(|| refusal.clone());
        // SAFETY: the context is the running command's, and the server copies the text.
        unsafe {
            match refusal {
                ErrorReply::Arity => api!(RedisModule_WrongArity)(self.ctx.raw()),
                ErrorReply::Text(text) => {
                    api!(RedisModule_ReplyWithError)(self.ctx.raw(), c_string(text).as_ptr())
                }
            }
        };
    }

    /// Answers with an error that the primary gave too. In a replay the answer is a null, because a
    /// replica would log an error as divergence, or stop under `propagation-error-behavior`.
    pub(crate) fn refuse_as_expected(self, refusal: &ErrorReply) {
        if Origin::Command(self.ctx).must_obey() { self.null() } else { self.refuse(refusal) }
    }

    /// Exactly `len` replies must follow.
    pub(crate) fn array(self, len: usize) {
        self.progress.committed.set(true);
        // SAFETY: the context is the running command's.
        unsafe { api!(RedisModule_ReplyWithArray)(self.ctx.raw(), len as c_long) };
    }

    /// An array whose length [`Self::close_array`] must give. Slower than [`Self::array`].
    pub(crate) fn open_array(self) {
        self.progress.committed.set(true);
        // SAFETY: the context is the running command's.
        unsafe { api!(RedisModule_ReplyWithArray)(self.ctx.raw(), POSTPONED_LEN) };
    }

    pub(crate) fn close_array(self, len: usize) {
        // SAFETY: the context is the running command's. With no open array the server only logs.
        unsafe { api!(RedisModule_ReplySetArrayLength)(self.ctx.raw(), len as c_long) };
    }

    /// A map in RESP3, else a flat array. Exactly `len` names and values must follow.
    pub(crate) fn map(self, len: usize) {
        self.progress.committed.set(true);
        // SAFETY: the context is the running command's.
        unsafe {
            match optional_api!(RedisModule_ReplyWithMap) {
                Some(reply) => _ = reply(self.ctx.raw(), len as c_long),
                None => self.array(2 * len),
            }
        }
    }

    pub(crate) fn is_resp3(self) -> bool {
        self.ctx.flags() & redis_module::raw::REDISMODULE_CTX_FLAGS_RESP3 != 0
    }
}
