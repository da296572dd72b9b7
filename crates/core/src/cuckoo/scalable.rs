//! A cuckoo filter that grows by appending tables. This is what all layouts share: counts, batches
//! and when to grow. [`Tables`] has hashing and eviction.

use super::multiset::{Multiset, Summary};
use super::{Cuckoo, InsertMode, Settings};
use crate::base::budget::Budget;
use crate::base::error::{Error, Result};
use crate::base::heap::{HeapBlocks, heap_blocks};
use crate::base::region::Region;
use crate::base::stats::Stats;
use crate::cpu::batch::for_each_prefetched;
use crate::cpu::with_kernel;
use crate::storage::{Array, Dump, Format, Layout, Sink};

/// What a layout supplies: its tables, oldest first, and its format.
pub(super) trait Tables: Clone + HeapBlocks {
    type Hash: Copy + Default;

    /// Every format in which a release has stored this layout.
    const FORMATS: &'static [Format<Cuckoo>];

    fn settings(&self) -> Settings;
    fn len(&self) -> usize;
    fn first_buckets(&self) -> u64;
    fn bytes(&self) -> u64;
    fn arrays(&self) -> Vec<&dyn Array>;

    /// The result stays valid when the filter grows.
    fn hash(&self, item: &[u8]) -> Self::Hash;
    fn prefetch(&self, hash: &Self::Hash);
    /// Prefetches the repeat counts too, which only a write needs.
    fn prefetch_counts(&self, _hash: &Self::Hash) {}
    fn contains(&self, hash: &Self::Hash) -> bool;
    fn count(&self, hash: &Self::Hash) -> u64;

    /// Answers all items by a quicker way, or takes none if the layout has none for these tables.
    fn look_up_start(
        &self,
        _items: &mut impl Iterator<Item: AsRef<[u8]>>,
        _each: impl FnMut(bool),
    ) {
    }

    /// Stores one copy. If there is no room, it answers false and has changed nothing.
    fn store(&mut self, hash: &Self::Hash, budget: &dyn Budget) -> Result<bool>;
    /// Appends an empty table. The expansion is not 0.
    fn grow(&mut self, budget: &dyn Budget) -> Result<()>;
    fn remove(&mut self, hash: &Self::Hash) -> bool;
    fn compact(&mut self);
    /// False if [`Self::compact`] would move no entry and drop no table.
    fn can_compact(&self) -> bool;
    /// Back to the first table, empty.
    fn reset(&mut self);

    fn target_rate(&self) -> f64;
    fn estimated_rate(&self, items: u64) -> f64;
    fn capacity(&self) -> u64;
    /// The capacity of the first table.
    fn reserved_capacity(&self) -> u64;

    /// Lets the layout compact after a delete, and says whether it did.
    fn compact_if_due(&mut self, _items: u64, _deletes: u64) -> bool {
        false
    }

    /// `None` in another module's layout.
    fn format_version(&self) -> Option<u8>;

    // The methods below serve those of `Stored` that have the same names.

    fn layout(&self) -> Layout;
    fn dump(filter: &Scalable<Self>) -> Option<Dump<'_>>;
    fn save(filter: &Scalable<Self>, sink: &mut dyn Sink);
    fn peer_arrays_mut(&mut self) -> Option<Vec<&mut Region>> {
        None
    }
}

#[derive(Clone)]
pub(super) struct Scalable<T> {
    pub(super) tables: T,
    /// The copies held. In RedisBloom's data this need not agree with the slots.
    pub(super) items: u64,
    /// Deletes since the last compaction.
    pub(super) deletes: u64,
}

heap_blocks!(impl[T: HeapBlocks] Scalable<T> { tables });

impl<T: Tables> Scalable<T> {
    pub(super) fn new(tables: T) -> Self {
        Self { tables, items: 0, deletes: 0 }
    }

    #[inline(always)]
    fn prefetch_for_write(&self, hash: &T::Hash) {
        self.tables.prefetch(hash);
        self.tables.prefetch_counts(hash);
    }

    /// `growth_error` remembers a failure to grow, so that a batch tries to grow only once.
    #[inline(always)]
    fn add(
        &mut self,
        hash: &T::Hash,
        mode: InsertMode,
        budget: &dyn Budget,
        growth_error: &mut Option<Error>,
    ) -> Result<bool> {
        if mode == InsertMode::IfAbsent && self.tables.contains(hash) {
            return Ok(false);
        }
        // An empty table takes any item, so this repeats at most once.
        while !self.tables.store(hash, budget)? {
            *growth_error = growth_error.or_else(|| self.grow(budget).err());
            growth_error.map_or(Ok(()), Err)?;
        }
        self.items = self.items.saturating_add(1);
        Ok(true)
    }

