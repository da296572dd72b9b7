//! The server's strings: those it lends us as arguments, and those we make for it.

use std::ffi::c_int;
use std::ptr::null_mut;

use redis_module::raw::RedisModuleString;

use super::OK;
use crate::protocol::{Argument, short_decimal};

/// A string that the server keeps alive for as long as a reference to this exists.
#[repr(transparent)]
pub(crate) struct Arg(*mut RedisModuleString);

impl Arg {
    /// # Safety
    /// `argv` points to `argc` strings that outlive `'a`.
    pub(super) unsafe fn slice<'a>(argv: *const *mut RedisModuleString, argc: c_int) -> &'a [Self] {
        if argc <= 0 {
            return &[];
        }
        // SAFETY: the caller's promise, and `Arg` has the layout of the pointer.
        unsafe { std::slice::from_raw_parts(argv.cast(), argc as usize) }
    }

    /// `None` for a null pointer.
    ///
    /// # Safety
    /// Any other pointer is to a string that outlives the reference.
    pub(super) unsafe fn of_nullable(string: &*mut RedisModuleString) -> Option<&Self> {
        // SAFETY: the caller's promise.
        unsafe { Self::slice(string, (!string.is_null()).into()) }.first()
    }

    pub(super) fn raw(&self) -> *mut RedisModuleString {
        self.0
    }
}

impl AsRef<[u8]> for Arg {
    #[inline(always)]
    fn as_ref(&self) -> &[u8] {
        let mut len = 0;
        // SAFETY: the string is alive, and its bytes do not change while it is.
        unsafe {
            let bytes = api!(RedisModule_StringPtrLen)(self.0, &mut len);
            std::slice::from_raw_parts(bytes.cast(), len)
        }
    }
}

impl Argument for Arg {
    fn integer(&self) -> Option<i64> {
        let mut value = 0;
        // SAFETY: the string is alive.
        (unsafe { api!(RedisModule_StringToLongLong)(self.0, &mut value) } == OK).then_some(value)
    }

    #[inline]
    fn number(&self) -> Option<f64> {
        if let Some(value) = short_decimal(self.as_ref()) {
            return Some(value);
        }
        let mut value = 0.0;
        // SAFETY: the string is alive.
        (unsafe { api!(RedisModule_StringToDouble)(self.0, &mut value) } == OK).then_some(value)
    }
}

/// Makes a string that the receiver must free.
pub(super) fn create(bytes: &[u8]) -> *mut RedisModuleString {
    // SAFETY: the server copies the bytes, and needs no context for it.
    unsafe { api!(RedisModule_CreateString)(null_mut(), bytes.as_ptr().cast(), bytes.len()) }
}

/// Strings of our own, as an argument vector.
pub(super) struct Strings(Vec<*mut RedisModuleString>);

impl Strings {
    pub(super) fn new(words: impl IntoIterator<Item: AsRef<[u8]>>) -> Self {
        Self(words.into_iter().map(|word| create(word.as_ref())).collect())
    }

    pub(super) fn as_args(&self) -> &[Arg] {
        // SAFETY: the strings live until `self` is dropped.
        unsafe { Arg::slice(self.0.as_ptr(), self.0.len() as c_int) }
    }
}

impl Drop for Strings {
    fn drop(&mut self) {
        for &string in &self.0 {
            // SAFETY: this gives up our reference only; the server counts its own.
            unsafe { api!(RedisModule_FreeString)(null_mut(), string) };
        }
    }
}
