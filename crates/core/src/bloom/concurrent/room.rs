//! How many more items a layer takes, counted exactly by many threads.
//!
//! One counter's cache line would move between the cores at every insert. So the room is split
//! into shares, and a thread draws on one share until that is used up. Room never moves between
//! shares, so a thread that finds them all empty knows that the layer is full.

use std::cell::Cell;

use super::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use super::sync::atomic::{AtomicBool, AtomicU64};
use super::sync::thread_local;

const SHARES_MAX: u64 = 256;
/// Keeps the shares' memory a small part of the layer's.
const SHARE_ITEMS_MIN: u64 = if cfg!(test) { 1 } else { 16 << 10 };

/// Two cache lines, because some CPUs fetch lines in pairs.
#[repr(align(128))]
struct Share(AtomicU64);

pub(super) struct Room {
    /// Their number is a power of two.
    shares: Box<[Share]>,
    is_used_up: AtomicBool,
}

thread_local! {
    /// The share that this thread drew on last, in whichever filter.
    #[allow(clippy::missing_const_for_thread_local, reason = "loom has no such form")]
    static LAST_SHARE: Cell<Option<usize>> = Cell::new(None);
}

impl Share {
    #[inline(always)]
    fn take(&self) -> bool {
        self.0.fetch_update(Relaxed, Relaxed, |left| left.checked_sub(1)).is_ok()
    }
}

impl Room {
    pub(super) fn new(items: u64) -> Self {
        let count = 1 << (items / SHARE_ITEMS_MIN).clamp(1, SHARES_MAX).ilog2();
        let share = |index| Share(AtomicU64::new(items / count + u64::from(index < items % count)));
        Self { shares: (0..count).map(share).collect(), is_used_up: AtomicBool::new(false) }
    }

    pub(super) fn left(&self) -> u64 {
        self.shares.iter().map(|share| share.0.load(Relaxed)).sum()
    }

    #[inline(always)]
    fn share(&self, index: usize) -> &Share {
        &self.shares[index & (self.shares.len() - 1)]
    }

    /// Takes the room for one item, if there is any. `random` spreads the threads over the shares.
    #[inline(always)]
    pub(super) fn take(&self, random: usize) -> bool {
        LAST_SHARE.with(Cell::get).is_some_and(|last| self.share(last).take())
            || self.take_from_another(random)
    }

    #[cold]
    fn take_from_another(&self, random: usize) -> bool {
        // Whoever acts on this must see the empty shares too.
        if self.is_used_up.load(Acquire) {
            return false;
        }
        let mut indexes = (0..self.shares.len()).map(|step| random.wrapping_add(step));
        let found = indexes.find(|&index| self.share(index).take());
        match found {
            Some(_) => LAST_SHARE.with(|last| last.set(found)),
            None => self.is_used_up.store(true, Release),
        }
        found.is_some()
    }
}
