//! The entries of a windowed table that found no slot. Each live tick has an exact table of its
//! own, so that a tick's entries expire together.

use super::TICKS_PER_WINDOW;
use crate::base::error::{Result, verify};
use crate::base::heap::heap_blocks;
use crate::parts::exact::{ExactTable, Key};
use crate::storage::{Array, ArraySource};

/// For each tick that has entries, the tick and their number.
pub(super) type CrowdedBody = Vec<(u64, u64)>;

#[derive(Clone)]
struct OfTick {
    tick: u64,
    entries: ExactTable,
}

impl OfTick {
    /// `None` once the entries have expired.
    fn age(&self, now: u64) -> Option<usize> {
        Some(now - self.tick).filter(|&age| age <= TICKS_PER_WINDOW).map(|age| age as usize)
    }
}

#[derive(Clone, Default)]
pub(super) struct Crowded {
    /// Oldest first. No table is empty, and none is later than the filter's tick.
    ticks: Vec<OfTick>,
}

heap_blocks!(OfTick { entries });
heap_blocks!(Crowded { ticks });

impl Crowded {
    pub(super) fn is_empty(&self) -> bool {
        self.ticks.is_empty()
    }

    pub(super) fn bytes(&self) -> u64 {
        self.ticks.iter().map(|it| it.entries.bytes()).sum()
    }

    /// `None` if the entry is absent or expired.
    #[cold]
    pub(super) fn age_of(&self, key: Key, now: u64) -> Option<usize> {
        self.ticks.iter().rev().find(|it| it.entries.contains(key))?.age(now)
    }

    /// Inserts the entry, or starts its window again.
    #[cold]
    pub(super) fn write(&mut self, key: Key, now: u64) {
        self.ticks.retain_mut(|it| !(it.entries.remove(key) && it.entries.is_empty()));
        match self.ticks.last_mut().filter(|last| last.tick == now) {
            Some(last) => _ = last.entries.insert(key),
            None => {
                let mut entries = ExactTable::default();
                entries.insert(key);
                self.ticks.push(OfTick { tick: now, entries });
            }
        }
    }

    pub(super) fn drop_expired(&mut self, now: u64) {
        self.ticks.retain(|it| it.age(now).is_some());
    }

    pub(super) fn body(&self) -> CrowdedBody {
        self.ticks.iter().map(|it| (it.tick, it.entries.len())).collect()
    }

    pub(super) fn arrays(&self) -> impl Iterator<Item = &dyn Array> {
        self.ticks.iter().map(|it| &it.entries as &dyn Array)
    }

    /// `now` is the filter's tick.
    pub(super) fn load(body: CrowdedBody, now: u64, arrays: &mut dyn ArraySource) -> Result<Self> {
        let alive = now.saturating_sub(TICKS_PER_WINDOW)..=now;
        let is_sound = body.is_sorted_by(|a, b| a.0 < b.0)
            && body.iter().all(|(tick, len)| alive.contains(tick) && *len > 0);
        verify(is_sound, "the crowded entries are out of range")?;
        let load = |(tick, len)| {
            ExactTable::load(len, arrays, |_| true).map(|entries| OfTick { tick, entries })
        };
        Ok(Self { ticks: body.into_iter().map(load).collect::<Result<_>>()? })
    }
}
