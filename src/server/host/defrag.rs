//! The callback for the server's active defragmentation.

use std::ffi::{c_int, c_void};
use std::mem::ManuallyDrop;
use std::sync::atomic::Ordering::Relaxed;

use redis_module::raw::{RedisModuleDefragCtx, RedisModuleString};

use super::alloc::is_the_servers;
use super::registry::{Registry, Value, contents_mut};
use crate::base::heap::{Defragmenter, HeapBlocks};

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
            *entry = moved;
        }
        let mut mover = Defrag { ctx, is_paused: false, registry: T::registry() };
        contents_mut::<T>(*entry).defragment(&mut mover);
        mover.is_paused.into()
    }
}
