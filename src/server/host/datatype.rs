//! The callbacks of a stored type, written once for all of them.

use std::ffi::{c_int, c_void};
use std::mem::ManuallyDrop;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::ptr::null_mut;
use std::sync::atomic::{AtomicPtr, AtomicU64, Ordering::Relaxed};

use redis_module::raw::{
    self, RedisModuleDefragCtx, RedisModuleDigest, RedisModuleIO, RedisModuleString,
    RedisModuleType, RedisModuleTypeMethods,
};

use super::alloc::is_the_servers;
use super::io::{Digest, Rdb};
use super::limits::Limits;
use super::memory::{OUR_BYTES, OUR_KEYS, charged};
use super::origin::Origin;
use super::string::Strings;
use super::{Module, c_string};
use crate::base::array::{Allocations, zeroed};
use crate::base::budget::Budget;
use crate::base::error::{Error, Result, verify};
use crate::storage::stored::{Layout, Stored};

/// The server frees a value in the background when its effort is above 64: here, from 1 MiB.
const BYTES_PER_EFFORT: u64 = 16 << 10;

pub(crate) trait Value: Stored {
    /// The same registry every time, and another for each type.
    fn registry() -> &'static Registry;
}

/// A family's server types and how much they hold, by layout.
pub(crate) struct Registry([Slot; 2]);

struct Slot {
    data_type: AtomicPtr<RedisModuleType>,
    keys: AtomicU64,
    bytes: AtomicU64,
}

impl Registry {
    pub(crate) const fn new() -> Self {
        const fn slot() -> Slot {
            Slot {
                data_type: AtomicPtr::new(null_mut()),
                keys: AtomicU64::new(0),
                bytes: AtomicU64::new(0),
            }
        }
        Self([slot(), slot()])
    }

    pub(super) fn owns(&self, data_type: *mut RedisModuleType) -> bool {
        !data_type.is_null() && self.0.iter().any(|slot| slot.data_type.load(Relaxed) == data_type)
    }

    pub(super) fn data_type(&self, layout: Layout) -> *mut RedisModuleType {
        self.0[layout as usize].data_type.load(Relaxed)
    }

    /// How many values exist, and their bytes.
    pub(crate) fn totals(&self, layout: Layout) -> (u64, u64) {
        let slot = &self.0[layout as usize];
        (slot.keys.load(Relaxed), slot.bytes.load(Relaxed))
    }
}

/// What the server holds for a key.
pub(super) struct Entry<T: Value> {
    pub(super) value: T,
    /// What this value has added to its registry.
    counted_bytes: u64,
}

impl<T: Value> Entry<T> {
    pub(super) fn into_raw(value: T) -> *mut Self {
        let mut entry = Box::new(Self { value, counted_bytes: 0 });
        entry.slot().keys.fetch_add(1, Relaxed);
        OUR_KEYS.fetch_add(1, Relaxed);
        entry.recount();
        Box::into_raw(entry)
    }

    pub(super) fn recount(&mut self) {
        let bytes = self.value.bytes();
        if bytes != self.counted_bytes {
            self.slot().bytes.fetch_add(bytes.wrapping_sub(self.counted_bytes), Relaxed);
            OUR_BYTES.fetch_add(charged(bytes).wrapping_sub(charged(self.counted_bytes)), Relaxed);
            self.counted_bytes = bytes;
        }
    }

    fn slot(&self) -> &'static Slot {
        &T::registry().0[self.value.layout() as usize]
    }

    /// # Safety
    /// The server has passed `entry` to one of `T`'s callbacks, during which nothing else uses it.
    unsafe fn value<'a>(entry: *const c_void) -> &'a mut T {
        // SAFETY: the caller's promise.
        unsafe { &mut (*entry.cast::<Self>().cast_mut()).value }
    }
}

impl<T: Value> Drop for Entry<T> {
    fn drop(&mut self) {
        self.slot().keys.fetch_sub(1, Relaxed);
        self.slot().bytes.fetch_sub(self.counted_bytes, Relaxed);
        OUR_KEYS.fetch_sub(1, Relaxed);
        OUR_BYTES.fetch_sub(charged(self.counted_bytes), Relaxed);
    }
}

