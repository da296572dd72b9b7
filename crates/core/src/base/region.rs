//! The bytes of an array that may be large, and is read and written at random.
//!
//! The command calls [`use_huge_pages`], so its large arrays are mapped on their own. The module must
//! allocate from the server, and has the setting `huge-pages`; a library leaves the choice to its program.

use std::ops::{Deref, DerefMut};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use super::array::{Bytes, zeroed};
use super::error::Result;

static USES_HUGE_PAGES: AtomicBool = AtomicBool::new(false);

/// From now on, on Linux, regions of 2 MiB or more bypass the allocator and take huge pages.
pub fn use_huge_pages() {
    USES_HUGE_PAGES.store(true, Relaxed);
}

pub enum Region {
    Heap(Bytes),
    #[cfg(target_os = "linux")]
    Mapped(Box<memmap2::MmapMut>),
}

// The map is boxed so that a server's keys, which never have one, pay no memory for the variant.
const _: () = assert!(size_of::<Region>() == size_of::<Bytes>());

impl Region {
    pub fn zeroed(len: u64) -> Result<Self> {
        #[cfg(target_os = "linux")]
        if let Ok(len @ HUGE_PAGE_BYTES..) = len.try_into()
            && USES_HUGE_PAGES.load(Relaxed)
            && let Ok(map) = memmap2::MmapMut::map_anon(len)
        {
            // A refusal leaves small pages, which work as well.
            _ = map.advise(memmap2::Advice::HugePage);
            return Ok(Self::Mapped(Box::new(map)));
        }
        zeroed(len).map(Self::Heap)
    }

    pub(crate) fn into_bytes(self) -> Bytes {
        match self {
            Self::Heap(bytes) => bytes,
            #[cfg(target_os = "linux")]
            Self::Mapped(map) => map[..].into(),
        }
    }
}

#[cfg(target_os = "linux")]
const HUGE_PAGE_BYTES: usize = 2 << 20;

impl Deref for Region {
    type Target = [u8];

    #[inline(always)]
    fn deref(&self) -> &[u8] {
        match self {
            Self::Heap(bytes) => bytes,
            #[cfg(target_os = "linux")]
            Self::Mapped(map) => map,
        }
    }
}

impl DerefMut for Region {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut [u8] {
        match self {
            Self::Heap(bytes) => bytes,
            #[cfg(target_os = "linux")]
            Self::Mapped(map) => map,
        }
    }
}

impl Default for Region {
    fn default() -> Self {
        Self::Heap(Bytes::default())
    }
}

impl Clone for Region {
    fn clone(&self) -> Self {
        Self::Heap(self[..].into())
    }
}

impl super::heap::HeapBlocks for Region {
    fn measure(&self, meter: &mut impl super::heap::Meter) {
        match self {
            Self::Heap(bytes) => bytes.measure(meter),
            #[cfg(target_os = "linux")]
            Self::Mapped(map) => meter.add_bytes(map.len() as u64),
        }
    }

    fn defragment(&mut self, mover: &mut impl super::heap::Defragmenter) {
        match self {
            Self::Heap(bytes) => bytes.defragment(mover),
            #[cfg(target_os = "linux")]
            Self::Mapped(_) => {}
        }
    }
}
