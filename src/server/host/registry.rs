//! The data types that we have given the server, and how much each holds.

use std::ffi::{CStr, c_void};
use std::ptr::null_mut;
use std::sync::atomic::{AtomicPtr, AtomicU64, Ordering::Relaxed};
use std::sync::{PoisonError, RwLock};

use redis_module::raw::RedisModuleType;

use super::dumps;
use super::memory::{OUR_BYTES, OUR_KEYS};
use crate::base::array::charged;
use crate::base::error::Result;
use crate::base::heap::{HeapBlocks, held_bytes};
use crate::base::window::Timed;
use crate::storage::{Contents, Layout, Stored};

/// Counts that a family's registry sums over all values, for `INFO`. The first is 1 for a value that
/// has grown beyond the capacity that it was made with.
pub(crate) type Tally = [u64; 5];

/// A family of values, as the server needs to know it.
pub(crate) trait Value: Stored + HeapBlocks + Timed {
    /// The name of the ACL category, and the start of `INFO` fields.
    const FAMILY: &'static str;
    /// The error for a key that does not exist.
    const MISSING: &'static str;
    /// The command that loads a chunk, if there is one.
    const LOAD_CHUNK: Option<&'static CStr>;
    /// The command that empties a value, and its keyspace event.
    const RESET: (&'static CStr, &'static CStr);
    const REDISBLOOM_HAS_RESET: bool = false;
    /// Does [`Self::before_save`] do anything?
    const CHANGES_TO_SAVE: bool = false;
    /// Only filters are loaded in chunks.
    const IS_FILTER: bool = Self::LOAD_CHUNK.is_some();

    /// The family's own static registry.
    fn registry() -> &'static Registry;

    /// Is the value already as `RESET` would leave it?
    fn is_reset(&self) -> bool;

    /// The layout of the module that can read this value. `Native` if only rustbloom can.
    fn reader(&self) -> Layout {
        self.layout()
    }

    /// A limit of the family's own on the bytes of one value. It holds for clients only.
    fn check_size(_layout: Layout, _bytes: u64) -> Result<()> {
        Ok(())
    }

    /// For a value that an AOF rewrite writes as one command, in place of chunks or a payload: that
    /// command, and its words after the key.
    fn as_one_command(&self) -> Option<(&'static CStr, Vec<Vec<u8>>)> {
        None
    }

    /// This value's part of the family's [`Tally`]. Only a write may change the answer.
    fn tally(&self) -> Tally {
        Tally::default()
    }

    fn may_defragment() -> bool {
        true
    }

    /// The one change that saving may make: a t-digest compresses itself.
    fn before_save(&mut self) {}
}

/// One layout of one family.
pub(super) struct DataType {
    /// Null if the family lacks this layout.
    handle: AtomicPtr<RedisModuleType>,
    keys: AtomicU64,
    bytes: AtomicU64,
}

impl DataType {
    const fn new() -> Self {
        Self {
            handle: AtomicPtr::new(null_mut()),
            keys: AtomicU64::new(0),
            bytes: AtomicU64::new(0),
        }
    }

    #[inline]
    pub(super) fn handle(&self) -> *mut RedisModuleType {
        self.handle.load(Relaxed)
    }

    /// How many values exist, and the bytes that they hold.
    pub(super) fn totals(&self) -> (u64, u64) {
        (self.keys.load(Relaxed), self.bytes.load(Relaxed))
    }
}

/// A family's data types, and counts over all its values.
pub(crate) struct Registry {
    /// By layout.
    types: [DataType; 3],
    tally: [AtomicU64; 5],
    /// The blocks that defragmentation has left in place, and those that it has moved.
    pub(super) defragmented: [AtomicU64; 2],
}

/// Every data type that the server knows, with the start of its `INFO` fields.
static ALL_TYPES: RwLock<Vec<(String, &Registry, Layout)>> = RwLock::new(Vec::new());

/// How many values have outgrown their reserved capacity.
pub(super) fn past_reserve() -> u64 {
    let types = ALL_TYPES.read().unwrap_or_else(PoisonError::into_inner);
    // Every family has a native data type.
    let native = types.iter().filter(|(.., layout)| *layout == Layout::Native);
    native.map(|(_, registry, _)| registry.tally()[0]).sum()
}

pub(super) fn all_types() -> Vec<(String, &'static DataType)> {
    let types = ALL_TYPES.read().unwrap_or_else(PoisonError::into_inner);
    types
        .iter()
        .map(|(name, registry, layout)| (name.clone(), registry.data_type(*layout)))
        .collect()
}

