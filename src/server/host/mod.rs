//! The binding to the server's module API, and the only user of `redis-module`. It names no family.
//!
//! Unless a block says more, its safety rests on these facts. The server calls us on its main
//! thread, with pointers that stay valid until the callback returns. It fills in the API's function
//! pointers once, before anything else here runs.
//!
//! Two things may run elsewhere, and so touch only their own value and atomics: freeing, on a
//! background thread, and saving, in a forked child. Our one thread, for huge pages, touches no value.
#![allow(unsafe_code)]

/// A function that the server has, or `None`.
macro_rules! optional_api {
    ($name:ident) => {{
        let pointer = &raw const redis_module::raw::$name;
        *pointer
    }};
}

/// A function that every server from Redis 6.2 has.
macro_rules! api {
    ($name:ident) => {
        optional_api!($name).expect(concat!("the server has ", stringify!($name)))
    };
}

mod acl;
mod admission;
mod alloc;
mod call;
mod clock;
mod cluster;
mod command;
mod command_docs;
mod config;
mod context;
mod datatype;
mod defrag;
mod dispatch;
mod dumps;
mod events;
mod huge_pages;
mod info;
mod io;
mod key;
mod layout;
mod limits;
mod listeners;
mod memory;
mod module;
mod origin;
mod persistence;
mod recent_words;
mod registry;
mod replication;
mod reply;
mod rewrite;
mod second_load;
mod server_info;
mod string;
mod usage;

pub(super) use admission::ValueBudget;
pub(super) use call::Call;
pub(super) use clock::{keep_pace, now, now_ms, read_time};
pub(super) use command::Command;
pub(super) use config::settings;
pub(super) use dispatch::{Registration, Row, commands};
pub(super) use info::{Section, count_refusal};
pub(super) use key::{Key, ReadOnly};
pub(super) use module::{Module, on_load};
pub(super) use recent_words::RecentWords;
pub(super) use registry::{Registry, Tally, Value};
pub(super) use replication::{NO_WORDS, Replication};
pub(super) use reply::Reply;
pub(super) use string::Arg;

use std::ffi::{CStr, CString, c_int, c_void};

use redis_module::raw;

const OK: c_int = raw::REDISMODULE_OK as _;
const ERR: c_int = raw::REDISMODULE_ERR as _;

/// Converts text of our own, which never holds a zero byte.
fn c_string(text: &str) -> CString {
    CString::new(text).unwrap_or_default()
}

fn log(level: &CStr, text: &CStr) {
    // SAFETY: the server allows a null context, and `%s` takes a C string.
    unsafe {
        api!(RedisModule_Log)(std::ptr::null_mut(), level.as_ptr(), c"%s".as_ptr(), text.as_ptr())
    };
}

/// Looks up a function that the `redis-module` crate's header lacks.
fn function_named(name: &CStr) -> Option<*mut c_void> {
    let mut function: *mut c_void = std::ptr::null_mut();
    // SAFETY: the server writes one pointer to the place that it is given.
    let status = unsafe { api!(RedisModule_GetApi)(name.as_ptr(), (&raw mut function).cast()) };
    (status == OK).then_some(function)
}

fn is_redis_6() -> bool {
    // SAFETY: only tests the pointer, which Redis 7.0 brought.
    unsafe { optional_api!(RedisModule_TryAlloc) }.is_none()
}

/// Bytes from the server's own generator, which it seeds from the system.
pub(super) fn random_bytes<const N: usize>() -> [u8; N] {
    let mut bytes = [0; N];
    // SAFETY: the server writes that many bytes.
    unsafe { api!(RedisModule_GetRandomBytes)(bytes.as_mut_ptr(), N) };
    bytes
}
