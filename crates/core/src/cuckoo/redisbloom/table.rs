//! One table of a cuckoo filter in the `redisbloom` layout. Its methods take the bucket size.

use crate::base::access::{RandomAccess, RandomAccessMut, on_encoding};
use crate::base::heap::heap_blocks;
use crate::base::region::Region;
use crate::cpu::prefetch;
use crate::cuckoo::PREFETCH_FROM_BYTES;
use crate::hash::murmur::M32;

pub(super) const FREE: u8 = 0;
const BUCKET_SIZE_MAX: usize = u8::MAX as usize;

#[derive(Clone, Copy, Default)]
pub(in crate::cuckoo) struct Probe {
    /// Its low bits are the first bucket in any table.
    pub(super) bucket: u64,
    pub(super) fingerprint: u8,
}

impl Probe {
    #[inline(always)]
    fn alternate(self) -> Self {
        Self { bucket: self.bucket ^ (u64::from(self.fingerprint) * u64::from(M32)), ..self }
    }
}

#[derive(Clone)]
pub(super) struct Table {
    pub(super) slots: Region,
}

heap_blocks!(Table { slots });

/// A table's slots in one encoding.
struct Buckets<B> {
    slots: B,
    size: usize,
    mask: u64,
}

impl Table {
    pub(super) fn buckets(&self, size: usize) -> u64 {
        Buckets::new(&self.slots, size).mask + 1
    }

    /// Prefetches both buckets, unless the table is small. Says whether it did.
    #[inline(always)]
    pub(super) fn prefetch(&self, probe: Probe, size: usize) -> bool {
        let slots = self.slots.prefetchable();
        if slots.len() < PREFETCH_FROM_BYTES {
            return false;
        }
        let buckets = Buckets::new(slots, size);
        prefetch(slots, buckets.start(probe));
        prefetch(slots, buckets.start(probe.alternate()));
        true
    }

    #[inline(always)]
    pub(super) fn matches(&self, probe: Probe, size: usize) -> usize {
        on_encoding!(&self.slots, |slots| Buckets::new(slots, size).matches(probe))
    }

    pub(super) fn has_room(&self, probe: Probe, size: usize) -> bool {
        Buckets::new(&self.slots, size).find(probe, FREE).is_some()
    }

    /// Puts `new` in the first of the probe's slots that holds `old`.
    #[inline(always)]
    pub(super) fn replace(&mut self, probe: Probe, size: usize, old: u8, new: u8) -> bool {
        on_encoding!(&mut self.slots, |slots| {
            let mut buckets = Buckets::new(slots, size);
            buckets.find(probe, old).map(|at| buckets.put(at, new)).is_some()
        })
    }

    pub(super) fn evict(&mut self, probe: Probe, size: usize, rounds: usize) -> bool {
        on_encoding!(&mut self.slots, |slots| Buckets::new(slots, size).evict(probe, rounds))
    }

    /// The first slot from `from` on that is not free, and its entry.
    #[inline]
    pub(super) fn next_entry(&self, from: usize, size: usize) -> Option<(usize, Probe)> {
        let at = self.slots.next_nonzero(from)?;
        Some((at, Probe { bucket: (at / size) as u64, fingerprint: self.slots.load::<1>(at)[0] }))
    }

    pub(super) fn free(&mut self, at: usize) {
        self.slots.update(at, |slot| *slot = [FREE]);
    }
}

impl<B: RandomAccess> Buckets<B> {
    /// The buckets are a power of two, so their number follows from the length without a division.
    #[inline(always)]
    fn new(slots: B, size: usize) -> Self {
        let len = slots.len();
        let buckets = (len & len.wrapping_neg()) >> size.trailing_zeros();
        Self { slots, size, mask: (buckets as u64).wrapping_sub(1) }
    }

    /// Where the probe's bucket starts.
    #[inline(always)]
    fn start(&self, probe: Probe) -> usize {
        (probe.bucket & self.mask) as usize * self.size
    }

    #[inline(always)]
    fn view<R>(&self, probe: Probe, look: impl FnOnce(&[u8]) -> R) -> R {
        self.slots.view::<BUCKET_SIZE_MAX, R>(self.start(probe), self.size, look)
    }

    #[inline(always)]
    fn find_in_bucket(&self, probe: Probe, value: u8) -> Option<usize> {
        let slot = self.view(probe, |slots| slots.iter().position(|&held| held == value))?;
        Some(self.start(probe) + slot)
    }

    #[inline(always)]
    fn find(&self, probe: Probe, value: u8) -> Option<usize> {
        match self.find_in_bucket(probe, value) {
            None => self.find_in_bucket(probe.alternate(), value),
            found => found,
        }
    }

    #[inline(always)]
    fn matches(&self, probe: Probe) -> usize {
        let is_match = |&held: &u8| usize::from(held == probe.fingerprint);
        let count = |slots: &[u8]| slots.iter().map(is_match).sum::<usize>();
        self.view(probe, count) + self.view(probe.alternate(), count)
    }
}

impl<B: RandomAccessMut> Buckets<B> {
    #[inline(always)]
    fn put(&mut self, at: usize, value: u8) {
        self.slots.update(at, move |slot| *slot = [value]);
    }

    fn exchange(&mut self, held: &mut Probe, round: usize) {
        let at = self.start(*held) + round % self.size;
        self.slots.update(at, |[slot]| std::mem::swap(&mut held.fingerprint, slot));
    }

    /// Evicts fingerprints from bucket to bucket in a fixed order, and undoes every move if none
    /// finds a free slot.
    fn evict(&mut self, mut held: Probe, rounds: usize) -> bool {
        for round in 0..rounds {
            self.exchange(&mut held, round);
            held = held.alternate();
            if let Some(at) = self.find_in_bucket(held, FREE) {
                self.put(at, held.fingerprint);
                return true;
            }
        }
        for round in (0..rounds).rev() {
            held = held.alternate();
            self.exchange(&mut held, round);
        }
        false
    }
}
