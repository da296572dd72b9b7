//! The form in memory of a small native filter with one table and nothing in its stash.
//!
//! The general form's bookkeeping would be larger than such a filter's slots. Both forms give the
//! same answers and stored bytes. A write that this form cannot take returns `None`, having
//! changed nothing.

use std::sync::Arc;

use super::repeats::{RECORD_BYTES, Record};
use super::table::place;
use super::{OVERHEAD_BYTES, PackedTables};
use crate::base::array::Bytes;
use crate::base::budget::Budget;
use crate::base::error::Result;
use crate::base::heap::heap_blocks;
use crate::base::region::Region;
use crate::base::shared::SharedRecords;
use crate::cuckoo::scalable::Scalable;
use crate::cuckoo::{InsertMode, PREFETCH_FROM_BYTES, Settings};
use crate::hash::ItemHash;
use crate::parts::fingerprints::{BaseHash, Candidates, PartialKey, SlotIndex, Slots};
use crate::storage::{Array, next_history};

/// Repeats are searched one by one, and copied whenever one comes or goes.
const REPEATED_MAX: usize = 32;

/// The parameters, which filters that were made alike share.
#[derive(Clone, Copy)]
pub(super) struct Plan {
    pub(super) settings: Settings,
    pub(super) rate: f64,
    pub(super) seed: u64,
    pub(super) capacity: u64,
    pub(super) hashing: PartialKey,
}

#[derive(Clone)]
pub(in crate::cuckoo) struct Small {
    shared: Arc<(Plan, Slots<()>)>,
    pub(super) slots: Region,
    /// Boxed, because every cuckoo filter takes as much memory as the largest variant.
    pub(super) counts: Box<Counts>,
}

#[derive(Clone)]
pub(super) struct Counts {
    /// The [`Record`]s as they are stored.
    pub(super) repeats: Bytes,
    pub(super) history: u32,
    pub(super) items: u16,
    pub(super) deletes: u16,
}

heap_blocks!(Counts { repeats });
heap_blocks!(Small { slots, counts });

impl Plan {
    pub(super) fn slot_bytes(&self) -> u64 {
        Slots::bytes_for(self.hashing.buckets(), self.settings.bucket_size, self.hashing.width())
    }

    /// This form does not prefetch.
    pub(super) fn is_small(&self) -> bool {
        self.slot_bytes() < PREFETCH_FROM_BYTES as u64
    }
}

impl Small {
    pub(super) fn new(plan: Plan, slots: Region, counts: Counts) -> Self {
        static PLANS: SharedRecords<5, Arc<(Plan, Slots<()>)>> = SharedRecords::new();
        let Plan { settings, rate, seed, capacity, hashing } = plan;
        let short_fields = settings.fields().into_iter().chain([hashing.width().into()]);
        let short_fields = short_fields.fold(0, |word, field| word << 16 | u64::from(field));
        let key = [capacity, rate.to_bits(), seed, hashing.buckets(), short_fields];
        let shape = || Slots::new((), settings.bucket_size, hashing.width());
        let shared = PLANS.get_or_make(key, || (plan, shape()).into());
        Self { shared, slots, counts: counts.into() }
    }

    /// Takes the filter's slots, if this form can hold the filter.
    pub(super) fn take_from(filter: &mut Scalable<PackedTables>) -> Option<Self> {
        let plan = filter.tables.plan();
        let [table] = &mut filter.tables.tables[..] else { return None };
        let repeat_bytes = table.repeats.byte_len();
        let has_stash = table.stash.is_some();
        if !plan.is_small() || has_stash || repeat_bytes > REPEATED_MAX * RECORD_BYTES as usize {
            return None;
        }
        let counts = Counts {
            repeats: table.repeats.read(0..repeat_bytes).into(),
            history: filter.tables.history,
            items: filter.items.try_into().ok()?,
            deletes: filter.deletes.try_into().ok()?,
        };
        // Only corrupt data fails this.
        let adds_up = table.entries + counts.further_copies() == filter.items;
        adds_up.then(|| Self::new(plan, std::mem::take(&mut table.slots.bytes), counts))
    }

    /// Moves the filter into the general form, and leaves this one without slots.
    pub(super) fn take_as_general(&mut self) -> Scalable<PackedTables> {
        let Counts { ref repeats, history, items, deletes } = *self.counts;
        let mut tables = PackedTables::of(self.plan(), history, Region::default());
        let table = &mut tables.tables[0];
        table.entries = self.entries();
        table.repeats.load(repeats);
        table.slots.bytes = std::mem::take(&mut self.slots);
        Scalable { tables, items: items.into(), deletes: deletes.into() }
    }

    #[inline(always)]
    pub(super) fn plan(&self) -> &Plan {
        &self.shared.0
    }

    pub(super) fn entries(&self) -> u64 {
        u64::from(self.counts.items) - self.counts.further_copies()
    }

