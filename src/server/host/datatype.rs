//! The callbacks of a data type, written once for all of them.

use std::ffi::{c_int, c_void};
use std::mem::ManuallyDrop;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::ptr::null_mut;
use std::sync::atomic::Ordering::Relaxed;

use redis_module::raw::{
    self, RedisModuleDefragCtx, RedisModuleDigest, RedisModuleIO, RedisModuleString,
    RedisModuleTypeMethods,
};

use super::admission::{Admitted, ValueBudget};
use super::alloc::is_the_servers;
use super::c_string;
use super::dispatch::Registration;
use super::info::report_refused_replay;
use super::io::{Digest, Rdb};
use super::limits::Limits;
use super::module::Module;
use super::origin::Origin;
use super::registry::{DataType, Entry, Registry, Value};
use super::rewrite::rewrite;
use super::string::{Arg, Strings};
use crate::base::array::zeroed;
use crate::base::budget::Budget;
use crate::base::error::Error;
use crate::base::heap::{Defragmenter, HeapBlocks, Meter};
use crate::storage::{Contents, Format, Layout};

/// The server frees a value in the background when its effort is above 64: here, from 1 MiB.
const BYTES_PER_EFFORT: u64 = 16 << 10;

/// The server keeps a type and a pointer beside each value, and leaves those out of its count.
const WRAPPER_BYTES: usize = 2 * size_of::<usize>();

impl Module {
    /// Registers a data type for each of the family's layouts, and then its commands.
    pub(crate) fn add_family<T: Value>(&self, tables: &[&[Registration]]) -> Result<(), String> {
        let mut types = Vec::new();
        for (index, format) in T::FORMATS.iter().enumerate() {
            if T::FORMATS[..index].iter().all(|earlier| earlier.layout != format.layout) {
                types.push(self.add_type(format)?);
            }
        }
        T::registry().fill(types);
        self.add_commands(T::FAMILY, tables)
    }

    fn add_type<T: Value>(&self, format: &Format<T>) -> Result<DataType, String> {
        let mut methods = RedisModuleTypeMethods {
            version: raw::REDISMODULE_TYPE_METHOD_VERSION.into(),
            // The server does not tell a loader its type, so each layout has its own.
            rdb_load: Some(match format.layout {
                Layout::Native => rdb_load::<T, { Layout::Native as u8 }>,
                Layout::RedisBloom => rdb_load::<T, { Layout::RedisBloom as u8 }>,
                Layout::Valkey => rdb_load::<T, { Layout::Valkey as u8 }>,
            }),
            rdb_save: Some(rdb_save::<T>),
            aof_rewrite: Some(aof_rewrite::<T>),
            mem_usage: Some(mem_usage::<T>),
            digest: Some(digest::<T>),
            free: Some(free::<T>),
            free_effort: Some(free_effort::<T>),
            copy: Some(copy::<T>),
            defrag: Some(defrag::<T>),
            // SAFETY: the other fields are optional callbacks and an integer.
            ..unsafe { std::mem::zeroed() }
        };
        let (name, version) = (format.type_name, format.rdb_version as c_int);
        // SAFETY: the module is loading, and the server copies the name and the methods.
        let handle = unsafe {
            api!(RedisModule_CreateDataType)(self.ctx, name.as_ptr(), version, &mut methods)
        };
        if handle.is_null() {
            return Err(format!(
                "The data type {name:?} is taken by another module, probably RedisBloom or \
                 valkey-bloom. rustbloom replaces it: load only one of the two."
            ));
        }
        Ok(DataType::new(T::FAMILY, format.layout, handle))
    }
}

/// # Safety
/// The server has passed `entry` to one of `T`'s callbacks, during which nothing changes it.
unsafe fn contents<'a, T: Value>(entry: *const c_void) -> &'a Contents<T> {
    // SAFETY: the caller's promise.
    unsafe { &(*entry.cast::<Entry<T>>()).contents }
}

/// # Safety
/// As for [`contents`], and nothing else reads it either.
unsafe fn contents_mut<'a, T: Value>(entry: *mut c_void) -> &'a mut Contents<T> {
    // SAFETY: the caller's promise.
    unsafe { &mut (*entry.cast::<Entry<T>>()).contents }
}

unsafe extern "C" fn rdb_load<T: Value, const LAYOUT: u8>(
    io: *mut RedisModuleIO,
    version: c_int,
) -> *mut c_void {
    // SAFETY: the stream is this callback's.
    let key = unsafe { api!(RedisModule_GetKeyNameFromIO)(io) };
    let load = || {
        let format = T::FORMATS.iter().find(|format| format.layout as u8 == LAYOUT);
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
            let (level, template) = (c"warning".as_ptr(), c"%s".as_ptr());
            // SAFETY: the stream is this callback's, and `%s` takes a C string.
            unsafe { api!(RedisModule_LogIOError)(io, level, template, text.as_ptr()) };
            if Origin::Callback(key).must_obey() {
                let key = key.cast_mut();
                // SAFETY: the key is null, or outlives this callback.
                let name = unsafe { Arg::slice(&key, (!key.is_null()).into()) }.first();
                report_refused_replay("a value", name.map(Arg::as_ref), &error.to_string());
            }
            null_mut()
        }
    }
}

unsafe extern "C" fn rdb_save<T: Value>(io: *mut RedisModuleIO, entry: *mut c_void) {
    // SAFETY: the server passes a value of this type, on its main thread or in a forked child.
    let contents = unsafe { contents_mut::<T>(entry) };
    if let Contents::Complete(value) = contents {
        value.before_save();
    }
    contents.save(&mut Rdb(io));
}

