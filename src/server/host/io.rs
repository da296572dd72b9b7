//! The server's RDB stream and its digests, as a [`Sink`] and a [`Source`].

use std::alloc::Layout;

use redis_module::raw::{RedisModuleDigest, RedisModuleIO};

use super::huge_pages;
use crate::base::array::Bytes;
use crate::base::error::Result;
use crate::storage::{CUT_SHORT, Sink, Source};

/// The server tries to store a string of up to this length as a number. Redis 6.2 then reads it up
/// to a NUL, whatever its length, and would crash on an empty slice.
const NUMBER_BYTES_MAX: usize = 11;

pub(super) struct Rdb(pub(super) *mut RedisModuleIO);

impl Sink for Rdb {
    fn unsigned(&mut self, value: u64) {
        // SAFETY: the stream is the running callback's.
        unsafe { api!(RedisModule_SaveUnsigned)(self.0, value) }
    }

    fn double(&mut self, value: f64) {
        // SAFETY: the stream is the running callback's.
        unsafe { api!(RedisModule_SaveDouble)(self.0, value) }
    }

    fn bytes(&mut self, value: &[u8]) {
        let mut terminated = [0; NUMBER_BYTES_MAX + 1];
        let start = if value.len() <= NUMBER_BYTES_MAX {
            terminated[..value.len()].copy_from_slice(value);
            terminated.as_ptr()
        } else {
            value.as_ptr()
        };
        // SAFETY: the stream is the running callback's, and only reads the bytes and their NUL.
        unsafe { api!(RedisModule_SaveStringBuffer)(self.0, start.cast(), value.len()) }
    }
}

impl Rdb {
    /// After a failed read the server answers every further load with 0 or null, so each result
    /// needs this check.
    fn checked<T>(&self, value: T) -> Result<T> {
        // SAFETY: the stream is the running callback's.
        if unsafe { api!(RedisModule_IsIOError)(self.0) } == 0 { Ok(value) } else { Err(CUT_SHORT) }
    }
}

impl Source for Rdb {
    fn unsigned(&mut self) -> Result<u64> {
        // SAFETY: the stream is the running callback's.
        self.checked(unsafe { api!(RedisModule_LoadUnsigned)(self.0) })
    }

    fn double(&mut self) -> Result<f64> {
        // SAFETY: the stream is the running callback's.
        self.checked(unsafe { api!(RedisModule_LoadDouble)(self.0) })
    }

    /// Adopts the server's buffer: a copy would double the memory of a large array.
    fn bytes(&mut self) -> Result<Bytes> {
        let mut len = 0;
        // SAFETY: the buffer is ours, has `len` bytes, and comes from the allocator that a `Box`
        // of bytes is returned to. An empty `Box` frees nothing, so an empty buffer is freed here.
        unsafe {
            let buffer = api!(RedisModule_LoadStringBuffer)(self.0, &mut len);
            if buffer.is_null() {
                return Err(CUT_SHORT);
            }
            if len == 0 {
                api!(RedisModule_Free)(buffer.cast());
                return Ok(Bytes::default());
            }
            let bytes: Bytes =
                Box::from_raw(std::ptr::slice_from_raw_parts_mut(buffer.cast(), len));
            huge_pages::after_allocating(buffer.cast(), Layout::for_value(&*bytes));
            Ok(bytes)
        }
    }
}

pub(super) struct Digest(pub(super) *mut RedisModuleDigest);

impl Sink for Digest {
    fn unsigned(&mut self, value: u64) {
        self.bytes(&value.to_le_bytes());
    }

    fn double(&mut self, value: f64) {
        self.unsigned(value.to_bits());
    }

    fn bytes(&mut self, value: &[u8]) {
        // SAFETY: the digest is the running callback's, and only reads the bytes.
        unsafe {
            api!(RedisModule_DigestAddStringBuffer)(self.0, value.as_ptr().cast(), value.len())
        }
    }
}