impl Module {
    pub(crate) fn add_type<T: Value>(&self) -> Result<(), String> {
        for (index, format) in T::FORMATS.iter().enumerate() {
            let mut methods = RedisModuleTypeMethods {
                version: raw::REDISMODULE_TYPE_METHOD_VERSION.into(),
                rdb_load: Some([rdb_load::<T, 0>, rdb_load::<T, 1>][index]),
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
            let (name, version) = (format.type_name, format.version as c_int);
            // SAFETY: the module is loading, and the server copies the name and the methods.
            let data_type = unsafe {
                api!(RedisModule_CreateDataType)(self.ctx, name.as_ptr(), version, &mut methods)
            };
            if data_type.is_null() {
                return Err(format!(
                    "The data type {name:?} is taken by another module, probably RedisBloom. \
                     rustbloom replaces it: load only one of the two."
                ));
            }
            T::registry().0[format.layout as usize].data_type.store(data_type, Relaxed);
        }
        Ok(())
    }
}

unsafe extern "C" fn rdb_load<T: Value, const FORMAT: usize>(
    io: *mut RedisModuleIO,
    version: c_int,
) -> *mut c_void {
    // SAFETY: the stream is this callback's.
    let key = unsafe { api!(RedisModule_GetKeyNameFromIO)(io) };
    let load = || {
        let (format, version) = (&T::FORMATS[FORMAT], version as u32);
        verify(version <= format.version, "the value is from a newer release")?;
        T::load(format.layout, version, &mut Rdb(io), &Limits::new(Origin::Callback(key)))
    };
    let panicked = Err(Error::Corrupt("the loader failed"));
    match catch_unwind(AssertUnwindSafe(load)).unwrap_or(panicked) {
        Ok(value) => Entry::into_raw(value).cast(),
        Err(error) => {
            // `RESTORE` only says "Bad data format", so the cause goes to the log.
            let text = c_string(&format!("Cannot load a {} value: {error}", T::FAMILY));
            // SAFETY: the stream is this callback's, and `%s` takes a C string.
            unsafe {
                api!(RedisModule_LogIOError)(
                    io,
                    c"warning".as_ptr(),
                    c"%s".as_ptr(),
                    text.as_ptr(),
                );
            }
            null_mut()
        }
    }
}

unsafe extern "C" fn rdb_save<T: Value>(io: *mut RedisModuleIO, entry: *mut c_void) {
    // SAFETY: the server passes a value of this type.
    unsafe { Entry::<T>::value(entry) }.save(&mut Rdb(io));
}

unsafe extern "C" fn aof_rewrite<T: Value>(
    io: *mut RedisModuleIO,
    key: *mut RedisModuleString,
    entry: *mut c_void,
) {
    // SAFETY: the server passes a value of this type.
    unsafe { Entry::<T>::value(entry) }.rewrite(&mut |command, words| {
        let strings = Strings::new(words);
        let (words, emit) = (strings.as_args(), c"sv".as_ptr());
        // SAFETY: `s` takes a string, and `v` an array of strings and a `size_t`.
        unsafe {
            api!(RedisModule_EmitAOF)(io, command.as_ptr(), emit, key, words.as_ptr(), words.len());
        }
    });
}

unsafe extern "C" fn digest<T: Value>(digest: *mut RedisModuleDigest, entry: *mut c_void) {
    // SAFETY: the server passes a value of this type, and a digest for this callback.
    unsafe {
        Entry::<T>::value(entry).digest(&mut Digest(digest));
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
    (unsafe { Entry::<T>::value(entry) }.bytes() / BYTES_PER_EFFORT) as usize + 1
}

unsafe extern "C" fn copy<T: Value>(
    _from: *mut RedisModuleString,
    to: *mut RedisModuleString,
    entry: *const c_void,
) -> *mut c_void {
    // SAFETY: the server passes a value of this type.
    let value = unsafe { Entry::<T>::value(entry) };
    // `clone` cannot fail gently, so first see that this much can be had.
    let budget = Limits::new(Origin::Callback(to));
    let room = budget.allow(0, value.bytes()).and_then(|()| zeroed::<u8>(value.bytes()));
    match std::hint::black_box(room).map(drop) {
        Ok(()) => Entry::into_raw(value.clone()).cast(),
        Err(_) => null_mut(),
    }
}

/// The list's block, if it has one that the server allocated.
fn server_block<T>(list: &mut Vec<T>) -> Option<*mut c_void> {
    (list.capacity() > 0 && is_the_servers(align_of::<T>())).then(|| list.as_mut_ptr().cast())
}

/// Adds up what the allocator charges.
struct Measure(usize);

impl Allocations for Measure {
    fn list<T>(&mut self, list: &mut Vec<T>) {
        // SAFETY: the block is the server's.
        self.0 +=
            server_block(list).map_or(0, |block| unsafe { api!(RedisModule_MallocSize)(block) });
    }

    fn other(&mut self, bytes: usize) {
        self.0 += bytes;
    }
}

unsafe extern "C" fn mem_usage<T: Value>(entry: *const c_void) -> usize {
    // SAFETY: the server passes a value of this type, which is a block of its allocator.
    unsafe {
        let mut measure = Measure(api!(RedisModule_MallocSize)(entry.cast_mut()));
        Entry::<T>::value(entry).allocations(&mut measure);
        measure.0
    }
}

/// Lets the server move each block.
struct Defrag(*mut RedisModuleDefragCtx);

impl Allocations for Defrag {
    fn list<T>(&mut self, list: &mut Vec<T>) {
        let Some(block) = server_block(list) else { return };
        // SAFETY: the server either answers null, or has copied the whole block and freed the old
        // one, which the old list must therefore not free again.
        unsafe {
            let moved = api!(RedisModule_DefragAlloc)(self.0, block);
            if !moved.is_null() {
                let old = ManuallyDrop::new(std::mem::take(list));
                *list = Vec::from_raw_parts(moved.cast(), old.len(), old.capacity());
            }
        }
    }

    fn other(&mut self, _bytes: usize) {}
}

unsafe extern "C" fn defrag<T: Value>(
    ctx: *mut RedisModuleDefragCtx,
    _key: *mut RedisModuleString,
    entry: *mut *mut c_void,
) -> c_int {
    // SAFETY: the server passes the place of a value of this type, and nothing else points to it.
    unsafe {
        let moved = api!(RedisModule_DefragAlloc)(ctx, *entry);
        if !moved.is_null() {
            *entry = moved;
        }
        Entry::<T>::value(*entry).allocations(&mut Defrag(ctx));
    }
    0
}
