//! The bytes of an array that may be large, and is read and written at random.
//!
//! In the command a large one is mapped on its own, with huge pages. The module must allocate from
//! the server, and has the setting `huge-pages`; a library leaves the choice to its program.

use std::ops::{Deref, DerefMut};

use super::array::{Bytes, zeroed};
use super::error::Result;

pub(crate) enum Region {
    Heap(Bytes),
    #[cfg(all(feature = "cli", not(feature = "module"), target_os = "linux"))]
    Mapped(memmap2::MmapMut),
}

impl Region {
    pub(crate) fn zeroed(len: u64) -> Result<Self> {
        #[cfg(all(feature = "cli", not(feature = "module"), target_os = "linux"))]
        if let Ok(len @ HUGE_PAGE_BYTES..) = len.try_into()
            && let Ok(map) = memmap2::MmapMut::map_anon(len)
        {
            // A refusal leaves small pages, which work as well.
            _ = map.advise(memmap2::Advice::HugePage);
            return Ok(Self::Mapped(map));
        }
        zeroed(len).map(Self::Heap)
    }

    pub(crate) fn into_bytes(self) -> Bytes {
        match self {
            Self::Heap(bytes) => bytes,
            #[cfg(all(feature = "cli", not(feature = "module"), target_os = "linux"))]
            Self::Mapped(map) => map[..].into(),
        }
    }
}

#[cfg(all(feature = "cli", not(feature = "module"), target_os = "linux"))]
const HUGE_PAGE_BYTES: usize = 2 << 20;

impl Deref for Region {
    type Target = [u8];

    #[inline(always)]
    fn deref(&self) -> &[u8] {
        match self {
            Self::Heap(bytes) => bytes,
            #[cfg(all(feature = "cli", not(feature = "module"), target_os = "linux"))]
            Self::Mapped(map) => map,
        }
    }
}

impl DerefMut for Region {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut [u8] {
        match self {
            Self::Heap(bytes) => bytes,
            #[cfg(all(feature = "cli", not(feature = "module"), target_os = "linux"))]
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

#[cfg(feature = "module")]
impl super::heap::HeapBlocks for Region {
    fn measure(&self, meter: &mut impl super::heap::Meter) {
        let Self::Heap(bytes) = self;
        bytes.measure(meter);
    }

    fn defragment(&mut self, mover: &mut impl super::heap::Defragmenter) {
        let Self::Heap(bytes) = self;
        bytes.defragment(mover);
    }
}