    pub(super) fn bytes(&self) -> u64 {
        OVERHEAD_BYTES.0 + OVERHEAD_BYTES.1 + (self.slots.len() + self.counts.repeats.len()) as u64
    }

    #[inline(always)]
    fn locate(&self, item: &[u8]) -> (BaseHash, Candidates) {
        let Plan { hashing, seed, .. } = self.plan();
        let hash = hashing.base_hash(ItemHash::of(item, *seed));
        (hash, hashing.candidates(&hash))
    }

    #[inline(always)]
    fn holds(&self, candidates: &Candidates) -> bool {
        self.shared.1.over(&self.slots).either_holds(candidates.buckets, candidates.fingerprint)
    }

    pub(super) fn contains(&self, item: &[u8]) -> bool {
        self.holds(&self.locate(item).1)
    }

    pub(super) fn count(&self, item: &[u8]) -> u64 {
        let (_, candidates) = self.locate(item);
        if self.holds(&candidates) { 1 + u64::from(self.counts.repeats_of(&candidates)) } else { 0 }
    }

    pub(super) fn insert(
        &mut self,
        item: &[u8],
        mode: InsertMode,
        budget: &dyn Budget,
    ) -> Option<Result<bool>> {
        let (hash, candidates) = self.locate(item);
        let slots = self.shared.1.over(&self.slots);
        let (is_held, free) = slots.holds_and_free(candidates.buckets, candidates.fingerprint);
        if is_held && mode == InsertMode::IfAbsent {
            return Some(Ok(false));
        }
        let items = self.counts.items.checked_add(1)?;
        let outcome = match is_held {
            true => self.add_repeat(&candidates, budget)?,
            false => self.add_entry(&candidates, free, budget)?,
        };
        Some(outcome.map(|()| {
            self.counts.items = items;
            self.counts.history = next_history(self.counts.history, hash.hash.low);
            true
        }))
    }

    fn add_repeat(&mut self, candidates: &Candidates, budget: &dyn Budget) -> Option<Result<()>> {
        let repeats = self.counts.repeats_of(candidates);
        let room = match repeats {
            0 if self.counts.records().len() == REPEATED_MAX => return None,
            0 => budget.allow(self.bytes(), RECORD_BYTES),
            _ => Ok(()),
        };
        Some(room.map(|()| self.counts.set_repeats(candidates, repeats + 1)))
    }

    #[inline(always)]
    fn add_entry(
        &mut self,
        candidates: &Candidates,
        free: Option<SlotIndex>,
        budget: &dyn Budget,
    ) -> Option<Result<()>> {
        if self.entries() >= self.plan().capacity {
            return None;
        }
        if let Err(error) = self.slots.make_room(budget) {
            return Some(Err(error));
        }
        let (plan, shape) = &*self.shared;
        let slots = shape.over(&mut self.slots);
        place(&plan.hashing, slots, candidates, free, plan.settings.moves_max).then_some(Ok(()))
    }

    pub(super) fn remove(&mut self, item: &[u8]) -> Option<bool> {
        let (hash, candidates) = self.locate(item);
        let slots = self.shared.1.over(&self.slots);
        let Some(slot) = slots.find_in_either(candidates.buckets, candidates.fingerprint, 0) else {
            return Some(false);
        };
        let deletes = self.counts.deletes.checked_add(1)?;
        match self.counts.repeats_of(&candidates) {
            // Only corrupt data counts fewer entries than it has.
            0 if self.entries() == 0 => return None,
            0 => self.shared.1.over(&mut self.slots).set(slot, 0),
            repeats => self.counts.set_repeats(&candidates, repeats - 1),
        }
        self.counts.items -= 1;
        self.counts.deletes = deletes;
        self.counts.history = next_history(self.counts.history, hash.hash.high);
        Some(true)
    }
}

impl Counts {
    fn records(&self) -> impl ExactSizeIterator<Item = Record> {
        self.repeats.as_chunks().0.iter().map(|&bytes| Record::from_bytes(bytes))
    }

    fn further_copies(&self) -> u64 {
        self.records().map(|record| u64::from(record.count)).sum()
    }

    fn repeats_of(&self, candidates: &Candidates) -> u32 {
        self.records().find(|record| record.key == candidates.key()).map_or(0, |it| it.count)
    }

    fn set_repeats(&mut self, candidates: &Candidates, count: u32) {
        let key = candidates.key();
        let record = Record { key, count }.to_bytes();
        let start = record.len() * self.records().take_while(|it| it.key < key).count();
        let is_listed = self.records().any(|it| it.key == key);
        let end = if is_listed { start + record.len() } else { start };
        if is_listed && count > 0 {
            return self.repeats[start..end].copy_from_slice(&record);
        }
        let new = if count > 0 { &record[..] } else { &[] };
        self.repeats = [&self.repeats[..start], new, &self.repeats[end..]].concat().into();
    }
}
