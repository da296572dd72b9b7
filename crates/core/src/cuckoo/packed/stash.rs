//! The entries of a table that found no slot.

use crate::base::array::push_exact;
use crate::base::heap::heap_blocks;
use crate::parts::exact::{ExactTable, Key};

/// Chance now and then overfills a few buckets, above all in small tables. Entries that find no
/// slot go to a stash, so that a table holds all that it was sized for (Kirsch, Mitzenmacher and
/// Wieder, "More Robust Hashing: Cuckoo Hashing with a Stash", 2009). Part of the format.
pub(super) const STASH_MAX: usize = 32;

/// A key is the lower bucket of the pair, and the fingerprint.
#[derive(Clone, Default)]
pub(super) struct Stash {
    pub(super) entries: Vec<Key>,
    /// The entries beyond [`STASH_MAX`], which only items chosen to collide cause. Never empty.
    pub(super) crowded: Option<Box<ExactTable>>,
}

heap_blocks!(Stash { entries, crowded });

impl Stash {
    pub(super) fn bytes(&self) -> u64 {
        let crowded = self.crowded.as_ref().map_or(0, |crowded| crowded.bytes());
        size_of_val(&self.entries[..]) as u64 + crowded
    }

    #[inline(always)]
    pub(super) fn contains(&self, key: Key) -> bool {
        self.entries.contains(&key) || self.crowded.as_ref().is_some_and(|it| it.contains(key))
    }

    /// The crowded entries come last.
    pub(super) fn keys(&self) -> impl Iterator<Item = Key> {
        self.entries.iter().copied().chain(self.crowded.iter().flat_map(|it| it.keys()))
    }

    /// Says whether there was room.
    pub(super) fn push(&mut self, key: Key) -> bool {
        let has_room = self.entries.len() < STASH_MAX;
        if has_room {
            push_exact(&mut self.entries, key);
        }
        has_room
    }

    pub(super) fn remove(&mut self, key: Key) {
        self.entries.retain(|&entry| entry != key);
        let Some(crowded) = &mut self.crowded else { return };
        crowded.remove(key);
        let lowest: Vec<Key> = crowded.keys().take(STASH_MAX - self.entries.len()).collect();
        for key in lowest {
            crowded.remove(key);
            self.entries.push(key);
        }
        self.crowded.take_if(|crowded| crowded.is_empty());
    }
}