impl Registry {
    pub(crate) const fn new() -> Self {
        Self {
            types: [const { DataType::new() }; 3],
            tally: [const { AtomicU64::new(0) }; 5],
            defragmented: [const { AtomicU64::new(0) }; 2],
        }
    }

    pub(crate) fn tally(&self) -> Tally {
        self.tally.each_ref().map(|sum| sum.load(Relaxed))
    }

    /// One value's tally has changed.
    #[inline]
    fn retally(&self, old: Tally, new: Tally) {
        for (index, sum) in self.tally.iter().enumerate() {
            if new[index] != old[index] {
                sum.fetch_add(new[index].wrapping_sub(old[index]), Relaxed);
            }
        }
    }

    pub(crate) fn keys(&self) -> u64 {
        self.types.iter().map(|data_type| data_type.totals().0).sum()
    }

    pub(crate) fn defragmented(&self) -> [u64; 2] {
        self.defragmented.each_ref().map(|count| count.load(Relaxed))
    }

    pub(super) fn add_type(
        &'static self,
        family: &str,
        layout: Layout,
        handle: *mut RedisModuleType,
    ) {
        self.data_type(layout).handle.store(handle, Relaxed);
        let name = format!("{family}_{}", layout.name());
        ALL_TYPES.write().unwrap_or_else(PoisonError::into_inner).push((name, self, layout));
    }

    #[inline]
    fn data_type(&self, layout: Layout) -> &DataType {
        &self.types[layout as usize]
    }

    #[inline]
    pub(super) fn owns(&self, handle: *mut RedisModuleType) -> bool {
        !handle.is_null() && self.types.iter().any(|data_type| data_type.handle() == handle)
    }
}

/// What the server holds for a key. It has no other field, since each word counts in a small key.
pub(super) struct Entry<T: Value> {
    pub(super) contents: Contents<T>,
}

/// What a value adds to the totals. Whoever changes a value takes this before, for [`Entry::recount`].
#[derive(Clone, Copy, Default)]
pub(super) struct Counted {
    held_bytes: u64,
    tally: Tally,
}

impl<T: Value> Entry<T> {
    /// The caller must [`Self::recount`] it, from the default.
    #[inline]
    pub(super) fn uncounted(contents: Contents<T>) -> Box<Self> {
        let entry = Box::new(Self { contents });
        entry.data_type().keys.fetch_add(1, Relaxed);
        OUR_KEYS.fetch_add(1, Relaxed);
        entry
    }

    #[inline]
    pub(super) fn data_type(&self) -> &'static DataType {
        T::registry().data_type(self.contents.layout())
    }

    #[inline(always)]
    pub(super) fn counted(&self) -> Counted {
        let held_bytes = size_of::<Self>() as u64 + held_bytes(&self.contents);
        match &self.contents {
            Contents::Complete(value) => Counted { held_bytes, tally: value.tally() },
            _ => Counted { held_bytes, ..Counted::default() },
        }
    }

    /// Brings the totals up to date after a write.
    #[inline(always)]
    pub(super) fn recount(&self, old: Counted) {
        self.count(old, self.counted());
    }

    #[inline]
    fn count(&self, old: Counted, new: Counted) {
        if new.held_bytes != old.held_bytes {
            self.data_type().bytes.fetch_add(new.held_bytes.wrapping_sub(old.held_bytes), Relaxed);
            OUR_BYTES
                .fetch_add(charged(new.held_bytes).wrapping_sub(charged(old.held_bytes)), Relaxed);
        }
        T::registry().retally(old.tally, new.tally);
    }

    /// Ends any dump of the present contents.
    pub(super) fn note_loss(&self) {
        if T::IS_FILTER {
            dumps::note_loss(std::ptr::from_ref(self).addr());
        }
    }
}

impl<T: Value> Drop for Entry<T> {
    fn drop(&mut self) {
        self.note_loss();
        self.count(self.counted(), Counted::default());
        self.data_type().keys.fetch_sub(1, Relaxed);
        OUR_KEYS.fetch_sub(1, Relaxed);
    }
}

/// # Safety
/// The server has passed `entry` to one of `T`'s callbacks, during which nothing changes it.
pub(super) unsafe fn contents<'a, T: Value>(entry: *const c_void) -> &'a Contents<T> {
    // SAFETY: the caller's promise.
    unsafe { &(*entry.cast::<Entry<T>>()).contents }
}

/// # Safety
/// As for [`contents`], and nothing else reads it either.
pub(super) unsafe fn contents_mut<'a, T: Value>(entry: *mut c_void) -> &'a mut Contents<T> {
    // SAFETY: the caller's promise.
    unsafe { &mut (*entry.cast::<Entry<T>>()).contents }
}
