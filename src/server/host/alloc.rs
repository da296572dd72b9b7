//! Allocates from the server, so that our memory counts in `used_memory` and `maxmemory`.

use std::alloc::{GlobalAlloc, Layout, System};

use super::huge_pages;

#[global_allocator]
static ALLOCATOR: ServerAllocator = ServerAllocator;

struct ServerAllocator;

/// The alignment that a server's allocator gives under any build.
const SERVER_ALIGN: usize = 8;

/// If a smaller request fails, the whole server is out of memory anyway.
const PROBE_FROM_BYTES: usize = 1 << 20;

/// Does the server's allocator serve this alignment? Outside a server the system's allocator serves
/// all.
pub(super) fn is_the_servers(align: usize) -> bool {
    // SAFETY: the pointer is set once, before the module's first allocation.
    align <= SERVER_ALIGN && unsafe { optional_api!(RedisModule_Alloc) }.is_some()
}

/// The server's `Alloc` and `Calloc` abort when they fail, and older servers have no calls that may
/// fail. There a large request is first tried on the system's allocator, which maps the memory
/// without touching it.
fn seems_available(layout: Layout) -> bool {
    if layout.size() < PROBE_FROM_BYTES {
        return true;
    }
    // SAFETY: the size is not zero, and the block is released with its own layout.
    unsafe {
        let probe = std::hint::black_box(System.alloc(layout));
        if !probe.is_null() {
            System.dealloc(probe, layout);
        }
        !probe.is_null()
    }
}

// SAFETY: a block's alignment alone decides its allocator, so the same one releases it. The
// server's allocator may be called from any thread.
unsafe impl GlobalAlloc for ServerAllocator {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller gives a valid layout.
        unsafe {
            if !is_the_servers(layout.align()) {
                return System.alloc(layout);
            }
            match optional_api!(RedisModule_TryAlloc) {
                Some(try_alloc) => try_alloc(layout.size()).cast(),
                None if seems_available(layout) => api!(RedisModule_Alloc)(layout.size()).cast(),
                None => std::ptr::null_mut(),
            }
        }
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller gives a valid layout.
        let block: *mut u8 = unsafe {
            if !is_the_servers(layout.align()) {
                return System.alloc_zeroed(layout);
            }
            match optional_api!(RedisModule_TryCalloc) {
                Some(try_calloc) => try_calloc(1, layout.size()).cast(),
                None if seems_available(layout) => {
                    api!(RedisModule_Calloc)(1, layout.size()).cast()
                }
                None => std::ptr::null_mut(),
            }
        };
        huge_pages::after_allocating(block, layout);
        block
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        // SAFETY: the caller gives a block of this allocator, with its layout.
        unsafe {
            if is_the_servers(layout.align()) {
                huge_pages::before_freeing(block, layout);
                api!(RedisModule_Free)(block.cast());
            } else {
                System.dealloc(block, layout);
            }
        }
    }
}
