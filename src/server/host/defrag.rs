//! The callback for the server's active defragmentation.

use std::ffi::{c_int, c_void};
use std::mem::ManuallyDrop;
use std::ptr::NonNull;
use std::sync::atomic::Ordering::Relaxed;

use redis_module::raw::{RedisModuleDefragCtx, RedisModuleString};

use super::alloc::is_the_servers;
use super::dumps;
use super::registry::{Registry, Value, contents_mut};
use crate::base::heap::{Defragmenter, HeapBlocks};

/// Lets the server move each block.
struct Defrag {
    ctx: *mut RedisModuleDefragCtx,
    registry: &'static Registry,
}

impl Defrag {
    /// The block's new address, if the server has moved it.
    ///
    /// # Safety
    /// Unless `bytes` is 0, `start` is what the global allocator gave for a `T`. If the block moves, the
    /// old one has been freed.
    unsafe fn try_moving<T>(&self, start: *mut T, bytes: usize) -> Option<NonNull<T>> {
        if bytes == 0 || !is_the_servers(align_of::<T>()) {
            return None;
        }
        // SAFETY: the context is this callback's, and the block is the server's.
        let moved = unsafe { api!(RedisModule_DefragAlloc)(self.ctx, start.cast()) };
        self.registry.defragmented[usize::from(!moved.is_null())].fetch_add(1, Relaxed);
        NonNull::new(moved.cast())
    }
}

impl Defragmenter for Defrag {
    fn relocate<T>(&mut self, list: &mut Vec<T>) {
        let mut old = ManuallyDrop::new(std::mem::take(list));
        let start = old.as_mut_ptr();
        // SAFETY: the block, moved or not, has the list's content and gets one owner again.
        unsafe {
            let moved = self.try_moving(start, old.capacity() * size_of::<T>());
            *list = Vec::from_raw_parts(
                moved.map_or(start, NonNull::as_ptr),
                old.len(),
                old.capacity(),
            );
        }
    }

    fn relocate_box<T>(&mut self, block: &mut Box<T>) {
        // SAFETY: as above. Nothing between the read and the write can panic.
        unsafe {
            let start = Box::into_raw(std::ptr::read(block));
            let moved = self.try_moving(start, size_of::<T>());
            std::ptr::write(block, Box::from_raw(moved.map_or(start, NonNull::as_ptr)));
        }
    }
}

pub(super) unsafe extern "C" fn defrag<T: Value>(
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
            dumps::note_move((*entry).addr(), moved.addr());
            *entry = moved;
        }
        contents_mut::<T>(*entry).defragment(&mut Defrag { ctx, registry: T::registry() });
    }
    0
}
