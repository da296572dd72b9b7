//! The callbacks that store a value and load it: RDB, the AOF's rewrite, and digests.

use std::ffi::{c_int, c_void};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::ptr::null_mut;

use redis_module::raw::{RedisModuleDigest, RedisModuleIO, RedisModuleString};

use super::admission::Admitted;
use super::c_string;
use super::info::report_refused_replay;
use super::io::{Digest, Rdb};
use super::limits::Limits;
use super::origin::Origin;
use super::registry::{Entry, Value, contents};
use super::rewrite::rewrite;
use super::string::{Arg, Strings};
use crate::base::error::Error;
use crate::storage::Contents;

pub(super) unsafe extern "C" fn rdb_load<T: Value, const LAYOUT: u8>(
    io: *mut RedisModuleIO,
    version: c_int,
) -> *mut c_void {
    // SAFETY: the stream is this callback's.
    let key = unsafe { api!(RedisModule_GetKeyNameFromIO)(io) }.cast_mut();
    // SAFETY: the name is null, or outlives this callback.
    let key = unsafe { Arg::of_nullable(&key) };
    let load = || {
        let format = T::formats().find(|format| format.layout as u8 == LAYOUT);
        let format = format.expect("this loader was registered for one of the formats");
        let limits = Limits::new(Origin::Callback(key));
        Admitted::new(Contents::load(format, version as u32, &mut Rdb(io), &limits)?, &limits)
    };
    let panicked = Err(Error::Corrupt("the loader failed"));
    match catch_unwind(AssertUnwindSafe(load)).unwrap_or(panicked) {
        Ok(admitted) => admitted.into_entry().cast(),
        Err(error) => {
            // `RESTORE` only says "Bad data format", so the cause goes to the log.
            let text = c_string(&format!("Cannot load a {} value: {error}", T::FAMILY));
            let level = c"warning".as_ptr();
            let template = c"%s".as_ptr();
            // SAFETY: the stream is this callback's, and `%s` takes a C string.
            unsafe { api!(RedisModule_LogIOError)(io, level, template, text.as_ptr()) };
            if Origin::Callback(key).must_obey() {
                report_refused_replay("a value", key.map(Arg::as_ref), &error.to_string());
            }
            null_mut()
        }
    }
}

pub(super) unsafe extern "C" fn rdb_save<T: Value>(io: *mut RedisModuleIO, entry: *mut c_void) {
    // SAFETY: the server passes a value of this type, on its main thread or in a forked child.
    let entry = unsafe { &mut *entry.cast::<Entry<T>>() };
    if T::CHANGES_TO_SAVE {
        let counted = entry.counted();
        if let Contents::Complete(value) = &mut entry.contents {
            value.before_save();
        }
        entry.recount(counted);
    }
    entry.contents.save(&mut Rdb(io));
}

pub(super) unsafe extern "C" fn aof_rewrite<T: Value>(
    io: *mut RedisModuleIO,
    key: *mut RedisModuleString,
    entry: *mut c_void,
) {
    // SAFETY: the server passes a value of this type.
    rewrite(unsafe { contents::<T>(entry) }, &mut |command, words| {
        let strings = Strings::new(words);
        let words = strings.as_args();
        let types = c"sv".as_ptr();
        // SAFETY: `s` takes a string, and `v` an array of strings and a `size_t`.
        unsafe {
            api!(RedisModule_EmitAOF)(
                io,
                command.as_ptr(),
                types,
                key,
                words.as_ptr(),
                words.len(),
            );
        }
    });
}

pub(super) unsafe extern "C" fn digest<T: Value>(
    digest: *mut RedisModuleDigest,
    entry: *mut c_void,
) {
    // SAFETY: the server passes a value of this type, and a digest for this callback.
    unsafe {
        contents::<T>(entry).save(&mut Digest(digest));
        api!(RedisModule_DigestEndSequence)(digest);
    }
}
