//! The data types that we have given the server, and how much each holds.

use std::ffi::{CStr, c_void};
use std::sync::atomic::{AtomicPtr, AtomicU64, Ordering::Relaxed};
use std::sync::{OnceLock, PoisonError, RwLock};

use redis_module::raw::RedisModuleType;

use super::dumps::Serial;
use super::memory::{OUR_BYTES, OUR_KEYS};
use crate::base::array::charged;
use crate::base::error::Result;
use crate::base::heap::HeapBlocks;
use crate::base::window::Timed;
use crate::storage::{Contents, Layout, Stored};

pub(crate) type Tally = [u64; 3];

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

    /// Counts that the family's registry sums over all values, for `INFO`. Only a write may change
    /// them.
    fn tally(&self) -> Tally {
        Tally::default()
    }

    fn may_defragment() -> bool {
        true
    }

    /// Has it grown beyond the capacity that it was made with?
    fn is_past_reserve(&self) -> bool {
        false
    }

    /// The one change that saving may make: a t-digest compresses itself.
    fn before_save(&mut self) {}
}

/// One layout of one family.
pub(super) struct DataType {
    family: &'static str,
    layout: Layout,
    handle: AtomicPtr<RedisModuleType>,
    keys: AtomicU64,
    bytes: AtomicU64,
}

impl DataType {
    pub(super) fn new(family: &'static str, layout: Layout, handle: *mut RedisModuleType) -> Self {
        Self { family, layout, handle: handle.into(), keys: 0.into(), bytes: 0.into() }
    }

    pub(super) fn handle(&self) -> *mut RedisModuleType {
        self.handle.load(Relaxed)
    }

    pub(super) fn info_prefix(&self) -> String {
        format!("{}_{}", self.family, self.layout.name())
    }

    /// How many values exist, and their bytes.
    pub(super) fn totals(&self) -> (u64, u64) {
        (self.keys.load(Relaxed), self.bytes.load(Relaxed))
    }
}

/// A family's data types, and counts over all its values.
pub(crate) struct Registry {
    types: OnceLock<Vec<DataType>>,
    tally: [AtomicU64; 3],
    /// The blocks that defragmentation has left in place, and those that it has moved.
    pub(super) defragmented: [AtomicU64; 2],
}

static REGISTRIES: RwLock<Vec<&Registry>> = RwLock::new(Vec::new());

/// How many values have outgrown their reserved capacity.
pub(super) static PAST_RESERVE: AtomicU64 = AtomicU64::new(0);

pub(super) fn all_types() -> Vec<&'static DataType> {
    let registries = REGISTRIES.read().unwrap_or_else(PoisonError::into_inner);
    registries.iter().flat_map(|registry| registry.types()).collect()
}

impl Registry {
    pub(crate) const fn new() -> Self {
        Self {
            types: OnceLock::new(),
            tally: [const { AtomicU64::new(0) }; 3],
            defragmented: [const { AtomicU64::new(0) }; 2],
        }
    }

    pub(crate) fn tally(&self) -> Tally {
        self.tally.each_ref().map(|sum| sum.load(Relaxed))
    }

    /// One value's tally has changed.
    #[inline]
    pub(super) fn retally(&self, old: Tally, new: Tally) {
        for (index, sum) in self.tally.iter().enumerate() {
            if new[index] != old[index] {
                sum.fetch_add(new[index].wrapping_sub(old[index]), Relaxed);
            }
        }
    }

    /// How many values exist, and their bytes.
    pub(crate) fn totals(&self) -> (u64, u64) {
        self.types()
            .iter()
            .map(DataType::totals)
            .fold((0, 0), |sums, it| (sums.0 + it.0, sums.1 + it.1))
    }

    pub(crate) fn defragmented(&self) -> [u64; 2] {
        self.defragmented.each_ref().map(|count| count.load(Relaxed))
    }

    pub(super) fn fill(&'static self, types: Vec<DataType>) {
        self.types.get_or_init(|| types);
        REGISTRIES.write().unwrap_or_else(PoisonError::into_inner).push(self);
    }

    #[inline]
    fn types(&self) -> &[DataType] {
        self.types.get().map_or(&[], Vec::as_slice)
    }

    #[inline]
    pub(super) fn owns(&self, handle: *mut RedisModuleType) -> bool {
        self.types().iter().any(|data_type| data_type.handle() == handle)
    }
}

/// What the server holds for a key.
pub(super) struct Entry<T: Value> {
    pub(super) contents: Contents<T>,
    /// What this value has added to the totals. The lowest bit is for [`PAST_RESERVE`], and the
    /// other bits are its bytes.
    counted: U48,
    /// Given at the first `SCANDUMP`.
    pub(super) serial: Option<Serial>,
}

/// Six bytes, so that an entry's two small fields share a word. Another word would make every small
/// key 16 bytes larger.
#[derive(Clone, Copy, Default)]
struct U48([u8; 6]);

impl U48 {
    #[inline]
    fn new(number: u64) -> Self {
        let [low @ .., _, _] = number.to_le_bytes();
        Self(low)
    }

    #[inline]
    fn get(self) -> u64 {
        let mut bytes = [0; 8];
        bytes[..6].copy_from_slice(&self.0);
        u64::from_le_bytes(bytes)
    }
}

impl<T: Value> Entry<T> {
    pub(super) fn into_raw(contents: Contents<T>) -> *mut Self {
        let mut entry = Box::new(Self { contents, counted: U48::default(), serial: None });
        entry.data_type().keys.fetch_add(1, Relaxed);
        OUR_KEYS.fetch_add(1, Relaxed);
        entry.recount();
        T::registry().retally(Tally::default(), entry.tally());
        Box::into_raw(entry)
    }

    pub(super) fn data_type(&self) -> &'static DataType {
        let data_type = T::registry().types().iter().find(|it| it.layout == self.contents.layout());
        data_type.expect("a family has a data type for each of its layouts")
    }

    #[inline]
    pub(super) fn tally(&self) -> Tally {
        match &self.contents {
            Contents::Complete(value) => value.tally(),
            _ => Tally::default(),
        }
    }

    /// Brings the totals up to date after a write.
    pub(super) fn recount(&mut self) {
        let is_past = matches!(&self.contents, Contents::Complete(it) if it.is_past_reserve());
        self.count(self.contents.bytes(), is_past);
    }

    fn count(&mut self, bytes: u64, is_past_reserve: bool) {
        let old = self.counted.get();
        let new = bytes << 1 | u64::from(is_past_reserve);
        if new != old {
            self.data_type().bytes.fetch_add(bytes.wrapping_sub(old >> 1), Relaxed);
            OUR_BYTES.fetch_add(charged(bytes).wrapping_sub(charged(old >> 1)), Relaxed);
            PAST_RESERVE.fetch_add((new & 1).wrapping_sub(old & 1), Relaxed);
            self.counted = U48::new(new);
        }
    }
}

impl<T: Value> Drop for Entry<T> {
    fn drop(&mut self) {
        self.count(0, false);
        T::registry().retally(self.tally(), Tally::default());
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