unsafe extern "C" fn aof_rewrite<T: Value>(
    io: *mut RedisModuleIO,
    key: *mut RedisModuleString,
    entry: *mut c_void,
) {
    // SAFETY: the server passes a value of this type.
    rewrite(unsafe { contents::<T>(entry) }, &mut |command, words| {
        let strings = Strings::new(words);
        let (words, types) = (strings.as_args(), c"sv".as_ptr());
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

unsafe extern "C" fn digest<T: Value>(digest: *mut RedisModuleDigest, entry: *mut c_void) {
    // SAFETY: the server passes a value of this type, and a digest for this callback.
    unsafe {
        contents::<T>(entry).save(&mut Digest(digest));
        api!(RedisModule_DigestEndSequence)(digest);
    }
}

/// May run on a background thread.
unsafe extern "C" fn free<T: Value>(entry: *mut c_void) {
    // SAFETY: the server gives up a value that `Entry::into_raw` made.
    drop(unsafe { Box::from_raw(entry.cast::<Entry<T>>()) });
}

unsafe extern "C" fn free_effort<T: Value>(
    _key: *mut RedisModuleString,
    entry: *const c_void,
) -> usize {
    // SAFETY: the server passes a value of this type.
    (unsafe { contents::<T>(entry) }.bytes() / BYTES_PER_EFFORT) as usize + 1
}

unsafe extern "C" fn copy<T: Value>(
    _from: *mut RedisModuleString,
    to: *mut RedisModuleString,
    entry: *const c_void,
) -> *mut c_void {
    // SAFETY: the server passes a value of this type.
    let contents = unsafe { contents::<T>(entry) };
    // `clone` aborts if it gets no memory, so first check that the allocator has this much.
    let limits = Limits::new(Origin::Callback(to));
    let budget = ValueBudget::new::<T>(&limits, contents.final_layout());
    let room = budget.allow(0, contents.bytes()).and_then(|()| zeroed::<u8>(contents.bytes()));
    match std::hint::black_box(room)
        .map(drop)
        .and_then(|()| Admitted::new(contents.clone(), &limits))
    {
        Ok(admitted) => admitted.into_entry().cast(),
        Err(_) => null_mut(),
    }
}

/// Adds up what the allocator charges.
struct Charges(usize);

impl Meter for Charges {
    fn add<T>(&mut self, block: &[T]) {
        if is_the_servers(align_of::<T>()) {
            // SAFETY: the block is the server's, which only reads its size.
            self.0 += unsafe { api!(RedisModule_MallocSize)(block.as_ptr().cast_mut().cast()) };
        }
    }

    fn add_bytes(&mut self, bytes: u64) {
        self.0 += bytes as usize;
    }
}

unsafe extern "C" fn mem_usage<T: Value>(entry: *const c_void) -> usize {
    // SAFETY: the server passes a value of this type, which is a block of its allocator.
    unsafe {
        let mut charges = Charges(WRAPPER_BYTES + api!(RedisModule_MallocSize)(entry.cast_mut()));
        contents::<T>(entry).measure(&mut charges);
        charges.0
    }
}

/// Lets the server move each block.
struct Defrag {
    ctx: *mut RedisModuleDefragCtx,
    is_paused: bool,
    registry: &'static Registry,
}

impl Defragmenter for Defrag {
    fn relocate<T>(&mut self, list: &mut Vec<T>) {
        if list.capacity() == 0 || !is_the_servers(align_of::<T>()) {
            return;
        }
        // SAFETY: the server either answers null, or has copied the whole block and freed the old
        // one, which the old list must therefore not free again.
        unsafe {
            let moved = api!(RedisModule_DefragAlloc)(self.ctx, list.as_mut_ptr().cast());
            self.registry.defragmented[usize::from(!moved.is_null())].fetch_add(1, Relaxed);
            if !moved.is_null() {
                let old = ManuallyDrop::new(std::mem::take(list));
                *list = Vec::from_raw_parts(moved.cast(), old.len(), old.capacity());
            }
        }
    }

    fn resumes_at(&self) -> usize {
        let mut cursor = 0;
        // SAFETY: the context is this callback's. For a small value it leaves the cursor alone.
        unsafe { api!(RedisModule_DefragCursorGet)(self.ctx, &mut cursor) };
        cursor as usize
    }

    fn pauses_at(&mut self, index: usize) -> bool {
        // SAFETY: the context is this callback's.
        self.is_paused = unsafe {
            api!(RedisModule_DefragShouldStop)(self.ctx) != 0
                && api!(RedisModule_DefragCursorSet)(self.ctx, index as _) == super::OK
        };
        self.is_paused
    }
}

unsafe extern "C" fn defrag<T: Value>(
    ctx: *mut RedisModuleDefragCtx,
    _key: *mut RedisModuleString,
    entry: *mut *mut c_void,
) -> c_int {
    if !T::may_defragment() {
        return 0;
    }
    // SAFETY: the server passes the place of a value of this type, and nothing else points to it.
    unsafe {
        let moved = api!(RedisModule_DefragAlloc)(ctx, *entry);
        if !moved.is_null() {
            *entry = moved;
        }
        let mut mover = Defrag { ctx, is_paused: false, registry: T::registry() };
        contents_mut::<T>(*entry).defragment(&mut mover);
        mover.is_paused.into()
    }
}