    #[cold]
    fn grow(&mut self, budget: &dyn Budget) -> Result<()> {
        if self.tables.settings().expansion == 0 {
            Err(Error::Full)
        } else {
            self.tables.grow(budget)
        }
    }

    #[inline(always)]
    fn take(&mut self, hash: &T::Hash) -> bool {
        let found = self.tables.remove(hash);
        if found {
            self.items = self.items.saturating_sub(1);
            self.deletes = self.deletes.saturating_add(1);
            if self.tables.compact_if_due(self.items, self.deletes) {
                self.deletes = 0;
            }
        }
        found
    }
}

impl<T: Tables> Multiset for Scalable<T> {
    const FORMATS: &'static [Format<Cuckoo>] = T::FORMATS;

    fn contains(&self, item: &[u8]) -> bool {
        self.tables.contains(&self.tables.hash(item))
    }

    fn count(&self, item: &[u8]) -> u64 {
        self.tables.count(&self.tables.hash(item))
    }

    fn contains_each(
        &self,
        mut items: impl Iterator<Item: AsRef<[u8]>>,
        mut each: impl FnMut(bool),
    ) {
        self.tables.look_up_start(&mut items, &mut each);
        for_each_prefetched!(
            items,
            |_kernel, item| self.tables.hash(item.as_ref()),
            prefetch: |hash| self.tables.prefetch(hash),
            |hash| each(self.tables.contains(&hash))
        )
    }

    #[inline(always)]
    fn insert(&mut self, item: &[u8], mode: InsertMode, budget: &dyn Budget) -> Result<bool> {
        with_kernel!(|_kernel| self.add(&self.tables.hash(item), mode, budget, &mut None))
    }

    fn insert_each<E>(
        &mut self,
        items: impl Iterator<Item: AsRef<[u8]>>,
        mode: InsertMode,
        budget: &dyn Budget,
        mut each: impl FnMut(Result<bool>, usize) -> Result<(), E>,
    ) -> Result<(), E> {
        let mut growth_error = None;
        for_each_prefetched!(
            items,
            |_kernel, item| self.tables.hash(item.as_ref()),
            prefetch: |hash| self.prefetch_for_write(hash),
            |hash| each(self.add(&hash, mode, budget, &mut growth_error), self.tables.len())
        )
    }

    #[inline(always)]
    fn remove(&mut self, item: &[u8]) -> bool {
        with_kernel!(|_kernel| self.take(&self.tables.hash(item)))
    }

    fn remove_each(&mut self, items: impl Iterator<Item: AsRef<[u8]>>, mut each: impl FnMut(bool)) {
        for_each_prefetched!(
            items,
            |_kernel, item| self.tables.hash(item.as_ref()),
            prefetch: |hash| self.prefetch_for_write(hash),
            |hash| each(self.take(&hash))
        )
    }

    fn compact(&mut self) {
        self.tables.compact();
        self.deletes = 0;
    }

    fn reset(&mut self) {
        self.tables.reset();
        (self.items, self.deletes) = (0, 0);
    }

    fn can_compact(&self) -> bool {
        self.deletes > 0 || self.tables.can_compact()
    }

    #[inline(always)]
    fn summary(&self) -> Summary {
        let &Self { ref tables, items, deletes } = self;
        let first_buckets = tables.first_buckets();
        Summary { items, deletes, settings: tables.settings(), tables: tables.len(), first_buckets }
    }

    fn stats(&self) -> Stats {
        Stats {
            layout: self.layout().name(),
            error_rate: self.tables.target_rate(),
            estimated_error_rate: self.tables.estimated_rate(self.items),
            items: self.items,
            capacity: self.tables.capacity(),
            layers: self.tables.len() as u64,
            bytes: self.tables.bytes(),
            window: None,
            is_static: false,
            reserved_capacity: self.tables.reserved_capacity(),
            format_version: self.tables.format_version(),
            lowercase: false,
            trim: false,
            matching: None,
            exceptions: 0,
        }
    }

    fn layout(&self) -> Layout {
        self.tables.layout()
    }

    fn bytes(&self) -> u64 {
        self.tables.bytes()
    }

    fn dump(&self) -> Option<Dump<'_>> {
        T::dump(self)
    }

    fn save(&self, sink: &mut dyn Sink) {
        T::save(self, sink);
    }

    fn peer_arrays_mut(&mut self) -> Option<Vec<&mut Region>> {
        self.tables.peer_arrays_mut()
    }
}
