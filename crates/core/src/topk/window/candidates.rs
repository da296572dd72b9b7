//! The `2k` items that a windowed Top-K knows by name: `k` listed ones, and `k` spares that can
//! replace them when a slice expires. Without spares, recall falls by up to 0.15 at that moment.
//!
//! Each half is a binary min-heap by count. The heaps' order is stored, so every step is part of
//! the format.

use crate::base::array::{Bytes, clear, zeroed};
use crate::base::error::{Result, verify};
use crate::base::heap::heap_blocks;
use crate::hash::range::reduce;
use crate::topk::heap::MEMBER_BYTES;

/// The bytes that the slots and the index take for each of `k`.
pub(super) const BYTES_PER_K: u64 = 32;

#[derive(Clone, Copy)]
pub(super) struct Place {
    /// The count over the window, as of the last ranking.
    pub(super) count: u32,
    pub(super) member: u32,
}

#[derive(Clone)]
pub(super) struct Member {
    pub(super) name: Bytes,
    fingerprint: u32,
    place: u32,
    /// The link to the next member in the same chain of the index.
    next: u32,
}

#[derive(Clone)]
pub(super) struct Candidates {
    k: usize,
    /// The first `k` slots are the list, and the rest are the spares.
    places: Vec<Place>,
    /// A member keeps its index here until another replaces it.
    members: Vec<Member>,
    /// The link to each chain, by fingerprint. A link is a member's index plus 1, or 0 for none.
    index: Box<[u32]>,
    name_bytes: u64,
}

heap_blocks!(Place {});
heap_blocks!(Member { name });
heap_blocks!(Candidates { places, members, index }, about: Self::bytes);

impl Candidates {
    pub(super) fn new(k: u32) -> Result<Self> {
        let index = zeroed(4 * u64::from(k))?;
        Ok(Self { k: k as usize, places: Vec::new(), members: Vec::new(), index, name_bytes: 0 })
    }

    pub(super) fn clear(&mut self) {
        clear(bytemuck::cast_slice_mut(&mut self.index));
        (self.places, self.members, self.name_bytes) = Default::default();
    }

    pub(super) fn k(&self) -> u32 {
        self.k as u32
    }

    #[inline(always)]
    pub(super) fn members(&self) -> &[Member] {
        &self.members
    }

    pub(super) fn places(&self) -> &[Place] {
        &self.places
    }

    pub(super) fn bytes(&self) -> u64 {
        self.k as u64 * BYTES_PER_K + self.members.len() as u64 * MEMBER_BYTES + self.name_bytes
    }

    #[inline(always)]
    pub(super) fn find(&self, item: &[u8], fingerprint: u32) -> Option<usize> {
        let mut link = self.index[self.chain(fingerprint)];
        loop {
            let at = (link as usize).checked_sub(1)?;
            let member = &self.members[at];
            if member.fingerprint == fingerprint && *member.name == *item {
                return Some(at);
            }
            link = member.next;
        }
    }

    pub(super) fn is_listed(&self, member: usize) -> bool {
        (self.members[member].place as usize) < self.k
    }

    /// The count that a newcomer must pass.
    #[inline(always)]
    pub(super) fn threshold(&self) -> u32 {
        if self.places.len() < 2 * self.k { 0 } else { self.places[self.k].count }
    }

    /// Makes the item a member. If there is no room, it replaces the lowest spare. [`Self::rank`]
    /// must follow.
    pub(super) fn admit(&mut self, name: Bytes, fingerprint: u32) -> usize {
        self.name_bytes += name.len() as u64;
        let len = self.places.len();
        let at = if len < 2 * self.k {
            if len == self.places.capacity() {
                let more = (len + 4).min(2 * self.k - len);
                self.places.reserve_exact(more);
                self.members.reserve_exact(more);
            }
            self.places.push(Place { count: 0, member: len as u32 });
            self.members.push(Member { name, fingerprint, place: len as u32, next: 0 });
            len
        } else {
            let at = self.places[self.k].member as usize;
            self.unlink(at);
            self.name_bytes -= self.members[at].name.len() as u64;
            self.members[at] = Member { name, fingerprint, place: self.k as u32, next: 0 };
            at
        };
        self.members[at].next =
            std::mem::replace(&mut self.index[self.chain(fingerprint)], at as u32 + 1);
        at
    }

    /// Sets a member's count. A spare that passes the lowest listed member swaps with it, and that
    /// member is returned.
    #[inline(always)]
    pub(super) fn rank(&mut self, member: usize, count: u32) -> Option<usize> {
        let place = self.members[member].place as usize;
        let entry = Place { count, member: member as u32 };
        let least = self.places[0];
        if place < self.k || count <= least.count {
            self.sift(place, entry);
            return None;
        }
        self.sift(0, entry);
        self.sift(place, least);
        Some(least.member as usize)
    }

    /// Takes the slots of stored data, which must name each member once.
    pub(super) fn restore(&mut self, places: impl Iterator<Item = Place>) -> Result<()> {
        self.members.iter_mut().for_each(|member| member.place = u32::MAX);
        for (at, entry) in places.enumerate() {
            let member = self.members.get(entry.member as usize);
            verify(member.is_some_and(|it| it.place == u32::MAX), "an item is out of place")?;
            self.settle(at, entry);
        }
        Ok(())
    }

    /// Puts an entry in a slot, and moves it to where it belongs in that half's heap.
    #[inline(always)]
    fn sift(&mut self, place: usize, entry: Place) {
        let root = if place < self.k { 0 } else { self.k };
        let mut at = place;
        let end = self.places.len().min(root + self.k);
        while at > root && self.places[root + (at - root - 1) / 2].count > entry.count {
            let parent = root + (at - root - 1) / 2;
            self.settle(at, self.places[parent]);
            at = parent;
        }
        loop {
            let left = 2 * at - root + 1;
            let goes_right =
                left + 1 < end && self.places[left + 1].count < self.places[left].count;
            let child = left + usize::from(goes_right);
            if child >= end || self.places[child].count >= entry.count {
                return self.settle(at, entry);
            }
            self.settle(at, self.places[child]);
            at = child;
        }
    }

    #[inline(always)]
    fn settle(&mut self, at: usize, entry: Place) {
        self.places[at] = entry;
        self.members[entry.member as usize].place = at as u32;
    }

    fn unlink(&mut self, at: usize) {
        let Member { fingerprint, next, .. } = self.members[at];
        let mut link = &mut self.index[self.chain(fingerprint)];
        while *link != at as u32 + 1 {
            let before = *link as usize - 1;
            link = &mut self.members[before].next;
        }
        *link = next;
    }

    #[inline(always)]
    fn chain(&self, fingerprint: u32) -> usize {
        reduce(u64::from(fingerprint) << 32, self.index.len() as u64) as usize
    }
}
