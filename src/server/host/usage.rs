//! The callbacks that measure, copy and free a value's memory.

use std::ffi::c_void;
use std::ptr::null_mut;

use redis_module::raw::RedisModuleString;

use super::admission::{Admitted, ValueBudget};
use super::alloc::is_the_servers;
use super::limits::Limits;
use super::origin::Origin;
use super::registry::{Entry, Value, contents};
use super::string::Arg;
use crate::base::array::zeroed;
use crate::base::budget::Budget;
use crate::base::heap::{HeapBlocks, Meter, held_bytes};

/// The server frees a value in the background when its effort is above 64, which here means from 1
/// MiB.
const BYTES_PER_EFFORT: u64 = 16 << 10;

/// The server keeps a type and a pointer beside each value, and leaves those out of its count.
const WRAPPER_BYTES: usize = 2 * size_of::<usize>();

/// May run on a background thread.
pub(super) unsafe extern "C" fn free<T: Value>(entry: *mut c_void) {
    // SAFETY: the server gives up a value that was a boxed `Entry`.
    drop(unsafe { Box::from_raw(entry.cast::<Entry<T>>()) });
}

pub(super) unsafe extern "C" fn free_effort<T: Value>(
    _key: *mut RedisModuleString,
    entry: *const c_void,
) -> usize {
    // SAFETY: the server passes a value of this type.
    (held_bytes(unsafe { contents::<T>(entry) }) / BYTES_PER_EFFORT) as usize + 1
}

pub(super) unsafe extern "C" fn copy<T: Value>(
    _from: *mut RedisModuleString,
    to: *mut RedisModuleString,
    entry: *const c_void,
) -> *mut c_void {
    // SAFETY: the server passes a value of this type.
    let contents = unsafe { contents::<T>(entry) };
    // SAFETY: the name outlives this callback.
    let limits = Limits::new(Origin::Callback(unsafe { Arg::of_nullable(&to) }));
    let budget = ValueBudget::new::<T>(&limits, contents.final_layout());
    // `clone` aborts if it gets no memory, so first check that the allocator has this much.
    let held = held_bytes(contents);
    let is_allowed = budget.allow_size(contents.bytes()).and_then(|()| budget.allow_memory(held));
    let room = is_allowed.and_then(|()| zeroed::<u8>(held));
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

impl Charges {
    /// # Safety
    /// Unless `bytes` is 0, `start` is what the global allocator gave for this alignment.
    unsafe fn add(&mut self, start: *const c_void, bytes: usize, alignment: usize) {
        if bytes > 0 && is_the_servers(alignment) {
            // SAFETY: the block is the server's, which only reads its size.
            self.0 += unsafe { api!(RedisModule_MallocSize)(start.cast_mut()) };
        }
    }
}

impl Meter for Charges {
    fn add_box<T: ?Sized>(&mut self, block: &Box<T>) {
        let value: &T = block;
        // SAFETY: a box points to the start of its allocation.
        unsafe { self.add((&raw const *value).cast(), size_of_val(value), align_of_val(value)) };
    }

    fn add_vec<T>(&mut self, block: &Vec<T>) {
        // SAFETY: a vector points to the start of its allocation.
        unsafe {
            self.add(block.as_ptr().cast(), block.capacity() * size_of::<T>(), align_of::<T>())
        };
    }

    fn add_bytes(&mut self, bytes: u64) {
        self.0 += bytes as usize;
    }
}

pub(super) unsafe extern "C" fn mem_usage<T: Value>(entry: *const c_void) -> usize {
    // SAFETY: the server passes a value of this type, which is a block of its allocator.
    unsafe {
        let mut charges = Charges(WRAPPER_BYTES + api!(RedisModule_MallocSize)(entry.cast_mut()));
        contents::<T>(entry).measure(&mut charges);
        charges.0
    }
}
